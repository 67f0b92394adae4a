"""The bases of the edge kinds. `trimtab.apis.sedna` and `trimtab.apis.neptune` give them a group.

Either group takes both forms of a worker: Sedna's `template` and Neptune's `workerSpec`.
"""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from trimtab.apis import Column, Condition, Quantity, Resource, Rule, Schema, Time
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscalerBehavior, MetricSpec
from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.edge.rounds import Batch, ModelInfo, Stage, StageData, State
from trimtab.apis.edge.triggers import Trigger
from trimtab.apis.history.v1 import History

_Name = Annotated[str, Field(min_length=1, max_length=253)]
_Url = Annotated[str, Field(min_length=1, max_length=2048)]


class KeyValue(Schema):
    key: str
    value: str


class Reference(Schema):
    """An object in the same namespace and group."""

    name: _Name


class EdgeCondition(Schema):
    """The last of a list is the state. `Blocked` and `Degraded` come first, while they hold."""

    type: str
    status: str = "True"
    reason: str | None = None
    message: str | None = None
    last_heartbeat_time: Time | None = None
    last_transition_time: Time | None = None
    last_probe_time: Time | None = None


class DatasetSpec(Schema):
    url: _Url = Field(description="The samples: a host path, or an s3 or http(s) URL.")
    format: str = Field(description="txt, csv, or folder: one with a folder for each class.")
    node_name: str | None = None
    credential_name: str | None = None


class DatasetStatus(Schema):
    number_of_samples: int | None = None
    update_time: Time | None = None
    conditions: list[Condition] = []


class Dataset(Resource):
    """A growing file or folder of samples, watched by one node."""

    spec: DatasetSpec
    status: DatasetStatus | None = None


class ModelSpec(Schema):
    url: _Url
    format: str
    credential_name: str | None = None
    device_soc_versions: list[str] = Field(default=[], alias="device_soc_versions")


class ModelStatus(Schema):
    update_time: Time | None = None
    metrics: list[KeyValue] = []
    revision: str | None = Field(default=None, description="Changes when a job deploys to it.")


class Model(Resource):
    """Where a model's file or directory lies."""

    spec: ModelSpec
    status: ModelStatus | None = None


class WorkerSpec(Schema):
    """A script on the node, run in the image that the manager's image hub names."""

    script_dir: _Url
    script_boot_file: _Url
    framework_type: str
    framework_version: str
    parameters: list[KeyValue] = []


_ONE_FORM = Rule("has(self.template) != has(self.workerSpec)", message="set template or workerSpec")


class Worker(Schema, rules=[_ONE_FORM]):
    template: PodTemplateSpec | None = None
    worker_spec: WorkerSpec | None = None
    node_name: str | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.template is None) == (self.worker_spec is None):
            raise ValueError(_ONE_FORM.message)
        return self


class KeptExamples(Schema):
    """Where hard examples are kept. Beyond either limit, the oldest are deleted."""

    url: _Url = Field(description="A folder: a host path, or an s3 URL.")
    credential_name: str | None = None
    max_count: int = Field(default=10_000, ge=1, le=1_000_000)
    max_size: Quantity = Quantity("1Gi")


class HardExampleMining(Schema):
    name: _Name = Field(description="A built-in miner, or module:attribute for your own.")
    parameters: list[KeyValue] = []
    keep: KeptExamples | None = None


class IncrementalDataset(Reference):
    train_prob: float = Field(gt=0, lt=1, description="The share that is not held out.")


class TrainSpec(Worker):
    trigger: Trigger = Field(default_factory=Trigger)


class EvalSpec(Worker):
    initial_eval_model: Reference | None = None


class DeployModel(Reference):
    hot_update_enabled: bool = False
    poll_period_seconds: int = Field(default=60, ge=1)


class DeploySpec(Worker):
    model: DeployModel
    trigger: Trigger = Field(default_factory=Trigger)
    hard_example_mining: HardExampleMining | None = None


class IncrementalLearningJobSpec(Schema):
    dataset: IncrementalDataset
    initial_model: Reference
    output_dir: _Url
    credential_name: str | None = Field(default=None, description="For outputDir.")
    node_name: str | None = Field(default=None, description="For the train and eval workers.")
    train_spec: TrainSpec
    eval_spec: EvalSpec
    deploy_spec: DeploySpec


class StageCondition(EdgeCondition):
    stage: Stage | None = None
    round: int | None = None
    data: str | None = Field(default=None, description="The stage's input or output, as JSON.")

    @classmethod
    def new(
        cls,
        stage: Stage,
        type: State,
        reason: str | None = None,
        message: str | None = None,
        *,
        round: int | None = None,
        data: StageData | None = None,
        now: datetime | None = None,
    ) -> Self:
        now = now or datetime.now(UTC)
        return cls(
            stage=stage,
            type=type,
            status="True",
            reason=reason,
            message=message,
            round=round,
            data=json.dumps(data.to_dict(), separators=(",", ":")) if data else None,
            last_heartbeat_time=now,
            last_transition_time=now,
        )

    @property
    def stage_data(self) -> StageData:
        return StageData.from_json(self.data or "{}")


class RoundResult(Schema):
    round: int
    reason: str
    message: str


class RoundRecord(RoundResult):
    metrics: dict[str, float] = Field(default={}, description="The new model's.")


class IncrementalLearningJobStatus(Schema):
    round: int = 1
    stage: Stage = "Train"
    state: State = "Waiting"
    last_round: RoundResult | None = Field(default=None, description="How it ended, and why.")
    rounds: list[RoundRecord] = Field(default=[], description="The latest that have ended.")
    history: History | None = Field(default=None, description="The new models' metrics, by round.")
    batch: Batch | None = Field(default=None, description="This round's samples.")
    trained_batches: list[Batch] = Field(default=[], description="The latest, oldest first.")
    trained_models: list[ModelInfo] = Field(default=[], description="The latest training's.")
    evaluation: list[ModelInfo] = Field(default=[], description="The new model, then the old.")
    deployed_round: int = Field(default=0, description="Whose model is deployed; 0 is none's.")
    serving_round: int = Field(default=0, description="Whose model the server is told to load.")
    rollback: str | None = Field(default=None, description="Why the previous model is put back.")
    keep_error: str | None = Field(default=None, description="Why hard examples are not kept.")
    failed_rounds: int = Field(default=0, description="In a row, in training.")
    failed_generation: int | None = Field(default=None, description="Of the spec that last did.")
    start_time: Time | None = None
    completion_time: Time | None = None
    conditions: list[StageCondition] = []


class IncrementalLearningJob(Resource):
    """Trains on new samples, evaluates and deploys, round after round."""

    spec: IncrementalLearningJobSpec
    status: IncrementalLearningJobStatus | None = None

    @property
    def is_finished(self) -> bool:
        """Always false, because every round, even a failed one, leads to another."""
        return False


class AggregationWorker(Worker):
    model: Reference


class TrainingWorker(Worker):
    dataset: Reference
    model: Reference | None = Field(default=None, description="Accepted, and not used.")


class DirectTransmitter(Schema):
    """Present, even if empty, for weights that go straight to the aggregator."""


class S3Transmitter(Schema):
    agg_data_path: _Url
    credential_name: str | None = None


class Transmitter(Schema):
    """With both, s3 is used."""

    ws: DirectTransmitter | None = None
    s3: S3Transmitter | None = None


class Strategy(Schema):
    """How the aggregator makes one model of the updates, by Flower's code."""

    name: _Name = Field(description="One of flwr.serverapp.strategy, or module:Class for your own.")
    parameters: dict[str, Any] = Field(
        default={}, description="Its arguments. A wrapper's `strategy` has a name and parameters."
    )


class FederatedLearningJobSpec(Schema):
    aggregation_worker: AggregationWorker
    training_workers: list[TrainingWorker] = Field(min_length=1, max_length=1000)
    pretrained_model: Reference | None = None
    transmitter: Transmitter | None = None
    strategy: Strategy | None = None
    round_deadline_seconds: int = Field(
        default=600, ge=1, description="After this long, a quorum is enough to end a round."
    )
    quorum: int | None = Field(default=None, ge=1, description="By default, half the trainers.")


class SiteStatus(Schema):
    """One trainer, as the aggregator sees it."""

    name: str
    dataset: str = ""
    state: str = Field(description="Such as Expected, Training, Delivered, Absent or Refused.")
    rounds: int = Field(default=0, description="How many have had its update.")
    message: str | None = None
    node: str | None = None
    samples: int | None = Field(default=None, description="Of its latest update.")
    metrics: dict[str, float] = Field(default={}, description="The latest that it gave.")


class FederatedLearningJobStatus(Schema):
    phase: Literal["Pending", "Running", "Succeeded", "Failed"] = "Pending"
    round: int = Field(default=0, description="How many have been aggregated.")
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    pretrained_url: str | None = Field(default=None, description="Set once the file was found.")
    metric_history: dict[str, list[float]] = Field(default={}, description="The latest rounds'.")
    history: History | None = Field(default=None, description="The model's metrics, by round.")
    aggregated: bool = Field(default=False, description="All the aggregator's reports are in.")
    saved: bool | None = Field(default=None, description="The aggregator has stored the result.")
    sites: list[SiteStatus] = []
    start_time: Time | None = None
    completion_time: Time | None = None
    conditions: list[EdgeCondition] = []


class FederatedLearningJob(Resource):
    """Trains one model on several nodes' data, which stays where it is."""

    spec: FederatedLearningJobSpec
    status: FederatedLearningJobStatus | None = None

    @property
    def is_finished(self) -> bool:
        return self.status is not None and self.status.phase in ("Succeeded", "Failed")


class Autoscaling(Schema):
    min_replicas: int | None = None
    max_replicas: int = Field(ge=1)
    metrics: list[MetricSpec] = []
    behavior: HorizontalPodAutoscalerBehavior | None = None


class CloudWorker(Worker):
    model: Reference
    hpa: Autoscaling | None = None


class EdgeWorker(CloudWorker):
    hard_example_mining: HardExampleMining


class JointInferenceServiceSpec(Schema):
    edge_worker: EdgeWorker
    cloud_worker: CloudWorker


class InferenceCounts(Schema):
    inference_number: int = Field(default=0, ge=0, lt=2**53)
    hard_example_number: int = Field(default=0, ge=0, lt=2**53)
    cloud_failure_number: int = Field(default=0, ge=0, lt=2**53)


class WorkerCounts(InferenceCounts):
    """What one process of an edge worker has done since it started."""

    name: str
    cloud_error: str | None = Field(default=None, description="Set while its calls fail.")


class JointInferenceServiceStatus(Schema):
    active: int = Field(default=0, description="Deployments with an available replica, of two.")
    failed: int = 0
    phase: Literal["Pending", "Running", "Failed"] = "Pending"
    metrics: list[KeyValue] = []
    workers: list[WorkerCounts] = Field(default=[], description="The latest to report is last.")
    earlier_workers: InferenceCounts | None = None
    history: History | None = Field(default=None, description="Counts, by seconds since startTime.")
    keep_error: str | None = Field(default=None, description="Why hard examples are not kept.")
    start_time: Time | None = None
    conditions: list[EdgeCondition] = []


class JointInferenceService(Resource):
    """Answers from a small model at the edge, and asks a big one about hard inputs."""

    spec: JointInferenceServiceSpec
    status: JointInferenceServiceStatus | None = None


_BLOCKED = Column("Blocked", '.status.conditions[?(@.type=="Blocked")].reason')
DATASET_COLUMNS = (
    Column("Node", ".spec.nodeName"),
    Column("Samples", ".status.numberOfSamples", type="integer"),
    Column("State", '.status.conditions[?(@.type=="Ready")].reason'),
    _BLOCKED,
)
MODEL_COLUMNS = (Column("Format", ".spec.format"), Column("URL", ".spec.url", wide=True))
INCREMENTAL_COLUMNS = (
    Column("Round", ".status.round", type="integer"),
    Column("Stage", ".status.stage"),
    Column("State", ".status.state"),
    Column("Last round", ".status.lastRound.reason"),
    _BLOCKED,
)
FEDERATED_COLUMNS = (
    Column("Phase", ".status.phase"),
    Column("Round", ".status.round", type="integer"),
    _BLOCKED,
)
JOINT_INFERENCE_COLUMNS = (
    Column("Phase", ".status.phase"),
    Column("Inferences", '.status.metrics[?(@.key=="inferenceNumber")].value'),
    Column("To cloud", '.status.metrics[?(@.key=="uploadCloudRatio")].value'),
    _BLOCKED,
)
