"""Has each Dataset counted by the agent on its node. It brings the CRD of Model too."""

from functools import partial
from typing import Any

from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import Dataset, DatasetStatus
from trimtab.controller import Context, Controller, Uncached
from trimtab.edge.protocol import Assignment, CountSamples, Duty, Report
from trimtab.features import Feature, Shared
from trimtab.features.edge import AGENTS, summaries
from trimtab.features.edge.blocked import block_at_node, shortened
from trimtab.features.edge.controllers import edge_controllers
from trimtab.features.edge.groups import GROUPS
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.references import References, Source, gather
from trimtab.features.edge.settings import EdgeSettings


async def _source(settings: EdgeSettings, dataset: Dataset, ctx: Context) -> Source:
    secrets = await gather(dataset, ctx, secrets=[dataset.spec.credential_name])
    return References(dataset, secrets, settings).dataset_source(dataset)


async def _reconcile(settings: EdgeSettings, dataset: Dataset, ctx: Context) -> None:
    ready = dataset.condition("Ready")
    if blocked := block_at_node(dataset):
        dataset.set_condition("Ready", False, blocked.reason, blocked.message, now=ctx.now())
    elif ready is None or ready.observed_generation != dataset.metadata.generation:
        message = f"waiting for the agent on node {dataset.spec.node_name} to count it"
        dataset.set_condition("Ready", None, "Pending", message, now=ctx.now())
    await _source(settings, dataset, ctx)


async def _send(settings: EdgeSettings, dataset: Dataset, ctx: Context) -> Assignments:
    location = (await _source(settings, dataset, ctx)).location
    duty = CountSamples(dataset=location, format=dataset.spec.format)
    return {dataset.spec.node_name or "": Assignment(duties=[duty])}


async def _receive(dataset: Dataset, _: Duty | str, report: Report, ctx: Context) -> None:
    is_ready, now = report.outcome == "running", ctx.now()
    status = dataset.status = dataset.status or DatasetStatus()
    count = report.details.get("numberOfSamples", status.number_of_samples)
    if count != status.number_of_samples:
        status.number_of_samples, status.update_time = count, now
    dataset.set_condition("Ready", is_ready, report.reason, shortened(report.message), now=now)


def _controllers(shared: Shared) -> list[Controller[Any]]:
    controllers: list[Controller[Any]] = []
    for group in GROUPS:
        controllers += edge_controllers(
            shared.hub,
            group.dataset,
            f"{group.name}-dataset",
            reconcile=partial(_reconcile, shared.edge),
            reads=[Uncached(Secret)],
            send=partial(_send, shared.edge),
            receive=_receive,
            link_reads=[Uncached(Secret)],
        )
    return controllers


_KINDS = [kind for group in GROUPS for kind in (group.dataset, group.model)]
feature = Feature(
    factory=_controllers, kinds=_KINDS, requires=[AGENTS], summarize=summaries.dataset
)
