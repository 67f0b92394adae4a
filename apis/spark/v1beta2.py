"""sparkoperator.k8s.io/v1beta2, as of spark-operator v2.5: the fields that Tasks use."""

from pydantic import Field

from trimtab.apis import Resource, Schema
from trimtab.apis.core import v1 as core


class GPU(Schema):
    name: str
    quantity: int


class RoleSpec(Schema):
    """The driver, or the executors. Only those have `instances`."""

    template: core.PodTemplateSpec | None = None
    image: str | None = None
    instances: int | None = None
    cores: int | None = None
    memory: str | None = None
    gpu: GPU | None = None
    service_account: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    env: list[core.EnvVar] = []
    node_selector: dict[str, str] = {}
    tolerations: list[core.Toleration] = []
    affinity: core.Affinity | None = None
    scheduler_name: str | None = None
    pod_security_context: core.PodSecurityContext | None = None
    security_context: core.SecurityContext | None = None


class RestartPolicy(Schema):
    type: str
    on_submission_failure_retries: int | None = None


class SparkApplicationSpec(Schema):
    type: str
    spark_version: str
    main_application_file: str
    driver: RoleSpec
    executor: RoleSpec
    main_class: str | None = None
    mode: str | None = None
    image: str | None = None
    image_pull_secrets: list[str] = []
    arguments: list[str] = []
    spark_conf: dict[str, str] = {}
    hadoop_conf: dict[str, str] = {}
    batch_scheduler: str | None = None
    restart_policy: RestartPolicy | None = None


class ApplicationState(Schema):
    state: str = ""
    error_message: str = ""


class SparkApplicationStatus(Schema):
    application_state: ApplicationState = Field(default_factory=ApplicationState)


class SparkApplication(Resource, group="sparkoperator.k8s.io", version="v1beta2"):
    spec: SparkApplicationSpec
    status: SparkApplicationStatus | None = None
