"""Kubernetes 1.34, events/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.core.v1 import EventSource, ObjectReference
from trimtab.apis.markers import Required
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import MicroTime, Time
from trimtab.apis.schema import Schema


class EventSeries(Schema):
    count: Annotated[int, Required()] = 0
    last_observed_time: Annotated[MicroTime | None, Required()] = None


class Event(Resource, group="events.k8s.io", version="v1", plural="events"):
    action: str | None = None
    deprecated_count: int | None = None
    deprecated_first_timestamp: Time | None = None
    deprecated_last_timestamp: Time | None = None
    deprecated_source: EventSource = Field(default_factory=EventSource)
    event_time: Annotated[MicroTime | None, Required()] = None
    note: str | None = None
    reason: str | None = None
    regarding: ObjectReference = Field(default_factory=ObjectReference)
    related: ObjectReference | None = None
    reporting_controller: str | None = None
    reporting_instance: str | None = None
    series: EventSeries | None = None
    type: str | None = None
