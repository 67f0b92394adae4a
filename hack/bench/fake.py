"""Times one typical test on FakeCluster and on a real API server that is already running."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable

from structlog.testing import capture_logs

from examples.operators.widgets import Widget, WidgetSpec, WidgetStatus, widgets
from trimtab.apis import ObjectMeta, crd
from trimtab.apis.core.v1 import ConfigMap, Namespace
from trimtab.controller import Client, Manager
from trimtab.controller.testing import ControlPlane, FakeCluster

RUNS = 50


async def create_and_resize(client: Client) -> None:
    widget = await client.create(Widget(metadata=ObjectMeta(name="a"), spec=WidgetSpec(size=1)))
    await client.wait_for(Widget, "a", lambda live: live.status == WidgetStatus(size=1))
    await client.patch(widget, {"spec": {"size": 2}})
    await client.wait_for(Widget, "a", lambda live: live.status == WidgetStatus(size=2))
    assert (await client.get(ConfigMap, "a")).data == {"size": "2"}


async def on_the_fake() -> None:
    async with FakeCluster(widgets) as cluster:
        await create_and_resize(cluster.client)


async def milliseconds(test: Callable[[], Awaitable[None]]) -> float:
    began = time.perf_counter()
    with capture_logs():
        await test()
    return (time.perf_counter() - began) * 1000


async def main(plane: ControlPlane) -> None:
    namespaces = (f"run-{number}" for number in itertools.count())

    async def on_the_real_server() -> None:
        name = next(namespaces)
        async with Client(plane.kubeconfig, namespace=name) as client:
            await client.create(Namespace(metadata=ObjectMeta(name=name)))
            async with Manager(widgets, kubeconfig=plane.kubeconfig, namespaces=[name]):
                await create_and_resize(client)

    async with Client(plane.kubeconfig) as client:
        await client.create(crd(Widget))
    plane.kubectl("wait", "--for=condition=Established", "crd/widgets.example.com")
    first = await milliseconds(on_the_fake)
    pairs = [
        (await milliseconds(on_the_fake), await milliseconds(on_the_real_server))
        for _ in range(RUNS)
    ]
    fake, real = map(statistics.median, zip(*pairs, strict=True))
    print(f"fake, first test of a process: {first:.0f} ms")
    print(f"fake, median of {RUNS}: {fake:.1f} ms")
    print(f"real, median of {RUNS}: {real:.1f} ms, {real / fake:.1f} times the fake")


if __name__ == "__main__":
    began = time.perf_counter()
    with ControlPlane() as plane:
        print(f"real, starting the server: {time.perf_counter() - began:.1f} s")
        asyncio.run(main(plane))
