"""What the plans of all jobs with rounds have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol, TypeAlias
from zoneinfo import ZoneInfoNotFoundError

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge.rounds import ModelInfo, Stage
from trimtab.apis.edge.triggers import Trigger
from trimtab.apis.edge.v1alpha1 import (
    IncrementalDataset,
    IncrementalLearningJobStatus,
    TrainSpec,
    Worker,
)
from trimtab.controller import Context
from trimtab.edge.agent.datasets import INDEX_FILE, SAMPLES_METRIC
from trimtab.edge.agent.triggers import zone_named
from trimtab.edge.folders import is_folder
from trimtab.edge.protocol import DeployModel, PrepareRound
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.references import References, Source, writable
from trimtab.features.edge.rounds.placement import Need, placed
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers.pods import WorkerPod, node_of
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import Planner, new_deployment, new_job
from trimtab.jobtools.storage import urls

Status: TypeAlias = IncrementalLearningJobStatus

INFERENCE = "inference"
MODEL_ROUND = "trimtab.dev/model-round"
_RETRIES, _STAGE_SECONDS = 2, 24 * 3600


def role_in(stage: Stage, round: int) -> str:
    return f"{stage.lower()}-{round}"


class Spec(Protocol):
    output_dir: str
    credential_name: str | None
    dataset: IncrementalDataset
    train_spec: TrainSpec

    @property
    def eval_spec(self) -> Worker: ...

    @property
    def deploy_spec(self) -> Worker: ...


class RoundPlan(Planner, ABC):
    """Raises `Blocked` for a job that cannot run. It follows changes to the job's status."""

    library: str
    """The module whose functions the job's scripts call."""
    worker_nodes: dict[Stage, str | None]
    """A subclass sets it, by `_place`."""

    def __init__(
        self, job: Resource, spec: Spec, objects: Sequence[Resource], settings: EdgeSettings
    ) -> None:
        self.job, self.settings, self._spec = job, settings, spec
        found = self._references = References(job, objects, settings)
        _check_training(spec.train_spec.trigger)
        self.dataset, self.samples = found.dataset("spec.dataset", spec.dataset)
        output = found.source("spec.outputDir", spec.output_dir, spec.credential_name)
        self.output = writable("spec.outputDir", output)
        if self.ledger and urls.is_within(self.output.url, [self.samples.url]):
            problem = f"it lies in the folder of Dataset {self.dataset.name}, and would be a class"
            raise Blocked("InvalidSpec", f"spec.outputDir: {problem}")
        self.data_node = self.dataset.spec.node_name or ""
        self.server_node = node_of(spec.deploy_spec) or self.data_node

    @property
    @abstractmethod
    def status(self) -> Status: ...

    @property
    @abstractmethod
    def targets(self) -> list[Source]:
        """What a deploy replaces."""

    @abstractmethod
    def inputs(self, stage: Stage) -> list[ModelInfo]:
        """The models that a stage begins with, for its condition's `data`."""

    @abstractmethod
    def train_job(self, tokens: Tokens) -> Job: ...

    @abstractmethod
    def eval_job(self, tokens: Tokens) -> Job: ...

    @abstractmethod
    def server(self, tokens: Tokens) -> Deployment | None:
        """`None` while there is nothing to serve."""

    @abstractmethod
    def deployment(self) -> DeployModel: ...

    @property
    def is_hot(self) -> bool:
        """Whether the running server reloads its model, and is not replaced."""
        return False

    @property
    def degradation(self) -> tuple[str, str] | None:
        """A reason and a message for `Degraded`, which show while the server is well."""
        return None

    def unmatched(self, results: Sequence[ModelInfo]) -> str | None:
        """Why a training's results cannot be evaluated and deployed, or `None` if they can."""
        return None

    async def announce(self, ctx: Context) -> None:
        """Called at least once after each deploy."""
        return

    @property
    def stage_roles(self) -> dict[str, Stage]:
        """The roles of this round and of the last, whose workers may still wait for an answer."""
        rounds = range(max(self.status.round - 1, 1), self.status.round + 1)
        return {role_in(stage, round): stage for round in rounds for stage in self.worker_nodes}

    @property
    def model_directory(self) -> Source:
        return self.output / f"train/{self.status.round}"

    @property
    def ledger(self) -> Source | None:
        """The agent lists a folder's samples here, in a file that only grows."""
        return self.output / "data/samples.csv" if is_folder(self.dataset.spec.format) else None

    @property
    def data_format(self) -> str:
        return "csv" if self.ledger else self.dataset.spec.format

    def data(self, stage: Stage, round: int | None = None) -> Source:
        return self.output / f"data/{stage.lower()}/{round or self.status.round}"

    def data_file(self, stage: Stage) -> Source:
        return self.data(stage) / f"data.{self.data_format.lower()}"

    def data_index(self, stage: Stage) -> Source:
        return self.data(stage) / INDEX_FILE

    def preparation(self) -> PrepareRound:
        spec, status = self._spec, self.status
        # A failed training's samples go into this round, so the failed round's copy is discarded.
        failed = [self.data(stage, status.round - 1) for stage in self.worker_nodes]
        return PrepareRound(
            dataset=self.samples.location,
            format=self.dataset.spec.format,
            train_prob=spec.dataset.train_prob,
            trigger=spec.train_spec.trigger,
            trained=status.trained_batches,
            train_data=self.data_file("Train").location,
            eval_data=self.data_file("Eval").location,
            discard=[each.location for each in failed] if status.failed_rounds else [],
            outputs=[urls.parent(self.model_directory.url), self.model_directory.url],
            ledger=self.ledger.location if self.ledger else None,
        )

    def check_workers(self) -> None:
        """Build the workers, so that a mistake shows now and not when its stage is reached."""
        for stage in ("Train", "Eval", "Deploy"):
            self._worker(stage)

    def _worker(self, stage: Stage) -> WorkerPod:
        spec = self._spec
        worker = {"Train": spec.train_spec, "Eval": spec.eval_spec, "Deploy": spec.deploy_spec}[
            stage
        ]
        pod = WorkerPod(f"spec.{stage.lower()}Spec", worker, self._references, self.settings)
        pod.pin(self.worker_nodes.get(stage, self.server_node))
        return pod

    def _job(self, stage: Stage, pod: WorkerPod, variable: str, tokens: Tokens) -> Job:
        original = pod.read_samples(self.samples, self.data_index(stage))
        pod.set(ORIGINAL_DATASET_URL=original, DATASET_FORMAT=self.data_format)
        pod.set(**{variable: pod.read(self.data_file(stage), "file")})
        template = pod.finish(stage.lower(), role_in(stage, self.status.round), tokens)
        return new_job(self.job, template, retries=_RETRIES, seconds=_STAGE_SECONDS)

    def _server(self, pod: WorkerPod, tokens: Tokens) -> Deployment:
        round = self.status.serving_round
        if not self.is_hot:
            pod.set(MODEL_ROUND=round)
        pod.await_readiness()
        template = pod.finish(INFERENCE, INFERENCE, tokens)
        if not self.is_hot:
            template.metadata.labels[MODEL_ROUND] = str(round)
        return new_deployment(self.job, INFERENCE, template)

    def _place(self, node: str | None = None, *of_eval: Need) -> dict[Stage, str | None]:
        """`node` is for the workers that name none."""
        spec, data = self._spec, f"Dataset {self.dataset.name} is on {self.data_node}"
        samples = Need(self.samples, self.data_node, f"{data}, at a host path")
        output = Need(self.output, self.data_node, f"outputDir is a host path and {data}")
        placed("inference", spec.deploy_spec, self.server_node, output)
        train = placed("train", spec.train_spec, node, output, samples)
        evaluate = placed("eval", spec.eval_spec, node, output, samples, *of_eval)
        # A script on a host may be on any node. The dataset's is the likeliest.
        if spec.train_spec.worker_spec:
            train = train or self.data_node
        if spec.eval_spec.worker_spec:
            evaluate = evaluate or self.data_node
        return {"Train": train, "Eval": evaluate}


def check_timer(field: str, trigger: Trigger) -> None:
    zone = trigger.timer.time_zone if trigger.timer else "UTC"
    try:
        zone_named(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        problem = f"timeZone: {zone!r} is no IANA name, such as Europe/Oslo"
        raise Blocked("InvalidSpec", f"spec.{field}.trigger.timer.{problem}") from None


def _check_training(trigger: Trigger) -> None:
    if trigger.condition and trigger.condition.metric != SAMPLES_METRIC:
        problem = f"it can only be {SAMPLES_METRIC}, not {trigger.condition.metric!r}"
        raise Blocked("InvalidSpec", f"spec.trainSpec.trigger.condition.metric: {problem}")
    check_timer("trainSpec", trigger)
