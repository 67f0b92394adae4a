"""ray.io/v1, as of KubeRay v1.6: the fields that Tasks use."""

from typing import Annotated

from pydantic import Field

from trimtab.apis import Resource, Schema
from trimtab.apis.core.v1 import EnvVar, PodTemplateSpec, ResourceRequirements, SecurityContext


class HeadGroupSpec(Schema):
    template: PodTemplateSpec
    ray_start_params: dict[str, str] = {}


class WorkerGroupSpec(HeadGroupSpec):
    group_name: str
    replicas: int
    min_replicas: int
    max_replicas: int


class AutoscalerOptions(Schema):
    upscaling_mode: str | None = None
    idle_timeout_seconds: int | None = None
    image: str | None = None
    env: list[EnvVar] = []
    resources: ResourceRequirements | None = None
    security_context: SecurityContext | None = None


class RayClusterSpec(Schema):
    head_group_spec: HeadGroupSpec
    worker_group_specs: list[WorkerGroupSpec] = []
    enable_in_tree_autoscaling: bool | None = None
    autoscaler_options: AutoscalerOptions | None = None


class RayJobSpec(Schema):
    entrypoint: str | None = None
    ray_cluster_spec: RayClusterSpec | None = None
    runtime_env_yaml: Annotated[str | None, Field(alias="runtimeEnvYAML")] = None
    submission_mode: str | None = None
    submitter_pod_template: PodTemplateSpec | None = None
    shutdown_after_job_finishes: bool | None = None
    ttl_seconds_after_finished: int | None = None
    suspend: bool | None = None


class RayJobStatus(Schema):
    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""
    message: str = ""


class RayJob(Resource, group="ray.io", version="v1"):
    spec: RayJobSpec
    status: RayJobStatus | None = None
