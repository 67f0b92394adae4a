"""Objects whose kind has no model, and objects cut down to their metadata."""

import types
from functools import cache
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import BaseModel, ConfigDict

from trimtab.apis.resource import Resource, resource_type
from trimtab.apis.schema import Schema


class _AnyObject(Schema):
    _most_maps = None


class Unstructured(Resource):
    """An object of any kind. Beside `metadata`, its fields are plain JSON: `obj["spec"]["size"]`.

    `Unstructured.of(api_version, kind)` is the class to pass where a kind is asked for.
    """

    _most_maps = None

    def __new__(cls, /, **fields: Any) -> Self:
        return super().__new__(cls._class_for(fields))

    def __init__(self, /, **fields: Any) -> None:
        BaseModel.__init__(self, **fields)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @staticmethod
    def of(
        api_version: str, kind: str, *, plural: str | None = None, namespaced: bool = True
    ) -> "type[Unstructured]":
        """`plural` and `namespaced` matter only for generated RBAC; a client asks the server."""
        return _subclass(Unstructured, api_version, kind, plural, namespaced)

    @classmethod
    def from_json(cls, data: bytes | str, *, strict: bool = False) -> Self:
        if cls is Unstructured:
            return cls._class_for(_AnyObject.from_json(data).model_extra).from_json(data)
        return super().from_json(data)

    @classmethod
    def _class_for(cls, fields: Any) -> type[Self]:
        if cls is not Unstructured:
            return cls
        fields = fields if isinstance(fields, dict) else {}
        api_version, kind = fields.get("api_version", fields.get("apiVersion")), fields.get("kind")
        if not (api_version and kind and isinstance(api_version, str) and isinstance(kind, str)):
            raise ValueError("an object needs an apiVersion and a kind")
        return cast("type[Self]", cls.of(api_version, kind))

    def __getitem__(self, field: str) -> Any:
        return (self.__pydantic_extra__ or {})[field]

    def __setitem__(self, field: str, value: Any) -> None:
        BaseModel.__setattr__(self, field, value)

    def __contains__(self, field: str) -> bool:
        return field in (self.__pydantic_extra__ or {})

    __setattr__ = __setitem__

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...


class PartialObjectMetadata(Resource):
    """Only an object's metadata. Reading or watching `PartialObjectMetadata.of(Secret)` fetches
    and caches nothing else. Such an object can be patched and deleted, but not updated.
    """

    model_config = ConfigDict(extra="ignore")

    @staticmethod
    def of(kind: type[Resource]) -> "type[PartialObjectMetadata]":
        whole = resource_type(kind)
        names = whole.api_version, whole.kind, whole.plural, whole.namespaced
        return _subclass(PartialObjectMetadata, *names)

    def model_post_init(self, context: Any, /) -> None:
        # The server calls every such reply a PartialObjectMetadata.
        self.__dict__.update(api_version="", kind="")
        super().model_post_init(context)


@cache
def _subclass(
    base: type[Resource], api_version: str, kind: str, plural: str | None, namespaced: bool
) -> type[Any]:
    group, _, version = api_version.rpartition("/")
    options = {"group": group, "version": version, "plural": plural, "namespaced": namespaced}
    return types.new_class(kind, (base,), options, lambda body: body.update(__module__=__name__))
