"""Trains XGBoost across two pods, and relays their logs."""

import asyncio

from trimtab.apis import Condition
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.errors import NotFound, TrimtabError
from trimtab.controller.retrying import poll
from trimtab.ops.demo.scene import PATIENCE_SECONDS, Stage

NAME = "digits"
FEATURES = ["trainjob"]


async def run(scene: Stage) -> str:
    """The result is the pods' termination message."""
    await scene.apply(scene.manifests(NAME))
    relays: dict[str, asyncio.Task[None]] = {}

    async def relay_new_pods() -> tuple[Condition | None, list[Pod]]:
        end = (await scene.client.get(TrainJob, NAME)).end
        pods = await scene.client.list(Pod, labels={NAME_LABEL: NAME})
        for pod in pods:
            if pod.status.phase != "Pending" and pod.name not in relays:
                relays[pod.name] = tasks.create_task(_relay(scene, pod))
        return end, pods

    async with asyncio.timeout(PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
        end, pods = await poll(relay_new_pods, 0.2, until=lambda seen: seen[0] is not None)
    assert end
    if end.type == "Failed":
        raise TrimtabError(f"TrainJob {NAME} failed: {end.message}")
    scene.report(NAME, f"the TrainJob is {end.type}")
    ends = [each.state.terminated for pod in pods for each in pod.status.container_statuses]
    return "\n".join(each.message for each in ends if each and each.message)


async def _relay(scene: Stage, pod: Pod) -> None:
    host = pod.spec.hostname or pod.name
    scene.report(host, f"started on {pod.spec.node_name} at {pod.status.pod_ip}")
    try:
        async for line in scene.client.logs(pod.name, follow=True):
            scene.report(host, line)
    except NotFound:
        scene.report(host, "was removed")
