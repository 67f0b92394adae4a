"""The `manifests` command of an operator."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trimtab.apis import Resource, yaml_text
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.scalars import literal
from trimtab.controller.errors import ConfigError
from trimtab.controller.flags import Given, as_arguments, flags_of, read_flags
from trimtab.controller.manager.config import Config
from trimtab.controller.manifests import helm, kustomize
from trimtab.controller.manifests.deployment import DeploymentFlags
from trimtab.controller.manifests.folders import write_folder


def write_manifests(
    make: Callable[..., list[Resource]], name: str, config: Config[Any] | None, given: Given
) -> None:
    """`make` is `Manager.manifests`, and `given` has the command's flags."""
    image, is_chart = str(given.get("image") or f"{name}:latest"), "helm" in given
    if is_chart and "install-namespace" in given:
        raise ConfigError("--install-namespace: a chart is installed into the release's namespace")
    try:
        objects = make(
            image=helm.IMAGE if is_chart else image,
            namespace=helm.NAMESPACE if is_chart else given.get("install-namespace"),
            command=_command(),
            crds_only="crds" in given,
        )
    except (TypeError, ValueError) as error:  # a model that no CRD can express, or a wrong name
        raise ConfigError(error) from None
    arguments = _own_arguments(config, given) if config else []
    for manager in (each for each in objects if isinstance(each, Deployment)):
        read_flags(DeploymentFlags, given).apply(manager)
        if config:
            # Kubernetes' variables for a Service could be taken for settings.
            manager.spec.template.spec.enable_service_links = False
        manager.spec.template.spec.containers[0].args += [] if is_chart else arguments
    if is_chart:
        chart = helm.Chart(name, image, flags_of(config.model) if config else (), given)
        return write_folder(Path(str(given["helm"])), _chart_files(chart, objects))
    if "kustomize" in given:
        write_folder(Path(str(given["kustomize"])), kustomize.base(objects))
    else:
        # As bytes: manifests are UTF-8 whatever the terminal's locale.
        sys.stdout.buffer.write(yaml_text.dump(each.to_dict() for each in objects).encode())
    if names := [each.name for each in objects if each.kind == "CustomResourceDefinition"]:
        fix = "If another project installs one of them, give its model `external=True`."
        print(f"note: applying this replaces the CRDs {', '.join(names)}. {fix}", file=sys.stderr)
    return None


def _own_arguments(config: Config[Any], given: Given) -> list[str]:
    if "config" in given:
        raise ConfigError("--config: the pods would not have that file; give `manifests` the flags")
    for flag in flags_of(config.model):
        if flag.is_secret and flag.name in given:
            fix = "put its variable into a Secret, and name that with --env-from-secret"
            raise ConfigError(f"--{flag.name} would be readable in the Deployment: {fix}")
    return list(map(literal, as_arguments(config.model, given)))


def _chart_files(chart: helm.Chart, objects: list[Resource]) -> dict[str, str]:
    for each in objects:
        if each.kind == "Deployment":
            chart.add_manager(each)
        else:
            is_definition = each.kind == "CustomResourceDefinition"
            chart.add("crds.yaml" if is_definition else "manager.yaml", each)
    return chart.files()


def _command() -> list[str]:
    """The command that starts this program in its image the way it was started here."""
    module: Any = sys.modules["__main__"]
    if module.__spec__:
        return ["python", "-m", module.__spec__.name.removesuffix(".__main__")]
    program = Path(sys.argv[0])
    return ["python", program.name] if program.suffix == ".py" else [program.name]
