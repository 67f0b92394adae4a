"""Kubernetes 1.34, storage/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.core.v1 import PersistentVolumeSpec, TopologySelectorTerm
from trimtab.apis.markers import ListMap, ListSet, Required
from trimtab.apis.meta.v1 import LabelSelector
from trimtab.apis.quantity import Quantity
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Time
from trimtab.apis.schema import Schema


class TokenRequest(Schema):
    audience: Annotated[str, Required()] = ""
    expiration_seconds: int | None = None


class CSIDriverSpec(Schema):
    attach_required: bool | None = None
    fs_group_policy: str | None = None
    node_allocatable_update_period_seconds: int | None = None
    pod_info_on_mount: bool | None = None
    requires_republish: bool | None = None
    se_linux_mount: bool | None = None
    storage_capacity: bool | None = None
    token_requests: list[TokenRequest] = Field(default_factory=list)
    volume_lifecycle_modes: Annotated[list[str], ListSet()] = Field(default_factory=list)


class CSIDriver(
    Resource, group="storage.k8s.io", version="v1", plural="csidrivers", namespaced=False
):
    spec: Annotated[CSIDriverSpec, Required()] = Field(default_factory=CSIDriverSpec)


class VolumeNodeResources(Schema):
    count: int | None = None


class CSINodeDriver(Schema):
    allocatable: VolumeNodeResources | None = None
    name: Annotated[str, Required()] = ""
    node_id: Annotated[str, Required(), Field(alias="nodeID")] = ""
    topology_keys: list[str] = Field(default_factory=list)


class CSINodeSpec(Schema):
    drivers: Annotated[list[CSINodeDriver], ListMap("name"), Required()] = Field(
        default_factory=list
    )


class CSINode(Resource, group="storage.k8s.io", version="v1", plural="csinodes", namespaced=False):
    spec: Annotated[CSINodeSpec, Required()] = Field(default_factory=CSINodeSpec)


class CSIStorageCapacity(
    Resource, group="storage.k8s.io", version="v1", plural="csistoragecapacities"
):
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None
    node_topology: LabelSelector | None = None
    storage_class_name: Annotated[str, Required()] = ""


class StorageClass(
    Resource, group="storage.k8s.io", version="v1", plural="storageclasses", namespaced=False
):
    allow_volume_expansion: bool | None = None
    allowed_topologies: list[TopologySelectorTerm] = Field(default_factory=list)
    mount_options: list[str] = Field(default_factory=list)
    parameters: dict[str, str] = Field(default_factory=dict)
    provisioner: Annotated[str, Required()] = ""
    reclaim_policy: str | None = None
    volume_binding_mode: str | None = None


class VolumeAttachmentSource(Schema):
    inline_volume_spec: PersistentVolumeSpec | None = None
    persistent_volume_name: str | None = None


class VolumeAttachmentSpec(Schema):
    attacher: Annotated[str, Required()] = ""
    node_name: Annotated[str, Required()] = ""
    source: Annotated[VolumeAttachmentSource, Required()] = Field(
        default_factory=VolumeAttachmentSource
    )


class VolumeError(Schema):
    error_code: int | None = None
    message: str | None = None
    time: Time | None = None


class VolumeAttachmentStatus(Schema):
    attach_error: VolumeError | None = None
    attached: Annotated[bool, Required()] = False
    attachment_metadata: dict[str, str] = Field(default_factory=dict)
    detach_error: VolumeError | None = None


class VolumeAttachment(
    Resource, group="storage.k8s.io", version="v1", plural="volumeattachments", namespaced=False
):
    spec: Annotated[VolumeAttachmentSpec, Required()] = Field(default_factory=VolumeAttachmentSpec)
    status: VolumeAttachmentStatus = Field(default_factory=VolumeAttachmentStatus)


class VolumeAttributesClass(
    Resource,
    group="storage.k8s.io",
    version="v1",
    plural="volumeattributesclasses",
    namespaced=False,
):
    driver_name: Annotated[str, Required()] = ""
    parameters: dict[str, str] = Field(default_factory=dict)
