"""Traces, and /metrics behind the cluster's authentication."""

import ssl
import subprocess
import sys

import aiohttp
import pytest
import structlog
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.controller.support import Widget, eventually, fetch, free_address, widget, widgets
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ServiceAccount
from trimtab.apis.rbac.v1 import Subject
from trimtab.controller import ConfigError, Controller, Manager, TerminalError, tracing
from trimtab.controller.manifests.installation import bound_role
from trimtab.controller.rest.http.wire import Wire
from trimtab.controller.testing import FakeCluster
from trimtab.controller.webhooks import pki


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The API lets a process set its provider only once.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


async def test_a_run_is_a_trace_with_a_span_for_each_request(client, manager, spans, monkeypatch):
    sent, begin = [], Wire.begin
    monkeypatch.setattr(Wire, "begin", lambda w, m, **more: sent.append(m) or begin(w, m, **more))
    await client.create(widget())
    async with manager(widgets):
        run = (await eventually(lambda: [e for e in spans() if e.name == "reconcile widget"]))[0]
    assert (run.parent, run.attributes["k8s.object.name"]) == (None, "a")
    inner = [each for each in spans() if each.parent == run.context]
    assert [(e.name, e.attributes["http.response.status_code"]) for e in inner] == [
        ("patch ConfigMap", 201),
        ("patch Widget/status", 200),
    ]
    header = f"traceparent: 00-{run.context.trace_id:032x}-{inner[0].context.span_id:016x}-"
    assert any(header.encode() in each for each in sent)


async def test_a_failure_marks_its_span_and_logs_carry_the_trace(spans):

    bound = {}

    async def fails(obj, ctx):
        bound.update(structlog.contextvars.get_contextvars())
        await ctx.client.find(Widget, "a")
        raise TerminalError("too big")

    async with FakeCluster(Controller(Widget, fails)) as cluster:
        await cluster.client.create(widget())
        with pytest.raises(TerminalError):
            await cluster.settle()
    [run] = [each for each in spans() if each.name == "reconcile widget"]
    assert (run.status.description, run.attributes["error.type"]) == ("too big", "TerminalError")
    assert bound == {"trace_id": f"{run.context.trace_id:032x}"}


def test_an_operator_loads_nothing_of_what_it_does_not_use():
    assert not tracing.is_on()
    code = """
import asyncio, contextlib, sys
from examples.operators.widgets import Manager, widgets
import trimtab.controller.manager.lifecycle
with contextlib.suppress(SystemExit):
    Manager(widgets).main(["--kubeconfig=/absent"])
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    unused = ("opentelemetry", "aiohttp", "watchfiles", "cryptography", "tarfile", "tenacity")
    ours = (
        ".config",
        ".deployment",
        ".election",
        ".helm",
        ".processes",
        ".structural",
        ".websocket",
    )
    assert "trimtab.controller.manager.command" in loaded
    assert [e for e in loaded if e in unused or ("trimtab" in e and e.endswith(ours))] == []


async def test_secure_metrics_are_for_those_whom_the_cluster_lets_read(plane, client, tmp_path):
    authority, address, probes = pki.new_authority("test"), free_address(), free_address()
    pair = pki.issue(authority, "metrics", hosts=["127.0.0.1"])
    (tmp_path / "tls.crt").write_bytes(pair.certificate)
    (tmp_path / "tls.key").write_bytes(pair.key)
    name = client.namespace
    user = plane.kubeconfig_for(f"system:serviceaccount:{name}:{name}")
    own = {"name": name, "kubeconfig": user, "metrics_address": address, "health_address": probes}
    installed = {
        e.name: await client.apply(e)
        for e in Manager(metrics_secure=True, **own).manifests(namespace=name)
    }
    tokens = {}
    for account in ("reader", "other"):
        await client.create(ServiceAccount(metadata=ObjectMeta(name=account)))
        tokens[account] = (await client.create_token(account)).token
    reader = Subject(kind="ServiceAccount", name="reader", namespace=name)
    role = installed[f"{name}-metrics-reader"]
    await client.create(bound_role(ObjectMeta(name=role.name), [], reader)[1])

    async def scrape(token=None, tls=False):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with (
            aiohttp.ClientSession(headers=headers) as session,
            session.get(f"https://{address}/metrics", ssl=tls) as reply,
        ):
            return reply.status, "rest_client_requests_total" in await reply.text()

    async def is_served():
        return await scrape(tokens["reader"]) == (200, True)

    async with Manager(metrics_secure=True, **own):
        await eventually(is_served)
        for token, code in ((None, 401), ("wrong", 401), ("é", 401), (tokens["other"], 403)):
            assert await scrape(token) == (code, False)
        assert await fetch(probes, "/readyz") == (200, "ok")
        with pytest.raises(aiohttp.ClientError):
            await fetch(address, "/metrics")
    async with Manager(metrics_secure=True, metrics_certificates=tmp_path, **own):
        trusting = ssl.create_default_context(cadata=authority.certificate.decode())
        assert await scrape(tokens["reader"], trusting) == (200, True)


def test_settings_that_would_leave_the_metrics_open_are_refused():
    with pytest.raises(ConfigError, match="only with --metrics-secure"):
        Manager(metrics_certificates="/certs")
    with pytest.raises(ConfigError, match="another port than that of the probes"):
        Manager(metrics_secure=True, metrics_address=":8080", health_address=":8080")
