"""Seeded walks of random requests. `Twin` fails at the first answer that differs.

TRIMTAB_WALKS=500 walks further than the default.
"""

import os
import random
from collections import Counter

import pytest

from tests.controller.testing.conformance.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    GADGETS,
    HOLD,
    config_map,
    container,
    deployment,
    gadget,
    owner,
    with_metadata,
)

WALKS, STEPS = int(os.environ.get("TRIMTAB_WALKS", "12")), 100


class Walk:
    def __init__(self, api, seed):
        self.api, self.chance = api, random.Random(seed)
        self.path = [GADGETS, CONFIG_MAPS, GADGETS, DEPLOYMENTS][seed % 4]
        api.forgives_tidying = self.path == GADGETS
        # Every state that an object was seen in, so that stale ones get sent too.
        self.seen = {"a": [], "b": []}

    async def step(self):
        pick = self.chance.choice
        name, manager = pick("aab"), pick(["one", "two", "three"])
        part = pick(["", "", "", "/status"]) if self.path != CONFIG_MAPS else ""
        query = {"fieldManager": manager} | ({"dryRun": "All"} if self.rarely() else {})
        operations = [self.create, self.update, self.merge, self.json_patch, self.delete, self.read]
        operation = pick([*operations, self.apply, self.apply, self.apply])
        answer = await operation(name, f"{self.path}/{name}{part}", query)
        if "uid" in answer.body.get("metadata", {}) and "dryRun" not in query:
            self.seen[name].append(answer.body)
        return answer

    async def create(self, name, path, query):
        return await self.api.create(self.path, self.object(name), **query)

    async def update(self, name, path, query):
        new = self.object(name)
        if base := self.recent(name):
            new = with_metadata(base | new, **(base["metadata"] | new["metadata"]))
            # The two servers' clocks differ, so one would take these for a change.
            new["metadata"].pop("deletionTimestamp", None)
            new["metadata"].pop("managedFields", None)
        return await self.api.update(path, new, **query)

    async def merge(self, name, path, query):
        type = self.chance.choice(["merge", "merge", "strategic"])
        patch = self.with_nulls(self.guarded(self.object(name)))
        return await self.api.patch(path, patch, type, **query)

    async def json_patch(self, name, path, query):
        places = ["/metadata/labels", "/metadata/labels/x", "/metadata/finalizers"]
        places += ["/spec/settings", "/spec/settings/x", "/data", "/data/x"]
        place = self.chance.choice(places)
        value = "1" if place.endswith("/x") else [HOLD] if "final" in place else self.texts()
        operation = self.chance.choice(["add", "add", "remove", "replace", "test"])
        patch = [{"op": operation, "path": place, "value": value}]
        return await self.api.patch(path, patch, "json", **query)

    async def apply(self, name, path, query):
        query |= self.chance.choice([{}, {"force": "true"}])
        return await self.api.apply(path, self.guarded(self.object(name)), **query)

    async def delete(self, name, path, query):
        metadata = self.guarded(self.object(name))["metadata"]
        guards = {field: metadata[field] for field in metadata.keys() & {"uid", "resourceVersion"}}
        return await self.api.delete(f"{self.path}/{name}", preconditions=guards)

    async def read(self, name, path, query):
        if selector := self.chance.choice([None, "x", "x=1", "y!=2", "!z"]):
            return await self.api.get(self.path, labelSelector=selector)
        return await self.api.get(path)

    def object(self, name):
        pick, metadata = (
            self.chance.choice,
            self.some(
                labels=self.texts(),
                annotations=self.texts(),
                finalizers=self.sample([HOLD, "example.com/other"]),
                ownerReferences=[owner(each) for each in self.sample("xy")],
            ),
        )
        if self.path == CONFIG_MAPS:
            return config_map(name, pick([None, self.texts(), self.texts()]), **metadata)
        if self.path == DEPLOYMENTS:
            containers = map(self.container, self.sample("xyz"))
            new = deployment(*containers, **self.some(replicas=pick([0, 2]), paused=self.rarely()))
            status = self.some(observedGeneration=pick([0, 1]), replicas=pick([0, 2]))
            return with_metadata(new, name=name, **metadata) | self.some(status=status)
        spec = self.some(
            size=11 if self.rarely() else pick([0, 1, 2]),
            mode=pick(["fast", "slow"]),
            limits=self.some(cpu=pick([1, 2]), memory=pick([1, 2])),
            steps=self.sample("xyz"),
            tags=self.sample("xyz"),
            ports=[
                {"name": n} | self.some(port=pick([1, 2]), host="h") for n in self.sample("xyz")
            ],
            settings=self.texts(),
            whole=self.texts(),
            free={key: pick([1, [1], self.texts()]) for key in self.sample("xy")},
        )
        status = self.some(phase=pick(["up", "down"]), size=pick([0, 1]))
        return gadget(name, metadata, **spec) | self.some(status=status)

    def container(self, name):
        fields = self.some(
            args=self.sample("xy"),
            env=[{"name": key, "value": value} for key, value in self.texts().items()],
            resources={"limits": {"cpu": self.chance.choice(["0.5", "500m", "1"])}},
        )
        return container(name, **fields)

    def guarded(self, new):
        base = self.recent(new["metadata"]["name"])
        guards = [field for field in ("uid", "resourceVersion") if base and self.rarely()]
        return with_metadata(new, **{field: base["metadata"][field] for field in guards})

    def with_nulls(self, value):
        if not isinstance(value, dict):
            return value
        optional = ("x", "y", "z", "labels", "finalizers", "data", "settings", "mode", "tags")
        return {
            key: None if key in optional and self.chance.random() < 0.3 else self.with_nulls(item)
            for key, item in value.items()
        }

    def recent(self, name):
        states = self.seen[name]
        return states and (self.chance.choice(states) if self.rarely() else states[-1])

    def texts(self):
        return {key: self.chance.choice("12") for key in self.sample("xyz")}

    def sample(self, items):
        return self.chance.sample(items, self.chance.randint(0, len(items)))

    def some(self, **fields):
        return {name: value for name, value in fields.items() if self.chance.random() < 0.35}

    def rarely(self):
        return self.chance.random() < 0.1


@pytest.mark.parametrize("seed", range(WALKS))
async def test_both_servers_answer_alike(api, seed):
    walk = Walk(api, seed)
    codes = Counter([(await walk.step()).code for _ in range(STEPS)])
    await api.get(walk.path)
    # Or the walk would show nothing.
    assert codes[200] >= 10
    assert len(codes) >= 3
