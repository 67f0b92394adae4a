"""Keeps a self-issued webhook certificate, and makes the API server trust it."""

import base64
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import Secret
from trimtab.controller.cache.watches import Watch
from trimtab.controller.client.entry import Key
from trimtab.controller.reconcile.context import Context, Result
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.webhooks.certificates import current_files
from trimtab.controller.webhooks.configuration import CONFIGURATIONS
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.pki import KeyPair
from trimtab.controller.webhooks.settings import WebhookSettings

_CHECK_SECONDS = 3600


class SelfIssued:
    """`registered` are kinds of configuration to keep even if `settings` has no such webhook."""

    def __init__(
        self, settings: WebhookSettings, namespace: str, registered: Collection[type[Resource]] = ()
    ) -> None:
        self._name, self._hosts = settings.name, settings.webhook_hosts(namespace)
        self.secret = Key(namespace, settings.webhook_secret)
        self.trusting: list[tuple[type[Resource], str]] = [
            (kind, settings.installed_name)
            for hook_type, kind in CONFIGURATIONS.items()
            if kind in registered or any(isinstance(hook, hook_type) for hook in settings.webhooks)
        ]
        self.trusting += [
            (CustomResourceDefinition, hook.definition)
            for hook in settings.webhooks
            if isinstance(hook, Converter)
        ]

    def controller(self, serve: Callable[[KeyPair], None]) -> Controller[Any]:
        """A controller for every replica. Its writes are conditional, so it needs no leader."""

        async def reconcile(key: Key, ctx: Context) -> Result:
            files = await current_files(ctx.client, self.secret, self._name, self._hosts, ctx.now())
            serve(KeyPair(files["tls.crt"], files["tls.key"]))
            for kind, name in self.trusting:
                await _trust(ctx, kind, name, base64.b64encode(files["ca.crt"]).decode())
            return Result(requeue_after=_CHECK_SECONDS)

        async def start() -> AsyncIterator[Key]:
            yield self.secret

        namespace, name = self.secret
        return Controller.by_key(
            Watch(Secret, fields={"metadata.name": name}, namespaces=[namespace]),
            reconcile,
            name="webhook-certificate",
            watches=[
                Watch(kind, fields={"metadata.name": name}, keys=lambda _: [self.secret])
                for kind, name in self.trusting
            ],
            sources=[start],
            workers=1,
        )


async def _trust(ctx: Context, kind: type[Resource], name: str, bundle: str) -> None:
    if (stored := await ctx.client.find(kind, name)) is None:
        ctx.log.warning("nothing to write the caBundle into yet", missing=f"{kind.__name__} {name}")
        return
    obj = stored.to_dict()
    conversion = obj.get("spec", {}).get("conversion", {}).get("webhook")
    configs = [hook["clientConfig"] for hook in obj.get("webhooks", [conversion]) if hook]
    if any(config.get("caBundle") != bundle for config in configs):
        for config in configs:
            config["caBundle"] = bundle
        await ctx.client.update(kind.from_dict(obj))
