"""Serves a manager's webhooks over TLS, with a certificate that may change at any time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import structlog
from aiohttp import web

from trimtab.apis import Resource
from trimtab.apis.json_text import cut_below
from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.client.entry import DEEPEST
from trimtab.controller.errors import Forbidden, TrimtabError
from trimtab.controller.listening import listening
from trimtab.controller.metrics import Metrics
from trimtab.controller.reconcile.group import ControllerGroup
from trimtab.controller.retrying import retry
from trimtab.controller.webhooks.admission import AdmissionHook, Json, unchecked
from trimtab.controller.webhooks.configuration import CONFIGURATIONS
from trimtab.controller.webhooks.self_issued import SelfIssued
from trimtab.controller.webhooks.serving import ServingCertificate
from trimtab.controller.webhooks.settings import Webhook, WebhookSettings

_RETRY_SECONDS = 10
_MALFORMED = (msgspec.DecodeError, KeyError, TypeError, AttributeError)
_NO_REVIEW = "the body is no review from an API server"

log = structlog.get_logger()


class WebhookServer:
    """`excuse` says why a hook must admit requests unchecked for now, or returns nothing.

    With a reason in `unmade`, a call of an admission webhook that is not in `settings` is admitted.
    """

    def __init__(
        self,
        settings: WebhookSettings,
        client: Client,
        metrics: Metrics,
        excuse: Callable[[AdmissionHook[Any]], str] | None,
        unmade: str,
    ) -> None:
        self._excuse, self._unmade, self._clock = excuse, unmade, connection_of(client).clock
        self.answered = asyncio.Event()
        """Set once the server has tried to get a certificate."""
        self._settings, self._client, self._metrics = settings, client, metrics
        self._certificate = ServingCertificate("webhook", metrics)
        if settings.webhook_certificates:
            self._certificate.read(Path(settings.webhook_certificates))

    def listening(self) -> AbstractAsyncContextManager[None]:
        routes = [web.post(h.path, partial(self._handle, h)) for h in self._settings.webhooks]
        routes += [web.post(r.path, partial(r.answer, self._client)) for r in self._settings.routes]
        if self._unmade:
            routes.append(web.post("/{verb:validate|mutate}/{rest:.+}", self._admit))
        return listening(
            "webhooks", self._settings.webhook_address, routes, self._certificate.context
        )

    def problem(self) -> str:
        return "" if self._certificate.pair else "there is no certificate yet"

    async def keep_certificate(self) -> None:
        if folder := self._settings.webhook_certificates:
            self.answered.set()
            await self._certificate.follow(Path(folder), self._clock)
        else:
            await self._issue_own()

    async def _issue_own(self) -> None:
        registered = await self._registered() if self._unmade else []
        issued = SelfIssued(self._settings, self._client.namespace, registered)
        controller = issued.controller(self._certificate.use)
        group = ControllerGroup(self._client, [controller], metrics=self._metrics)
        group.pools[0].on_outcome = lambda _: self.answered.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(group.run_cache())
            tasks.create_task(group.run_controllers())
            await group.answered()
            if not all(informer.synced.is_set() for informer in group.cache.informers.values()):
                self.answered.set()

    async def _registered(self) -> list[type[Resource]]:
        """The kinds of webhook configuration in which the manager may read its own object."""
        kinds = []
        for kind in CONFIGURATIONS.values():
            with suppress(Forbidden):
                find = partial(self._client.find, kind, self._settings.installed_name)
                await retry(find, _RETRY_SECONDS, on=_may_pass, clock=self._clock)
                kinds.append(kind)
        return kinds

    async def _answer(self, hook: Webhook, review: Json) -> Json:
        if self._excuse and isinstance(hook, AdmissionHook) and (why := self._excuse(hook)):
            return unchecked(review, why)
        return await hook.answer(review, self._client)

    async def _admit(self, request: web.Request) -> web.Response:
        try:
            answer = unchecked(await _review_of(request), self._unmade)
        except _MALFORMED:
            return web.Response(status=400, text=_NO_REVIEW)
        return web.json_response(answer)

    async def _handle(self, hook: Webhook, request: web.Request) -> web.Response:
        metrics, prefix, path = self._metrics, "controller_runtime_webhook", hook.path
        in_flight = metrics.gauge(f"{prefix}_requests_in_flight", "Requests now.", webhook=path)
        latency = metrics.histogram(f"{prefix}_latency_seconds", "Time to answer.", webhook=path)
        in_flight.inc()
        began = time.monotonic()
        try:
            answer = await self._answer(hook, await _review_of(request))
            response = web.json_response(body=msgspec.json.encode(answer))
        except _MALFORMED:
            response = web.Response(status=400, text=_NO_REVIEW)
        finally:
            in_flight.inc(-1)
            latency.observe(time.monotonic() - began)
        code = str(response.status)
        metrics.counter(f"{prefix}_requests_total", "Requests.", webhook=path, code=code).inc()
        return response


def _may_pass(error: BaseException) -> bool:
    if may_pass := isinstance(error, TrimtabError) and not isinstance(error, Forbidden):
        log.warning("cannot read a webhook configuration", error=str(error))
    return may_pass


async def _review_of(request: web.Request) -> Json:
    return msgspec.json.decode(cut_below(await request.read(), DEEPEST), type=dict[str, Any])
