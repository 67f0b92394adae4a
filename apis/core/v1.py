"""Kubernetes 1.34, core/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import Atomic, ListMap, ListSet, Required
from trimtab.apis.meta.v1 import Condition, LabelSelector, ObjectMeta
from trimtab.apis.quantity import Quantity
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Base64, IntOrString, MicroTime, Time
from trimtab.apis.schema import Schema


class NodeSelectorRequirement(Schema):
    key: Annotated[str, Required()] = ""
    operator: Annotated[str, Required()] = ""
    values: list[str] = Field(default_factory=list)


class NodeSelectorTerm(Schema, atomic=True):
    match_expressions: list[NodeSelectorRequirement] = Field(default_factory=list)
    match_fields: list[NodeSelectorRequirement] = Field(default_factory=list)


class PreferredSchedulingTerm(Schema):
    preference: Annotated[NodeSelectorTerm, Required()] = Field(default_factory=NodeSelectorTerm)
    weight: Annotated[int, Required()] = 0


class NodeSelector(Schema, atomic=True):
    node_selector_terms: Annotated[list[NodeSelectorTerm], Required()] = Field(default_factory=list)


class NodeAffinity(Schema):
    preferred_during_scheduling_ignored_during_execution: list[PreferredSchedulingTerm] = Field(
        default_factory=list
    )
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodAffinityTerm(Schema):
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] = Field(default_factory=list)
    mismatch_label_keys: list[str] = Field(default_factory=list)
    namespace_selector: LabelSelector | None = None
    namespaces: list[str] = Field(default_factory=list)
    topology_key: Annotated[str, Required()] = ""


class WeightedPodAffinityTerm(Schema):
    pod_affinity_term: Annotated[PodAffinityTerm, Required()] = Field(
        default_factory=PodAffinityTerm
    )
    weight: Annotated[int, Required()] = 0


class PodAffinity(Schema):
    preferred_during_scheduling_ignored_during_execution: list[WeightedPodAffinityTerm] = Field(
        default_factory=list
    )
    required_during_scheduling_ignored_during_execution: list[PodAffinityTerm] = Field(
        default_factory=list
    )


class PodAntiAffinity(Schema):
    preferred_during_scheduling_ignored_during_execution: list[WeightedPodAffinityTerm] = Field(
        default_factory=list
    )
    required_during_scheduling_ignored_during_execution: list[PodAffinityTerm] = Field(
        default_factory=list
    )


class Affinity(Schema):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAntiAffinity | None = None


class ConfigMapKeySelector(Schema, atomic=True):
    key: Annotated[str, Required()] = ""
    name: str = ""
    optional: bool | None = None


class ObjectFieldSelector(Schema, atomic=True):
    api_version: str | None = None
    field_path: Annotated[str, Required()] = ""


class FileKeySelector(Schema, atomic=True):
    key: Annotated[str, Required()] = ""
    optional: bool = False
    path: Annotated[str, Required()] = ""
    volume_name: Annotated[str, Required()] = ""


class ResourceFieldSelector(Schema, atomic=True):
    container_name: str | None = None
    divisor: Quantity | None = None
    resource: Annotated[str, Required()] = ""


class SecretKeySelector(Schema, atomic=True):
    key: Annotated[str, Required()] = ""
    name: str = ""
    optional: bool | None = None


class EnvVarSource(Schema):
    config_map_key_ref: ConfigMapKeySelector | None = None
    field_ref: ObjectFieldSelector | None = None
    file_key_ref: FileKeySelector | None = None
    resource_field_ref: ResourceFieldSelector | None = None
    secret_key_ref: SecretKeySelector | None = None


class EnvVar(Schema):
    name: Annotated[str, Required()] = ""
    value: str | None = None
    value_from: EnvVarSource | None = None


class ConfigMapEnvSource(Schema):
    name: str = ""
    optional: bool | None = None


class SecretEnvSource(Schema):
    name: str = ""
    optional: bool | None = None


class EnvFromSource(Schema):
    config_map_ref: ConfigMapEnvSource | None = None
    prefix: str | None = None
    secret_ref: SecretEnvSource | None = None


class ExecAction(Schema):
    command: list[str] = Field(default_factory=list)


class HTTPHeader(Schema):
    name: Annotated[str, Required()] = ""
    value: Annotated[str, Required()] = ""


class HTTPGetAction(Schema):
    host: str | None = None
    http_headers: list[HTTPHeader] = Field(default_factory=list)
    path: str | None = None
    port: Annotated[IntOrString | None, Required()] = None
    scheme: str | None = None


class SleepAction(Schema):
    seconds: Annotated[int, Required()] = 0


class TCPSocketAction(Schema):
    host: str | None = None
    port: Annotated[IntOrString | None, Required()] = None


class LifecycleHandler(Schema):
    exec: ExecAction | None = None
    http_get: HTTPGetAction | None = None
    sleep: SleepAction | None = None
    tcp_socket: TCPSocketAction | None = None


class Lifecycle(Schema):
    post_start: LifecycleHandler | None = None
    pre_stop: LifecycleHandler | None = None
    stop_signal: str | None = None


class GRPCAction(Schema):
    port: Annotated[int, Required()] = 0
    service: str = ""


class Probe(Schema):
    exec: ExecAction | None = None
    failure_threshold: int | None = None
    grpc: GRPCAction | None = None
    http_get: HTTPGetAction | None = None
    initial_delay_seconds: int | None = None
    period_seconds: int | None = None
    success_threshold: int | None = None
    tcp_socket: TCPSocketAction | None = None
    termination_grace_period_seconds: int | None = None
    timeout_seconds: int | None = None


class ContainerPort(Schema):
    container_port: Annotated[int, Required()] = 0
    host_ip: Annotated[str | None, Field(alias="hostIP")] = None
    host_port: int | None = None
    name: str | None = None
    protocol: str = "TCP"


class ContainerResizePolicy(Schema):
    resource_name: Annotated[str, Required()] = ""
    restart_policy: Annotated[str, Required()] = ""


class ResourceClaim(Schema):
    name: Annotated[str, Required()] = ""
    request: str | None = None


class ResourceRequirements(Schema):
    claims: Annotated[list[ResourceClaim], ListMap("name")] = Field(default_factory=list)
    limits: dict[str, Quantity] = Field(default_factory=dict)
    requests: dict[str, Quantity] = Field(default_factory=dict)


class ContainerRestartRuleOnExitCodes(Schema):
    operator: Annotated[str | None, Required()] = None
    values: Annotated[list[int], ListSet()] = Field(default_factory=list)


class ContainerRestartRule(Schema):
    action: Annotated[str | None, Required()] = None
    exit_codes: ContainerRestartRuleOnExitCodes | None = None


class AppArmorProfile(Schema):
    localhost_profile: str | None = None
    type: Annotated[str, Required()] = ""


class Capabilities(Schema):
    add: list[str] = Field(default_factory=list)
    drop: list[str] = Field(default_factory=list)


class SELinuxOptions(Schema):
    level: str | None = None
    role: str | None = None
    type: str | None = None
    user: str | None = None


class SeccompProfile(Schema):
    localhost_profile: str | None = None
    type: Annotated[str, Required()] = ""


class WindowsSecurityContextOptions(Schema):
    gmsa_credential_spec: str | None = None
    gmsa_credential_spec_name: str | None = None
    host_process: bool | None = None
    run_as_user_name: str | None = None


class SecurityContext(Schema):
    allow_privilege_escalation: bool | None = None
    app_armor_profile: AppArmorProfile | None = None
    capabilities: Capabilities | None = None
    privileged: bool | None = None
    proc_mount: str | None = None
    read_only_root_filesystem: bool | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    se_linux_options: SELinuxOptions | None = None
    seccomp_profile: SeccompProfile | None = None
    windows_options: WindowsSecurityContextOptions | None = None


class VolumeDevice(Schema):
    device_path: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class VolumeMount(Schema):
    mount_path: Annotated[str, Required()] = ""
    mount_propagation: str | None = None
    name: Annotated[str, Required()] = ""
    read_only: bool | None = None
    recursive_read_only: str | None = None
    sub_path: str | None = None
    sub_path_expr: str | None = None


class Container(Schema):
    args: list[str] = Field(default_factory=list)
    command: list[str] = Field(default_factory=list)
    env: Annotated[list[EnvVar], ListMap("name")] = Field(default_factory=list)
    env_from: list[EnvFromSource] = Field(default_factory=list)
    image: str | None = None
    image_pull_policy: str | None = None
    lifecycle: Lifecycle | None = None
    liveness_probe: Probe | None = None
    name: Annotated[str, Required()] = ""
    ports: Annotated[list[ContainerPort], ListMap("containerPort", "protocol")] = Field(
        default_factory=list
    )
    readiness_probe: Probe | None = None
    resize_policy: list[ContainerResizePolicy] = Field(default_factory=list)
    resources: ResourceRequirements = Field(default_factory=ResourceRequirements)
    restart_policy: str | None = None
    restart_policy_rules: list[ContainerRestartRule] = Field(default_factory=list)
    security_context: SecurityContext | None = None
    startup_probe: Probe | None = None
    stdin: bool | None = None
    stdin_once: bool | None = None
    termination_message_path: str | None = None
    termination_message_policy: str | None = None
    tty: bool | None = None
    volume_devices: Annotated[list[VolumeDevice], ListMap("devicePath")] = Field(
        default_factory=list
    )
    volume_mounts: Annotated[list[VolumeMount], ListMap("mountPath")] = Field(default_factory=list)
    working_dir: str | None = None


class PodDNSConfigOption(Schema):
    name: str | None = None
    value: str | None = None


class PodDNSConfig(Schema):
    nameservers: list[str] = Field(default_factory=list)
    options: list[PodDNSConfigOption] = Field(default_factory=list)
    searches: list[str] = Field(default_factory=list)


class EphemeralContainer(Schema):
    args: list[str] = Field(default_factory=list)
    command: list[str] = Field(default_factory=list)
    env: Annotated[list[EnvVar], ListMap("name")] = Field(default_factory=list)
    env_from: list[EnvFromSource] = Field(default_factory=list)
    image: str | None = None
    image_pull_policy: str | None = None
    lifecycle: Lifecycle | None = None
    liveness_probe: Probe | None = None
    name: Annotated[str, Required()] = ""
    ports: Annotated[list[ContainerPort], ListMap("containerPort", "protocol")] = Field(
        default_factory=list
    )
    readiness_probe: Probe | None = None
    resize_policy: list[ContainerResizePolicy] = Field(default_factory=list)
    resources: ResourceRequirements = Field(default_factory=ResourceRequirements)
    restart_policy: str | None = None
    restart_policy_rules: list[ContainerRestartRule] = Field(default_factory=list)
    security_context: SecurityContext | None = None
    startup_probe: Probe | None = None
    stdin: bool | None = None
    stdin_once: bool | None = None
    target_container_name: str | None = None
    termination_message_path: str | None = None
    termination_message_policy: str | None = None
    tty: bool | None = None
    volume_devices: Annotated[list[VolumeDevice], ListMap("devicePath")] = Field(
        default_factory=list
    )
    volume_mounts: Annotated[list[VolumeMount], ListMap("mountPath")] = Field(default_factory=list)
    working_dir: str | None = None


class HostAlias(Schema):
    hostnames: list[str] = Field(default_factory=list)
    ip: Annotated[str, Required()] = ""


class LocalObjectReference(Schema, atomic=True):
    name: str = ""


class PodOS(Schema):
    name: Annotated[str, Required()] = ""


class PodReadinessGate(Schema):
    condition_type: Annotated[str, Required()] = ""


class PodResourceClaim(Schema):
    name: Annotated[str, Required()] = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSchedulingGate(Schema):
    name: Annotated[str, Required()] = ""


class Sysctl(Schema):
    name: Annotated[str, Required()] = ""
    value: Annotated[str, Required()] = ""


class PodSecurityContext(Schema):
    app_armor_profile: AppArmorProfile | None = None
    fs_group: int | None = None
    fs_group_change_policy: str | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    se_linux_change_policy: str | None = None
    se_linux_options: SELinuxOptions | None = None
    seccomp_profile: SeccompProfile | None = None
    supplemental_groups: list[int] = Field(default_factory=list)
    supplemental_groups_policy: str | None = None
    sysctls: list[Sysctl] = Field(default_factory=list)
    windows_options: WindowsSecurityContextOptions | None = None


class Toleration(Schema):
    effect: str | None = None
    key: str | None = None
    operator: str | None = None
    toleration_seconds: int | None = None
    value: str | None = None


class TopologySpreadConstraint(Schema):
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] = Field(default_factory=list)
    max_skew: Annotated[int, Required()] = 0
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    topology_key: Annotated[str, Required()] = ""
    when_unsatisfiable: Annotated[str, Required()] = ""


class AWSElasticBlockStoreVolumeSource(Schema):
    fs_type: str | None = None
    partition: int | None = None
    read_only: bool | None = None
    volume_id: Annotated[str, Required(), Field(alias="volumeID")] = ""


class AzureDiskVolumeSource(Schema):
    caching_mode: str = "ReadWrite"
    disk_name: Annotated[str, Required()] = ""
    disk_uri: Annotated[str, Required(), Field(alias="diskURI")] = ""
    fs_type: str = "ext4"
    kind: str = "Shared"
    read_only: bool = False


class AzureFileVolumeSource(Schema):
    read_only: bool | None = None
    secret_name: Annotated[str, Required()] = ""
    share_name: Annotated[str, Required()] = ""


class CephFSVolumeSource(Schema):
    monitors: Annotated[list[str], Required()] = Field(default_factory=list)
    path: str | None = None
    read_only: bool | None = None
    secret_file: str | None = None
    secret_ref: LocalObjectReference | None = None
    user: str | None = None


class CinderVolumeSource(Schema):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    volume_id: Annotated[str, Required(), Field(alias="volumeID")] = ""


class KeyToPath(Schema):
    key: Annotated[str, Required()] = ""
    mode: int | None = None
    path: Annotated[str, Required()] = ""


class ConfigMapVolumeSource(Schema):
    default_mode: int | None = None
    items: list[KeyToPath] = Field(default_factory=list)
    name: str = ""
    optional: bool | None = None


class CSIVolumeSource(Schema):
    driver: Annotated[str, Required()] = ""
    fs_type: str | None = None
    node_publish_secret_ref: LocalObjectReference | None = None
    read_only: bool | None = None
    volume_attributes: dict[str, str] = Field(default_factory=dict)


class DownwardAPIVolumeFile(Schema):
    field_ref: ObjectFieldSelector | None = None
    mode: int | None = None
    path: Annotated[str, Required()] = ""
    resource_field_ref: ResourceFieldSelector | None = None


class DownwardAPIVolumeSource(Schema):
    default_mode: int | None = None
    items: list[DownwardAPIVolumeFile] = Field(default_factory=list)


class EmptyDirVolumeSource(Schema):
    medium: str | None = None
    size_limit: Quantity | None = None


class TypedLocalObjectReference(Schema, atomic=True):
    api_group: str | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class TypedObjectReference(Schema):
    api_group: str | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    namespace: str | None = None


class VolumeResourceRequirements(Schema):
    limits: dict[str, Quantity] = Field(default_factory=dict)
    requests: dict[str, Quantity] = Field(default_factory=dict)


class PersistentVolumeClaimSpec(Schema):
    access_modes: list[str] = Field(default_factory=list)
    data_source: TypedLocalObjectReference | None = None
    data_source_ref: TypedObjectReference | None = None
    resources: VolumeResourceRequirements = Field(default_factory=VolumeResourceRequirements)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str | None = None
    volume_name: str | None = None


class PersistentVolumeClaimTemplate(Schema):
    metadata: ObjectMeta = Field(default_factory=ObjectMeta)
    spec: Annotated[PersistentVolumeClaimSpec, Required()] = Field(
        default_factory=PersistentVolumeClaimSpec
    )


class EphemeralVolumeSource(Schema):
    volume_claim_template: PersistentVolumeClaimTemplate | None = None


class FCVolumeSource(Schema):
    fs_type: str | None = None
    lun: int | None = None
    read_only: bool | None = None
    target_wwns: Annotated[list[str], Field(alias="targetWWNs")] = Field(default_factory=list)
    wwids: list[str] = Field(default_factory=list)


class FlexVolumeSource(Schema):
    driver: Annotated[str, Required()] = ""
    fs_type: str | None = None
    options: dict[str, str] = Field(default_factory=dict)
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None


class FlockerVolumeSource(Schema):
    dataset_name: str | None = None
    dataset_uuid: Annotated[str | None, Field(alias="datasetUUID")] = None


class GCEPersistentDiskVolumeSource(Schema):
    fs_type: str | None = None
    partition: int | None = None
    pd_name: Annotated[str, Required()] = ""
    read_only: bool | None = None


class GitRepoVolumeSource(Schema):
    directory: str | None = None
    repository: Annotated[str, Required()] = ""
    revision: str | None = None


class GlusterfsVolumeSource(Schema):
    endpoints: Annotated[str, Required()] = ""
    path: Annotated[str, Required()] = ""
    read_only: bool | None = None


class HostPathVolumeSource(Schema):
    path: Annotated[str, Required()] = ""
    type: str | None = None


class ImageVolumeSource(Schema):
    pull_policy: str | None = None
    reference: str | None = None


class ISCSIVolumeSource(Schema):
    chap_auth_discovery: bool | None = None
    chap_auth_session: bool | None = None
    fs_type: str | None = None
    initiator_name: str | None = None
    iqn: Annotated[str, Required()] = ""
    iscsi_interface: str = "default"
    lun: Annotated[int, Required()] = 0
    portals: list[str] = Field(default_factory=list)
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    target_portal: Annotated[str, Required()] = ""


class NFSVolumeSource(Schema):
    path: Annotated[str, Required()] = ""
    read_only: bool | None = None
    server: Annotated[str, Required()] = ""


class PersistentVolumeClaimVolumeSource(Schema):
    claim_name: Annotated[str, Required()] = ""
    read_only: bool | None = None


class PhotonPersistentDiskVolumeSource(Schema):
    fs_type: str | None = None
    pd_id: Annotated[str, Required(), Field(alias="pdID")] = ""


class PortworxVolumeSource(Schema):
    fs_type: str | None = None
    read_only: bool | None = None
    volume_id: Annotated[str, Required(), Field(alias="volumeID")] = ""


class ClusterTrustBundleProjection(Schema):
    label_selector: LabelSelector | None = None
    name: str | None = None
    optional: bool | None = None
    path: Annotated[str, Required()] = ""
    signer_name: str | None = None


class ConfigMapProjection(Schema):
    items: list[KeyToPath] = Field(default_factory=list)
    name: str = ""
    optional: bool | None = None


class DownwardAPIProjection(Schema):
    items: list[DownwardAPIVolumeFile] = Field(default_factory=list)


class PodCertificateProjection(Schema):
    certificate_chain_path: str | None = None
    credential_bundle_path: str | None = None
    key_path: str | None = None
    key_type: Annotated[str | None, Required()] = None
    max_expiration_seconds: int | None = None
    signer_name: Annotated[str | None, Required()] = None


class SecretProjection(Schema):
    items: list[KeyToPath] = Field(default_factory=list)
    name: str = ""
    optional: bool | None = None


class ServiceAccountTokenProjection(Schema):
    audience: str | None = None
    expiration_seconds: int | None = None
    path: Annotated[str, Required()] = ""


class VolumeProjection(Schema):
    cluster_trust_bundle: ClusterTrustBundleProjection | None = None
    config_map: ConfigMapProjection | None = None
    downward_api: Annotated[DownwardAPIProjection | None, Field(alias="downwardAPI")] = None
    pod_certificate: PodCertificateProjection | None = None
    secret: SecretProjection | None = None
    service_account_token: ServiceAccountTokenProjection | None = None


class ProjectedVolumeSource(Schema):
    default_mode: int | None = None
    sources: list[VolumeProjection] = Field(default_factory=list)


class QuobyteVolumeSource(Schema):
    group: str | None = None
    read_only: bool | None = None
    registry: Annotated[str, Required()] = ""
    tenant: str | None = None
    user: str | None = None
    volume: Annotated[str, Required()] = ""


class RBDVolumeSource(Schema):
    fs_type: str | None = None
    image: Annotated[str, Required()] = ""
    keyring: str = "/etc/ceph/keyring"
    monitors: Annotated[list[str], Required()] = Field(default_factory=list)
    pool: str = "rbd"
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    user: str = "admin"


class ScaleIOVolumeSource(Schema):
    fs_type: str = "xfs"
    gateway: Annotated[str, Required()] = ""
    protection_domain: str | None = None
    read_only: bool | None = None
    secret_ref: Annotated[LocalObjectReference | None, Required()] = None
    ssl_enabled: bool | None = None
    storage_mode: str = "ThinProvisioned"
    storage_pool: str | None = None
    system: Annotated[str, Required()] = ""
    volume_name: str | None = None


class SecretVolumeSource(Schema):
    default_mode: int | None = None
    items: list[KeyToPath] = Field(default_factory=list)
    optional: bool | None = None
    secret_name: str | None = None


class StorageOSVolumeSource(Schema):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    volume_name: str | None = None
    volume_namespace: str | None = None


class VsphereVirtualDiskVolumeSource(Schema):
    fs_type: str | None = None
    storage_policy_id: Annotated[str | None, Field(alias="storagePolicyID")] = None
    storage_policy_name: str | None = None
    volume_path: Annotated[str, Required()] = ""


class Volume(Schema):
    aws_elastic_block_store: AWSElasticBlockStoreVolumeSource | None = None
    azure_disk: AzureDiskVolumeSource | None = None
    azure_file: AzureFileVolumeSource | None = None
    cephfs: CephFSVolumeSource | None = None
    cinder: CinderVolumeSource | None = None
    config_map: ConfigMapVolumeSource | None = None
    csi: CSIVolumeSource | None = None
    downward_api: Annotated[DownwardAPIVolumeSource | None, Field(alias="downwardAPI")] = None
    empty_dir: EmptyDirVolumeSource | None = None
    ephemeral: EphemeralVolumeSource | None = None
    fc: FCVolumeSource | None = None
    flex_volume: FlexVolumeSource | None = None
    flocker: FlockerVolumeSource | None = None
    gce_persistent_disk: GCEPersistentDiskVolumeSource | None = None
    git_repo: GitRepoVolumeSource | None = None
    glusterfs: GlusterfsVolumeSource | None = None
    host_path: HostPathVolumeSource | None = None
    image: ImageVolumeSource | None = None
    iscsi: ISCSIVolumeSource | None = None
    name: Annotated[str, Required()] = ""
    nfs: NFSVolumeSource | None = None
    persistent_volume_claim: PersistentVolumeClaimVolumeSource | None = None
    photon_persistent_disk: PhotonPersistentDiskVolumeSource | None = None
    portworx_volume: PortworxVolumeSource | None = None
    projected: ProjectedVolumeSource | None = None
    quobyte: QuobyteVolumeSource | None = None
    rbd: RBDVolumeSource | None = None
    scale_io: Annotated[ScaleIOVolumeSource | None, Field(alias="scaleIO")] = None
    secret: SecretVolumeSource | None = None
    storageos: StorageOSVolumeSource | None = None
    vsphere_volume: VsphereVirtualDiskVolumeSource | None = None


class PodSpec(Schema):
    active_deadline_seconds: int | None = None
    affinity: Affinity | None = None
    automount_service_account_token: bool | None = None
    containers: Annotated[list[Container], ListMap("name"), Required()] = Field(
        default_factory=list
    )
    dns_config: PodDNSConfig | None = None
    dns_policy: str | None = None
    enable_service_links: bool | None = None
    ephemeral_containers: Annotated[list[EphemeralContainer], ListMap("name")] = Field(
        default_factory=list
    )
    host_aliases: Annotated[list[HostAlias], ListMap("ip")] = Field(default_factory=list)
    host_ipc: Annotated[bool | None, Field(alias="hostIPC")] = None
    host_network: bool | None = None
    host_pid: Annotated[bool | None, Field(alias="hostPID")] = None
    host_users: bool | None = None
    hostname: str | None = None
    hostname_override: str | None = None
    image_pull_secrets: Annotated[list[LocalObjectReference], ListMap("name")] = Field(
        default_factory=list
    )
    init_containers: Annotated[list[Container], ListMap("name")] = Field(default_factory=list)
    node_name: str | None = None
    node_selector: Annotated[dict[str, str], Atomic()] = Field(default_factory=dict)
    os: PodOS | None = None
    overhead: dict[str, Quantity] = Field(default_factory=dict)
    preemption_policy: str | None = None
    priority: int | None = None
    priority_class_name: str | None = None
    readiness_gates: list[PodReadinessGate] = Field(default_factory=list)
    resource_claims: Annotated[list[PodResourceClaim], ListMap("name")] = Field(
        default_factory=list
    )
    resources: ResourceRequirements | None = None
    restart_policy: str | None = None
    runtime_class_name: str | None = None
    scheduler_name: str | None = None
    scheduling_gates: Annotated[list[PodSchedulingGate], ListMap("name")] = Field(
        default_factory=list
    )
    security_context: PodSecurityContext | None = None
    service_account: str | None = None
    service_account_name: str | None = None
    set_hostname_as_fqdn: Annotated[bool | None, Field(alias="setHostnameAsFQDN")] = None
    share_process_namespace: bool | None = None
    subdomain: str | None = None
    termination_grace_period_seconds: int | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    topology_spread_constraints: Annotated[
        list[TopologySpreadConstraint], ListMap("topologyKey", "whenUnsatisfiable")
    ] = Field(default_factory=list)
    volumes: Annotated[list[Volume], ListMap("name")] = Field(default_factory=list)


class PodTemplateSpec(Schema):
    metadata: ObjectMeta = Field(default_factory=ObjectMeta)
    spec: PodSpec = Field(default_factory=PodSpec)


class PersistentVolumeClaimCondition(Schema):
    last_probe_time: Time | None = None
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class ModifyVolumeStatus(Schema):
    status: Annotated[str, Required()] = ""
    target_volume_attributes_class_name: str | None = None


class PersistentVolumeClaimStatus(Schema):
    access_modes: list[str] = Field(default_factory=list)
    allocated_resource_statuses: dict[str, str] = Field(default_factory=dict)
    allocated_resources: dict[str, Quantity] = Field(default_factory=dict)
    capacity: dict[str, Quantity] = Field(default_factory=dict)
    conditions: Annotated[list[PersistentVolumeClaimCondition], ListMap("type")] = Field(
        default_factory=list
    )
    current_volume_attributes_class_name: str | None = None
    modify_volume_status: ModifyVolumeStatus | None = None
    phase: str | None = None


class PersistentVolumeClaim(Resource, version="v1", plural="persistentvolumeclaims"):
    spec: PersistentVolumeClaimSpec = Field(default_factory=PersistentVolumeClaimSpec)
    status: PersistentVolumeClaimStatus = Field(default_factory=PersistentVolumeClaimStatus)


class ObjectReference(Schema, atomic=True):
    api_version: str | None = None
    field_path: str | None = None
    kind: str | None = None
    name: str | None = None
    namespace: str | None = None
    resource_version: str | None = None
    uid: str | None = None


class Binding(Resource, version="v1", plural="bindings"):
    target: Annotated[ObjectReference, Required()] = Field(default_factory=ObjectReference)


class ComponentCondition(Schema):
    error: str | None = None
    message: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class ComponentStatus(Resource, version="v1", plural="componentstatuses", namespaced=False):
    conditions: Annotated[list[ComponentCondition], ListMap("type")] = Field(default_factory=list)


class ConfigMap(Resource, version="v1", plural="configmaps"):
    binary_data: dict[str, Base64] = Field(default_factory=dict)
    data: dict[str, str] = Field(default_factory=dict)
    immutable: bool | None = None


class EndpointAddress(Schema, atomic=True):
    hostname: str | None = None
    ip: Annotated[str, Required()] = ""
    node_name: str | None = None
    target_ref: ObjectReference | None = None


class EndpointPort(Schema, atomic=True):
    app_protocol: str | None = None
    name: str | None = None
    port: Annotated[int, Required()] = 0
    protocol: str | None = None


class EndpointSubset(Schema):
    addresses: list[EndpointAddress] = Field(default_factory=list)
    not_ready_addresses: list[EndpointAddress] = Field(default_factory=list)
    ports: list[EndpointPort] = Field(default_factory=list)


class Endpoints(Resource, version="v1", plural="endpoints"):
    subsets: list[EndpointSubset] = Field(default_factory=list)


class EventSeries(Schema):
    count: int | None = None
    last_observed_time: MicroTime | None = None


class EventSource(Schema):
    component: str | None = None
    host: str | None = None


class Event(Resource, version="v1", plural="events"):
    action: str | None = None
    count: int | None = None
    event_time: MicroTime | None = None
    first_timestamp: Time | None = None
    involved_object: Annotated[ObjectReference, Required()] = Field(default_factory=ObjectReference)
    last_timestamp: Time | None = None
    message: str | None = None
    reason: str | None = None
    related: ObjectReference | None = None
    reporting_component: str = ""
    reporting_instance: str = ""
    series: EventSeries | None = None
    source: EventSource = Field(default_factory=EventSource)
    type: str | None = None


class LimitRangeItem(Schema):
    default: dict[str, Quantity] = Field(default_factory=dict)
    default_request: dict[str, Quantity] = Field(default_factory=dict)
    max: dict[str, Quantity] = Field(default_factory=dict)
    max_limit_request_ratio: dict[str, Quantity] = Field(default_factory=dict)
    min: dict[str, Quantity] = Field(default_factory=dict)
    type: Annotated[str, Required()] = ""


class LimitRangeSpec(Schema):
    limits: Annotated[list[LimitRangeItem], Required()] = Field(default_factory=list)


class LimitRange(Resource, version="v1", plural="limitranges"):
    spec: LimitRangeSpec = Field(default_factory=LimitRangeSpec)


class NamespaceSpec(Schema):
    finalizers: list[str] = Field(default_factory=list)


class NamespaceCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class NamespaceStatus(Schema):
    conditions: Annotated[list[NamespaceCondition], ListMap("type")] = Field(default_factory=list)
    phase: str | None = None


class Namespace(Resource, version="v1", plural="namespaces", namespaced=False):
    spec: NamespaceSpec = Field(default_factory=NamespaceSpec)
    status: NamespaceStatus = Field(default_factory=NamespaceStatus)


class ConfigMapNodeConfigSource(Schema):
    kubelet_config_key: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    namespace: Annotated[str, Required()] = ""
    resource_version: str | None = None
    uid: str | None = None


class NodeConfigSource(Schema):
    config_map: ConfigMapNodeConfigSource | None = None


class Taint(Schema):
    effect: Annotated[str, Required()] = ""
    key: Annotated[str, Required()] = ""
    time_added: Time | None = None
    value: str | None = None


class NodeSpec(Schema):
    config_source: NodeConfigSource | None = None
    external_id: Annotated[str | None, Field(alias="externalID")] = None
    pod_cidr: Annotated[str | None, Field(alias="podCIDR")] = None
    pod_cidrs: Annotated[list[str], ListSet(), Field(alias="podCIDRs")] = Field(
        default_factory=list
    )
    provider_id: Annotated[str | None, Field(alias="providerID")] = None
    taints: list[Taint] = Field(default_factory=list)
    unschedulable: bool | None = None


class NodeAddress(Schema):
    address: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class NodeCondition(Schema):
    last_heartbeat_time: Time | None = None
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class NodeConfigStatus(Schema):
    active: NodeConfigSource | None = None
    assigned: NodeConfigSource | None = None
    error: str | None = None
    last_known_good: NodeConfigSource | None = None


class DaemonEndpoint(Schema):
    port: Annotated[int, Required(), Field(alias="Port")] = 0


class NodeDaemonEndpoints(Schema):
    kubelet_endpoint: DaemonEndpoint = Field(default_factory=DaemonEndpoint)


class NodeFeatures(Schema):
    supplemental_groups_policy: bool | None = None


class ContainerImage(Schema):
    names: list[str] = Field(default_factory=list)
    size_bytes: int | None = None


class NodeSwapStatus(Schema):
    capacity: int | None = None


class NodeSystemInfo(Schema):
    architecture: Annotated[str, Required()] = ""
    boot_id: Annotated[str, Required(), Field(alias="bootID")] = ""
    container_runtime_version: Annotated[str, Required()] = ""
    kernel_version: Annotated[str, Required()] = ""
    kube_proxy_version: Annotated[str, Required()] = ""
    kubelet_version: Annotated[str, Required()] = ""
    machine_id: Annotated[str, Required(), Field(alias="machineID")] = ""
    operating_system: Annotated[str, Required()] = ""
    os_image: Annotated[str, Required()] = ""
    swap: NodeSwapStatus | None = None
    system_uuid: Annotated[str, Required(), Field(alias="systemUUID")] = ""


class NodeRuntimeHandlerFeatures(Schema):
    recursive_read_only_mounts: bool | None = None
    user_namespaces: bool | None = None


class NodeRuntimeHandler(Schema):
    features: NodeRuntimeHandlerFeatures | None = None
    name: str = ""


class AttachedVolume(Schema):
    device_path: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class NodeStatus(Schema):
    addresses: Annotated[list[NodeAddress], ListMap("type")] = Field(default_factory=list)
    allocatable: dict[str, Quantity] = Field(default_factory=dict)
    capacity: dict[str, Quantity] = Field(default_factory=dict)
    conditions: Annotated[list[NodeCondition], ListMap("type")] = Field(default_factory=list)
    config: NodeConfigStatus | None = None
    daemon_endpoints: NodeDaemonEndpoints = Field(default_factory=NodeDaemonEndpoints)
    features: NodeFeatures | None = None
    images: list[ContainerImage] = Field(default_factory=list)
    node_info: NodeSystemInfo = Field(default_factory=NodeSystemInfo)
    phase: str | None = None
    runtime_handlers: list[NodeRuntimeHandler] = Field(default_factory=list)
    volumes_attached: list[AttachedVolume] = Field(default_factory=list)
    volumes_in_use: list[str] = Field(default_factory=list)


class Node(Resource, version="v1", plural="nodes", namespaced=False):
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)


class AzureFilePersistentVolumeSource(Schema):
    read_only: bool | None = None
    secret_name: Annotated[str, Required()] = ""
    secret_namespace: str | None = None
    share_name: Annotated[str, Required()] = ""


class SecretReference(Schema, atomic=True):
    name: str | None = None
    namespace: str | None = None


class CephFSPersistentVolumeSource(Schema):
    monitors: Annotated[list[str], Required()] = Field(default_factory=list)
    path: str | None = None
    read_only: bool | None = None
    secret_file: str | None = None
    secret_ref: SecretReference | None = None
    user: str | None = None


class CinderPersistentVolumeSource(Schema):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: SecretReference | None = None
    volume_id: Annotated[str, Required(), Field(alias="volumeID")] = ""


class CSIPersistentVolumeSource(Schema):
    controller_expand_secret_ref: SecretReference | None = None
    controller_publish_secret_ref: SecretReference | None = None
    driver: Annotated[str, Required()] = ""
    fs_type: str | None = None
    node_expand_secret_ref: SecretReference | None = None
    node_publish_secret_ref: SecretReference | None = None
    node_stage_secret_ref: SecretReference | None = None
    read_only: bool | None = None
    volume_attributes: dict[str, str] = Field(default_factory=dict)
    volume_handle: Annotated[str, Required()] = ""


class FlexPersistentVolumeSource(Schema):
    driver: Annotated[str, Required()] = ""
    fs_type: str | None = None
    options: dict[str, str] = Field(default_factory=dict)
    read_only: bool | None = None
    secret_ref: SecretReference | None = None


class GlusterfsPersistentVolumeSource(Schema):
    endpoints: Annotated[str, Required()] = ""
    endpoints_namespace: str | None = None
    path: Annotated[str, Required()] = ""
    read_only: bool | None = None


class ISCSIPersistentVolumeSource(Schema):
    chap_auth_discovery: bool | None = None
    chap_auth_session: bool | None = None
    fs_type: str | None = None
    initiator_name: str | None = None
    iqn: Annotated[str, Required()] = ""
    iscsi_interface: str = "default"
    lun: Annotated[int, Required()] = 0
    portals: list[str] = Field(default_factory=list)
    read_only: bool | None = None
    secret_ref: SecretReference | None = None
    target_portal: Annotated[str, Required()] = ""


class LocalVolumeSource(Schema):
    fs_type: str | None = None
    path: Annotated[str, Required()] = ""


class VolumeNodeAffinity(Schema):
    required: NodeSelector | None = None


class RBDPersistentVolumeSource(Schema):
    fs_type: str | None = None
    image: Annotated[str, Required()] = ""
    keyring: str = "/etc/ceph/keyring"
    monitors: Annotated[list[str], Required()] = Field(default_factory=list)
    pool: str = "rbd"
    read_only: bool | None = None
    secret_ref: SecretReference | None = None
    user: str = "admin"


class ScaleIOPersistentVolumeSource(Schema):
    fs_type: str = "xfs"
    gateway: Annotated[str, Required()] = ""
    protection_domain: str | None = None
    read_only: bool | None = None
    secret_ref: Annotated[SecretReference | None, Required()] = None
    ssl_enabled: bool | None = None
    storage_mode: str = "ThinProvisioned"
    storage_pool: str | None = None
    system: Annotated[str, Required()] = ""
    volume_name: str | None = None


class StorageOSPersistentVolumeSource(Schema):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: ObjectReference | None = None
    volume_name: str | None = None
    volume_namespace: str | None = None


class PersistentVolumeSpec(Schema):
    access_modes: list[str] = Field(default_factory=list)
    aws_elastic_block_store: AWSElasticBlockStoreVolumeSource | None = None
    azure_disk: AzureDiskVolumeSource | None = None
    azure_file: AzureFilePersistentVolumeSource | None = None
    capacity: dict[str, Quantity] = Field(default_factory=dict)
    cephfs: CephFSPersistentVolumeSource | None = None
    cinder: CinderPersistentVolumeSource | None = None
    claim_ref: ObjectReference | None = None
    csi: CSIPersistentVolumeSource | None = None
    fc: FCVolumeSource | None = None
    flex_volume: FlexPersistentVolumeSource | None = None
    flocker: FlockerVolumeSource | None = None
    gce_persistent_disk: GCEPersistentDiskVolumeSource | None = None
    glusterfs: GlusterfsPersistentVolumeSource | None = None
    host_path: HostPathVolumeSource | None = None
    iscsi: ISCSIPersistentVolumeSource | None = None
    local: LocalVolumeSource | None = None
    mount_options: list[str] = Field(default_factory=list)
    nfs: NFSVolumeSource | None = None
    node_affinity: VolumeNodeAffinity | None = None
    persistent_volume_reclaim_policy: str | None = None
    photon_persistent_disk: PhotonPersistentDiskVolumeSource | None = None
    portworx_volume: PortworxVolumeSource | None = None
    quobyte: QuobyteVolumeSource | None = None
    rbd: RBDPersistentVolumeSource | None = None
    scale_io: Annotated[ScaleIOPersistentVolumeSource | None, Field(alias="scaleIO")] = None
    storage_class_name: str | None = None
    storageos: StorageOSPersistentVolumeSource | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str | None = None
    vsphere_volume: VsphereVirtualDiskVolumeSource | None = None


class PersistentVolumeStatus(Schema):
    last_phase_transition_time: Time | None = None
    message: str | None = None
    phase: str | None = None
    reason: str | None = None


class PersistentVolume(Resource, version="v1", plural="persistentvolumes", namespaced=False):
    spec: PersistentVolumeSpec = Field(default_factory=PersistentVolumeSpec)
    status: PersistentVolumeStatus = Field(default_factory=PersistentVolumeStatus)


class PodCondition(Schema):
    last_probe_time: Time | None = None
    last_transition_time: Time | None = None
    message: str | None = None
    observed_generation: int | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class ResourceHealth(Schema):
    health: str | None = None
    resource_id: Annotated[str, Required(), Field(alias="resourceID")] = ""


class ResourceStatus(Schema):
    name: Annotated[str, Required()] = ""
    resources: Annotated[list[ResourceHealth], ListMap("resourceID")] = Field(default_factory=list)


class ContainerStateRunning(Schema):
    started_at: Time | None = None


class ContainerStateTerminated(Schema):
    container_id: Annotated[str | None, Field(alias="containerID")] = None
    exit_code: Annotated[int, Required()] = 0
    finished_at: Time | None = None
    message: str | None = None
    reason: str | None = None
    signal: int | None = None
    started_at: Time | None = None


class ContainerStateWaiting(Schema):
    message: str | None = None
    reason: str | None = None


class ContainerState(Schema):
    running: ContainerStateRunning | None = None
    terminated: ContainerStateTerminated | None = None
    waiting: ContainerStateWaiting | None = None


class LinuxContainerUser(Schema):
    gid: Annotated[int, Required()] = 0
    supplemental_groups: list[int] = Field(default_factory=list)
    uid: Annotated[int, Required()] = 0


class ContainerUser(Schema):
    linux: LinuxContainerUser | None = None


class VolumeMountStatus(Schema):
    mount_path: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    read_only: bool | None = None
    recursive_read_only: str | None = None


class ContainerStatus(Schema):
    allocated_resources: dict[str, Quantity] = Field(default_factory=dict)
    allocated_resources_status: Annotated[list[ResourceStatus], ListMap("name")] = Field(
        default_factory=list
    )
    container_id: Annotated[str | None, Field(alias="containerID")] = None
    image: Annotated[str, Required()] = ""
    image_id: Annotated[str, Required(), Field(alias="imageID")] = ""
    last_state: ContainerState = Field(default_factory=ContainerState)
    name: Annotated[str, Required()] = ""
    ready: Annotated[bool, Required()] = False
    resources: ResourceRequirements | None = None
    restart_count: Annotated[int, Required()] = 0
    started: bool | None = None
    state: ContainerState = Field(default_factory=ContainerState)
    stop_signal: str | None = None
    user: ContainerUser | None = None
    volume_mounts: Annotated[list[VolumeMountStatus], ListMap("mountPath")] = Field(
        default_factory=list
    )


class ContainerExtendedResourceRequest(Schema):
    container_name: Annotated[str, Required()] = ""
    request_name: Annotated[str, Required()] = ""
    resource_name: Annotated[str, Required()] = ""


class PodExtendedResourceClaimStatus(Schema):
    request_mappings: Annotated[list[ContainerExtendedResourceRequest], Required()] = Field(
        default_factory=list
    )
    resource_claim_name: Annotated[str, Required()] = ""


class HostIP(Schema):
    ip: Annotated[str, Required()] = ""


class PodIP(Schema):
    ip: Annotated[str, Required()] = ""


class PodResourceClaimStatus(Schema):
    name: Annotated[str, Required()] = ""
    resource_claim_name: str | None = None


class PodStatus(Schema):
    conditions: Annotated[list[PodCondition], ListMap("type")] = Field(default_factory=list)
    container_statuses: list[ContainerStatus] = Field(default_factory=list)
    ephemeral_container_statuses: list[ContainerStatus] = Field(default_factory=list)
    extended_resource_claim_status: PodExtendedResourceClaimStatus | None = None
    host_ip: Annotated[str | None, Field(alias="hostIP")] = None
    host_ips: Annotated[list[HostIP], Field(alias="hostIPs")] = Field(default_factory=list)
    init_container_statuses: list[ContainerStatus] = Field(default_factory=list)
    message: str | None = None
    nominated_node_name: str | None = None
    observed_generation: int | None = None
    phase: str | None = None
    pod_ip: Annotated[str | None, Field(alias="podIP")] = None
    pod_ips: Annotated[list[PodIP], ListMap("ip"), Field(alias="podIPs")] = Field(
        default_factory=list
    )
    qos_class: str | None = None
    reason: str | None = None
    resize: str | None = None
    resource_claim_statuses: Annotated[list[PodResourceClaimStatus], ListMap("name")] = Field(
        default_factory=list
    )
    start_time: Time | None = None


class Pod(Resource, version="v1", plural="pods"):
    spec: PodSpec = Field(default_factory=PodSpec)
    status: PodStatus = Field(default_factory=PodStatus)


class PodTemplate(Resource, version="v1", plural="podtemplates"):
    template: PodTemplateSpec = Field(default_factory=PodTemplateSpec)


class ReplicationControllerSpec(Schema):
    min_ready_seconds: int = 0
    replicas: int = 1
    selector: Annotated[dict[str, str], Atomic()] = Field(default_factory=dict)
    template: PodTemplateSpec | None = None


class ReplicationControllerCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class ReplicationControllerStatus(Schema):
    available_replicas: int | None = None
    conditions: Annotated[list[ReplicationControllerCondition], ListMap("type")] = Field(
        default_factory=list
    )
    fully_labeled_replicas: int | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: Annotated[int, Required()] = 0


class ReplicationController(Resource, version="v1", plural="replicationcontrollers"):
    spec: ReplicationControllerSpec = Field(default_factory=ReplicationControllerSpec)
    status: ReplicationControllerStatus = Field(default_factory=ReplicationControllerStatus)


class ScopedResourceSelectorRequirement(Schema):
    operator: Annotated[str, Required()] = ""
    scope_name: Annotated[str, Required()] = ""
    values: list[str] = Field(default_factory=list)


class ScopeSelector(Schema, atomic=True):
    match_expressions: list[ScopedResourceSelectorRequirement] = Field(default_factory=list)


class ResourceQuotaSpec(Schema):
    hard: dict[str, Quantity] = Field(default_factory=dict)
    scope_selector: ScopeSelector | None = None
    scopes: list[str] = Field(default_factory=list)


class ResourceQuotaStatus(Schema):
    hard: dict[str, Quantity] = Field(default_factory=dict)
    used: dict[str, Quantity] = Field(default_factory=dict)


class ResourceQuota(Resource, version="v1", plural="resourcequotas"):
    spec: ResourceQuotaSpec = Field(default_factory=ResourceQuotaSpec)
    status: ResourceQuotaStatus = Field(default_factory=ResourceQuotaStatus)


class Secret(Resource, version="v1", plural="secrets"):
    data: Annotated[dict[str, Base64], Field(repr=False)] = Field(default_factory=dict)
    immutable: bool | None = None
    string_data: Annotated[dict[str, str], Field(repr=False)] = Field(default_factory=dict)
    type: str | None = None


class ServicePort(Schema):
    app_protocol: str | None = None
    name: str | None = None
    node_port: int | None = None
    port: Annotated[int, Required()] = 0
    protocol: str = "TCP"
    target_port: IntOrString | None = None


class ClientIPConfig(Schema):
    timeout_seconds: int | None = None


class SessionAffinityConfig(Schema):
    client_ip: Annotated[ClientIPConfig | None, Field(alias="clientIP")] = None


class ServiceSpec(Schema):
    allocate_load_balancer_node_ports: bool | None = None
    cluster_ip: Annotated[str | None, Field(alias="clusterIP")] = None
    cluster_ips: Annotated[list[str], Field(alias="clusterIPs")] = Field(default_factory=list)
    external_ips: Annotated[list[str], Field(alias="externalIPs")] = Field(default_factory=list)
    external_name: str | None = None
    external_traffic_policy: str | None = None
    health_check_node_port: int | None = None
    internal_traffic_policy: str | None = None
    ip_families: list[str] = Field(default_factory=list)
    ip_family_policy: str | None = None
    load_balancer_class: str | None = None
    load_balancer_ip: Annotated[str | None, Field(alias="loadBalancerIP")] = None
    load_balancer_source_ranges: list[str] = Field(default_factory=list)
    ports: Annotated[list[ServicePort], ListMap("port", "protocol")] = Field(default_factory=list)
    publish_not_ready_addresses: bool | None = None
    selector: Annotated[dict[str, str], Atomic()] = Field(default_factory=dict)
    session_affinity: str | None = None
    session_affinity_config: SessionAffinityConfig | None = None
    traffic_distribution: str | None = None
    type: str | None = None


class PortStatus(Schema):
    error: str | None = None
    port: Annotated[int, Required()] = 0
    protocol: Annotated[str, Required()] = ""


class LoadBalancerIngress(Schema):
    hostname: str | None = None
    ip: str | None = None
    ip_mode: str | None = None
    ports: list[PortStatus] = Field(default_factory=list)


class LoadBalancerStatus(Schema):
    ingress: list[LoadBalancerIngress] = Field(default_factory=list)


class ServiceStatus(Schema):
    conditions: Annotated[list[Condition], ListMap("type")] = Field(default_factory=list)
    load_balancer: LoadBalancerStatus = Field(default_factory=LoadBalancerStatus)


class Service(Resource, version="v1", plural="services"):
    spec: ServiceSpec = Field(default_factory=ServiceSpec)
    status: ServiceStatus = Field(default_factory=ServiceStatus)


class ServiceAccount(Resource, version="v1", plural="serviceaccounts"):
    automount_service_account_token: bool | None = None
    image_pull_secrets: list[LocalObjectReference] = Field(default_factory=list)
    secrets: Annotated[list[ObjectReference], ListMap("name")] = Field(default_factory=list)


class TopologySelectorLabelRequirement(Schema):
    key: Annotated[str, Required()] = ""
    values: Annotated[list[str], Required()] = Field(default_factory=list)


class TopologySelectorTerm(Schema, atomic=True):
    match_label_expressions: list[TopologySelectorLabelRequirement] = Field(default_factory=list)
