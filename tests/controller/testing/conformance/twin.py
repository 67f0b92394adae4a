"""Sends each request to the fake and to a real API server, and fails if their answers differ.

A test sees the fake's answers. What each server makes up for itself (UIDs, versions, generated
names) is paired on first sight, must pair the same way from then on, and is translated on sending.
"""

import asyncio
import json
import re
from contextlib import closing
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, urlencode

from trimtab.controller.client.client import connection_of
from trimtab.controller.rest.transport import APPLY, JSON, PATCH_TYPES, Request, lines

_MADE_UP = ("uid", "resourceVersion", "clusterIP")
_TIMES = ("creationTimestamp", "deletionTimestamp")


@dataclass
class Answer:
    code: int
    body: dict
    warnings: list[str]

    def __getitem__(self, field):
        assert self.code < 300, self.body["message"]
        return self.body[field]

    @property
    def error(self):
        return self.body["reason"] if self.code >= 300 else None

    @property
    def fields(self):
        """The fields that a refusal blames."""
        causes = self.body.get("details", {}).get("causes", ())
        return sorted({cause.get("field", "") for cause in causes} - {"", "<nil>"})

    @property
    def names(self):
        return [item["metadata"]["name"] for item in self["items"]]


class Twin:
    """In a path, `~` stands for the test's namespace."""

    def __init__(self, fake, real, namespace):
        self.namespace = namespace
        self._transports = connection_of(fake).transport, connection_of(real).transport
        self._to_real, self._to_fake = {}, {}
        self._list_marks = {}
        # A real server stores the empty metadata that an apply leaves in a custom resource. The
        # next write tidies that away, and so gives a new version to an object that looks the same.
        self.forgives_tidying = False

    async def get(self, path, accept=JSON, **query):
        return await self.send("GET", path, query=query, accept=accept)

    async def create(self, path, body, **query):
        return await self.send("POST", path, body, query)

    async def update(self, path, body, **query):
        return await self.send("PUT", path, body, query)

    async def patch(self, path, body, type="merge", **query):
        return await self.send("PATCH", path, body, query, PATCH_TYPES[type])

    async def apply(self, path, body, manager="one", **query):
        return await self.send("PATCH", path, body, {"fieldManager": manager} | query, APPLY)

    async def delete(self, path, **options):
        return await self.send("DELETE", path, options)

    async def send(self, method, path, body=None, query=None, content_type=JSON, accept=JSON):
        query = dict(query or {})
        if method in ("POST", "PUT", "PATCH"):
            query.setdefault("fieldManager", "test")
        data = b"" if body is None else json.dumps(body).encode()
        request = Request(method, self._path(path), urlencode(query), data, content_type, accept)
        fake = await _ask(self._transports[0], request)
        real = await _ask(self._transports[1], self._translated(request))
        said = f"{method} {path} {query} {_brief(body)}"
        both = f"{said}\nfake: {_brief(fake.body)}\nreal: {_brief(real.body)}"
        assert fake.code == real.code, both
        if fake.code >= 300:
            assert (fake.error, fake.fields) == (real.error, real.fields), both
        else:
            self._compare(fake.body, real.body, said)
            assert sorted(fake.warnings) == sorted(real.warnings), both
        return fake

    async def watch(self, path, count, accept=JSON, **query):
        """The first `count` events, as pairs of type and object."""
        query |= {"watch": "true"}
        request = Request("GET", self._path(path), urlencode(query), accept=accept, stream=True)
        fake = await _events(self._transports[0], request, count)
        real = await _events(self._transports[1], self._translated(request), count)
        assert [event["type"] for event in fake] == [event["type"] for event in real]
        for ours, theirs in zip(fake, real, strict=True):
            self._compare(ours["object"], theirs["object"], f"watch {path}")
        return [(event["type"], event["object"]) for event in fake]

    def _path(self, path):
        return path.replace("~", self.namespace)

    def _translated(self, request):
        query = {
            k: self._list_marks.get(v, self._to_real.get(v, v)) for k, v in parse_qsl(request.query)
        }
        body = re.sub(
            r'"([^"]*)"', lambda m: f'"{self._to_real.get(m[1], m[1])}"', request.body.decode()
        )
        return replace(request, query=urlencode(query), body=body.encode())

    def _compare(self, fake, real, said):
        ours, theirs = json.loads(json.dumps(fake)), real
        if "items" in ours:
            for mark in ("resourceVersion", "continue"):
                pair = [each["metadata"].get(mark) for each in (ours, theirs)]
                assert bool(pair[0]) == bool(pair[1]), f"{said}: {mark} is {pair}"
                self._list_marks[pair[0]] = pair[1]
            ours["metadata"] = theirs["metadata"] = {}
        self._pair(ours, theirs, said)
        ours, theirs = _comparable(ours, {}), _comparable(theirs, self._to_fake)
        assert ours == theirs, "\n".join([said, *_differences(ours, theirs, "")])

    def _pair(self, fake, real, said):
        if isinstance(fake, list) and isinstance(real, list):
            for ours, theirs in zip(fake, real, strict=False):
                self._pair(ours, theirs, said)
        if isinstance(fake, dict) and isinstance(real, dict):
            made_up = (*_MADE_UP, "name") if "generateName" in fake else _MADE_UP
            for name in fake.keys() & real.keys():
                ours, theirs = fake[name], real[name]
                if name == "resourceVersion" and self.forgives_tidying and ours:
                    self._to_real[ours] = theirs
                if name in made_up and isinstance(ours, str):
                    known = (
                        self._to_real.setdefault(ours, theirs),
                        self._to_fake.setdefault(theirs, ours),
                    )
                    assert known == (theirs, ours), f"{said}: only one server changed the {name}"
                else:
                    self._pair(ours, theirs, said)


async def _ask(transport, request):
    reply = await transport.send(request)
    # The fake gives no other warnings.
    unknown = re.findall(r'unknown field \\?"([^"\\]+)', " ".join(reply.warnings))
    text = reply.body
    # A real server answers a path that it does not know in plain text.
    body = json.loads(text) if text.startswith(b"{") else {"reason": "NotFound", "message": text}
    body = body if reply.code < 300 else {"reason": ""} | body
    return Answer(reply.code, body, unknown)


async def _events(transport, request, count):
    events = []
    async with asyncio.timeout(30):
        reply = await transport.send(request)
        if reply.stream is None:
            return [json.loads(reply.body)]
        with closing(reply.stream):
            async for batch in lines(reply.stream):
                events += map(json.loads, batch)
                if len(events) >= count:
                    break
    return events[:count]


def _brief(body):
    if isinstance(body, dict) and "managedFields" in body.get("metadata", ()):
        body = body | {"metadata": body["metadata"] | {"managedFields": ...}}
    return str(body.get("message", body) if isinstance(body, dict) else body)[:2000]


def _comparable(value, renamed):
    if isinstance(value, list):
        return [_comparable(item, renamed) for item in value]
    if not isinstance(value, dict):
        return renamed.get(value, value) if isinstance(value, str) else value
    value = {name: "a time" if name in _TIMES else item for name, item in value.items()}
    if "creationTimestamp" in value:
        value = {name: item for name, item in value.items() if item not in (None, [], {})}
    if "managedFields" in value:
        # Their order follows their times.
        value["managedFields"] = {
            f"{each['manager']} {each['operation']} {each.get('subresource', '')}": each
            | {"time": ""}
            for each in value["managedFields"]
        }
    return {_key(name, renamed): _comparable(item, renamed) for name, item in value.items()}


def _key(name, renamed):
    return re.sub(r'(?<="uid":")[^"]+', lambda uid: renamed.get(uid[0], uid[0]), name)


def _differences(fake, real, path):
    if isinstance(fake, dict) and isinstance(real, dict):
        for name in sorted(fake.keys() | real.keys()):
            yield from _differences(
                fake.get(name, "nothing"), real.get(name, "nothing"), f"{path}.{name}"
            )
    elif isinstance(fake, list) and isinstance(real, list) and len(fake) == len(real):
        for index, pair in enumerate(zip(fake, real, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif fake != real:
        yield f"{path}: the fake has {fake}, and the real server {real}"
