"""The spec of `dask`."""

from collections.abc import Iterator

from trimtab.apis.flyte.core import Resources
from trimtab.apis.flyte.message import Message, UInt32, within


class DaskScheduler(Message):
    image: str = ""
    resources: Resources | None = None


class DaskWorkerGroup(DaskScheduler):
    number_of_workers: UInt32 = 0

    def problems(self) -> Iterator[str]:
        return within("numberOfWorkers", self.number_of_workers, 0)


class DaskTask(Message):
    scheduler: DaskScheduler | None = None
    workers: DaskWorkerGroup | None = None
