"""What the demo's jobs have in common: a cluster, the digits, and someone to tell."""

import asyncio
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Pod
from trimtab.controller import Client
from trimtab.features.edge import names
from trimtab.local import LocalCluster
from trimtab.local.addresses import NODES

Report: TypeAlias = Callable[[str, str], None]

PATIENCE_SECONDS = 240
_FOLDER = Path(__file__).parent


@dataclass
class Scene:
    """`root` is the directory of the nodes that stands for `/data` in the manifests."""

    cluster: LocalCluster
    client: Client
    report: Report
    root: str = "/data"

    def __post_init__(self) -> None:
        images, digits = load_digits(return_X_y=True)
        parts = train_test_split(
            images / 16, digits, test_size=0.2, stratify=digits, random_state=0
        )
        self.images, self.test_images, self.digits, self.test_digits = parts
        for node in NODES:
            shutil.copytree(_FOLDER / "scripts", self.path(node, "scripts"), dirs_exist_ok=True)

    def path(self, node: str, name: str) -> Path:
        path = self.cluster.directory / "nodes" / node / self.root.lstrip("/") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def append(self, file: Path, images: Any, digits: Any) -> None:
        rows = np.column_stack([images, digits])
        with file.open("a") as dataset:
            dataset.write("".join(" ".join(f"{each:g}" for each in row) + "\n" for row in rows))

    def manifests(self, name: str) -> str:
        return (_FOLDER / f"{name}.yaml").read_text().replace(" /data/", f" {self.root}/")

    async def apply(self, manifests: str) -> None:
        arguments = ("apply", "--namespace", self.client.namespace, "-f", "-")
        output = await asyncio.to_thread(self.cluster.kubectl, *arguments, stdin=manifests)
        self.report("kubectl", output.strip().splitlines()[-1])

    async def ask(self, owner: Resource, worker_type: str) -> Any:
        """What a worker makes of the test images, through the API server's proxy."""
        pods = await self.client.list(Pod, labels=names.selector(owner, worker_type))
        [pod] = [p for p in pods if p.has_condition("Ready") and not p.metadata.deletion_timestamp]
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}:5000/proxy/predict"
        reply = await self.client.request("POST", path, body={"data": self.test_images.tolist()})
        return reply["result"]

    def accuracy(self, answers: Any) -> float:
        return float(np.mean(np.equal(answers, self.test_digits)))
