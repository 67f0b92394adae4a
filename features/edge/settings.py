"""How a cluster's administrator sets up the edge features."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from trimtab.controller.flags import flag_field
from trimtab.controller.manager.common_flags import Address, Namespace
from trimtab.features.shared import DEFAULT_NAMESPACE
from trimtab.jobtools.storage import urls
from trimtab.runtimes.containers import DEFAULT_IMAGE

# The name of the Service that agents dial, its certificate's Secret, and the ConfigMap of its CA.
GATEWAY = "trimtab-edge"

_MAKERS_IMAGES = {
    "tensorflow": "tensorflow/tensorflow:{version}",
    "pytorch": "pytorch/pytorch:{version}",
}
_IN_OUR_IMAGE = ("python", "numpy", "sklearn", "scikit-learn", "xgboost")


class EdgeSettings(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True)

    agent_address: Address = flag_field(
        "0", "--agent-bind-address HOST:PORT", "Where to listen for edge agents. 0 is nowhere."
    )
    namespace: Namespace = flag_field(
        DEFAULT_NAMESPACE, "--agent-namespace NAME", "Where the agents run."
    )
    roots: Annotated[Sequence[str], AfterValidator(urls.checked_roots)] = flag_field(
        urls.DEFAULT_ROOTS,
        "--allowed-root PATH",
        "A directory of the nodes that edge jobs may use, such as /data or /data/{namespace}.",
    )
    image_hub: Mapping[str, str] = flag_field(
        {},
        "--image-hub TYPE[:VERSION]=IMAGE",
        "The image for a workerSpec. TYPE may be *, and IMAGE may hold {version}.",
    )
    # This field has no flag of its own: the manager's `--image` gives it.
    image: str = Field(default=DEFAULT_IMAGE, exclude=True)

    def mounted_for(self, path: str, namespace: str) -> str:
        """What to mount for `path`: its directory if allowed, as a mounted file misses a swap."""
        parent = urls.parent(path)
        return parent if urls.is_within(parent, urls.roots_for(namespace, self.roots)) else path

    def volume_for(self, directory: str, namespace: str) -> tuple[str, str | None]:
        """The host path and the `subPath` by which a pod mounts `directory`.

        A namespace can put links into its own root. In a host path the kubelet would follow such a
        link into another namespace's root, but it lets no `subPath` leave its volume.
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


def no_image_for(framework: str) -> str:
    return f"no image for {framework}; start the manager with --image-hub {framework}=IMAGE"


# For `render`, which cannot know what a cluster allows.
ANYWHERE = EdgeSettings(roots=["/"])
