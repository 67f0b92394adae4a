"""Where the files of Models, Datasets and edge jobs lie, for `trimtab cp`."""

from collections.abc import AsyncIterator
from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.edge import v1alpha1 as edge
from trimtab.apis.edge.lifelong import LifelongLearningJob
from trimtab.apis.kinds import R
from trimtab.controller import Client, Forbidden, KindNotServed, TrimtabError
from trimtab.features.edge.groups import group_of
from trimtab.features.edge.workers.pods import node_of
from trimtab.features.outputs import Location


async def outputs(obj: Resource, client: Client) -> list[Location]:
    match obj:
        case edge.Dataset(spec=dataset):
            return [_at(dataset.url, dataset.credential_name, dataset.node_name)]
        case edge.Model():
            return [_model(obj, await _node_of_model(obj, client))]
        case edge.FederatedLearningJob(spec=spec):
            model = await client.get(group_of(obj).model, spec.aggregation_worker.model.name)
            return [_model(model, node_of(spec.aggregation_worker))]
        case edge.IncrementalLearningJob() | LifelongLearningJob():
            return [await _deployed(obj, client)]
        case edge.JointInferenceService(spec=service):
            worker, keep = service.edge_worker, service.edge_worker.hard_example_mining.keep
            return [_at(keep.url, keep.credential_name, node_of(worker))] if keep else []
    return []


def _at(url: str, secret: str | None, node: str | None) -> Location:
    return Location(path=url, secret=secret or "", node=node or "")


def _model(model: edge.Model, node: str | None) -> Location:
    return _at(model.spec.url, model.spec.credential_name, node)


async def _deployed(
    job: edge.IncrementalLearningJob | LifelongLearningJob, client: Client
) -> Location:
    if not (job.status and job.status.deployed_round):
        raise TrimtabError(f"{job.kind} {job.name} has not deployed a model yet")
    if isinstance(job, LifelongLearningJob):
        folder = f"{job.spec.output_dir.rstrip('/')}/deploy"
        return _at(folder, job.spec.credential_name, await _data_node(job, client))
    server = job.spec.deploy_spec
    model = await client.get(group_of(job).model, server.model.name)
    return _model(model, node_of(server) or await _data_node(job, client))


async def _data_node(
    job: edge.IncrementalLearningJob | LifelongLearningJob, client: Client
) -> str | None:
    dataset = await client.find(group_of(job).dataset, job.spec.dataset.name)
    return dataset.spec.node_name if dataset else None


async def _node_of_model(model: edge.Model, client: Client) -> str | None:
    """A Model names no node. It lies where a job writes it, or else where a job reads it."""
    if not model.spec.url.startswith("/"):
        return None
    uses = [use async for use in _uses(model, client) if use[0].name == model.name]
    writers = {node for _, node, writes in uses if writes}
    nodes = writers or {node for _, node, _ in uses}
    return nodes.pop() if len(nodes) == 1 else None


async def _uses(
    model: edge.Model, client: Client
) -> AsyncIterator[tuple[edge.Reference, str | None, bool]]:
    """Each reference to a Model, the node on which it is used, and whether it is written."""
    group = group_of(model)
    for federated in await _all(group.federated, client):
        aggregator, pretrained = federated.spec.aggregation_worker, federated.spec.pretrained_model
        yield aggregator.model, node_of(aggregator), True
        if pretrained:
            yield pretrained, node_of(aggregator), False
    for job in await _all(group.incremental, client):
        spec, data_node = job.spec, await _data_node(job, client)
        for target in filter(None, (spec.deploy_spec.model, spec.eval_spec.initial_eval_model)):
            yield target, node_of(spec.deploy_spec) or data_node, True
        yield spec.initial_model, node_of(spec.train_spec) or spec.node_name or data_node, False
    for service in await _all(group.joint_inference, client):
        for worker in (service.spec.edge_worker, service.spec.cloud_worker):
            yield worker.model, node_of(worker), False


async def _all(kind: type[R], client: Client) -> list[R]:
    with suppress(Forbidden, KindNotServed):
        return await client.list(kind)
    return []
