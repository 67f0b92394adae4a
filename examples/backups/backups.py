"""An operator for production: each Backup takes a pod's dump at intervals, and stores it over HTTP.

The pod names the command that prints its dump, so whoever makes a Backup gains no right to exec:

    example.com/dump-command: '["pg_dump", "shop"]'
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Protocol

import aiohttp
from monitoring import Alert, Group, PrometheusRule, PrometheusRuleSpec
from prometheus_client import Gauge
from pydantic import BaseModel, Field, HttpUrl, SecretStr

from trimtab.apis import Column, Condition, Duration, ObjectMeta, Resource, Schema, Time
from trimtab.apis.core.v1 import Pod
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import (
    Admission,
    Config,
    Context,
    Controller,
    Denied,
    Dependency,
    KindNotServed,
    Manager,
    Result,
    Validator,
    Watch,
)

COMMAND = "example.com/dump-command"
OURS = {"app.kubernetes.io/managed-by": "backup-operator"}
AUDIT_SECONDS = 600

stored_at = Gauge("backup_stored_seconds", "When the last dump was stored.", ["backup"])


class BackupSpec(Schema):
    pod: str = Field(min_length=1)
    """The pod whose first container prints the dump."""
    every: Duration = timedelta(hours=24)
    """The time between two dumps, such as 6h."""


class BackupStatus(Schema):
    last_dump: str | None = None
    """The path of the newest dump in the store."""
    last_time: Time | None = None
    conditions: list[Condition] = []


class Backup(
    Resource,
    group="example.com",
    version="v1",
    columns=[Column("Last", ".status.lastTime", type="date")],
):
    spec: BackupSpec
    status: BackupStatus = Field(default_factory=BackupStatus)


class Settings(BaseModel):
    store_url: HttpUrl = Field(description="Dumps are PUT under this URL.")
    store_token: SecretStr | None = Field(default=None, description="The store's bearer token.")
    alerts_namespace: str = Field(default="monitoring", description="Where Prometheus has rules.")
    shortest_interval: Duration = Field(
        default=timedelta(minutes=5), description="The least that a Backup's `every` may be."
    )


class Store(Protocol):
    async def put(self, path: str, dump: bytes) -> None: ...
    async def has(self, path: str) -> bool: ...


class HttpStore:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def put(self, path: str, dump: bytes) -> None:
        async with self._session.put(path, data=dump) as reply:
            reply.raise_for_status()

    async def has(self, path: str) -> bool:
        async with self._session.head(path) as reply:
            if reply.status != 404:
                reply.raise_for_status()
            return reply.ok


@asynccontextmanager
async def open_store() -> AsyncIterator[Store]:
    url, token = str(config.get().store_url), config.get().store_token
    headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    async with aiohttp.ClientSession(url.rstrip("/") + "/", headers=headers) as session:
        yield HttpStore(session)


config = Config(Settings, env_prefix="BACKUPS_")
store = Dependency(open_store)


async def reconcile(backup: Backup, ctx: Context) -> Result | None:
    await keep_alert(backup, ctx)
    # The path follows from the interval that has begun, so a repeated run overwrites its own dump.
    born, every = backup.metadata.creation_timestamp or ctx.now(), backup.spec.every
    start = born + max(ctx.now() - born, timedelta()) // every * every
    path = f"{backup.namespace}/{backup.name}/{start:%Y-%m-%dT%H:%M:%SZ}"
    if backup.status.last_dump != path and not await take_dump(backup, path, ctx):
        return None
    backup.set_condition("Ready", True, "Stored")
    if time := backup.status.last_time:
        stored_at.labels(f"{backup.namespace}/{backup.name}").set(time.timestamp())
    return Result(requeue_after=(start + every - ctx.now()).total_seconds())


async def take_dump(backup: Backup, path: str, ctx: Context) -> bool:
    """Returns False if it must wait for the pod. The read is tracked, so a change runs it again."""
    pod = await ctx.client.find(Pod, backup.spec.pod)
    if not (pod and pod.status.phase == "Running" and COMMAND in pod.metadata.annotations):
        message = f"waiting for a running pod {backup.spec.pod} with the annotation {COMMAND}"
        backup.set_condition("Ready", False, "NoPod", message)
        return False
    try:
        command = json.loads(pod.metadata.annotations[COMMAND])
        done = await ctx.client.exec(pod.name, command, container=pod.spec.containers[0].name)
        await store.get().put(path, done.stdout)
    except Exception as error:
        backup.set_condition("Ready", False, "DumpFailed", str(error))
        raise
    backup.status.last_dump, backup.status.last_time = path, ctx.now()
    return True


async def keep_alert(backup: Backup, ctx: Context) -> None:
    label, late = f"{backup.namespace}/{backup.name}", 2 * backup.spec.every.total_seconds()
    fresh = f'time() - backup_stored_seconds{{backup="{label}"}} < {late:.0f}'
    alert = Alert(alert="BackupIsLate", expr=f"absent({fresh})", labels={"backup": label})
    name, namespace = f"backup-{backup.metadata.uid}", config.get().alerts_namespace
    rule = PrometheusRule(
        metadata=ObjectMeta(name=name, namespace=namespace, labels=OURS),
        spec=PrometheusRuleSpec(groups=[Group(name="backups", rules=[alert])]),
    )
    try:
        await ctx.apply(rule)
    except KindNotServed:
        backup.set_condition("Monitored", False, "NoPrometheus", "there is no PrometheusRule CRD")
    else:
        backup.set_condition("Monitored", True, "RuleApplied")
    # This removes the rule from an earlier `alerts_namespace`.
    await ctx.prune()


async def audit(backup: Backup, ctx: Context) -> None:
    """If the store loses the newest dump, forget it, so that the reconcile takes it again."""
    while True:
        await ctx.sleep(AUDIT_SECONDS)
        path = (await ctx.client.get(Backup, backup.name)).status.last_dump
        if path and not await store.get().has(path):
            ctx.event("DumpLost", f"the store no longer has {path}", warning=True)
            await ctx.client.patch(backup, {"status": {"lastDump": None}}, subresource="status")


async def not_too_often(backup: Backup, admission: Admission[Backup]) -> None:
    if backup.spec.every < (least := config.get().shortest_interval):
        raise Denied(f"spec.every must be at least {least}")


backups = Controller(
    Backup,
    reconcile,
    owns=[Watch(PrometheusRule, labels=OURS, anywhere=True, optional=True)],
    reads=[Pod],
    daemons=[audit],
    rules=[PolicyRule(api_groups=[""], resources=["pods/exec"], verbs=["create", "get"])],
    timeout=900,
)
interval = Validator(
    Backup,
    not_too_often,
    match_conditions={"new-spec": "oldObject == null || object.spec != oldObject.spec"},
    timeout=5,
)
manager = Manager(config, store, backups, interval, metrics_secure=True)

if __name__ == "__main__":
    manager.main()
