"""What a lifelong job's workers are given, and where its knowledge lies.

Training writes the knowledge to `train/<round>`, and evaluation to `eval/<round>`, which the agent
copies to `deploy`. A worker can write only to its own stage's directory.
"""

from collections.abc import Sequence
from typing import Self

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import EnvVar
from trimtab.apis.edge.lifelong import LifelongLearningJob, LifelongLearningJobStatus
from trimtab.apis.edge.rounds import ModelInfo, Stage
from trimtab.apis.edge.triggers import Trigger
from trimtab.controller import Context
from trimtab.edge.agent.knowledge import INDEX, TASKS
from trimtab.edge.protocol import DeployModel, PrepareRound, Swap
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.references import Source, gather
from trimtab.features.edge.rounds.plan import RoundPlan
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers.pods import WorkerPod
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.jobtools.storage import urls

_REPLACED = ("train", "eval", "deploy")


class Plan(RoundPlan):
    job: LifelongLearningJob
    library = "trimtab.edge.worker.lifelong"

    def __init__(
        self, job: LifelongLearningJob, objects: Sequence[Resource], settings: EdgeSettings
    ) -> None:
        super().__init__(job, job.spec, objects, settings)
        self.served = self.output / "deploy"
        if urls.is_within(self.samples.url, [(self.output / e).url for e in _REPLACED]):
            problem = f"its {', '.join(_REPLACED)} are replaced, and with them {self.samples.url}"
            raise Blocked("InvalidSpec", f"spec.outputDir: {problem}")
        self.worker_nodes = self._place()

    @classmethod
    async def read(cls, job: LifelongLearningJob, settings: EdgeSettings, ctx: Context) -> Self:
        spec = job.spec
        objects = await gather(job, ctx, datasets=[spec.dataset], secrets=[spec.credential_name])
        return cls(job, objects, settings)

    @property
    def status(self) -> LifelongLearningJobStatus:
        return self.job.status or LifelongLearningJobStatus()

    @property
    def targets(self) -> list[Source]:
        return [self.served]

    @property
    def latest(self) -> Source | None:
        """The knowledge that training goes on from. It is evaluated, unless that failed."""
        status = self.status
        stage: Stage = "Eval" if status.evaluated_round == status.trained_round else "Train"
        return self.result(stage, status.trained_round) if status.trained_round else None

    def result(self, stage: Stage, round: int | None = None) -> Source:
        return self.output / f"{stage.lower()}/{round or self.status.round}"

    def output_url(self, stage: Stage) -> str:
        """The stage's result, as workers see it.

        Sedna's library stores such paths in its index, and later trains the models there in place.
        With one path for all rounds, it finds the copies that the agent has made for it.
        """
        return f"/trimtab/{stage.lower()}" if self.output.is_on_host else self.result(stage).url

    def inputs(self, stage: Stage) -> list[ModelInfo]:
        is_compared = stage != "Train" and self.status.deployed_round
        sources = [self.latest, self.served if is_compared else None]
        return [ModelInfo(url=each.url, format="knowledge") for each in sources if each]

    def preparation(self) -> PrepareRound:
        duty, status = super().preparation(), self.status
        results = [self.result(stage) for stage in self.worker_nodes]
        failed = [self.result("Train", status.round - 1)] if status.failed_rounds else []
        # An earlier job with the same outputDir may have left files in this round's directories.
        duty.discard += [each.location for each in (*results, *failed)]
        duty.outputs = [each.url for each in results]
        if status.trained_round and self.output.is_on_host:
            source, target = (self.result("Train", e) / TASKS for e in (status.trained_round, None))
            duty.seeds = [Swap(source=source.location, target=target.location)]
        return duty

    def train_job(self, tokens: Tokens) -> Job:
        pod = self._writer("Train")
        pod.set(MODEL_ROUND=self.status.round)
        pod.set(HAS_COMPLETED_INITIAL_TRAINING=str(bool(self.latest)).lower())
        if latest := self.latest:
            path = pod.read(latest)
            # Sedna's library puts DATA_PATH_PREFIX before this path, even for a download.
            index = latest.url if latest.is_on_host else f"../..{path}"
            pod.set(KNOWLEDGE_URL=path, CLOUD_KB_INDEX=f"{index}/{INDEX}")
        return _for_sedna(self._job("Train", pod, "TRAIN_DATASET_URL", tokens))

    def eval_job(self, tokens: Tokens) -> Job:
        pod = self._writer("Eval")
        path = pod.read(self.result("Train"))
        pod.set(KNOWLEDGE_URL=path, MODEL_URLS=f"{path}/{INDEX}")
        if self.status.deployed_round:
            pod.set(SERVED_KNOWLEDGE_URL=pod.read(self.served))
        self._mount(pod, "Train", self.status.round)
        return _for_sedna(self._job("Eval", pod, "TEST_DATASET_URL", tokens))

    def server(self, tokens: Tokens) -> Deployment | None:
        if not self.status.serving_round:
            return None
        pod = self._worker("Deploy")
        path = pod.read(self.served)
        pod.set(SERVED_KNOWLEDGE_URL=path, MODEL_URLS=f"{path}/{INDEX}")
        if self.output.is_on_host:
            pod.set(OUTPUT_URL=self.output.url)
        else:
            # The index of Sedna's library names models in S3, so the server needs the credential.
            pod.write("OUTPUT_URL", self.output)
        self._mount(pod, "Train", self.status.serving_round)
        return self._server(pod, tokens)

    def deployment(self) -> DeployModel:
        swap = Swap(source=self.result("Eval").location, target=self.served.location)
        return DeployModel(round=self.status.round, trigger=Trigger(), swaps=[swap])

    def _writer(self, stage: Stage) -> WorkerPod:
        pod = self._worker(stage)
        if self.output.is_on_host:
            self._mount(pod, stage, self.status.round, writes=True)
            pod.set(OUTPUT_URL=self.output_url(stage))
        else:
            pod.write("OUTPUT_URL", self.result(stage))
        return pod

    def _mount(self, pod: WorkerPod, stage: Stage, round: int, *, writes: bool = False) -> None:
        """Readers get it too: after a failed upload, Sedna's index has the trainer's path."""
        if self.output.is_on_host:
            name, directory = f"trimtab-{stage.lower()}", self.result(stage, round).url
            pod.mount(name, directory, self.output_url(stage), writes=writes)


def _for_sedna(job: Job) -> Job:
    for container in job.spec.template.spec.containers:
        container.env = [each for each in container.env if each.name != "KB_SERVER"]
        container.env.append(EnvVar(name="KB_SERVER", value="$(LC_SERVER)"))
        # The library's default, /home/data, exists only in a pod that mounts a host path.
        if not any(each.name == "DATA_PATH_PREFIX" for each in container.env):
            container.env.append(EnvVar(name="DATA_PATH_PREFIX", value="/"))
    return job
