"""Wires the controllers of a job with rounds."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Secret
from trimtab.apis.kinds import R
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Context, Result, Uncached
from trimtab.controller.manager.settings import Part
from trimtab.edge.protocol import Duty, Report
from trimtab.features import Shared
from trimtab.features.edge.controllers import edge_controllers
from trimtab.features.edge.nodes.hub import Assignments, Reads
from trimtab.features.edge.rounds import reconciler, stages
from trimtab.features.edge.rounds.plan import RoundPlan, Status
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers.hindrances import HINDRANCES
from trimtab.features.edge.workers.workloads import DEPLOYMENTS, JOBS, PODS, SECRETS, SERVICES

P = TypeVar("P", bound=RoundPlan)


def round_controllers(
    shared: Shared,
    kind: type[R],
    name: str,
    *,
    status: type[Status],
    refers_to: Sequence[type[Resource]],
    read_plan: Callable[[R, EdgeSettings, Context], Awaitable[P]],
    send: Callable[[P, Context], Awaitable[Assignments]],
    receive: Callable[[P, Duty | str, Report, Context], None],
    rules: Sequence[PolicyRule] = (),
) -> list[Part]:
    settings: EdgeSettings = shared.edge

    async def reconcile(job: Any, ctx: Context) -> Result | None:
        # This comes before the plan, so that a job that is blocked from the start has a round too.
        if job.status is None or job.status.start_time is None:
            job.status = status(round=1, start_time=ctx.now())
            stages.begin_round(job.status, ctx)
        return await reconciler.reconcile(await read_plan(job, settings, ctx), ctx)

    async def on_send(job: R, ctx: Context) -> Assignments:
        return await send(await read_plan(job, settings, ctx), ctx)

    async def on_receive(job: R, source: Duty | str, report: Report, ctx: Context) -> None:
        receive(await read_plan(job, settings, ctx), source, report, ctx)

    reads: Reads = [*refers_to, Uncached(Secret), PODS]
    return edge_controllers(
        shared.hub,
        kind,
        name,
        reconcile=reconcile,
        owns=[JOBS, DEPLOYMENTS, SERVICES, SECRETS],
        reads=[*reads, *HINDRANCES],
        rules=rules,
        send=on_send,
        receive=on_receive,
        link_reads=[*reads, JOBS, SECRETS],
    )
