"""Puts a manager's parts on a fake server, as its manifests would on a real one."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from trimtab.apis import Resource, Selector
from trimtab.controller.cache.watches import model_of
from trimtab.controller.client.client import Client
from trimtab.controller.manager.dependencies import Held, Replacement
from trimtab.controller.manager.manager import Manager, settings_of
from trimtab.controller.manager.settings import Part, Settings
from trimtab.controller.manifests.rbac import permissions
from trimtab.controller.tasks import start
from trimtab.controller.testing.network import Answer, FakeTransport, Network, Proceed
from trimtab.controller.testing.server.admission import Hook
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.rbac import Denial
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.webhooks.admission import Mutator
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.settings import Webhook

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule

MANAGER = "manager"
Deployable: TypeAlias = Part | Manager | Callable[[], Part | Manager | Iterable[Part]]


class Deployment:
    def __init__(
        self, parts: Sequence[Deployable], namespaces: Sequence[str], rules: "Sequence[PolicyRule]"
    ) -> None:
        self._parts, self._namespaces, self._rules = parts, namespaces, rules
        self.settings = self._made()
        self._has_lived = False
        # The webhooks stand for another replica, whose dependencies outlast a crash.
        self._held = Held(self.settings.dependencies if self.settings.webhooks else ())

    async def open_for_webhooks(self) -> asyncio.Task[None]:
        """Cancel the returned task to close the dependencies."""
        with self._held.visible():
            return await start(self._held.run(), self._held.opened)

    def next_life(self) -> Settings:
        """The parts for one start of the manager."""
        settings = self._made() if self._has_lived else self.settings
        self._has_lived = True
        return settings

    def kinds(self) -> list[type[Resource] | Resource]:
        """The models and CRDs that the parts use. Of two for one kind, the first gives the CRD."""
        own = self.settings
        converters = [hook for hook in own.webhooks if isinstance(hook, Converter)]
        return [
            *(version.kind for each in converters for version in each.versions.values()),
            *(own.crds or ()),
            *(each.kind for each in own.controllers),
            *(each.kind for each in own.webhooks),
            *(model_of(w) for each in own.controllers for w in each.cached),
            *(model_of(w) for each in own.controllers for w in each.uncached),
        ]

    def install(self, network: Network) -> None:
        own, server = self.settings, network.server
        for namespace, rules in permissions(own.controllers, own.namespaces, own.rules).items():
            server.authorizer.grant(MANAGER, [rule.to_dict() for rule in rules], namespace)
        network.interceptors.append(partial(self._explain_denials, network))
        # Webhooks get their own transport, because a replica answers them while the leader is down.
        client = network.client(FakeTransport(network, MANAGER), own.name)
        for webhook in own.webhooks:
            kind, review = webhook.kind.resource_type, partial(_review, webhook, client, self._held)
            if isinstance(webhook, Converter):
                server.webhooks.converters[kind.group, kind.kind] = review
                continue
            hook = Hook(
                name=f"{webhook.name}.{webhook.domain}",
                kind=kind,
                operations=webhook.operations,
                labels=Selector(webhook.labels),
                namespaces=own.namespaces,
                namespace_labels=Selector(webhook.namespace_labels),
                match_conditions=webhook.match_conditions,
                timeout=webhook.timeout or 10,
                fail_open=webhook.fail_open,
                reinvoke=webhook.reinvoke,
                review=review,
            )
            is_mutating = isinstance(webhook, Mutator)
            (server.webhooks.mutating if is_mutating else server.webhooks.validating).append(hook)

    def _made(self) -> Settings:
        parts = list(_unpacked(self._parts))
        if not any(isinstance(part, Manager) for part in parts):
            return settings_of(Manager(*parts, namespaces=self._namespaces, rules=self._rules))
        replacements = [part for part in parts if isinstance(part, Replacement)]
        manager, *others = [part for part in parts if not isinstance(part, Replacement)]
        if others or self._namespaces or self._rules:
            raise TypeError("a Manager comes alone: it has its own parts, namespaces and rules")
        own = settings_of(manager)
        return replace(own, dependencies=[*own.dependencies, *replacements])

    async def _explain_denials(self, network: Network, call: Call, proceed: Proceed) -> Answer:
        try:
            return await proceed()
        except Denial as denial:
            denied = denial.call
            kinds = network.server.catalog.kinds(denied.api_version)
            kind = next((each.name for each in kinds if each.plural == denied.plural), "its kind")
            raise Refusal(403, f"{denial}; {self._remedy(denied, kind)}") from None

    def _remedy(self, call: Call, kind: str) -> str:
        if self.settings.namespaces and call.namespace not in self.settings.namespaces:
            where = f"the namespace {call.namespace}" if call.namespace else "the whole cluster"
            return f"`namespaces=` does not cover {where}"
        fields = f'api_groups=["{call.group}"], resources=["{call.resource}"]'
        rule = f'`rules=[PolicyRule({fields}, verbs=["{call.verb}"])]`'
        is_reconciled = any(c.kind.resource_type.kind == kind for c in self.settings.controllers)
        if call.subresource or call.verb == "deletecollection" or (call.is_write and is_reconciled):
            return f"declare {rule}"
        return f"declare `{'owns' if call.is_write else 'reads'}=[{kind}]`, or {rule}"


def _unpacked(parts: Iterable[Any]) -> Iterator[Any]:
    for part in parts:
        if _makes_parts(part):
            made = part()
            yield from made if isinstance(made, Iterable) else [made]
        else:
            yield part


def _makes_parts(part: Any) -> bool:
    """Whether `part` is a factory, which unlike a service or a webhook needs no arguments."""
    if not callable(part) or isinstance(part, type) or inspect.iscoroutinefunction(part):
        return False
    try:
        inspect.signature(part).bind()
    except TypeError:
        return False
    return True


async def _review(webhook: Webhook, client: Client, held: Held, request: Json) -> Json:
    with held.visible():
        answer = await webhook.answer({"apiVersion": "", "kind": "", "request": request}, client)
    return dict(answer["response"])
