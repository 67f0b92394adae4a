"""Finds or makes the host directory behind each of a pod's volumes."""

from collections.abc import Mapping
from pathlib import Path

from trimtab.apis.core.v1 import Container, PersistentVolume, PersistentVolumeClaim, Pod, Volume
from trimtab.controller import Client
from trimtab.local.claims import PROVISIONER
from trimtab.local.directory import ClusterDirectory
from trimtab.local.filesystem import Mount
from trimtab.local.kubelet.environment import expand
from trimtab.local.kubelet.inputs import MissingInput
from trimtab.local.kubelet.projection import Projection, is_projected
from trimtab.local.sandbox import StartError


class Volumes:
    def __init__(self, pod: Pod, pod_directory: Path, cluster: ClusterDirectory) -> None:
        self._directory = pod_directory / "volumes"
        self._node_directory = cluster.nodes / (pod.spec.node_name or "")
        self._claims = cluster.claims
        self._volumes = {volume.name: volume for volume in pod.spec.volumes}
        self._paths: dict[str, Path] = {}
        self._projections = {
            volume.name: Projection(self._directory / volume.name, volume)
            for volume in pod.spec.volumes
            if is_projected(volume)
        }

    @property
    def ready(self) -> bool:
        return len(self._paths) == len(self._volumes)

    async def refresh(self, client: Client, pod: Pod) -> None:
        """Set up what is missing, and bring projected files up to date."""
        problems = []
        for name, volume in self._volumes.items():
            try:
                if projection := self._projections.get(name):
                    await projection.refresh(client, pod)
                    self._paths[name] = projection.directory
                elif name not in self._paths:
                    self._paths[name] = await self._set_up(client, pod, volume)
            except (MissingInput, OSError) as error:
                problems.append(f'volume "{name}": {error}')
        if problems:
            raise MissingInput("; ".join(problems))

    def mounts(self, container: Container, variables: Mapping[str, str]) -> list[Mount]:
        mounts = []
        for mount in container.volume_mounts:
            source = self._paths[mount.name]
            if part := mount.sub_path or expand(mount.sub_path_expr or "", variables):
                source = _part_of(source, part)
            claim = self._volumes[mount.name].persistent_volume_claim
            read_only = mount.read_only or mount.name in self._projections
            read_only = read_only or bool(claim and claim.read_only)
            mounts.append(Mount(source, Path(mount.mount_path), read_only))
        return mounts

    async def _set_up(self, client: Client, pod: Pod, volume: Volume) -> Path:
        if volume.host_path:
            return self._on_node(volume.host_path.path, volume.host_path.type)
        if volume.persistent_volume_claim:
            return await self._claimed(client, pod, volume.persistent_volume_claim.claim_name)
        if volume.ephemeral:
            return await self._claimed(client, pod, f"{pod.name}-{volume.name}")
        (self._directory / volume.name).mkdir(parents=True, exist_ok=True)
        return self._directory / volume.name

    async def _claimed(self, client: Client, pod: Pod, name: str) -> Path:
        claim = await client.find(PersistentVolumeClaim, name, namespace=pod.namespace)
        bound_to = claim.spec.volume_name if claim else None
        volume = await client.find(PersistentVolume, bound_to) if bound_to else None
        if volume is None:
            raise MissingInput(f'the claim "{name}" is {"not bound" if claim else "not found"}')
        if volume.spec.csi and volume.spec.csi.driver == PROVISIONER:
            return self._claims / volume.name
        if volume.spec.host_path:
            return self._on_node(volume.spec.host_path.path, volume.spec.host_path.type)
        if volume.spec.local:
            return self._on_node(volume.spec.local.path, "Directory")
        raise MissingInput(f'PersistentVolume "{volume.name}" is neither hostPath nor local')

    def _on_node(self, host_path: str, kind: str | None) -> Path:
        path = self._node_directory / host_path.lstrip("/")
        if kind == "FileOrCreate" and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        elif kind in (None, "", "DirectoryOrCreate") and not path.exists():
            path.mkdir(parents=True)
        wanted = (kind or "").removesuffix("OrCreate")
        checks = {"": path.exists, "Directory": path.is_dir, "File": path.is_file}
        checks |= {"Socket": path.is_socket, "CharDevice": path.is_char_device}
        if not checks.get(wanted, path.is_block_device)():
            raise MissingInput(f"hostPath {host_path} needs a {wanted} at {path}")
        return path


def _part_of(volume: Path, sub_path: str) -> Path:
    path = volume / sub_path
    if not path.resolve().is_relative_to(volume.resolve()):
        raise StartError(f'subPath "{sub_path}" leads out of its volume')
    if not path.exists():
        path.mkdir(parents=True)
    return path
