"""Kubernetes 1.34, coordination/v1. Written by hack/generate_apis.py: do not edit."""

from pydantic import Field

from trimtab.apis.resource import Resource
from trimtab.apis.scalars import MicroTime
from trimtab.apis.schema import Schema


class LeaseSpec(Schema):
    acquire_time: MicroTime | None = None
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    lease_transitions: int | None = None
    preferred_holder: str | None = None
    renew_time: MicroTime | None = None
    strategy: str | None = None


class Lease(Resource, group="coordination.k8s.io", version="v1", plural="leases"):
    spec: LeaseSpec = Field(default_factory=LeaseSpec)
