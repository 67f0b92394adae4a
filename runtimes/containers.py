"""Changes to a pod's containers that any plugin may need."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

from trimtab.apis.core.v1 import (
    Container,
    ContainerPort,
    EnvVar,
    EnvVarSource,
    ObjectFieldSelector,
    PodSpec,
    PodTemplateSpec,
    Volume,
    VolumeMount,
)

Env = Mapping[str, str | int | EnvVarSource]

# An image that has trimtab installed.
DEFAULT_IMAGE = "trimtab:latest"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_WAIT = 'command -v getent >/dev/null || exit 0; until getent hosts "$1"; do sleep 1; done'


def set_env(container: Container, values: Env) -> None:
    """Add variables, or replace those of the same names."""
    variables = [
        EnvVar(name=name, value_from=value)
        if isinstance(value, EnvVarSource)
        else EnvVar(name=name, value=str(value))
        for name, value in values.items()
    ]
    upsert_env(container, variables)


def set_missing_env(container: Container, values: Env) -> None:
    own = {each.name for each in container.env}
    set_env(container, {name: value for name, value in values.items() if name not in own})


def upsert_env(container: Container, variables: Iterable[EnvVar]) -> None:
    """A replaced variable keeps its place, since `$(NAME)` sees only those before it."""
    env = container.env
    places = {env[index].name: index for index in reversed(range(len(env)))}
    for variable in variables:
        place = places.setdefault(variable.name, len(env))
        env[place : place + 1] = [variable]


def pod_field(path: str) -> EnvVarSource:
    return EnvVarSource(field_ref=ObjectFieldSelector(field_path=path))


def env_value(container: Container, name: str) -> str | None:
    return next((each.value for each in container.env if each.name == name), None)


def fixed_env(container: Container) -> dict[str, str]:
    """The variables that have the same value in every pod, as they refer to nothing."""
    plain = (each for each in container.env if not each.value_from)
    return {each.name: each.value or "" for each in plain if "$(" not in (each.value or "")}


def open_port(container: Container, number: int, name: str | None = None) -> None:
    if all(port.container_port != number for port in container.ports):
        container.ports.append(ContainerPort(container_port=number, name=name))


def mount(
    pod: PodSpec, container: Container, volume: Volume, path: str, *, read_only: bool = False
) -> None:
    """Mount `volume`, replacing any volume of the same name and any mount at the same path."""
    pod.volumes = [*(each for each in pod.volumes if each.name != volume.name), volume]
    others = [each for each in container.volume_mounts if each.mount_path != path]
    added = VolumeMount(name=volume.name, mount_path=path, read_only=read_only or None)
    container.volume_mounts = [*others, added]


def use_cluster_dns(pod: PodSpec) -> None:
    """A pod on the host's network would get the host's DNS, which knows none of the pod's peers."""
    if pod.host_network and pod.dns_policy in (None, "ClusterFirst"):
        pod.dns_policy = "ClusterFirstWithHostNet"


def rename(pod: PodTemplateSpec, container: Container, name: str) -> None:
    """Give a container another name, also in whatever names it."""
    old, container.name, spec = container.name, name, pod.spec
    variables = (each for c in (*spec.init_containers, *spec.containers) for each in c.env)
    projected = (each for v in spec.volumes if v.projected for each in v.projected.sources)
    files = [*(v.downward_api for v in spec.volumes), *(each.downward_api for each in projected)]
    holders = [
        *(e.value_from for e in variables),
        *(i for each in files if each for i in each.items),
    ]
    for reference in (each.resource_field_ref for each in holders if each):
        if reference and reference.container_name == old:
            reference.container_name = name
    annotations = pod.metadata.annotations
    if annotations.get(_DEFAULT_CONTAINER) == old:
        annotations[_DEFAULT_CONTAINER] = name
    if _APP_ARMOR + old in annotations:
        annotations[_APP_ARMOR + name] = annotations.pop(_APP_ARMOR + old)


def helper(main: Container, name: str, command: list[str]) -> Container:
    """An init container that needs no other image, quota or rights than `main`."""
    made = Container(
        name=name,
        image=main.image,
        image_pull_policy=main.image_pull_policy,
        command=command,
        security_context=deepcopy(main.security_context),
    )
    if main.resources.requests or main.resources.limits:
        made.resources = deepcopy(main.resources)
    return made


def stoppable_shell(script: str, *arguments: str) -> list[str]:
    """A command that runs a shell script, and ends at once on SIGTERM.

    The first process of a container gets only the signals that it handles, and a shell handles
    none while a command runs in the foreground.
    """
    return ["sh", "-c", f'trap "exit 143" TERM; {{ {script}; }} & wait $!', "sh", *arguments]


def wait_for_host(pod: PodSpec, main: Container, name: str, host: str) -> None:
    """Keep the pod from starting until `host` resolves."""
    pod.init_containers.append(helper(main, name, stoppable_shell(_WAIT, host)))
