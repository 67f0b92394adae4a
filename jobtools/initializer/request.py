"""What one initializer is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

What: TypeAlias = Literal["dataset", "model"]


class Hopeless(Exception):
    """Trying again would not help."""


@dataclass(frozen=True)
class Request:
    what: What
    location: str
    """The URI without its scheme."""
    directory: Path
    settings: Mapping[str, str] = field(repr=False)

    def patterns(self, name: str) -> list[str]:
        return [each.strip() for each in self.settings.get(name, "").split(",") if each.strip()]
