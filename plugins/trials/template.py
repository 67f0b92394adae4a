"""Fills in a trial template. It is parsed first, so a value can never change its structure."""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from trimtab.apis import yaml_text
from trimtab.apis.katib.v1beta1 import TrialParameter
from trimtab.runtimes.sizes import ONE_OBJECT, Copies

FIELD = "spec.trialTemplate"
_PLACEHOLDER = re.compile(r"\$\{trialParameters\.([^{}]*)\}")
_OF_THE_TRIAL = re.compile(
    r"\$\{trialSpec\.(?:(Name|Namespace|Kind|APIVersion)|(Labels|Annotations)\[(.+)\])\}"
)


def parse(text: str) -> dict[str, Any]:
    """Parse YAML with placeholders hidden, as their braces are syntax. Raises `ValueError`."""
    mark, found = f"x{uuid.uuid4().hex}", list[str]()

    def hide(placeholder: re.Match[str]) -> str:
        found.append(placeholder[0])
        return f"{mark}{len(found) - 1}x"

    def show(text: str) -> str:
        return re.sub(rf"{mark}([0-9]+)x", lambda hidden: found[int(hidden[1])], text)

    hidden = _PLACEHOLDER.sub(hide, text.removeprefix("\ufeff"))
    loaded = yaml_text.load(hidden, most_mib=ONE_OBJECT.mib)
    documents = [value for _, value in loaded if value is not None]
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise ValueError("must hold one object")
    template: dict[str, Any] = _mapped(documents[0], show, show)
    return template


def problems(
    template: dict[str, Any], declared: Sequence[TrialParameter], searched: Sequence[str]
) -> Iterator[str]:
    used: list[str] = []
    in_keys: list[str] = []
    _mapped(template, _noting(used), _noting(in_keys))
    names, references = Counter(e.name for e in declared), Counter(e.reference for e in declared)
    mentioned = {*used, *in_keys}
    if in_keys:
        yield f"{FIELD}: the placeholder {in_keys[0]!r} is in a field's name; it must be in a value"
    for name in sorted(set(used) - set(names)):
        yield f"{FIELD}.trialParameters: the template uses {name!r}, which is not declared"
    for name in searched:
        if name not in references:
            yield f"{FIELD}.trialParameters: none refers to the parameter {name!r}"
    for index, each in enumerate(declared):
        path = f"{FIELD}.trialParameters[{index}]"
        if not each.name or {"{", "}"} & set(each.name):
            yield f"{path}.name: must not be empty or have braces"
        elif names[each.name] > 1 or references[each.reference] > 1:
            yield f"{path}: another has its name or its reference"
        elif each.name not in mentioned:
            yield f"{path}.name: the template does not use {each.name!r}"
        is_searched = each.reference in searched
        if not is_searched and _of_the_trial(each.reference, template, "", "") is None:
            yield f"{path}.reference: {each.reference!r} is no parameter, nor in the template"


def copies(template: dict[str, Any], values: Mapping[str, str]) -> Copies:
    """The pieces that `filled` would put together, so that their size can be checked first."""
    used: list[str] = []
    _mapped(template, _noting(used), str)
    return [(template, 1), *((values[name], count) for name, count in Counter(used).items())]


def filled(template: dict[str, Any], values: Mapping[str, str]) -> dict[str, Any]:
    """A copy with the placeholders replaced. A value is never searched for placeholders itself."""
    made: dict[str, Any] = _mapped(
        template, lambda text: _PLACEHOLDER.sub(lambda found: values[found[1]], text), str
    )
    # Which kind is made is the template's choice alone.
    return made | {key: template[key] for key in ("apiVersion", "kind") if key in template}


def values_of(
    template: dict[str, Any],
    declared: Sequence[TrialParameter],
    point: Mapping[str, str],
    name: str,
    namespace: str,
) -> dict[str, str]:
    """The value of each placeholder, for the Trial with this point, name and namespace."""
    return {
        each.name: point[each.reference]
        if each.reference in point
        else _of_the_trial(each.reference, template, name, namespace) or ""
        for each in declared
    }


def _of_the_trial(
    reference: str, template: dict[str, Any], name: str, namespace: str
) -> str | None:
    if not (found := _OF_THE_TRIAL.fullmatch(reference)):
        return None
    if found[1]:
        kind = {"Kind": template.get("kind"), "APIVersion": template.get("apiVersion")}
        return str(({"Name": name, "Namespace": namespace} | kind)[found[1]])
    value: Any = template
    for key in ("metadata", found[2].lower(), found[3]):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def _noting(names: list[str]) -> Callable[[str], str]:
    def note(text: str) -> str:
        names.extend(_PLACEHOLDER.findall(text))
        return text

    return note


def _mapped(value: Any, texts: Callable[[str], str], keys: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {keys(key): _mapped(inner, texts, keys) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, texts, keys) for inner in value]
    return texts(value) if isinstance(value, str) else value
