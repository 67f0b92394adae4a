"""How a cluster's administrator sets up the edge features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.controller.addresses import is_on, split_address
from trimtab.controller.errors import ConfigError
from trimtab.jobtools.storage import urls
from trimtab.runtimes.containers import DEFAULT_IMAGE

DEFAULT_NAMESPACE = "trimtab-system"
# Those that Sedna's examples use.
DEFAULT_ROOTS = ("/data", "/model", "/models", "/output")
# Of the agents' account and DaemonSet.
AGENT = "trimtab-agent"
# Of the Service that agents dial, its certificate's Secret, and the ConfigMap that they trust.
GATEWAY = "trimtab-edge"

_MAKERS_IMAGES = {
    "tensorflow": "tensorflow/tensorflow:{version}",
    "pytorch": "pytorch/pytorch:{version}",
}
_IN_OUR_IMAGE = ("python", "numpy", "sklearn", "scikit-learn", "xgboost")


@dataclass(frozen=True, kw_only=True)
class EdgeSettings:
    agent_address: str = "0"
    """Where the manager listens for agents. `0` is nowhere."""
    namespace: str = DEFAULT_NAMESPACE
    """Where the agents run."""
    image: str = DEFAULT_IMAGE
    """One that has trimtab installed."""
    image_hub: Mapping[str, str] = field(default_factory=dict)
    """Images by `type:version`, `type` or `*`. `{version}` in one is replaced."""
    roots: Sequence[str] = DEFAULT_ROOTS
    """The directories of a node that jobs may name. `{namespace}` in one is the job's."""

    def __post_init__(self) -> None:
        if is_on(self.agent_address):
            split_address(self.agent_address)
        object.__setattr__(self, "roots", checked_roots(self.roots))

    def mounted_for(self, path: str, namespace: str) -> str:
        """Its directory if that is allowed, as a mounted file stays the old one after a swap."""
        parent = urls.parent(path)
        return parent if urls.is_within(parent, urls.roots_for(namespace, self.roots)) else path

    def volume_for(self, directory: str, namespace: str) -> tuple[str, str | None]:
        """The host path and the `subPath` by which a pod mounts it.

        A namespace can put links into its own root. The kubelet would follow one in a host path to
        another's, but lets no `subPath` leave its volume.
        """
        for root in urls.roots_for(namespace, (e for e in self.roots if urls.NAMESPACE in e)):
            if urls.is_within(directory, [root]):
                return root, directory.removeprefix(root).strip("/") or None
        return directory, None

    def image_for(self, framework: str, version: str) -> str | None:
        defaults = _MAKERS_IMAGES | dict.fromkeys(_IN_OUR_IMAGE, self.image)
        hub = {key.lower(): image for key, image in self.image_hub.items()}
        keys = (f"{framework}:{version}".lower(), framework.lower(), "*")
        image = next((hub[key] for key in keys if key in hub), defaults.get(framework.lower()))
        return image and image.replace("{version}", version)


def checked_roots(roots: Sequence[str]) -> list[str]:
    for root in roots:
        if not root.startswith("/") or ".." in root.split("/"):
            raise ConfigError(f"an allowed root is an absolute path with no .., unlike {root!r}")
    return sorted({urls.checked(root) for root in roots})


# For `render`, which cannot know what a cluster allows.
ANYWHERE = EdgeSettings(roots=["/"])
