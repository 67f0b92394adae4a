"""The kinds and helpers that the library's tests share."""

import asyncio
import inspect

from pydantic import Field

from trimtab.apis import Condition, ObjectMeta, Resource, Schema, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import ConfigMap, Event
from trimtab.controller import Controller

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
        found = await client.request("GET", f"/apis/{group}/{definition.spec.versions[0].name}")
        return any(each["name"] == plural for each in found["resources"])

    await eventually(is_discovered)


def logged(logs, text):
    return [line for line in logs if text in line["event"]]
