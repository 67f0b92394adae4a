"""Checks the metadata that every kind has."""

import re
from collections.abc import Iterator

from trimtab.apis import Selector
from trimtab.controller.testing.server.catalog import Kind
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import Problem, bad_value, forbidden, required
from trimtab.controller.testing.server.store import finalizers_of, is_deleting, owners_of

_WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
LABEL = (rf"(?=.{{1,63}}$){_WORD}", "a lowercase RFC 1123 label of at most 63 characters")
_SUBDOMAIN = (rf"(?=.{{1,253}}$){_WORD}(\.{_WORD})*", "a lowercase RFC 1123 subdomain")
_SEGMENT = ("[^/%]+", "a path segment")
_NAMES = {
    "Namespace": LABEL,
    "StatefulSet": LABEL,
    "Service": (f"(?=[a-z]){LABEL[0]}", "a DNS-1035 label of at most 63 characters"),
    **dict.fromkeys(("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"), _SEGMENT),
    "Event": _SEGMENT,
}
_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_ANNOTATION_BYTES = 256 * 1024


def metadata_problems(kind: Kind, new: Json, old: Json | None) -> Iterator[Problem]:
    metadata = new["metadata"]
    if name := metadata.get("name"):
        yield from name_problems("metadata.name", name, _NAMES.get(kind.built_in, _SUBDOMAIN))
    else:
        yield required("metadata.name")
    yield from label_problems("metadata.labels", metadata.get("labels", {}))
    annotations = metadata.get("annotations", {})
    yield from label_problems("metadata.annotations", {key.lower(): "" for key in annotations})
    if sum(len((key + text).encode()) for key, text in annotations.items()) > _ANNOTATION_BYTES:
        message = f"Too long: may not be more than {_ANNOTATION_BYTES} bytes"
        yield Problem("metadata.annotations", message, "FieldValueTooLong")
    for index, finalizer in enumerate(finalizers_of(new)):
        yield from label_problems("metadata.finalizers", {finalizer: ""})
        if kind.built_in and "/" not in finalizer and finalizer not in _STANDARD_FINALIZERS:
            yield bad_value(f"metadata.finalizers[{index}]", finalizer, "it needs a domain")
    yield from _owner_problems(owners_of(new))
    if old:
        yield from _update_problems(new, old)


def name_problems(field: str, name: str, form: tuple[str, str]) -> Iterator[Problem]:
    if not re.fullmatch(form[0], name):
        yield bad_value(field, name, f"must be {form[1]}")


def label_problems(field: str, labels: Json) -> Iterator[Problem]:
    for key, value in labels.items():
        try:
            Selector({key: value})
        except ValueError as error:
            yield bad_value(field, labels, str(error))


def _owner_problems(owners: list[Json]) -> Iterator[Problem]:
    for owner in owners:
        for name in ("apiVersion", "kind", "name", "uid"):
            if not owner[name]:
                yield bad_value(f"metadata.ownerReferences.{name}", "", "must not be empty")
    if sum(bool(owner.get("controller")) for owner in owners) > 1:
        yield bad_value("metadata.ownerReferences", owners, "only one can be the controller")


def _update_problems(new: Json, old: Json) -> Iterator[Problem]:
    for name in ("uid", "deletionTimestamp", "deletionGracePeriodSeconds"):
        if (value := new["metadata"].get(name)) != old["metadata"].get(name):
            yield bad_value(f"metadata.{name}", value, "field is immutable")
    if is_deleting(old) and set(finalizers_of(new)) - set(finalizers_of(old)):
        why = "no new finalizers can be added if the object is being deleted"
        yield forbidden("metadata.finalizers", why)
