"""A training plugin: data loaders outgrow the 64 MiB of /dev/shm that a container has."""

from trimtab.apis.core.v1 import EmptyDirVolumeSource, Volume, VolumeMount
from trimtab.runtimes import Info

SIZE = "example.com/shared-memory"


class SharedMemory:
    policies = ()

    def validate(self, info: Info):
        if (size := info.annotation(SIZE)) and not size.removesuffix("Gi").isdecimal():
            yield f"metadata.annotations[{SIZE}]: must be like 8Gi"

    def enforce_ml_policy(self, info: Info) -> None:
        if (size := info.annotation(SIZE)) and (nodes := info.pod_set("trainer")):
            memory = EmptyDirVolumeSource(medium="Memory", size_limit=size)
            nodes.template.spec.volumes.append(Volume(name="shm", empty_dir=memory))
            nodes.container.volume_mounts.append(VolumeMount(name="shm", mount_path="/dev/shm"))
