"""The spec of `clustered-task`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from trimtab.apis.flyte.message import Count, Message, UInt32, or_number, within
from trimtab.apis.scalars import INT32_MAX

RdzvBackend = Literal["STATIC", "C10D"]
Interconnect = Literal["TCP", "EFA", "INFINIBAND", "ROCE"]


class TorchRuntime(Message):
    rdzv_backend: Annotated[RdzvBackend, or_number(RdzvBackend)] = "STATIC"
    max_restarts: Count = 0


class Runtime(Message):
    torchrun: TorchRuntime | None = None


class ClusterFailurePolicy(Message):
    max_restarts: Count = 0
    restart_on_host_maintenance: bool = False
    resume_after_preemption: bool = False


class ClusteredTaskSpec(Message):
    replicas: Count = 0
    nproc_per_node: Count = 0
    runtime: Runtime | None = None
    interconnect: Annotated[Interconnect, or_number(Interconnect)] = "TCP"
    failure_policy: ClusterFailurePolicy | None = None
    ttl_seconds_after_finished: UInt32 | None = None

    def problems(self) -> Iterator[str]:
        yield from within("replicas", self.replicas, 1)
        yield from within("nprocPerNode", self.nproc_per_node, 1, INT32_MAX)
        ttl = self.ttl_seconds_after_finished or 0
        yield from within("ttlSecondsAfterFinished", ttl, 0, INT32_MAX)
