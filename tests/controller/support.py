"""The kinds and helpers that the library's tests share."""

import asyncio
import inspect

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from pydantic import Field

from trimtab.apis import Condition, ObjectMeta, Resource, Schema, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import ConfigMap, Event
from trimtab.controller import Client, Controller, NotFound
from trimtab.controller.clock import Clock
from trimtab.controller.controlplane.ports import free_ports

GROUP = "library.trimtab.dev"


class WidgetSpec(Schema):
    size: int = Field(ge=1)
    source: str | None = None


class WidgetStatus(Schema):
    size: int | None = None
    note: str | None = None
    conditions: list[Condition] = []


class Widget(Resource, group=GROUP, version="v1"):
    spec: WidgetSpec
    status: WidgetStatus | None = None


def widget(name="a", size=1, source=None, **metadata):
    return Widget(
        metadata=ObjectMeta(name=name, **metadata), spec=WidgetSpec(size=size, source=source)
    )


def config_map(name="a", labels=None, **data):
    return ConfigMap(metadata=ObjectMeta(name=name, labels=labels or {}), data=data)


async def reconcile_widget(obj, ctx):
    await ctx.apply(config_map(obj.name, size=str(obj.spec.size)))
    obj.status = WidgetStatus(size=obj.spec.size)


widgets = Controller(Widget, reconcile_widget, owns=[ConfigMap])


def has_size(size):
    return lambda obj: obj.status and obj.status.size == size


def has_note(note):
    return lambda obj: obj.status and obj.status.note == note


async def eventually(check, timeout=60):
    """Return what `check` gives once that is true. It is for what no watch can follow."""
    async with asyncio.timeout(timeout):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)


async def event_about(client, name, reason):
    fields = {"involvedObject.name": name, "reason": reason}
    return (await eventually(lambda: client.list(Event, fields=fields)))[0]


async def install(client, definition):
    if isinstance(definition, type):
        definition = crd(definition)
    await client.apply(definition, force=True)
    await client.wait_for(CustomResourceDefinition, definition.name, "Established")
    group, plural = definition.spec.group, definition.spec.names.plural

    async def is_discovered():
        groups = (await client.request("GET", "/apis"))["groups"]
        if all(each["name"] != group for each in groups):
            return False
        try:
            found = await client.request("GET", f"/apis/{group}/{definition.spec.versions[0].name}")
        except NotFound:
            # A group is listed a moment before its versions answer.
            return False
        return any(each["name"] == plural for each in found["resources"])

    await eventually(is_discovered)


def install_on(plane, *definitions):
    """For fixtures that outlast a test, and so have no event loop."""

    async def install_all():
        async with Client(plane.kubeconfig) as client:
            for each in definitions:
                await install(client, each)

    asyncio.run(install_all())


def logged(logs, text):
    return [line for line in logs if text in line["event"]]


class SkippingClock(Clock):
    """Real time that a test can skip, as if the event loop had been blocked for that long."""

    def __init__(self):
        self._skipped = 0

    def skip(self, seconds):
        self._skipped += seconds

    def monotonic(self):
        return super().monotonic() + self._skipped


def free_address():
    return f"127.0.0.1:{free_ports(1)[0]}"


async def fetch(address, path):
    async with aiohttp.request("GET", f"http://{address}{path}") as response:
        return response.status, await response.text()


async def metrics_at(address):
    """Each sample's value, by its name and its labels' values."""
    families = text_string_to_metric_families((await fetch(address, "/metrics"))[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
