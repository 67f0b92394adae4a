"""Where an incremental job's workers run, what they are given, and where its files lie."""

from collections.abc import Sequence
from typing import Self

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge.rounds import ModelInfo, Stage
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob, IncrementalLearningJobStatus, Model
from trimtab.controller import Context
from trimtab.controller.clock import timestamp
from trimtab.edge.protocol import STATE_DIRECTORY, DeployModel, Duty, Swap
from trimtab.edge.worker.served_model import CONFIG_FILE, HOT_UPDATE_MOUNT
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.history import as_pairs
from trimtab.features.edge.references import Source, gather, writable
from trimtab.features.edge.rounds.placement import Need
from trimtab.features.edge.rounds.plan import RoundPlan, check_timer
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import hard_examples
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.jobtools.storage import urls


class Plan(RoundPlan):
    job: IncrementalLearningJob
    library = "trimtab.edge.worker"

    def __init__(
        self, job: IncrementalLearningJob, objects: Sequence[Resource], settings: EdgeSettings
    ) -> None:
        super().__init__(job, job.spec, objects, settings)
        spec, found = job.spec, self._references
        check_timer("deploySpec", spec.deploy_spec.trigger)
        self.initial, self.initial_source = found.model("spec.initialModel", spec.initial_model)
        self.deployed, target = found.model("spec.deploySpec.model", spec.deploy_spec.model)
        self.deploy_target = writable("spec.deploySpec.model", target)
        self.compared, self.eval_target = self.deployed, self.deploy_target
        if reference := spec.eval_spec.initial_eval_model:
            self.compared, target = found.model("spec.evalSpec.initialEvalModel", reference)
            self.eval_target = writable("spec.evalSpec.initialEvalModel", target)
        self._check_targets()
        why = f"Model {self.compared.name} is a host path, which is deployed on {self.server_node}"
        nodes = self._place(spec.node_name, Need(self.eval_target, self.server_node, why))
        if self.initial_source.is_on_host:
            # The initial model may be on any node. The dataset's is the likeliest.
            nodes["Train"] = nodes["Train"] or self.data_node
        self.worker_nodes = nodes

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
    def targets(self) -> list[Source]:
        return list(dict.fromkeys((self.deploy_target, self.eval_target)))

    @property
    def degradation(self) -> tuple[str, str] | None:
        mining = self.job.spec.deploy_spec.hard_example_mining
        return hard_examples.degradation(mining, self.status.keep_error)

    @property
    def server_duties(self) -> list[Duty]:
        mining = self.job.spec.deploy_spec.hard_example_mining
        return hard_examples.duties("spec.deploySpec", mining, self._references)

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

    def inputs(self, stage: Stage) -> list[ModelInfo]:
        if stage == "Train":
            return [self.trained_as(self.initial) or _info(self.initial_source, self.initial)]
        model = self.compared if stage == "Eval" else self.deployed
        target = self.eval_target if stage == "Eval" else self.deploy_target
        return [*filter(None, [self.trained_as(model)]), _info(target, model)]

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
        spec, pod = self.job.spec.deploy_spec, self._worker("Deploy")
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
        return self._server(pod, tokens)

    def deployment(self) -> DeployModel:
        new, old = self.status.evaluation
        targets = {self.eval_target: self.compared, self.deploy_target: self.deployed}
        swaps = [
            Swap(source=self.latest(model).location, target=target.location)
            for target, model in targets.items()
        ]
        return DeployModel(
            round=self.status.round,
            trigger=self.job.spec.deploy_spec.trigger,
            new_metrics=new.metrics or {},
            old_metrics=old.metrics or {},
            swaps=swaps,
        )

    async def announce(self, ctx: Context) -> None:
        """Tell the Model's other servers, such as joint inference, that its file is new."""
        revision = f"{self.job.metadata.uid}/{self.status.round}"
        if not (self.deployed.status and self.deployed.status.revision == revision):
            metrics = as_pairs(self.status.evaluation[0].metrics or {})
            status = {"revision": revision, "metrics": metrics, "updateTime": timestamp(ctx.now())}
            await ctx.client.patch(self.deployed, {"status": status}, subresource="status")

    def _check_targets(self) -> None:
        """A deploy replaces all that is at a Model's URL, so nothing else may lie under it."""
        targets = {self.deploy_target.url: self.deployed, self.eval_target.url: self.compared}
        for url, model in targets.items():
            models = {self.initial_source.url, *targets} - {url}
            for other in (self.samples.url, self.output.url, *sorted(models)):
                if urls.is_within(other, [url]):
                    problem = f"deploying would replace {url}, and with it {other}"
                    raise Blocked("InvalidSpec", f"Model {model.name}: spec.url: {problem}")


def pick(results: Sequence[ModelInfo], model: Model) -> ModelInfo | None:
    wanted = model.spec.device_soc_versions
    for result in results:
        chips = result.device_soc_versions or []
        fits_chip = not wanted or len(chips) != 1 or chips[0] in wanted
        if fits_chip and result.format.lower() == model.spec.format.lower():
            return result
    return None


def _info(source: Source, model: Model) -> ModelInfo:
    return ModelInfo(url=urls.shown(source.url), format=model.spec.format)
