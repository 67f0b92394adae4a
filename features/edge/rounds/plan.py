"""Where an incremental job's workers run, what they are given, and where its files lie."""

from collections.abc import Sequence
from typing import Self
from zoneinfo import ZoneInfoNotFoundError

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge.rounds import ModelInfo, Stage
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob, IncrementalLearningJobStatus, Model
from trimtab.controller import Context
from trimtab.edge.agent.datasets import INDEX_FILE, SAMPLES_METRIC
from trimtab.edge.agent.triggers import zone_named
from trimtab.edge.folders import is_folder
from trimtab.edge.protocol import STATE_DIRECTORY, Duty
from trimtab.edge.worker.served_model import CONFIG_FILE, HOT_UPDATE_MOUNT
from trimtab.features.edge import hard_examples
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.pods import WorkerPod, node_of
from trimtab.features.edge.references import References, Source, gather, writable
from trimtab.features.edge.rounds.placement import Need, placed
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.tokens import Tokens
from trimtab.features.edge.workloads import Planner, new_deployment, new_job
from trimtab.jobtools.storage import urls

INFERENCE = "inference"
MODEL_ROUND = "trimtab.dev/model-round"
_RETRIES, _STAGE_SECONDS = 2, 24 * 3600


def role_in(stage: Stage, round: int) -> str:
    return f"{stage.lower()}-{round}"


class Plan(Planner):
    """Raises `Blocked` for a job that cannot run. It follows changes to the job's status."""

    job: IncrementalLearningJob

    def __init__(
        self, job: IncrementalLearningJob, objects: Sequence[Resource], settings: EdgeSettings
    ) -> None:
        self.job, self.settings, spec = job, settings, job.spec
        found = self._references = References(job, objects, settings)
        _check_triggers(job)
        self.dataset, self.samples = found.dataset("spec.dataset", spec.dataset)
        output = found.source("spec.outputDir", spec.output_dir, spec.credential_name)
        self.output = writable("spec.outputDir", output)
        self.initial, self.initial_source = found.model("spec.initialModel", spec.initial_model)
        self.deployed, target = found.model("spec.deploySpec.model", spec.deploy_spec.model)
        self.deploy_target = writable("spec.deploySpec.model", target)
        self.compared, self.eval_target = self.deployed, self.deploy_target
        if reference := spec.eval_spec.initial_eval_model:
            self.compared, target = found.model("spec.evalSpec.initialEvalModel", reference)
            self.eval_target = writable("spec.evalSpec.initialEvalModel", target)
        self._check_targets()
        if self.ledger and urls.is_within(self.output.url, [self.samples.url]):
            problem = f"it lies in the folder of Dataset {self.dataset.name}, and would be a class"
            raise Blocked("InvalidSpec", f"spec.outputDir: {problem}")
        self.data_node = self.dataset.spec.node_name or ""
        self.server_node = node_of(spec.deploy_spec) or self.data_node
        self.worker_nodes = self._place()

    @classmethod
    async def read(cls, job: IncrementalLearningJob, settings: EdgeSettings, ctx: Context) -> Self:
        spec = job.spec
        models = [spec.initial_model, spec.deploy_spec.model, spec.eval_spec.initial_eval_model]
        secrets = [
            spec.credential_name,
            hard_examples.secret_of(spec.deploy_spec.hard_example_mining),
        ]
        objects = await gather(job, ctx, datasets=[spec.dataset], models=models, secrets=secrets)
        return cls(job, objects, settings)

    @property
    def status(self) -> IncrementalLearningJobStatus:
        return self.job.status or IncrementalLearningJobStatus()

    @property
    def is_hot(self) -> bool:
        return self.job.spec.deploy_spec.model.hot_update_enabled

    @property
    def awaits_reload(self) -> bool:
        status = self.status
        is_told = status.stage == "Deploy" and status.state in ("Starting", "Running")
        return self.is_hot and is_told and not status.rollback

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

    @property
    def server_duties(self) -> list[Duty]:
        mining = self.job.spec.deploy_spec.hard_example_mining
        return hard_examples.duties("spec.deploySpec", mining, self._references)

    def data(self, stage: Stage, round: int | None = None) -> Source:
        return self.output / f"data/{stage.lower()}/{round or self.status.round}"

    def data_file(self, stage: Stage) -> Source:
        return self.data(stage) / f"data.{self.data_format.lower()}"

    def data_index(self, stage: Stage) -> Source:
        return self.data(stage) / INDEX_FILE

    def trained_as(self, model: Model) -> ModelInfo | None:
        """The latest training's result that can stand in for `model`."""
        return pick(self.status.trained_models, model)

    def latest(self, model: Model) -> Source:
        """Where the latest training's result for `model` lies, or else the initial model."""
        if (trained := self.trained_as(model)) is None:
            return self.initial_source
        return self._references.source("status", trained.url, self.job.spec.credential_name)

    def unmatched(self, results: Sequence[ModelInfo]) -> str | None:
        """Why a training's results cannot stand in for the job's Models, or `None` if they can."""
        for model in (self.initial, self.compared, self.deployed):
            if not pick(results, model):
                formats = ", ".join(repr(each.format) for each in results) or "nothing"
                return f"training gave {formats}, but Model {model.name} is {model.spec.format!r}"
        return None

    def check_workers(self) -> None:
        """Build both workers, so that a mistake shows now and not when its stage is reached."""
        self._worker("Train")
        self._worker("Eval")

    def train_job(self, tokens: Tokens) -> Job:
        pod = self._worker("Train")
        base = pod.read(self.latest(self.initial))
        pod.set(BASE_MODEL_URL=base, MODEL_FORMAT=self.initial.spec.format)
        pod.write("MODEL_URL", self.model_directory)
        return self._job("Train", pod, "TRAIN_DATASET_URL", tokens)

    def eval_job(self, tokens: Tokens) -> Job:
        pod = self._worker("Eval")
        new = pod.read(self.latest(self.compared))
        old = pod.read(self.eval_target)
        pod.set(MODEL_URLS=f"{new};{old}", NEW_MODEL_URL=new, OLD_MODEL_URL=old)
        return self._job("Eval", pod, "TEST_DATASET_URL", tokens)

    def server(self, tokens: Tokens) -> Deployment:
        spec, round = self.job.spec.deploy_spec, self.status.serving_round
        pod = WorkerPod("spec.deploySpec", spec, self._references, self.settings)
        pod.pin(self.server_node)
        pod.set(MODEL_URL=pod.read(self.deploy_target))
        if mining := spec.hard_example_mining:
            pod.set_miner(mining)
            hard_examples.give_folder(pod, "spec.deploySpec", mining, self._references)
        if self.is_hot:
            directory = f"{STATE_DIRECTORY}/hot-update/{self.job.metadata.uid or ''}"
            pod.mount("trimtab-hot-update", directory, HOT_UPDATE_MOUNT)
            pod.set(
                MODEL_HOT_UPDATE="true",
                MODEL_POLL_PERIOD_SECONDS=spec.model.poll_period_seconds,
                MODEL_HOT_UPDATE_CONFIG=f"{HOT_UPDATE_MOUNT}/{CONFIG_FILE}",
            )
        else:
            pod.set(MODEL_ROUND=round)
        pod.await_readiness()
        template = pod.finish(INFERENCE, INFERENCE, tokens)
        if not self.is_hot:
            template.metadata.labels[MODEL_ROUND] = str(round)
        return new_deployment(self.job, INFERENCE, template)

    def _worker(self, stage: Stage) -> WorkerPod:
        spec = self.job.spec.train_spec if stage == "Train" else self.job.spec.eval_spec
        pod = WorkerPod(f"spec.{stage.lower()}Spec", spec, self._references, self.settings)
        pod.pin(self.worker_nodes[stage])
        return pod

    def _job(self, stage: Stage, pod: WorkerPod, variable: str, tokens: Tokens) -> Job:
        original = pod.read_samples(self.samples, self.data_index(stage))
        pod.set(ORIGINAL_DATASET_URL=original, DATASET_FORMAT=self.data_format)
        pod.set(**{variable: pod.read(self.data_file(stage), "file")})
        template = pod.finish(stage.lower(), role_in(stage, self.status.round), tokens)
        return new_job(self.job, template, retries=_RETRIES, seconds=_STAGE_SECONDS)

    def _check_targets(self) -> None:
        """A deploy replaces all that is at a Model's URL, so nothing else may lie under it."""
        targets = {self.deploy_target.url: self.deployed, self.eval_target.url: self.compared}
        for url, model in targets.items():
            models = {self.initial_source.url, *targets} - {url}
            for other in (self.samples.url, self.output.url, *sorted(models)):
                if urls.is_within(other, [url]):
                    problem = f"deploying would replace {url}, and with it {other}"
                    raise Blocked("InvalidSpec", f"Model {model.name}: spec.url: {problem}")

    def _place(self) -> dict[Stage, str | None]:
        spec, data = self.job.spec, f"Dataset {self.dataset.name} is on {self.data_node}"
        samples = Need(self.samples, self.data_node, f"{data}, at a host path")
        output = Need(self.output, self.data_node, f"outputDir is a host path and {data}")
        why = f"Model {self.compared.name} is a host path, which is deployed on {self.server_node}"
        compared = Need(self.eval_target, self.server_node, why)
        placed("inference", spec.deploy_spec, self.server_node, output)
        train = placed("train", spec.train_spec, spec.node_name, output, samples)
        evaluate = placed("eval", spec.eval_spec, spec.node_name, output, samples, compared)
        # A script or initial model on a host may be on any node. The dataset's is the likeliest.
        if spec.train_spec.worker_spec or self.initial_source.is_on_host:
            train = train or self.data_node
        if spec.eval_spec.worker_spec:
            evaluate = evaluate or self.data_node
        return {"Train": train, "Eval": evaluate}


def pick(results: Sequence[ModelInfo], model: Model) -> ModelInfo | None:
    wanted = model.spec.device_soc_versions
    for result in results:
        chips = result.device_soc_versions or []
        fits_chip = not wanted or len(chips) != 1 or chips[0] in wanted
        if fits_chip and result.format.lower() == model.spec.format.lower():
            return result
    return None


def _check_triggers(job: IncrementalLearningJob) -> None:
    train, deploy = job.spec.train_spec.trigger, job.spec.deploy_spec.trigger
    if train.condition and train.condition.metric != SAMPLES_METRIC:
        problem = f"it can only be {SAMPLES_METRIC}, not {train.condition.metric!r}"
        raise Blocked("InvalidSpec", f"spec.trainSpec.trigger.condition.metric: {problem}")
    for field, timer in (("trainSpec", train.timer), ("deploySpec", deploy.timer)):
        zone = timer.time_zone if timer else "UTC"
        try:
            zone_named(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            problem = f"timeZone: {zone!r} is no IANA name, such as Europe/Oslo"
            raise Blocked("InvalidSpec", f"spec.{field}.trigger.timer.{problem}") from None
