"""Kubernetes 1.34, authentication/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import Required
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Time
from trimtab.apis.schema import Schema


class UserInfo(Schema):
    extra: dict[str, list[str]] = Field(default_factory=dict)
    groups: list[str] = Field(default_factory=list)
    uid: str | None = None
    username: str | None = None


class SelfSubjectReviewStatus(Schema):
    user_info: UserInfo = Field(default_factory=UserInfo)


class SelfSubjectReview(
    Resource,
    group="authentication.k8s.io",
    version="v1",
    plural="selfsubjectreviews",
    namespaced=False,
):
    status: SelfSubjectReviewStatus = Field(default_factory=SelfSubjectReviewStatus)


class BoundObjectReference(Schema):
    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None


class TokenRequestSpec(Schema):
    audiences: Annotated[list[str], Required()] = Field(default_factory=list)
    bound_object_ref: BoundObjectReference | None = None
    expiration_seconds: int | None = None


class TokenRequestStatus(Schema):
    expiration_timestamp: Annotated[Time | None, Required()] = None
    token: Annotated[str, Required(), Field(repr=False)] = ""


class TokenRequest(Resource, group="authentication.k8s.io", version="v1"):
    spec: Annotated[TokenRequestSpec, Required()] = Field(default_factory=TokenRequestSpec)
    status: TokenRequestStatus = Field(default_factory=TokenRequestStatus)


class TokenReviewSpec(Schema):
    audiences: list[str] = Field(default_factory=list)
    token: Annotated[str | None, Field(repr=False)] = None


class TokenReviewStatus(Schema):
    audiences: list[str] = Field(default_factory=list)
    authenticated: bool | None = None
    error: str | None = None
    user: UserInfo = Field(default_factory=UserInfo)


class TokenReview(
    Resource, group="authentication.k8s.io", version="v1", plural="tokenreviews", namespaced=False
):
    spec: Annotated[TokenReviewSpec, Required()] = Field(default_factory=TokenReviewSpec)
    status: TokenReviewStatus = Field(default_factory=TokenReviewStatus)
