"""What a manager's webhooks are, and where the API server finds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from trimtab.controller.addresses import split_address
from trimtab.controller.errors import ConfigError
from trimtab.controller.webhooks.admission import Mutator, Validator
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.route import Route

Webhook: TypeAlias = Validator[Any] | Mutator[Any] | Converter[Any]


@dataclass(frozen=True, kw_only=True)
class WebhookSettings:
    """`name` and `namespaces` are the manager's."""

    name: str
    namespaces: Sequence[str]
    hooks: Sequence[Webhook]
    routes: Sequence[Route]
    address: str
    url: str | None
    certificates: str | Path | None

    def check(self) -> None:
        paths = [hook.path for hook in self.hooks]
        for path in paths:
            if paths.count(path) > 1:
                fix = "give each a `name=`, and a kind only one Converter"
                raise ConfigError(f"{paths.count(path)} webhooks would answer at {path}: {fix}")
        if self.routes and not self.hooks:
            raise ConfigError(f"{self.routes[0].purpose} needs the webhook server, which is off")
        split_address(self.address)
        if self.url and not self.url.startswith("https://"):
            raise ConfigError(f"a webhook URL starts with https://, unlike {self.url!r}")

    @property
    def service(self) -> str:
        return f"{self.name[:54].rstrip('-')}-webhooks"

    @property
    def secret(self) -> str:
        return f"{self.name}-webhook-tls"

    def hosts(self, namespace: str) -> list[str]:
        outside = urlsplit(self.url or "").hostname
        return [f"{self.service}.{namespace}.svc", *([outside] if outside else [])]
