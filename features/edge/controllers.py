"""The two controllers that serve an edge kind."""

from collections.abc import Sequence
from typing import Any

from trimtab.apis.kinds import Kind, R
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Controller, Uncached, Watch
from trimtab.controller.reconcile.controller import Reconcile
from trimtab.features.edge.blocked import showing_blocks
from trimtab.features.edge.nodes.hub import Hub, Receive, Send
from trimtab.features.ownership import DEFINITION_METADATA, standing_in
from trimtab.features.sharing import WORKERS


def edge_controllers(
    hub: Hub,
    kind: type[R],
    name: str,
    *,
    reconcile: Reconcile[R],
    owns: Sequence[Watch[Any]] = (),
    reads: Sequence[Kind | Watch[Any] | Uncached],
    send: Send[R],
    receive: Receive[R],
    link_reads: Sequence[Kind | Watch[Any] | Uncached],
    link_rules: Sequence[PolicyRule] = (),
) -> list[Controller[Any]]:
    """One keeps its children and shows what blocks it. The other is its link to the nodes."""
    guarded = standing_in(showing_blocks(reconcile))
    return [
        # Beside its link, which writes the same status.
        Controller(
            kind,
            guarded,
            name=name,
            owns=owns,
            reads=[DEFINITION_METADATA, *reads],
            sharded=False,
            **WORKERS,
        ),
        hub.link(
            kind,
            name=f"{name}-nodes",
            send=send,
            receive=receive,
            reads=link_reads,
            rules=link_rules,
        ),
    ]
