"""kubeflow.org/v1beta1, as of Katib v0.19."""

from typing import Annotated, Any, Literal

from pydantic import Field

from trimtab.apis import Column, Condition, Resource, Schema, Time
from trimtab.apis.conditions import first_true
from trimtab.apis.history.v1 import History
from trimtab.apis.kubeflow.v1 import GROUP, JobCondition
from trimtab.apis.markers import immutable
from trimtab.apis.scalars import Count, Positive

EXPERIMENT_LABEL, TRIAL_LABEL = "katib.kubeflow.org/experiment", "katib.kubeflow.org/trial"
UNAVAILABLE = "unavailable"
TRIAL_ENDS = ("Killed", "Failed", "Succeeded", "EarlyStopped", "MetricsUnavailable")

_COLUMNS = [
    Column("Type", ".status.conditions[-1:].type"),
    Column("Status", ".status.conditions[-1:].status"),
]
_CATEGORIES = ["all", "kubeflow", "katib"]
_SHARED: dict[str, Any] = {"group": GROUP, "version": "v1beta1", "categories": _CATEGORIES}


class NameValue(Schema):
    name: str
    value: str = ""


class MetricStrategy(Schema):
    name: str
    value: Literal["min", "max", "latest"]


class Objective(Schema):
    type: Literal["minimize", "maximize"]
    objective_metric_name: str = Field(min_length=1)
    goal: float | None = None
    additional_metric_names: list[str] = []
    metric_strategies: list[MetricStrategy] = []

    @property
    def metric_names(self) -> list[str]:
        return [self.objective_metric_name, *self.additional_metric_names]


class Algorithm(Schema):
    algorithm_name: str
    algorithm_settings: list[NameValue] = []

    @property
    def settings(self) -> dict[str, str]:
        return {each.name: each.value for each in self.algorithm_settings}


class FeasibleSpace(Schema):
    min: str | None = None
    max: str | None = None
    step: str | None = None
    choices: Annotated[list[str], Field(alias="list")] = []
    distribution: Literal["uniform", "logUniform", "normal", "logNormal", ""] | None = None


class Parameter(Schema):
    name: str = Field(min_length=1)
    parameter_type: Literal["int", "double", "discrete", "categorical"]
    feasible_space: FeasibleSpace


class MetricsFilter(Schema):
    metrics_format: list[str] = []


class FileSystemPath(Schema):
    path: str | None = None
    kind: str | None = None
    format: str | None = None


class MetricsSource(Schema):
    filter: MetricsFilter | None = None
    file_system_path: FileSystemPath | None = None
    http_get: dict[str, Any] | None = None


class Collector(Schema):
    kind: str | None = None
    custom_collector: dict[str, Any] | None = None


class MetricsCollector(Schema):
    collector: Collector | None = None
    source: MetricsSource | None = None


class TrialParameter(Schema):
    name: str
    reference: str
    description: str | None = None


class ConfigMapSource(Schema):
    config_map_name: str
    template_path: str
    config_map_namespace: str | None = None


class JobRules(Schema):
    """How a job is judged and read. The provider of its kind decides what is left out."""

    primary_container_name: str | None = None
    primary_pod_labels: dict[str, str] = {}
    success_condition: str | None = None
    failure_condition: str | None = None


class TrialTemplate(JobRules):
    trial_spec: dict[str, Any] | None = None
    config_map: ConfigMapSource | None = None
    trial_parameters: list[TrialParameter] = []
    retain: bool | None = None


class ExperimentSpec(Schema):
    objective: Objective
    algorithm: Algorithm
    trial_template: TrialTemplate
    parameters: list[Parameter] = []
    nas_config: dict[str, Any] | None = None
    early_stopping: Algorithm | None = None
    metrics_collector_spec: MetricsCollector | None = None
    parallel_trial_count: Positive = 3
    max_trial_count: Positive | None = None
    max_failed_trial_count: Count | None = None
    resume_policy: Literal["Never", "LongRunning", "FromVolume"] = "Never"


class Metric(Schema):
    """Each value is the text that was reported."""

    name: str
    min: str = UNAVAILABLE
    max: str = UNAVAILABLE
    latest: str = UNAVAILABLE


class Observation(Schema):
    metrics: list[Metric] = []


class OptimalTrial(Schema):
    best_trial_name: str | None = None
    parameter_assignments: list[NameValue] = []
    observation: Observation | None = None


class Status(Schema):
    conditions: list[JobCondition] = []
    start_time: Time | None = None
    completion_time: Time | None = None
    last_reconcile_time: Time | None = None


class ExperimentStatus(Status):
    current_optimal_trial: OptimalTrial | None = None
    best_so_far: list[str] = Field(
        default=[], description="The best value after each Trial with one, thinned to 30 points."
    )
    history: History | None = Field(default=None, description="The best value so far, by Trial.")
    trials: int | None = None
    trials_pending: int | None = None
    trials_running: int | None = None
    trials_succeeded: int | None = None
    trials_failed: int | None = None
    trials_killed: int | None = None
    trials_early_stopped: int | None = None
    trial_metrics_unavailable: int | None = None
    pending_trial_list: list[str] = []
    running_trial_list: list[str] = []
    succeeded_trial_list: list[str] = []
    failed_trial_list: list[str] = []
    killed_trial_list: list[str] = []
    early_stopped_trial_list: list[str] = []
    metrics_unavailable_trial_list: list[str] = []


_FIXED = ("objective", "algorithm", "parameters", "earlyStopping", "metricsCollectorSpec")
_RULES = [immutable(f"spec.{field}") for field in (*_FIXED, "trialTemplate")]


class Experiment(Resource, columns=_COLUMNS, rules=_RULES, **_SHARED):
    """Searches for the parameters that give the best value of a metric."""

    spec: ExperimentSpec
    status: ExperimentStatus | None = None

    @property
    def end(self) -> Condition | None:
        """The condition `Succeeded` or `Failed`, while one is true."""
        return first_true(self, "Succeeded", "Failed")


class EarlyStoppingRule(Schema):
    name: str
    value: str
    comparison: Literal["equal", "less", "greater"]
    start_step: Count | None = None


class TrialSpec(JobRules):
    objective: Objective
    run_spec: dict[str, Any]
    parameter_assignments: list[NameValue] = []
    metrics_collector: MetricsCollector | None = None
    early_stopping_rules: list[EarlyStoppingRule] = []
    labels: dict[str, str] = {}
    retain_run: bool | None = None


class Cursor(Schema):
    """The log of one run of a container is read up to its `lines`th line from `second` on."""

    run: str
    second: Time | None = None
    lines: int = 0


class Tally(Schema):
    """Of the reports of one metric."""

    name: str
    reports: int = 0
    latest_at: float = Field(default=0, description="In seconds since 1970.")
    early_mean: float = Field(default=0, description="Of the first few, for early stopping.")
    rungs: list[float] = Field(default=[], description="The value at each, for pruning.")
    prefix: str | None = Field(default=None, description="What stood before the metric's name.")
    rival_prefix: str | None = Field(
        default=None, description="Of another series with this name, which makes it ambiguous."
    )


class Collection(Schema):
    cursors: list[Cursor] = []
    tallies: list[Tally] = []
    job_succeeded_at: Time | None = None


class TrialStatus(Status):
    observation: Observation | None = None
    collection: Collection | None = None
    history: History | None = Field(default=None, description="By the count of a metric's reports.")


class Trial(Resource, columns=_COLUMNS, rules=[immutable("spec.runSpec")], **_SHARED):
    """One job, and the metrics that it reported."""

    spec: TrialSpec
    status: TrialStatus | None = None

    @property
    def end(self) -> Condition | None:
        """The condition with which the Trial ended, or `None` if it has not ended."""
        return first_true(self, *TRIAL_ENDS)
