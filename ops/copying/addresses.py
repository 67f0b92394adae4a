"""Reads the arguments of `trimtab cp`, and finds where the files of an object lie."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Node as ClusterNode
from trimtab.apis.core.v1 import PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Volume
from trimtab.controller import Client, KindNotServed, TrimtabError
from trimtab.features import Location
from trimtab.features.registry import outputs_of
from trimtab.jobtools.storage import urls
from trimtab.ops.status.one_job import check_one_group
from trimtab.ops.status.survey import kinds_called
from trimtab.ops.status.tree import Node, summarizers


@dataclass(frozen=True)
class Address:
    """`KIND/NAME:PATH`. Without kinds, `path` is a path on this machine or a URL."""

    path: str
    kinds: Sequence[type[Resource]] = ()
    name: str = ""

    @property
    def is_local(self) -> bool:
        return not (self.kinds or urls.is_remote(self.path))


def parse(text: str) -> Address:
    subject, _, path = text.partition(":")
    word, _, name = subject.partition("/")
    if not text:
        raise TrimtabError("a path is empty; the current folder is .")
    if urls.is_remote(text) or not name or "/" in name or not (kinds := _kinds_called(word)):
        if "://" in text and not urls.is_remote(text):
            raise TrimtabError(f"of URLs, only s3 and http(s) are known, not {subject}")
        return Address(text)
    if ":" not in text and Path(text).exists():
        raise TrimtabError(f"{text} may be here or in the cluster; say ./{text} or {text}:")
    if ".." in path.split("/"):
        raise TrimtabError(f"{text} may not contain ..")
    return Address(path, kinds, name)


def _kinds_called(word: str) -> list[type[Resource]]:
    if word.lower() == "pvc":
        return [PersistentVolumeClaim]
    return kinds_called(word, [ClusterNode, *summarizers()])


async def locate(
    client: Client, address: Address, node: str, warn: Callable[[str], None] | None
) -> tuple[Location, str]:
    """The location that holds the address, and the rest of the path. `node` overrides its node."""
    if address.kinds[0] is ClusterNode:
        if not address.path.startswith("/"):
            raise TrimtabError(f"name a path on the node, as in node/{address.name}:/data")
        return Location(path=address.path, node=address.name), "/" * address.path.endswith("/")
    if address.kinds[0] is PersistentVolumeClaim:
        claim = PersistentVolumeClaimVolumeSource(claim_name=address.name)
        volume = Volume(name="claim", persistent_volume_claim=claim)
        return Location(path=f"/pvc/{address.name}", volume=volume), address.path
    obj = await _find(client, address)
    if warn and (summary := summarizers()[type(obj)](obj)):
        job = Node(obj, summary, [])
        if not (job.has_succeeded or summary.is_ready):
            warn(f"{job.title} is {summary.state}, so its files may be unfinished")
    locations = await outputs_of(obj, client)
    location, rest = _chosen(f"{obj.kind.lower()}/{obj.name}", locations, address.path)
    return replace(location, node=node or location.node), rest


async def _find(client: Client, address: Address) -> Resource:
    found: dict[str | None, Resource] = {}
    for kind in address.kinds:
        with suppress(KindNotServed):
            if obj := await client.find(kind, address.name):
                found.setdefault(obj.metadata.uid, obj)
    title = f"{address.kinds[0].resource_type.kind} {address.name}"
    if not found:
        hint = "if a path on this machine is meant, begin it with ./"
        raise TrimtabError(f"{title} was not found in {client.namespace}; {hint}")
    check_one_group(list(found.values()))
    return next(iter(found.values()))


def _chosen(subject: str, locations: Sequence[Location], path: str) -> tuple[Location, str]:
    if not locations:
        fix = "let it write to a PersistentVolumeClaim"
        raise TrimtabError(f"{subject} keeps no files once its pods are gone; {fix}")
    choices = " or ".join(dict.fromkeys(f"{subject}:{each.path}" for each in locations))
    if path.startswith("/"):
        fitting = [each for each in locations if urls.is_within(path, [each.path])]
        if not fitting:
            raise TrimtabError(f"{subject} does not keep {path}; it has {choices}")
        deepest = max(len(each.path) for each in fitting)
        fitting, path = [each for each in fitting if len(each.path) == deepest], path[deepest:]
    else:
        fitting = [each for each in locations if each.is_output]
        fitting = [each for each in fitting if _is_called_output(each)] or fitting
    if not fitting or any(each.path != fitting[0].path for each in fitting):
        raise TrimtabError(f"{subject} has no single output; say {choices}")
    if len({(repr(each.volume), each.sub_path, each.node) for each in fitting}) > 1:
        problem = f"the pods of {subject} have different files at {fitting[0].path}"
        raise TrimtabError(f"{problem}; say pvc/NAME:PATH or node/NAME:PATH")
    return fitting[0], path


def _is_called_output(location: Location) -> bool:
    names = (urls.name_of(location.path), location.volume and location.volume.name)
    return "output" in names or "outputs" in names
