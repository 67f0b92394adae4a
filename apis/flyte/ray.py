"""The spec of `ray`."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from trimtab.apis.flyte.core import ExtendedResources, K8sPod, KeyValuePair, Resources
from trimtab.apis.flyte.message import Count, Message, Text, or_number, within

UpscalingMode = Literal[
    "UPSCALING_MODE_UNSPECIFIED",
    "UPSCALING_MODE_DEFAULT",
    "UPSCALING_MODE_AGGRESSIVE",
    "UPSCALING_MODE_CONSERVATIVE",
]
_ModeOrNumber = Annotated[UpscalingMode, or_number(UpscalingMode)]
_MOST_GROUPS = 100
_PORTS = ("port", "dashboard-port", "ray-client-server-port")


class HeadGroupSpec(Message):
    ray_start_params: dict[str, Text] = {}
    k8s_pod: K8sPod | None = None
    extended_resources: ExtendedResources | None = None

    def problems(self) -> Iterator[str]:
        for name, value in self.ray_start_params.items():
            if not re.fullmatch("[a-z][-_a-z0-9]*", name):
                yield f"rayStartParams: {name!r} is no option of `ray start`, such as num-cpus"
            elif name in _PORTS and not re.fullmatch("[1-9][0-9]{0,4}", value):
                yield f"rayStartParams.{name}: must be a port's number"


class WorkerGroupSpec(HeadGroupSpec):
    group_name: str = ""
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 0

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        yield from within("replicas", self.replicas, 0)
        if not re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", self.group_name, re.ASCII):
            yield "groupName: must be 1 to 63 letters, digits, hyphens, dots and underscores"


class AutoscalerOptions(Message):
    upscaling_mode: _ModeOrNumber = "UPSCALING_MODE_UNSPECIFIED"
    idle_timeout_seconds: Count = 0
    env: list[KeyValuePair] = []
    image: str = ""
    resources: Resources | None = None


class RayCluster(Message):
    head_group_spec: HeadGroupSpec | None = None
    worker_group_spec: list[WorkerGroupSpec] = []
    enable_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions | None = None

    def problems(self) -> Iterator[str]:
        names = [each.group_name for each in self.worker_group_spec]
        if len(names) > _MOST_GROUPS:
            yield f"workerGroupSpec: must have at most {_MOST_GROUPS} groups"
        for index, name in enumerate(names[:_MOST_GROUPS]):
            if name and name in names[:index]:
                yield f"workerGroupSpec[{index}].groupName: an earlier group has it too"


class RayTask(Message):
    ray_cluster: RayCluster | None = None
    runtime_env: str = ""
    runtime_env_yaml: str = ""
    shutdown_after_job_finishes: bool = False
    ttl_seconds_after_finished: Count = 0
