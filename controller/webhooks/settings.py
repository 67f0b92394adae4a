"""What a manager's webhooks are, and where the API server finds them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from trimtab.controller.addresses import check_webhook_url, split_address
from trimtab.controller.errors import ConfigError
from trimtab.controller.renaming import renamed
from trimtab.controller.webhooks.admission import Mutator, Validator
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.route import Route

Webhook: TypeAlias = Validator[Any] | Mutator[Any] | Converter[Any]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WebhookSettings:
    """The arguments of `Manager` that its webhooks need."""

    name: str
    namespaces: Sequence[str]
    webhooks: Sequence[Webhook]
    routes: Sequence[Route]
    webhook_address: str
    webhook_url: str | None
    webhook_certificates: str | Path | None

    def __post_init__(self) -> None:
        for path, count in Counter(hook.path for hook in self.webhooks).items():
            if count > 1:
                fix = "give each a `name=`, and a kind only one Converter"
                raise ConfigError(f"{count} webhooks would answer at {path}: {fix}")
        if self.routes and not self.webhooks:
            raise ConfigError(f"{self.routes[0].purpose} needs the webhook server, which is off")
        split_address(self.webhook_address)
        check_webhook_url(self.webhook_url)

    @property
    def installed_name(self) -> str:
        """The name of its webhook configurations in the cluster."""
        return renamed(self.name, self.name)

    @property
    def webhook_service(self) -> str:
        return f"{self.name[:54].rstrip('-')}-webhooks"

    @property
    def webhook_secret(self) -> str:
        return f"{self.name}-webhook-tls"

    def webhook_hosts(self, namespace: str) -> list[str]:
        outside = urlsplit(self.webhook_url or "").hostname
        service = renamed(self.webhook_service, self.name)
        return [f"{service}.{namespace}.svc", *([outside] if outside else [])]
