"""Runs the demo on any cluster, in a namespace and a folder of its own that it removes."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import cycle
from pathlib import PurePosixPath
from typing import Any, NoReturn, TypeVar, cast

from yarl import URL

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Event, Namespace, Node, Pod, ServiceAccount
from trimtab.apis.scalars import literal
from trimtab.controller import Client, TrimtabError
from trimtab.controller.retrying import poll
from trimtab.ops.demo import step as in_pod
from trimtab.ops.demo.digits import NODES
from trimtab.ops.demo.scene import WORKER_PORT, Report, Stage
from trimtab.ops.rollout import is_stuck
from trimtab.plugins.pod_problems import first_problem

T = TypeVar("T")

# A step's pod may first have to pull the image.
_STEP_SECONDS = 600
_OUR_IMAGE = ("trimtab", "trimtab:latest")


class RemoteScene(Stage):
    """`nodes` maps the manifests' names to the cluster's. Only pods can reach nodes' files."""

    def __init__(
        self,
        client: Client,
        report: Report,
        *,
        nodes: dict[str, str],
        directory: str,
        image: str,
        managers_image: str,
    ) -> None:
        super().__init__(client, report, str(PurePosixPath(directory, client.namespace)), _nowhere)
        self._nodes, self._directory = nodes, directory
        self._image, self._managers_image = image, managers_image
        self._written: set[str] = set()

    async def on(self, nodes: Sequence[str], step: Callable[..., T], *arguments: object) -> T:
        real = {self._nodes[each] for each in nodes}
        runs = (self._run(node, step, arguments) for node in real)
        # Every run is awaited even if one fails, so that none writes after the folder is removed.
        results = await asyncio.gather(*runs, return_exceptions=True)
        for each in results:
            if isinstance(each, BaseException):
                raise each
        return cast(T, results[0])

    async def predictions(self, worker: Pod) -> Any:
        """Ask from a pod, since a firewall often keeps the API server's proxy from pods' ports."""
        url = URL.build(scheme="http", host=worker.status.pod_ip or "", port=WORKER_PORT)
        return await self.on(NODES[:1], in_pod.predictions, str(url / "predict"))

    def adapted(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.adapted(each) for each in value]
        if not isinstance(value, dict):
            return value
        value = {key: self.adapted(each) for key, each in value.items()}
        if "nodeName" in value:
            value["nodeName"] = self._nodes[value["nodeName"]]
        if value.get("image") in _OUR_IMAGE or "numNodes" in value:
            value["image"] = self._image
        # A workerSpec runs the manager's image, which may be the slim one.
        if "workerSpec" in value and self._image != self._managers_image:
            value["template"] = self._as_template(value.pop("workerSpec"))
        return value

    async def clear(self) -> None:
        for each in reversed(self.applied):
            await self.client.delete(each, propagation="Foreground", missing_ok=True)
        for each in self.applied:
            await self.client.wait_until_gone(type(each), each.name, timeout=120)
        if nodes := [name for name, real in self._nodes.items() if real in self._written]:
            await self.on(nodes, in_pod.remove_folder, self.client.namespace)

    def _as_template(self, script: dict[str, Any]) -> dict[str, Any]:
        module = script["scriptBootFile"].removesuffix(".py")
        container = {
            "name": "worker",
            "image": self._image,
            "command": ["python", "-m", f"trimtab.ops.demo.scripts.{module}"],
            "env": [{"name": e["key"], "value": e["value"]} for e in script.get("parameters", ())],
        }
        return {"spec": {"containers": [container]}}

    async def _run(self, node: str, step: Callable[..., object], arguments: object) -> Any:
        request = {
            "step": f"{step.__module__}:{step.__name__}",
            "arguments": arguments,
            "folder": self.client.namespace,
            "nodes": [name for name, real in self._nodes.items() if real == node],
        }
        name = (await self.client.create(self._pod(node, json.dumps(request)))).name
        subject = f"the demo's step {step.__name__} on {node}, in the image {self._image},"

        async def succeeded_pod() -> Pod | None:
            pod = await self.client.get(Pod, name)
            if pod.status.phase == "Succeeded":
                return pod
            if pod.status.phase == "Failed" or is_stuck(pod):
                raise TrimtabError(f"{subject} failed: {first_problem([pod])}")
            await self._check_mount(pod)
            return None

        if not (pod := await poll(succeeded_pod, 0.5, tries=_STEP_SECONDS * 2)):
            raise TrimtabError(f"{subject} did not end in {_STEP_SECONDS} s")
        self._written.add(node)
        end = pod.status.container_statuses[0].state.terminated
        return json.loads(end.message or "null") if end else None

    async def _check_mount(self, pod: Pod) -> None:
        fields = {"involvedObject.name": pod.name, "reason": "FailedMount"}
        for event in await self.client.list(Event, fields=fields):
            if 'volume "node"' in (event.message or ""):
                raise TrimtabError(
                    f"{pod.spec.node_name} cannot make {self._directory}; name one of the "
                    f"manager's allowed roots that it can write with --data-dir: {event.message}"
                )

    def _pod(self, node: str, request: str) -> Pod:
        container = {
            "name": "step",
            "image": self._image,
            "command": ["python", "-m", in_pod.__name__, literal(request)],
            "volumeMounts": [{"name": "node", "mountPath": in_pod.MOUNT}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            # The step puts data on a node, whose directories belong to root.
            "securityContext": {"runAsUser": 0, "allowPrivilegeEscalation": False},
        }
        directory = {"path": self._directory, "type": "DirectoryOrCreate"}
        spec = {
            "nodeName": node,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
            "volumes": [{"name": "node", "hostPath": directory}],
        }
        return Pod.from_dict({"metadata": {"generateName": "step-"}, "spec": spec})


@asynccontextmanager
async def remote_scene(
    client: Client, report: Report, *, directory: str, image: str, managers_image: str
) -> AsyncIterator[RemoteScene]:
    """Make a namespace, which becomes the default of `client`, and remove it afterwards."""
    nodes = dict(zip(NODES, cycle(await _usable_nodes(client))))
    # Edge jobs mount the nodes' directories.
    level = {"pod-security.kubernetes.io/enforce": "privileged"}
    metadata = ObjectMeta(generate_name="trimtab-demo-", labels=level)
    namespace = await client.create(Namespace(metadata=metadata))
    client.namespace = namespace.name
    scene = RemoteScene(
        client, report, nodes=nodes, directory=directory, image=image, managers_image=managers_image
    )
    try:
        report("cluster", f"made the namespace {namespace.name}")
        await client.wait_for(ServiceAccount, "default")
        yield scene
    finally:
        try:
            await scene.clear()
        except (TrimtabError, TimeoutError) as error:
            report("cluster", f"could not remove {scene.root} from the nodes: {error}")
        await client.delete(namespace)
        await client.wait_until_gone(Namespace, namespace.name, timeout=180)
        report("cluster", f"removed the namespace {namespace.name}")


async def _usable_nodes(client: Client) -> list[str]:
    nodes = await client.list(Node, labels={"kubernetes.io/os": "linux"})
    usable = [
        each.name
        for each in nodes
        if each.has_condition("Ready")
        and all(taint.effect == "PreferNoSchedule" for taint in each.spec.taints)
    ]
    if not usable:
        raise TrimtabError("the demo needs a Linux node that is ready and has no taint")
    return usable


def _nowhere(node: str) -> NoReturn:
    raise TrimtabError(f"the files of {node} can be reached only through `on`")
