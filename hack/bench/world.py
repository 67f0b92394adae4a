"""The API server that all programs meet, what is put into it, and its audit log."""

import asyncio
import json
import secrets
from contextlib import aclosing
from datetime import datetime
from typing import NamedTuple

from examples.operators.widgets import Widget, WidgetSpec
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Namespace, Pod

_WRITES = ("create", "update", "patch", "delete")
# This is long enough for a program to see its own writes and go idle.
_PAUSE_SECONDS = 0.01


class Seen(NamedTuple):
    user: str
    verb: str
    resource: str
    namespace: str
    name: str
    at: float

    @property
    def is_write(self):
        return self.verb in _WRITES


class Audit:
    """The requests for objects from its making on."""

    def __init__(self, plane):
        self._path = plane.directory / "audit.log"
        self._offset, self._seen = self._path.stat().st_size, []

    def of(self, user):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                entry = json.loads(line)
                if target := entry.get("objectRef"):
                    at = datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()
                    place = target.get("namespace", ""), target.get("name", "")
                    what = entry["verb"], target["resource"], *place, at
                    self._seen.append(Seen(entry["user"].get("username"), *what))
        return [each for each in self._seen if each.user == user]

    def requests_for_objects(self, user):
        """How many there were, leaving out lists and watches."""
        return sum(bool(each.name or each.is_write) for each in self.of(user))


async def new_namespace(client):
    return (
        await client.create(Namespace(metadata=ObjectMeta(name=f"b{secrets.token_hex(4)}")))
    ).name


async def create_all(client, path, bodies):
    async def send():
        for body in bodies:
            await client.request("POST", path, body=body)

    await asyncio.gather(*(send() for _ in range(8)))


async def add_widgets(client, namespace, count):
    body = Widget(spec=WidgetSpec(size=1)).to_dict()
    bodies = (body | {"metadata": {"name": widget_name(number)}} for number in range(count))
    await create_all(client, f"/apis/example.com/v1/namespaces/{namespace}/widgets", bodies)


async def add_widgets_in_turn(client, namespace, count):
    """Each is made a moment after the one before it has got its status."""
    async with aclosing(client.watch(Widget, namespace=namespace)) as changes:
        for name in map(widget_name, range(count)):
            metadata = ObjectMeta(name=name, namespace=namespace)
            await client.create(Widget(metadata=metadata, spec=WidgetSpec(size=1)))
            async with asyncio.timeout(60):
                while not ((seen := (await anext(changes)).object).name == name and seen.status):
                    pass
            await asyncio.sleep(_PAUSE_SECONDS)


async def check_children(client, namespace, count):
    """A program's figures count only if it has done the whole work."""
    children = await client.list(ConfigMap, namespace=namespace)
    right = [e.name for e in children if e.data == {"size": "1"} and e.metadata.owner_references]
    assert right == [*map(widget_name, range(count))], f"{len(right)} of {count} children are right"


def widget_name(number):
    return f"w{number:06}"


async def until_converged(client, namespace, count):
    done = set()
    async with (
        asyncio.timeout(1800),
        aclosing(client.watch(Widget, namespace=namespace)) as changes,
    ):
        async for change in changes:
            if change.object.status:
                done.add(change.object.name)
            if len(done) == count:
                return


async def add_pods(client, namespace, count):
    """Each is about 4.4 KB as the server sends it, with `managedFields`."""
    main = {
        "name": "train",
        "image": "registry.example.com/team/trainer:1.2.3",
        "command": ["torchrun", "train.py", "--epochs=10"],
        "env": [{"name": f"SETTING_{n}", "value": f"value-of-setting-{n}"} for n in range(9)],
        "ports": [{"name": "rendezvous", "containerPort": 29500}],
        "resources": {side: {"cpu": "4", "memory": "16Gi"} for side in ("requests", "limits")},
        "volumeMounts": [{"name": f"data-{n}", "mountPath": f"/data/{n}"} for n in range(3)],
    }
    volumes = [{"name": f"data-{n}", "configMap": {"name": f"data-{n}"}} for n in range(3)]
    pod = Pod.from_dict({"spec": {"containers": [main], "volumes": volumes}}).to_dict()

    def named(number):
        labels = {
            "app": "train",
            "team": "ml",
            "job": f"job-{number // 8}",
            "index": str(number % 8),
        }
        notes = {f"example.com/note-{n}": "a" * 40 for n in range(4)}
        return pod | {"metadata": {"name": f"p{number}", "labels": labels, "annotations": notes}}

    path = f"/api/v1/namespaces/{namespace}/pods"
    await create_all(client, path, map(named, range(count)))
    return len(json.dumps(await client.request("GET", f"{path}/p0"), separators=(",", ":")))
