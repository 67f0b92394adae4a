"""Kubernetes 1.34, apps/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated, Any

from pydantic import Field

from trimtab.apis.core.v1 import PersistentVolumeClaim, PodTemplateSpec
from trimtab.apis.markers import ListMap, Required
from trimtab.apis.meta.v1 import LabelSelector
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import IntOrString, Time
from trimtab.apis.schema import Schema


class ControllerRevision(Resource, group="apps", version="v1", plural="controllerrevisions"):
    data: dict[str, Any] | None = None
    revision: Annotated[int, Required()] = 0


class RollingUpdateDaemonSet(Schema):
    max_surge: IntOrString | None = None
    max_unavailable: IntOrString | None = None


class DaemonSetUpdateStrategy(Schema):
    rolling_update: RollingUpdateDaemonSet | None = None
    type: str | None = None


class DaemonSetSpec(Schema):
    min_ready_seconds: int | None = None
    revision_history_limit: int | None = None
    selector: Annotated[LabelSelector | None, Required()] = None
    template: Annotated[PodTemplateSpec, Required()] = Field(default_factory=PodTemplateSpec)
    update_strategy: DaemonSetUpdateStrategy = Field(default_factory=DaemonSetUpdateStrategy)


class DaemonSetCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class DaemonSetStatus(Schema):
    collision_count: int | None = None
    conditions: Annotated[list[DaemonSetCondition], ListMap("type")] = Field(default_factory=list)
    current_number_scheduled: Annotated[int, Required()] = 0
    desired_number_scheduled: Annotated[int, Required()] = 0
    number_available: int | None = None
    number_misscheduled: Annotated[int, Required()] = 0
    number_ready: Annotated[int, Required()] = 0
    number_unavailable: int | None = None
    observed_generation: int | None = None
    updated_number_scheduled: int | None = None


class DaemonSet(Resource, group="apps", version="v1", plural="daemonsets"):
    spec: DaemonSetSpec = Field(default_factory=DaemonSetSpec)
    status: DaemonSetStatus = Field(default_factory=DaemonSetStatus)


class RollingUpdateDeployment(Schema):
    max_surge: IntOrString | None = None
    max_unavailable: IntOrString | None = None


class DeploymentStrategy(Schema):
    rolling_update: RollingUpdateDeployment | None = None
    type: str | None = None


class DeploymentSpec(Schema):
    min_ready_seconds: int | None = None
    paused: bool | None = None
    progress_deadline_seconds: int | None = None
    replicas: int | None = None
    revision_history_limit: int | None = None
    selector: Annotated[LabelSelector | None, Required()] = None
    strategy: DeploymentStrategy = Field(default_factory=DeploymentStrategy)
    template: Annotated[PodTemplateSpec, Required()] = Field(default_factory=PodTemplateSpec)


class DeploymentCondition(Schema):
    last_transition_time: Time | None = None
    last_update_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class DeploymentStatus(Schema):
    available_replicas: int | None = None
    collision_count: int | None = None
    conditions: Annotated[list[DeploymentCondition], ListMap("type")] = Field(default_factory=list)
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int | None = None
    terminating_replicas: int | None = None
    unavailable_replicas: int | None = None
    updated_replicas: int | None = None


class Deployment(Resource, group="apps", version="v1", plural="deployments"):
    spec: DeploymentSpec = Field(default_factory=DeploymentSpec)
    status: DeploymentStatus = Field(default_factory=DeploymentStatus)


class ReplicaSetSpec(Schema):
    min_ready_seconds: int | None = None
    replicas: int | None = None
    selector: Annotated[LabelSelector | None, Required()] = None
    template: PodTemplateSpec = Field(default_factory=PodTemplateSpec)


class ReplicaSetCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class ReplicaSetStatus(Schema):
    available_replicas: int | None = None
    conditions: Annotated[list[ReplicaSetCondition], ListMap("type")] = Field(default_factory=list)
    fully_labeled_replicas: int | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: Annotated[int, Required()] = 0
    terminating_replicas: int | None = None


class ReplicaSet(Resource, group="apps", version="v1", plural="replicasets"):
    spec: ReplicaSetSpec = Field(default_factory=ReplicaSetSpec)
    status: ReplicaSetStatus = Field(default_factory=ReplicaSetStatus)


class StatefulSetOrdinals(Schema):
    start: int = 0


class StatefulSetPersistentVolumeClaimRetentionPolicy(Schema):
    when_deleted: str | None = None
    when_scaled: str | None = None


class RollingUpdateStatefulSetStrategy(Schema):
    max_unavailable: IntOrString | None = None
    partition: int | None = None


class StatefulSetUpdateStrategy(Schema):
    rolling_update: RollingUpdateStatefulSetStrategy | None = None
    type: str | None = None


class StatefulSetSpec(Schema):
    min_ready_seconds: int | None = None
    ordinals: StatefulSetOrdinals | None = None
    persistent_volume_claim_retention_policy: (
        StatefulSetPersistentVolumeClaimRetentionPolicy | None
    ) = None
    pod_management_policy: str | None = None
    replicas: int | None = None
    revision_history_limit: int | None = None
    selector: Annotated[LabelSelector | None, Required()] = None
    service_name: str = ""
    template: Annotated[PodTemplateSpec, Required()] = Field(default_factory=PodTemplateSpec)
    update_strategy: StatefulSetUpdateStrategy = Field(default_factory=StatefulSetUpdateStrategy)
    volume_claim_templates: list[PersistentVolumeClaim] = Field(default_factory=list)


class StatefulSetCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class StatefulSetStatus(Schema):
    available_replicas: int = 0
    collision_count: int | None = None
    conditions: Annotated[list[StatefulSetCondition], ListMap("type")] = Field(default_factory=list)
    current_replicas: int | None = None
    current_revision: str | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: Annotated[int, Required()] = 0
    update_revision: str | None = None
    updated_replicas: int | None = None


class StatefulSet(Resource, group="apps", version="v1", plural="statefulsets"):
    spec: StatefulSetSpec = Field(default_factory=StatefulSetSpec)
    status: StatefulSetStatus = Field(default_factory=StatefulSetStatus)
