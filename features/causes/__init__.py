"""Finds why a job waits or has failed, for its status. The features that run JobSets share it."""

from functools import partial

from trimtab.features import Feature
from trimtab.features.causes.witness import witness

feature = Feature(factory=lambda shared: [partial(witness, list(shared.namespaces))])
