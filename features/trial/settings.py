"""How a cluster's administrator sets up Trials."""

from typing import Annotated

from pydantic import BaseModel

from trimtab.controller.flags import COMMA_SEPARATED, checked_by, flag_field
from trimtab.plugins.providers import ProviderRegistry


class Settings(BaseModel):
    kinds: Annotated[list[str], COMMA_SEPARATED, checked_by(ProviderRegistry.installed)] = (
        flag_field(
            [],
            "--trial-kinds KIND.VERSION.GROUP,…",
            "What Trials may make. By default, the kinds that have a provider.",
        )
    )

    def providers(self) -> ProviderRegistry:
        registry = ProviderRegistry.installed(self.kinds)
        registry.described = "the manager's --trial-kinds"
        return registry
