"""What a manager is made of, and how it is set up."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from trimtab.controller.addresses import is_on, split_address
from trimtab.controller.cache.watches import check_names
from trimtab.controller.checks import check_name
from trimtab.controller.client.client import Client
from trimtab.controller.errors import ConfigError
from trimtab.controller.manager.dependencies import Dependency, Replacement
from trimtab.controller.manager.supervision import Supervisor
from trimtab.controller.manifests.settings import ManifestSettings
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.webhooks.route import Route
from trimtab.controller.webhooks.settings import Webhook

Service: TypeAlias = Callable[[Client], Awaitable[None]]
Part: TypeAlias = Controller[Any] | Webhook | Route | Service | Dependency[Any] | Replacement

# Each shard has a Lease that is renewed every two seconds.
MOST_SHARDS = 64


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Settings(ManifestSettings):
    """The arguments of `Manager`, which documents them."""

    services: Sequence[Service]
    dependencies: Sequence[Dependency[Any] | Replacement]
    kubeconfig: str | Path | None
    context: str | None
    leader_election: bool
    supervisor: Supervisor | None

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
        for address in (self.metrics_address, self.health_address):
            if is_on(address):
                split_address(address or "")
        if self.metrics_certificates and not self.metrics_secure:
            raise ConfigError("a certificate for the metrics is used only with --metrics-secure")
        is_shared = is_on(self.metrics_address) and self.metrics_address == self.health_address
        if self.metrics_secure and is_shared:
            raise ConfigError("--metrics-secure needs another port than that of the probes")
        super().__post_init__()
