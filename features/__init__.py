"""The manager's features. Each is found through the entry point group `trimtab.features`."""

from trimtab.features.registry import Feature, load_features
from trimtab.features.shared import Shared

__all__ = ["Feature", "Shared", "load_features"]
