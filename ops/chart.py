"""The Helm chart of an installation. Its values choose among the installation's features."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import product

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.controller.flags import Flag, flags_of
from trimtab.controller.manifests import helm
from trimtab.controller.manifests.go_templates import quoted, when
from trimtab.features import registry
from trimtab.features.shared import MANAGER
from trimtab.ops.installation import WEBHOOKS, Installation


def chart_files(chosen: Installation) -> dict[str, str]:
    whole = replace(chosen, namespace=helm.NAMESPACE, image=helm.IMAGE)
    flags = [flag for each in registry.settings_models(whole.included) for flag in flags_of(each)]
    given = {e.name: whole.shared.flags[e.name] for e in flags if e.name in whole.shared.flags}
    # A preset such as an address is one that a feature's further manifests rely on.
    presets = replace(whole, settings={}).shared.flags
    fixed = [e.name for e in flags if e.name in presets and not (e.is_switch or e.is_repeated)]
    chart = helm.Chart(MANAGER, chosen.image, flags, given, fixed)
    chart.value("features", "The features to run.", dict.fromkeys(whole.chosen, True))
    alone = {name: replace(whole, features=[name]) for name in whole.chosen}
    is_on = {
        name: _any(
            f"index .Values.features {quoted(e)}" for e in alone if name in alone[e].included
        )
        for name in whole.included
    }
    chart.require(_any(is_on.values()), "turn on at least one of the features")
    for obj in whole.manager_objects():
        if isinstance(obj, Deployment):
            chart.add_manager(obj, [e for n in alone for e in when(is_on[n], [f"--features={n}"])])
        elif isinstance(obj, WEBHOOKS):
            hooks = [each for n in alone for each in when(is_on[n], _hooks(alone[n], obj.kind))]
            chart.add("manager.yaml", obj.to_dict() | {"webhooks": hooks})
        else:
            chart.add("manager.yaml", obj)
    for name in whole.included:
        for obj in alone[name].definitions() if name in alone else ():
            chart.add(f"{name}-crds.yaml", obj, is_on[name])
        for obj, condition in _by_switches(whole, name):
            chart.add(f"{name}.yaml", obj, _all([is_on[name], *condition]))
    return chart.files(version("trimtab"))


def _hooks(alone: Installation, kind: str) -> list[object]:
    configurations = (each.to_dict() for each in alone.manager_objects() if each.kind == kind)
    return [hook for each in configurations for hook in each["webhooks"]]


def _by_switches(whole: Installation, name: str) -> Iterator[tuple[Resource, list[str]]]:
    """Each form that a feature's objects take under its switches, and the condition for it."""
    model = whole.included[name].settings
    switches = [each for each in flags_of(model) if each.is_switch] if model else []
    choices = list(product([True, False], repeat=len(switches)))
    forms: dict[str, Resource] = {}
    conditions = defaultdict[str, list[str]](list)
    for choice in choices:
        settings = {flag.name: is_on for flag, is_on in zip(switches, choice, strict=True)}
        terms = [_is_set_to(flag, settings[flag.name]) for flag in switches]
        for obj in replace(whole, settings={**whole.settings, **settings}).feature_objects(name):
            forms[text := repr(obj.to_dict())] = obj
            conditions[text].append(_all(terms))
    for text, obj in forms.items():
        yield obj, [] if len(conditions[text]) == len(choices) else [_any(conditions[text])]


def _is_set_to(switch: Flag, is_on: bool) -> str:
    """A switch that is null has its default."""
    test = "eq" if is_on != switch.default else "ne"
    other = "false" if switch.default else "true"
    return f'{test} (index .Values.settings {quoted(switch.name)} | toJson) "{other}"'


def _all(terms: list[str]) -> str:
    return _joined("and", terms)


def _any(terms: Iterable[str]) -> str:
    return _joined("or", list(dict.fromkeys(terms)))


def _joined(operator: str, terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else " ".join([operator, *(f"({each})" for each in terms)])
