"""The messages of flyteidl2.core that plugin specs hold."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ValidationError

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import PodSpec
from trimtab.apis.flyte.message import Message, Struct, Text, or_number
from trimtab.apis.schema import problems_of

ResourceName = Literal["UNKNOWN", "CPU", "GPU", "MEMORY", "STORAGE", "EPHEMERAL_STORAGE"]
DeviceClass = Literal[
    "NVIDIA_GPU", "GOOGLE_TPU", "AMAZON_NEURON", "AMD_GPU", "HABANA_GAUDI", "APPLE_SILICON"
]


def _checked(amount: str) -> str:
    if amount and Quantity(amount) < 0:
        raise ValueError("must not be negative")
    return amount


_Amount = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value),
    AfterValidator(_checked),
]


class ResourceEntry(Message):
    name: Annotated[ResourceName, or_number(ResourceName)] = "UNKNOWN"
    value: _Amount = ""

    def problems(self) -> Iterator[str]:
        if self.name == "UNKNOWN":
            yield "name: must be CPU, GPU, MEMORY, STORAGE or EPHEMERAL_STORAGE"
        if not self.value:
            yield "value: Field required"


class Resources(Message):
    requests: list[ResourceEntry] = []
    limits: list[ResourceEntry] = []


class KeyValuePair(Message):
    key: str = ""
    value: Text = ""


class K8sObjectMetadata(Message):
    labels: dict[str, Text] = {}
    annotations: dict[str, Text] = {}


class K8sPod(Message):
    metadata: K8sObjectMetadata | None = None
    pod_spec: Struct | None = None
    data_config: Struct | None = None
    """Ignored. It configures how Flyte's copilot moves inputs and outputs, which a Task lacks."""
    primary_container_name: str = ""

    def problems(self) -> Iterator[str]:
        try:
            pod = PodSpec.from_dict(self.pod_spec or {}, strict=True)
        except ValidationError as error:
            yield from (f"podSpec.{each}" for each in problems_of(error))
            return
        names = [each.name for each in pod.containers]
        if names and self.primary_container_name not in ("", *names):
            yield "primaryContainerName: podSpec has no such container"


class GPUAccelerator(Message):
    device: str = ""
    unpartitioned: bool = False
    partition_size: str = ""
    device_class: Annotated[DeviceClass, or_number(DeviceClass)] = "NVIDIA_GPU"
    accelerator_model: Any = None
    """Ignored. It is Flyte's name or number for a GPU model, which matches no node label."""


class SharedMemory(Message):
    mount_path: str = ""
    mount_name: str = ""
    size_limit: _Amount = ""


class ExtendedResources(Message):
    gpu_accelerator: GPUAccelerator | None = None
    shared_memory: SharedMemory | None = None
