"""The entry points through which packages add features."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

FEATURES = "trimtab.features"
# A shared part is a `Feature` that nobody chooses. It runs whenever a chosen feature uses it.
SHARED_PARTS = "trimtab.features.shared"


@cache
def installed(group: str) -> list[EntryPoint]:
    """trimtab's own entry points come first, so that no other package can take their names."""
    found = entry_points(group=group)
    return sorted(found, key=lambda each: (not each.module.startswith("trimtab."), each.name))
