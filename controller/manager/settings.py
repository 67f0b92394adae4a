"""What a manager is made of, and how it is set up."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

from trimtab.apis import Resource
from trimtab.controller.cache.watches import check_names
from trimtab.controller.client.client import Client
from trimtab.controller.errors import ConfigError
from trimtab.controller.manager.supervision import Supervisor
from trimtab.controller.reconcile.controller import Controller, check_name
from trimtab.controller.webhooks.admission import Mutator, Validator
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.route import Route

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule

Service: TypeAlias = Callable[[Client], Awaitable[None]]
Webhook: TypeAlias = Validator[Any] | Mutator[Any] | Converter[Any]
Part: TypeAlias = Controller[Any] | Webhook | Route | Service

# Each is a Lease that is renewed every two seconds.
MOST_SHARDS = 64


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `Manager`, which documents them."""

    name: str
    controllers: Sequence[Controller[Any]]
    webhooks: Sequence[Webhook]
    routes: Sequence[Route]
    services: Sequence[Service]
    kubeconfig: str | Path | None
    context: str | None
    namespaces: Sequence[str]
    leader_election: bool
    shards: int
    metrics_address: str | None
    health_address: str | None
    webhook_address: str
    webhook_url: str | None
    webhook_certificates: str | Path | None
    crds: Sequence[type[Resource] | Resource] | None
    rules: "Sequence[PolicyRule]"
    supervisor: Supervisor | None = None
    unmade: str = ""
    """Why the cluster may call admission webhooks that are not among `webhooks`. With a reason
    here, such calls are admitted."""

    def __post_init__(self) -> None:
        check_name(self.name)
        if not 0 <= self.shards <= MOST_SHARDS:
            raise ConfigError(f"shards: must be from 0 to {MOST_SHARDS}, not {self.shards}")
        check_names("namespaces", self.namespaces)
        for namespace in self.namespaces:
            check_name(namespace)
        for name, count in Counter(controller.name for controller in self.controllers).items():
            if count > 1:
                raise ConfigError(f"{count} controllers are called {name}: give each a `name=`")
        paths = [hook._path for hook in self.webhooks]
        for path in paths:
            if paths.count(path) > 1:
                fix = "give each a `name=`, and a kind only one Converter"
                raise ConfigError(f"{paths.count(path)} webhooks would answer at {path}: {fix}")
        if self.routes and not self.webhooks:
            raise ConfigError(f"{self.routes[0].path} needs the webhook server, which is off")
        for address in (self.metrics_address, self.health_address):
            if is_on(address):
                split_address(address or "")
        split_address(self.webhook_address)
        if self.webhook_url and not self.webhook_url.startswith("https://"):
            raise ConfigError(f"a webhook URL starts with https://, unlike {self.webhook_url!r}")

    @property
    def webhook_service(self) -> str:
        return f"{self.name[:54].rstrip('-')}-webhooks"

    @property
    def webhook_secret(self) -> str:
        return f"{self.name}-webhook-tls"

    def webhook_hosts(self, namespace: str) -> list[str]:
        outside = urlsplit(self.webhook_url or "").hostname
        return [f"{self.webhook_service}.{namespace}.svc", *([outside] if outside else [])]


def is_on(address: str | None) -> bool:
    """As in controller-runtime, the address `0` turns a server off."""
    return address not in (None, "", "0")


def split_address(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise ConfigError(f"{address!r} is no address: write HOST:PORT, or :PORT for every host")
    return host.strip("[]"), int(port)
