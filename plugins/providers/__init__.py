"""Lets Trials run a kind of job. Found in the entry point group `trimtab.plugins.providers`."""

from trimtab.plugins.providers.provider import Additions, JobProvider, JobState, Provider
from trimtab.plugins.providers.registry import ProviderRegistry, UnknownKind

__all__ = ["Additions", "JobProvider", "JobState", "Provider", "ProviderRegistry", "UnknownKind"]
