"""Kubernetes 1.34, certificates/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import ListMap, Required
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Base64, Time
from trimtab.apis.schema import Schema


class CertificateSigningRequestSpec(Schema):
    expiration_seconds: int | None = None
    extra: dict[str, list[str]] = Field(default_factory=dict)
    groups: list[str] = Field(default_factory=list)
    request: Annotated[Base64 | None, Required()] = None
    signer_name: Annotated[str, Required()] = ""
    uid: str | None = None
    usages: list[str] = Field(default_factory=list)
    username: str | None = None


class CertificateSigningRequestCondition(Schema):
    last_transition_time: Time | None = None
    last_update_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class CertificateSigningRequestStatus(Schema):
    certificate: Base64 | None = None
    conditions: Annotated[list[CertificateSigningRequestCondition], ListMap("type")] = Field(
        default_factory=list
    )


class CertificateSigningRequest(
    Resource,
    group="certificates.k8s.io",
    version="v1",
    plural="certificatesigningrequests",
    namespaced=False,
):
    spec: Annotated[CertificateSigningRequestSpec, Required()] = Field(
        default_factory=CertificateSigningRequestSpec
    )
    status: CertificateSigningRequestStatus = Field(default_factory=CertificateSigningRequestStatus)
