"""Has each Dataset counted by the agent on its node. It brings the CRD of Model too."""

from functools import partial

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import Dataset, DatasetStatus
from trimtab.controller import Context, Uncached
from trimtab.controller.manager.settings import Part
from trimtab.edge.protocol import Assignment, CountSamples, Duty, Report
from trimtab.features import Shared
from trimtab.features.edge.blocked import BLOCKED, NODE_REASONS, block_at_node, shortened
from trimtab.features.edge.controllers import edge_controllers, edge_feature
from trimtab.features.edge.groups import Group
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.references import References, Source, gather
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.summary import Summary, from_conditions

_UNBLOCKED = "Unblocked"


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
    elif ready.reason in NODE_REASONS:
        message = f"waiting for the agent on node {dataset.spec.node_name} to count it again"
        dataset.set_condition("Ready", None, _UNBLOCKED, message, now=ctx.now())
    await _source(settings, dataset, ctx)


async def _send(settings: EdgeSettings, dataset: Dataset, ctx: Context) -> Assignments:
    location = (await _source(settings, dataset, ctx)).location
    duty = CountSamples(dataset=location, format=dataset.spec.format)
    if (ready := dataset.condition("Ready")) and ready.reason == _UNBLOCKED:
        # An agent reports only changes, and one that was away never heard of the block.
        duty.id = f"{duty.type}:{dataset.metadata.resource_version}"
    return {dataset.spec.node_name or "": Assignment(duties=[duty])}


async def _receive(dataset: Dataset, _: Duty | str, report: Report, ctx: Context) -> None:
    is_ready, now = report.outcome == "running", ctx.now()
    status = dataset.status = dataset.status or DatasetStatus()
    count = report.details.get("numberOfSamples", status.number_of_samples)
    if count != status.number_of_samples:
        status.number_of_samples, status.update_time = count, now
    dataset.set_condition("Ready", is_ready, report.reason, shortened(report.message), now=now)


def _parts(shared: Shared, group: Group) -> list[Part]:
    return edge_controllers(
        shared.hub,
        group.dataset,
        f"{group.name}-dataset",
        reconcile=partial(_reconcile, shared.edge),
        reads=[Uncached(Secret)],
        send=partial(_send, shared.edge),
        receive=_receive,
        link_reads=[Uncached(Secret)],
    )


def _summarize(obj: Resource) -> Summary | None:
    if not isinstance(obj, Dataset):
        return None
    if obj.status is None or first_true(obj, BLOCKED) or not (ready := obj.condition("Ready")):
        return from_conditions(obj)
    if ready.status == "True":
        return Summary(state="Ready", progress=ready.message, is_ready=True)
    return Summary(state="Pending", why=ready.message)


feature = edge_feature(_parts, lambda group: [group.dataset, group.model], summarize=_summarize)
