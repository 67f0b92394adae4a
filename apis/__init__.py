"""Typed Kubernetes objects. Nothing here does I/O.

Built-in kinds are in a module per group and version, such as `trimtab.apis.core.v1`.
"""

from trimtab.apis.definitions import crd
from trimtab.apis.markers import Atomic, ListMap, ListSet, Rule
from trimtab.apis.meta.v1 import Condition, LabelSelector, ObjectMeta, OwnerReference
from trimtab.apis.quantity import Quantity
from trimtab.apis.resource import Column, Resource, ScalePaths
from trimtab.apis.scalars import Duration, IntOrString, Time
from trimtab.apis.schema import Schema
from trimtab.apis.selectors import Selector
from trimtab.apis.unstructured import PartialObjectMetadata, Unstructured

__all__ = [
    "Atomic",
    "Column",
    "Condition",
    "Duration",
    "IntOrString",
    "LabelSelector",
    "ListMap",
    "ListSet",
    "ObjectMeta",
    "OwnerReference",
    "PartialObjectMetadata",
    "Quantity",
    "Resource",
    "Rule",
    "ScalePaths",
    "Schema",
    "Selector",
    "Time",
    "Unstructured",
    "crd",
]
