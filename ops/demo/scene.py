"""What the demo's jobs have in common: a cluster, the digits, and a way to report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from trimtab.apis import Resource, Unstructured, yaml_text
from trimtab.apis.core.v1 import Pod
from trimtab.apis.kinds import R
from trimtab.controller import Client
from trimtab.features.edge import names
from trimtab.ops.demo.digits import Digits, copy_scripts

if TYPE_CHECKING:
    from trimtab.local import LocalCluster

Report: TypeAlias = Callable[[str, str], None]
T = TypeVar("T")

PATIENCE_SECONDS = 240
WORKER_PORT = 5000


class Stage(Digits, ABC):
    """`root` is the directory of the nodes that stands for `/data` in the manifests."""

    def __init__(
        self, client: Client, report: Report, root: str, folder_of: Callable[[str], Path]
    ) -> None:
        super().__init__(folder_of)
        self.client, self.report, self.root = client, report, root
        self.applied: list[Resource] = []

    @abstractmethod
    async def on(self, nodes: Sequence[str], step: Callable[..., T], *arguments: object) -> T:
        """Call `step(digits, *arguments)` where it can read and write the files of those nodes."""

    @abstractmethod
    async def predictions(self, worker: Pod) -> Any:
        """A worker's reply to the test images."""

    def manifests(self, name: str) -> str:
        text = (Path(__file__).parent / f"{name}.yaml").read_text()
        return text.replace(" /data/", f" {self.root}/")

    def adapted(self, value: Any) -> Any:
        """A manifest, or a part of one, as this cluster needs it."""
        return value

    async def apply(self, manifests: str) -> None:
        for _, document in yaml_text.load(manifests):
            kind = Unstructured.of(document["apiVersion"], document["kind"])
            self.applied.append(await self.client.apply(kind.from_dict(self.adapted(document))))
        self.report("cluster", f"applied {self.applied[-1].kind} {self.applied[-1].name}")

    async def wait_for(self, kind: type[R], name: str, until: str | Callable[[R], object]) -> R:
        return await self.client.wait_for(kind, name, until, timeout=PATIENCE_SECONDS)

    async def ask(self, owner: Resource, worker_type: str) -> Any:
        """The predictions of the owner's one ready worker of that type for the test images."""
        pods = await self.client.list(Pod, labels=names.selector(owner, worker_type))
        [pod] = [p for p in pods if p.has_condition("Ready") and not p.metadata.deletion_timestamp]
        return (await self.predictions(pod))["result"]


class Scene(Stage):
    """The stage on a local cluster, whose nodes' files are this machine's."""

    def __init__(
        self, cluster: "LocalCluster", client: Client, report: Report, root: str = "/data"
    ) -> None:
        nodes = cluster.directory / "nodes"
        super().__init__(client, report, root, lambda node: nodes / node / root.lstrip("/"))
        self.cluster = cluster
        copy_scripts(self)

    async def on(self, nodes: Sequence[str], step: Callable[..., T], *arguments: object) -> T:
        return step(self, *arguments)

    async def predictions(self, worker: Pod) -> Any:
        pod = f"/api/v1/namespaces/{worker.namespace}/pods/{worker.name}"
        body = {"data": self.test_images.tolist()}
        return await self.client.request("POST", f"{pod}:{WORKER_PORT}/proxy/predict", body=body)
