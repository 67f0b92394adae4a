"""Where an object's files lie, for `trimtab cp`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import Container, PodTemplateSpec, Toleration, Volume
from trimtab.controller import Client
from trimtab.plugins.providers.provider import pod_templates


@dataclass(frozen=True, kw_only=True)
class Location:
    """A file or a folder: in a `volume`, or else at an s3 or http(s) URL, or else on a node."""

    path: str
    """Where the object's containers mount the `volume`, or the URL, or the path on the node."""
    volume: Volume | None = None
    sub_path: str = ""
    node: str = ""
    """The node that has the path or the volume's host path, if that is known."""
    secret: str = ""
    """The Secret that opens an s3 URL."""
    is_output: bool = True
    """If not, it is copied only when its path is asked for."""
    tolerations: Sequence[Toleration] = field(default=(), compare=False)


async def mounted_volumes(obj: Resource, client: Client) -> list[Location]:
    """The volumes that outlast the pods of the templates in the object's spec."""
    templates = pod_templates({"spec": obj.to_dict().get("spec")})
    return [each for one in templates for each in _mounted_by(PodTemplateSpec.from_dict(one))]


def _mounted_by(template: PodTemplateSpec) -> Iterator[Location]:
    pod = template.spec
    lasting = {each.name: each for each in pod.volumes if _outlasts_its_pod(each)}
    node = pod.node_name or pod.node_selector.get("kubernetes.io/hostname", "")
    for container in pod.containers:
        for mount in (each for each in container.volume_mounts if each.name in lasting):
            volume, values = lasting[mount.name], _variables(container, template.metadata)
            claim = volume.persistent_volume_claim
            yield Location(
                path=mount.mount_path.rstrip("/"),
                volume=volume,
                sub_path=mount.sub_path or _known_part(mount.sub_path_expr or "", values),
                node=node if volume.host_path else "",
                is_output=not (mount.read_only or (claim and claim.read_only)),
                tolerations=pod.tolerations,
            )


def _outlasts_its_pod(volume: Volume) -> bool:
    if volume.host_path:
        return not volume.host_path.path.startswith("/dev/")
    return bool(volume.persistent_volume_claim or volume.nfs)


def _variables(container: Container, pod: ObjectMeta) -> dict[str, str | None]:
    """The container's variables. One that the template does not decide is `None`."""
    fields = {f"metadata.labels['{key}']": value for key, value in pod.labels.items()}
    fields |= {f"metadata.annotations['{key}']": value for key, value in pod.annotations.items()}
    return {
        each.name: fields.get(each.value_from.field_ref.field_path)
        if each.value_from and each.value_from.field_ref
        else each.value
        for each in container.env
    }


def _known_part(expression: str, values: Mapping[str, str | None]) -> str:
    """A `subPathExpr`, up to the first folder whose name differs from pod to pod."""
    path = re.sub(r"\$\((\w+)\)", lambda found: values.get(found[1]) or found[0], expression)
    return path.partition("$(")[0].rpartition("/")[0] if "$(" in path else path
