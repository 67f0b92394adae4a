"""Describes the pod that reaches a location, and chooses whom it runs as."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from trimtab.apis.core import v1 as core
from trimtab.apis.core.v1 import PersistentVolumeClaim, Pod, PodSecurityContext, PodSpec, Secret
from trimtab.apis.scalars import literal
from trimtab.controller import Client, Forbidden, TrimtabError
from trimtab.features import Location
from trimtab.jobtools.storage import urls
from trimtab.jobtools.transfer.stream import S3_PREFIX, Denial
from trimtab.ops.copying.helper import LABEL
from trimtab.runtimes.security import restricted

CONTAINER = "copy"
ROOT = PodSecurityContext(run_as_user=0)
# The group of trimtab's image.
_GROUP = 65532
# A namespace with a quota takes only pods that have both. S3's client holds several parts at once.
_RESOURCES = {
    "requests": {"cpu": "100m", "memory": "128Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}


def on_node(location: Location, *, is_folder: bool, writes: bool) -> tuple[Location, str]:
    """A path on a node as a volume, and the path in the pod. A file is reached by its folder."""
    path = urls.checked(location.path)
    folder = path if is_folder else urls.parent(path)
    kind = "DirectoryOrCreate" if writes else "Directory"
    volume = core.Volume(name="node", host_path=core.HostPathVolumeSource(path=folder, type=kind))
    mounted = f"/node/{location.node}{folder}".rstrip("/")
    return replace(location, path=mounted, volume=volume), f"/node/{location.node}{path}"


async def pod_for(client: Client, location: Location, image: str, *, writes: bool) -> PodSpec:
    """The pod only sleeps. It has no identity yet, which `run_as` gives it."""
    container = core.Container.from_dict(
        {"name": CONTAINER, "image": image, "command": ["sleep", "365d"], "resources": _RESOURCES}
    )
    spec = PodSpec(
        containers=[container],
        restart_policy="Never",
        termination_grace_period_seconds=1,
        automount_service_account_token=False,
        tolerations=list(location.tolerations),
    )
    if (volume := location.volume) is None:
        await _give_secret(client, container, location.secret)
        return spec
    mount = {"name": volume.name, "mountPath": location.path, "readOnly": not writes}
    container.volume_mounts = [core.VolumeMount.from_dict(mount | {"subPath": location.sub_path})]
    spec.volumes = [volume]
    if claim := volume.persistent_volume_claim:
        spec.node_name = await _node_that_holds(client, claim.claim_name)
    elif volume.host_path:
        spec.node_name = await _checked_node(client, location.node)
    if spec.node_name:
        spec.tolerations = [core.Toleration(operator="Exists")]
    return spec


def run_as(spec: PodSpec, identity: PodSecurityContext) -> PodSpec:
    """Unless it is root's, the pod meets the pod security level `restricted`."""
    spec = spec.model_copy(deep=True)
    own = core.SecurityContext(allow_privilege_escalation=False)
    spec.security_context, spec.containers[0].security_context = identity, restricted(identity, own)
    return spec


def identities_after(denial: Denial, *, writes: bool) -> Iterator[PodSecurityContext]:
    """Who might get past a file that was in the way. The least privileged comes first."""
    if denial.user:
        yield PodSecurityContext(run_as_user=denial.user, supplemental_groups=[denial.group])
    elif denial.group:
        yield PodSecurityContext(supplemental_groups=[denial.group])
    # An `fsGroup` changes the group of every file in the volume, so it is only for a new volume.
    if writes and denial.is_empty:
        yield PodSecurityContext(fs_group=_GROUP, fs_group_change_policy="OnRootMismatch")
    yield ROOT


async def _give_secret(client: Client, container: core.Container, name: str) -> None:
    """The Secret may be in the form that edge jobs take, or in that of initializers."""
    secret = await client.get(Secret, name)
    for key in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        if not secret.data.get(key, b"").strip():
            raise TrimtabError(f"the Secret {name} has no key {key}")
    source = core.SecretEnvSource(name=name)
    container.env_from = [core.EnvFromSource(prefix=S3_PREFIX, secret_ref=source)]
    if endpoint := urls.s3_endpoint(secret.metadata.annotations):
        container.env = [core.EnvVar(name=f"{S3_PREFIX}ENDPOINT", value=literal(endpoint))]


async def _checked_node(client: Client, name: str) -> str:
    # Most users may not read nodes, and learn of a wrong name when the pod does not start.
    with suppress(Forbidden):
        if not (await client.get(core.Node, name)).has_condition("Ready"):
            raise TrimtabError(f"the node {name} has the files, and is not ready")
    return name


async def _node_that_holds(client: Client, name: str) -> str | None:
    """A claim that only one node may mount must be reached on the node that has it now."""
    claim = await client.get(PersistentVolumeClaim, name)
    if claim.metadata.deletion_timestamp:
        raise TrimtabError(f"the claim {name} is being deleted, so no new pod can mount it")
    if {"ReadWriteMany", "ReadOnlyMany"} & set(claim.spec.access_modes):
        return None
    for pod in await client.list(Pod, fields="status.phase!=Succeeded,status.phase!=Failed"):
        claims = filter(None, (each.persistent_volume_claim for each in pod.spec.volumes))
        if pod.spec.node_name and any(each.claim_name == name for each in claims):
            if "ReadWriteOncePod" not in claim.spec.access_modes:
                return pod.spec.node_name
            if not (pod.metadata.deletion_timestamp or LABEL in pod.metadata.labels):
                problem = f"the claim {name} is ReadWriteOncePod, and the pod {pod.name} has it"
                raise TrimtabError(f"{problem}; wait until that pod has ended")
    return None
