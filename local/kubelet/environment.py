"""A container's environment variables and command line."""

import re
from collections.abc import Mapping

from trimtab.apis.core.v1 import ConfigMap, Container, EnvVarSource, Pod, Secret
from trimtab.controller import Client
from trimtab.local.addresses import API_SERVICE
from trimtab.local.kubelet.inputs import missing_key, read_data, read_field, read_resource

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_API_SERVICE = {
    "KUBERNETES_SERVICE_HOST": API_SERVICE,
    "KUBERNETES_SERVICE_PORT": "443",
    "KUBERNETES_SERVICE_PORT_HTTPS": "443",
}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace each `$(NAME)` that is defined. `$$` stands for `$`."""
    return _REFERENCE.sub(
        lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text
    )


def command_line(container: Container, variables: Mapping[str, str]) -> list[str]:
    words = [*(container.command or ["python"]), *container.args]
    return [expand(word, variables) for word in words]


def inherited(host: Mapping[str, str], pod: Pod, own: Mapping[str, str]) -> dict[str, str]:
    """Those of the host's settings that a container's `own` variables lack in either case."""
    taken = {name.upper() for name in own}
    # A job's pods call each other `<host name>.<subdomain>`, and gRPC would do so through a proxy.
    near = "".join(f",.{domain}" for domain in (pod.namespace, pod.spec.subdomain) if domain)
    return {
        name: value + near if name.upper() == "NO_PROXY" else value
        for name, value in host.items()
        if name.upper() not in taken
    }


async def read_variables(client: Client, pod: Pod, container: Container) -> dict[str, str]:
    variables = dict(_API_SERVICE)
    for bundle in container.env_from:
        for kind, source in ((ConfigMap, bundle.config_map_ref), (Secret, bundle.secret_ref)):
            if source:
                data = await read_data(client, kind, source.name, pod, source.optional)
                variables |= {(bundle.prefix or "") + key: _text(data[key]) for key in data}
    for variable in container.env:
        if variable.value_from is None:
            variables[variable.name] = expand(variable.value or "", variables)
        elif (value := await _read(client, pod, container, variable.value_from)) is not None:
            variables[variable.name] = value
    return variables


async def _read(client: Client, pod: Pod, container: Container, source: EnvVarSource) -> str | None:
    if source.field_ref:
        return read_field(pod, source.field_ref.field_path)
    if source.resource_field_ref:
        return read_resource(pod, source.resource_field_ref, container.name)
    for kind, selector in ((ConfigMap, source.config_map_key_ref), (Secret, source.secret_key_ref)):
        if selector:
            data = await read_data(client, kind, selector.name, pod, selector.optional)
            if selector.key in data:
                return _text(data[selector.key])
            if not selector.optional:
                raise missing_key(kind, selector.name, selector.key)
    return None


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")
