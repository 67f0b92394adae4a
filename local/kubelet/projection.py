"""Volumes whose files come from the API: ConfigMaps, Secrets, the downward API and tokens."""

import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from trimtab.apis.authentication.v1 import BoundObjectReference, TokenRequest, TokenRequestSpec
from trimtab.apis.core.v1 import (
    ConfigMap,
    DownwardAPIVolumeFile,
    KeyToPath,
    Pod,
    Secret,
    ServiceAccountTokenProjection,
    Volume,
)
from trimtab.controller import Client
from trimtab.controller.errors import NotFound
from trimtab.local.filesystem import remove_tree
from trimtab.local.kubelet import inputs
from trimtab.local.kubelet.inputs import MissingInput


class File(NamedTuple):
    content: bytes
    mode: int | None = None


def is_projected(volume: Volume) -> bool:
    return bool(volume.config_map or volume.secret or volume.downward_api or volume.projected)


class Projection:
    """Keeps the files of one pod's volume equal to their sources in the API."""

    def __init__(self, directory: Path, volume: Volume) -> None:
        self.directory = directory
        self._volume = volume
        self._written: Mapping[str, File] | None = None
        self._tokens: dict[str, tuple[bytes, datetime]] = {}

    async def refresh(self, client: Client, pod: Pod) -> None:
        files = await self._read(client, pod)
        if files != self._written:
            self._write(files)
            self._written = files

    async def _read(self, client: Client, pod: Pod) -> dict[str, File]:
        volume = self._volume
        if config := volume.config_map:
            return await _keys(client, pod, ConfigMap, config.name, config.items, config.optional)
        if secret := volume.secret:
            name = secret.secret_name or ""
            return await _keys(client, pod, Secret, name, secret.items, secret.optional)
        if volume.downward_api:
            return _fields(pod, volume.downward_api.items)
        files: dict[str, File] = {}
        for source in volume.projected.sources if volume.projected else ():
            for kind, part in ((ConfigMap, source.config_map), (Secret, source.secret)):
                if part:
                    files |= await _keys(client, pod, kind, part.name, part.items, part.optional)
            if source.downward_api:
                files |= _fields(pod, source.downward_api.items)
            if token := source.service_account_token:
                files[token.path] = File(await self._token(client, pod, token))
        return files

    async def _token(self, client: Client, pod: Pod, wish: ServiceAccountTokenProjection) -> bytes:
        now = datetime.now(UTC)
        token, renewal = self._tokens.get(wish.path, (b"", now))
        if now < renewal:
            return token
        seconds = wish.expiration_seconds or 3600
        spec = TokenRequestSpec(
            audiences=[wish.audience] if wish.audience else [],
            expiration_seconds=seconds,
            bound_object_ref=BoundObjectReference(
                api_version="v1", kind="Pod", name=pod.name, uid=pod.metadata.uid
            ),
        )
        account = pod.spec.service_account_name
        path = f"/api/v1/namespaces/{pod.namespace}/serviceaccounts/{account}/token"
        try:
            answer = await client.request("POST", path, body=TokenRequest(spec=spec).to_dict())
        except NotFound as error:
            raise MissingInput(f'no token for the service account "{account}": {error}') from None
        token = TokenRequest.from_dict(answer).status.token.encode()
        self._tokens[wish.path] = token, now + timedelta(seconds=seconds / 2)
        return token

    def _write(self, files: Mapping[str, File]) -> None:
        """Change all files at once, through the `..data` link that programs watch for."""
        volume = self._volume
        source = volume.config_map or volume.secret or volume.downward_api or volume.projected
        default_mode = source.default_mode if source else None
        self.directory.mkdir(parents=True, exist_ok=True)
        version = Path(tempfile.mkdtemp(prefix="..", dir=self.directory))
        version.chmod(0o755)
        for name, file in files.items():
            (version / name).parent.mkdir(parents=True, exist_ok=True)
            (version / name).write_bytes(file.content)
            (version / name).chmod(file.mode or default_mode or 0o644)

        current, following = self.directory / "..data", self.directory / "..data_tmp"
        previous = current.resolve() if current.exists() else None
        following.unlink(missing_ok=True)
        following.symlink_to(version.name)
        following.replace(current)
        for entry in version.iterdir():
            if not (self.directory / entry.name).exists():
                (self.directory / entry.name).symlink_to(f"..data/{entry.name}")
        for link in self.directory.iterdir():
            if not link.exists():
                link.unlink()
        if previous:
            remove_tree(previous)


async def _keys(
    client: Client,
    pod: Pod,
    kind: type[ConfigMap | Secret],
    name: str,
    items: Sequence[KeyToPath],
    optional: bool | None,
) -> dict[str, File]:
    data = await inputs.read_data(client, kind, name, pod, optional)
    if not items:
        return {key: File(content) for key, content in data.items()}
    for item in items:
        if item.key not in data and not optional:
            raise inputs.missing_key(kind, name, item.key)
    return {item.path: File(data[item.key], item.mode) for item in items if item.key in data}


def _fields(pod: Pod, items: Sequence[DownwardAPIVolumeFile]) -> dict[str, File]:
    files = {}
    for item in items:
        if item.field_ref:
            text = inputs.read_field(pod, item.field_ref.field_path)
        elif item.resource_field_ref:
            text = inputs.read_resource(pod, item.resource_field_ref)
        else:
            continue
        files[item.path] = File(text.encode(), item.mode)
    return files
