"""The manager's features. Each is found through the entry point group `trimtab.features`."""

from trimtab.features.registry import Feature, load_features

__all__ = ["Feature", "load_features"]
