"""Wires the controllers of a job with rounds."""

from collections.abc import Sequence

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Secret
from trimtab.apis.kinds import R
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Uncached
from trimtab.controller.manager.settings import Part
from trimtab.controller.reconcile.controller import Reconcile
from trimtab.features.edge.controllers import edge_controllers
from trimtab.features.edge.nodes.hub import Hub, Reads, Receive, Send
from trimtab.features.edge.workers.hindrances import HINDRANCES
from trimtab.features.edge.workers.workloads import DEPLOYMENTS, JOBS, PODS, SECRETS, SERVICES


def round_controllers(
    hub: Hub,
    kind: type[R],
    name: str,
    *,
    refers_to: Sequence[type[Resource]],
    reconcile: Reconcile[R],
    send: Send[R],
    receive: Receive[R],
    rules: Sequence[PolicyRule] = (),
) -> list[Part]:
    reads: Reads = [*refers_to, Uncached(Secret), PODS]
    return edge_controllers(
        hub,
        kind,
        name,
        reconcile=reconcile,
        owns=[JOBS, DEPLOYMENTS, SERVICES, SECRETS],
        reads=[*reads, *HINDRANCES],
        rules=rules,
        send=send,
        receive=receive,
        link_reads=[*reads, JOBS, SECRETS],
    )
