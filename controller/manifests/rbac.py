"""The RBAC rules that follow from what controllers declare."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from trimtab.apis import Resource, Unstructured
from trimtab.apis.kinds import BUILT_IN_VERSIONS, built_in_kinds
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller.cache.watches import Watch, model_of, namespaces_of
from trimtab.controller.client.listwatch import field_selector
from trimtab.controller.reconcile.controller import Controller

READ = ("get", "list", "watch")
# Either verb can make any change that the other can, so granting both gives nothing away.
CHANGE = ("patch", "update")
_ONE_NAME = re.compile(r"(?:^|,)metadata\.name==?([^,\\]+)(?:,|$)")


class Grant(NamedTuple):
    """An empty `namespace` is the whole cluster."""

    namespace: str
    group: str
    resource: str
    verbs: tuple[str, ...]
    names: tuple[str, ...] = ()


def permissions(
    controllers: Sequence[Controller[Any]],
    namespaces: Sequence[str] = (),
    rules: Sequence[PolicyRule] = (),
    grants: Iterable[Grant] = (),
) -> dict[str, list[PolicyRule]]:
    """The rules for each namespace; those under `""` are for the whole cluster."""
    granted = _as_rules([*grants, *(g for each in controllers for g in needs(each, namespaces))])
    kinds = [kind for each in controllers for kind in each.kinds]
    for rule in [*rules, *(rule for each in controllers for rule in each.rules)]:
        is_local = namespaces and not _is_cluster_wide(rule, kinds)
        for namespace in namespaces if is_local else [""]:
            if rule not in granted[namespace]:
                granted[namespace].append(rule)
    return dict(sorted(granted.items()))


def needs(controller: Controller[Any], namespaces: Sequence[str]) -> Iterator[Grant]:
    def on(watch: Watch[Any], verbs: tuple[str, ...], part: str = "") -> Iterator[Grant]:
        own, name = model_of(watch).resource_type, _ONE_NAME.search(field_selector(watch.fields))
        for namespace in namespaces_of(watch, namespaces):
            yield Grant(namespace, own.group, own.plural + part, verbs, (name[1],) if name else ())

    primary, kind = controller.primary, controller.kind
    for watch in controller.cached:
        yield from on(watch, READ)
    for watch in controller.owns:
        yield from on(watch, ("create", "delete", *CHANGE))
    if "status" in kind.model_fields or issubclass(kind, Unstructured):
        yield from on(primary, CHANGE, "/status")
    if controller.finalize or controller.is_by_key:
        yield from on(primary, CHANGE)
    if controller.owns:
        # Some clusters require this right before a child may block its owner's deletion.
        yield from on(primary, ("update",), "/finalizers")
    for uncached in controller.uncached:
        own = model_of(uncached).resource_type
        for namespace in namespaces_of(uncached, namespaces):
            yield Grant(namespace, own.group, own.plural, ("get",), tuple(sorted(uncached.names)))
    is_namespaced = kind.resource_type.namespaced
    for namespace in namespaces_of(primary, namespaces) if is_namespaced else ["default"]:
        yield Grant(namespace, "", "events", ("create", "patch"))


def _as_rules(grants: Iterable[Grant]) -> defaultdict[str, list[PolicyRule]]:
    verbs: defaultdict[Grant, set[str]] = defaultdict(set)
    for grant in grants:
        verbs[grant._replace(verbs=())].update(grant.verbs)
    resources: defaultdict[Grant, list[str]] = defaultdict(list)
    for grant in sorted(verbs):
        alike = grant._replace(resource="", verbs=tuple(sorted(verbs[grant])))
        resources[alike].append(grant.resource)
    rules: defaultdict[str, list[PolicyRule]] = defaultdict(list)
    for grant, plurals in resources.items():
        rule = PolicyRule(api_groups=[grant.group], resources=plurals, verbs=list(grant.verbs))
        if grant.names:
            rule.resource_names = list(grant.names)
        rules[grant.namespace].append(rule)
    return rules


def _is_cluster_wide(rule: PolicyRule, declared: Sequence[type[Resource]]) -> bool:
    """Whether `rule` names something that a Role cannot grant."""
    versions = [v for v in BUILT_IN_VERSIONS if v.rpartition("/")[0] in rule.api_groups]
    known = [*declared, *(kind for v in versions for kind in built_in_kinds(v).values())]
    plurals = {resource.partition("/")[0] for resource in rule.resources}
    return bool(rule.non_resource_urls) or any(
        own.group in rule.api_groups and own.plural in plurals and not own.namespaced
        for own in (kind.resource_type for kind in known)
    )
