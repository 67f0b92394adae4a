"""The part of a manager's settings from which its manifests follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab.apis import Resource
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.webhooks.settings import WebhookSettings

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ManifestSettings(WebhookSettings):
    controllers: Sequence[Controller[Any]]
    shards: int
    metrics_address: str | None
    metrics_secure: bool
    metrics_certificates: str | Path | None
    health_address: str | None
    crds: Sequence[type[Resource] | Resource] | None
    rules: "Sequence[PolicyRule]"
