"""The manager's features. Each is found through the entry point group `trimtab.features`."""

from trimtab.features.feature import Feature, Rendering
from trimtab.features.outputs import Location
from trimtab.features.shared import Shared
from trimtab.features.summary import Summary, Table

__all__ = ["Feature", "Location", "Rendering", "Shared", "Summary", "Table"]
