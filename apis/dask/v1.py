"""kubernetes.dask.org/v1, as of dask-kubernetes 2025.4: the fields that Tasks use."""

from trimtab.apis import Resource, Schema
from trimtab.apis.core.v1 import PodTemplateSpec, ServiceSpec


class Scheduler(PodTemplateSpec):
    service: ServiceSpec


class Workers(PodTemplateSpec):
    replicas: int


class DaskClusterSpec(Schema):
    scheduler: Scheduler
    worker: Workers


class DaskCluster(Schema):
    spec: DaskClusterSpec


class DaskJobSpec(Schema):
    job: PodTemplateSpec
    cluster: DaskCluster


class DaskJobStatus(Schema):
    job_status: str = ""


class DaskJob(Resource, group="kubernetes.dask.org", version="v1"):
    spec: DaskJobSpec
    status: DaskJobStatus | None = None
