"""What the local cluster needs of the machine, and what to say when it is missing."""

import importlib.util
import platform

from trimtab.controller.errors import ConfigError


def unavailable(cause: str) -> ConfigError:
    return ConfigError(
        f"the local cluster cannot run here: {cause}.\n"
        "To use another cluster, such as kind or minikube, point KUBECONFIG at it, then run "
        "`trimtab manifests --crds | kubectl apply -f -` and `trimtab manager`."
    )


def check_platform() -> None:
    if platform.system() != "Linux":
        raise unavailable(f"its pods need Linux namespaces, and this is {platform.system()}")
    for module in ("pyroute2", "dns"):
        if importlib.util.find_spec(module) is None:
            raise ConfigError("the local cluster needs an extra: pip install 'trimtab[local]'")
