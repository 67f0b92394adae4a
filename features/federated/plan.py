"""What a federated job's workers are given, and where they run."""

import json
import math
from collections.abc import Sequence
from typing import Self

from trimtab.apis import Resource
from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge.v1alpha1 import Dataset, FederatedLearningJob
from trimtab.controller import Context
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.references import References, Source, gather, writable
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers.pods import WorkerPod, node_of
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import Planner, address_of, new_job, new_service
from trimtab.jobtools.storage import urls

AGGREGATION = "aggregation"
_PORT, _RETRIES = 7363, 6
# The trainers' containers are limited, because each is given some twenty variables.
_MOST_CONTAINERS = 3000


def _trainer_role(index: int) -> str:
    return f"trainer-{index}"


def trainer_roles(job: FederatedLearningJob) -> list[str]:
    return [_trainer_role(index) for index in range(len(job.spec.training_workers))]


def quorum(job: FederatedLearningJob) -> int:
    return job.spec.quorum or math.ceil(len(job.spec.training_workers) / 2)


class Plan(Planner):
    """Raises `Blocked` for a job that cannot run, and its methods for a worker that cannot."""

    job: FederatedLearningJob

    def __init__(
        self, job: FederatedLearningJob, objects: Sequence[Resource], settings: EdgeSettings
    ) -> None:
        self.job, self.settings, spec = job, settings, job.spec
        found = self._references = References(job, objects, settings)
        if quorum(job) > len(spec.training_workers):
            problem = f"it is {spec.quorum}, but there are {len(spec.training_workers)} trainers"
            raise Blocked("InvalidSpec", f"spec.quorum: {problem}")
        templates = filter(None, (each.template for each in spec.training_workers))
        if sum(len(each.spec.containers) for each in templates) > _MOST_CONTAINERS:
            problem = f"all together may have at most {_MOST_CONTAINERS:,} containers"
            raise Blocked("InvalidSpec", f"spec.trainingWorkers: {problem}")
        field = "spec.aggregationWorker.model"
        self._model, target = found.model(field, spec.aggregation_worker.model)
        self.target = writable(field, target)
        self.pretrained: Source | None = None
        if spec.pretrained_model:
            self.pretrained = found.model("spec.pretrainedModel", spec.pretrained_model)[1]
        self._shelf: Source | None = None
        if s3 := spec.transmitter and spec.transmitter.s3:
            field = "spec.transmitter.s3.aggDataPath"
            if not s3.agg_data_path.startswith("s3://"):
                raise Blocked("InvalidSpec", f"{field}: it must start with s3://")
            self._shelf = found.source(field, s3.agg_data_path, s3.credential_name)
        on_host = [each for each in (self.target, self.pretrained) if each and each.is_on_host]
        if on_host and not node_of(spec.aggregation_worker):
            problem = f"{on_host[0].url} is a host path, so name the worker's node"
            raise Blocked("InvalidPlacement", f"spec.aggregationWorker: {problem}")
        self.service = new_service(job, AGGREGATION, _PORT)

    @classmethod
    async def read(cls, job: FederatedLearningJob, settings: EdgeSettings, ctx: Context) -> Self:
        spec = job.spec
        s3 = spec.transmitter and spec.transmitter.s3
        objects = await gather(
            job,
            ctx,
            datasets=[each.dataset for each in spec.training_workers],
            models=[spec.aggregation_worker.model, spec.pretrained_model],
            secrets=[s3.credential_name] if s3 else [],
        )
        return cls(job, objects, settings)

    @property
    def unchecked_pretrained(self) -> Source | None:
        """The pretrained model, until an agent has found the file.

        The aggregator is not started before then: a missing file would use up its retries.
        """
        checked = self.job.status and self.job.status.pretrained_url
        source = self.pretrained
        return source if source and urls.shown(source.url) != checked else None

    @property
    def checking_node(self) -> str:
        return node_of(self.job.spec.aggregation_worker) or self.dataset(0)[0].spec.node_name or ""

    def dataset(self, index: int) -> tuple[Dataset, Source]:
        reference = self.job.spec.training_workers[index].dataset
        return self._references.dataset(f"spec.trainingWorkers[{index}].dataset", reference)

    def trainer_node(self, index: int) -> str | None:
        worker, (dataset, samples) = self.job.spec.training_workers[index], self.dataset(index)
        is_pinned = samples.is_on_host or worker.worker_spec
        return node_of(worker) or (dataset.spec.node_name if is_pinned else None)

    def aggregator(self, tokens: Tokens) -> Job:
        worker, roles = self.job.spec.aggregation_worker, trainer_roles(self.job)
        pod = WorkerPod("spec.aggregationWorker", worker, self._references, self.settings)
        pod.set(
            AGG_BIND_PORT=_PORT,
            PARTICIPANTS_COUNT=len(roles),
            TRAINERS=json.dumps({tokens.hash_of(role): role for role in roles}),
            QUORUM=quorum(self.job),
            ROUND_DEADLINE=self.job.spec.round_deadline_seconds,
        )
        pod.write("MODEL_URL", self.target)
        # A new variable would restart the aggregator of a job that an earlier release began.
        is_new = self.job.status is None or self.job.status.saved is not None
        if is_new and (format := self._model.spec.format.lower()) not in ("", "safetensors"):
            pod.set(MODEL_FORMAT=format)
        if strategy := self.job.spec.strategy:
            pod.set(STRATEGY=json.dumps(strategy.to_dict(), sort_keys=True))
        if self.pretrained:
            pod.set(PRETRAINED_MODEL_URL=pod.read(self.pretrained))
        return self._finish(pod, AGGREGATION, AGGREGATION, tokens)

    def trainer(self, index: int, tokens: Tokens) -> Job:
        worker, field = self.job.spec.training_workers[index], f"spec.trainingWorkers[{index}]"
        dataset, samples = self.dataset(index)
        node, format = dataset.spec.node_name, dataset.spec.format
        if samples.is_on_host and node_of(worker) not in (None, node):
            problem = f"it is on {node_of(worker)}, but Dataset {dataset.name} is a file on {node}"
            raise Blocked("InvalidPlacement", f"{field}: {problem}")
        pod = WorkerPod(field, worker, self._references, self.settings)
        pod.pin(self.trainer_node(index))
        if self.trainer_node(index) and not tokens.is_legacy:
            self._mount_models(pod)
        pod.set(
            AGG_IP=address_of(self.service),
            AGG_PORT=_PORT,
            TRAIN_DATASET_URL=pod.read(samples, "dataset", format),
            DATASET_FORMAT=format,
            DATASET_NAME=dataset.name,
            MODEL_NAME=self.job.spec.aggregation_worker.model.name,
        )
        return self._finish(pod, "train", _trainer_role(index), tokens)

    def _mount_models(self, pod: WorkerPod) -> None:
        """Sedna's trainers save the model themselves, at the Model's path on their own node."""
        if self.target.is_on_host and pod.lacks("MODEL_URL"):
            is_file = "." in urls.name_of(self.target.url)
            (pod.write if is_file else pod.write_folder)("MODEL_URL", self.target)
        first = self.pretrained
        if first and first.is_on_host and pod.lacks("PRETRAINED_MODEL_URL"):
            pod.set(PRETRAINED_MODEL_URL=pod.read(first))

    def _finish(self, pod: WorkerPod, worker_type: str, role: str, tokens: Tokens) -> Job:
        pod.give_certificate(tokens, is_server=role == AGGREGATION)
        pod.set(TRANSMITTER="s3" if self._shelf else "ws")
        if self._shelf:
            pod.write("AGG_DATA_PATH", self._shelf)
        return new_job(self.job, pod.finish(worker_type, role, tokens), retries=_RETRIES)
