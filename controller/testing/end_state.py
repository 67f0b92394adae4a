"""What a run leaves in the cluster, without the UIDs, times and versions that vary by run."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from trimtab.controller.client.entry import APPLIED_HASH
from trimtab.controller.reconcile.diff import Path, changed_paths, dotted
from trimtab.controller.testing.server.documents import Json, compact, with_metadata, without
from trimtab.controller.testing.server.store import BOOKKEEPING, Store, finalizers_of, key_of

# The objects by kind and key. Objects whose names are generated from one prefix share an entry.
State: TypeAlias = Mapping[str, list[Json]]

_IGNORED = ("events", "events.events.k8s.io")
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_LONGEST_VALUE = 200


def end_state(store: Store) -> State:
    resources = [each for each in sorted(store.objects) if each not in _IGNORED]
    objects = [obj for each in resources for obj in store.list(each)]
    stand_ins: dict[str, str] = {}
    for obj in objects:
        stand_ins |= _made_up(obj)
    longest_first = sorted(stand_ins, key=len, reverse=True)
    made_up = re.compile(f"({'|'.join(map(re.escape, longest_first))})(?![0-9a-z])")

    def plain(text: str) -> str:
        text = made_up.sub(lambda found: stand_ins[found[0]], text)
        return _TIME.sub("<a time>", _UID.sub("<a UID>", text))

    state = defaultdict[str, list[Json]](list)
    for obj in objects:
        # A CRD's spec is not tidied, because it is large and holds no generated value.
        bare = without(obj, "spec") if obj["kind"] == "CustomResourceDefinition" else obj
        tidied = _tidied(_without_bookkeeping(bare), obj["metadata"].get("generation"), plain)
        state[plain(_title(obj))].append(obj | tidied)
    return {title: sorted(alike, key=compact) for title, alike in state.items()}


def differences(expected: State, found: State) -> Iterator[str]:
    for title in sorted({*expected, *found}):
        wanted, got = expected.get(title, []), found.get(title, [])
        if len(wanted) != len(got):
            yield f"{title}: there {'is' if len(got) == 1 else 'are'} {len(got)}, not {len(wanted)}"
            continue
        for old, new in zip(wanted, got, strict=True):
            for path in changed_paths(old, new):
                yield f"{title}: {dotted(path)} is {_shown(new, path)}, not {_shown(old, path)}"


def _title(obj: Json) -> str:
    return f"{obj['kind']} {key_of(obj)}"


def _made_up(obj: Json) -> dict[str, str]:
    """Maps the name, UID and address that the server generated for `obj` to placeholders."""
    metadata, made_up = obj["metadata"], {}
    prefix = metadata.get("generateName", "")[:58]
    if prefix and metadata["name"][:-5] == prefix:
        made_up[metadata["name"]] = f"{prefix}*"
        obj = with_metadata(obj, name=f"{prefix}*")
    made_up[metadata["uid"]] = f"<the UID of {_title(obj)}>"
    is_service = (obj["apiVersion"], obj["kind"]) == ("v1", "Service")
    if is_service and (address := obj["spec"].get("clusterIP", "None")) != "None":
        made_up[address] = f"<the address of {_title(obj)}>"
    return made_up


def _without_bookkeeping(obj: Json) -> Json:
    annotations = without(obj["metadata"].get("annotations", {}), APPLIED_HASH)
    finalizers = sorted(finalizers_of(obj))
    return with_metadata(obj, annotations=annotations or None, finalizers=finalizers, **BOOKKEEPING)


def _tidied(value: Any, generation: int | None, plain: Callable[[str], str], name: str = "") -> Any:
    if isinstance(value, dict):
        return {plain(k): _tidied(item, generation, plain, k) for k, item in value.items()}
    if isinstance(value, list):
        items = [_tidied(item, generation, plain) for item in value]
        if name == "conditions" and all(isinstance(item, dict) for item in items):
            return sorted(items, key=lambda condition: str(condition.get("type")))
        return items
    if name == "observedGeneration":
        return "<the current one>" if value == generation else "<an earlier one>"
    return plain(value) if isinstance(value, str) else value


def _shown(value: Any, path: Path) -> str:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else value and value[step]
    return "absent" if value is None else compact(value)[:_LONGEST_VALUE]
