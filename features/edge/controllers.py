"""Wires an edge feature: two controllers for its kind, in each of the API groups."""

from collections.abc import Callable, Sequence
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.kinds import R
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Controller, Watch
from trimtab.controller.manager.settings import Part
from trimtab.controller.reconcile.controller import Reconcile
from trimtab.features import Feature, Shared
from trimtab.features.edge.blocked import showing_blocks
from trimtab.features.edge.groups import GROUPS, Group
from trimtab.features.edge.nodes.hub import Hub, Reads, Receive, Send
from trimtab.features.edge.outputs import outputs
from trimtab.features.ownership import DEFINITION_METADATA, StandIn
from trimtab.features.sharing import WORKERS


def edge_feature(
    parts_of: Callable[[Shared, Group], Sequence[Part]],
    kinds_of: Callable[[Group], Sequence[type[Resource]]],
    **further_fields: Any,
) -> Feature:
    return Feature(
        factory=lambda shared: [part for group in GROUPS for part in parts_of(shared, group)],
        kinds=[kind for group in GROUPS for kind in kinds_of(group)],
        requires=["agents"],  # The entry point of this package's shared part.
        outputs=outputs,
        **further_fields,
    )


def edge_controllers(
    hub: Hub,
    kind: type[R],
    name: str,
    *,
    reconcile: Reconcile[R],
    owns: Sequence[Watch[Any]] = (),
    reads: Reads,
    rules: Sequence[PolicyRule] = (),
    send: Send[R],
    receive: Receive[R],
    link_reads: Reads,
    link_rules: Sequence[PolicyRule] = (),
) -> list[Part]:
    """A controller that keeps each object's children, and the kind's link to the nodes."""
    guarded, reads = StandIn(showing_blocks(reconcile)), [DEFINITION_METADATA, *reads]
    # It is not sharded, so that it runs beside the link, which writes the same status.
    keeper = Controller(
        kind, guarded, name=name, owns=owns, reads=reads, rules=rules, sharded=False, **WORKERS
    )
    link = hub.link(
        kind, name=f"{name}-nodes", send=send, receive=receive, reads=link_reads, rules=link_rules
    )
    return [keeper, link]
