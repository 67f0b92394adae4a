"""The ways in which the server says no."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trimtab.controller.testing.server.documents import Json, compact

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
    504: "Timeout",
}


class Refusal(Exception):
    def __init__(self, code: int, message: str, reason: str = "", **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.status: Json = {
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": code,
            "reason": reason or _REASONS.get(code, ""),
            "message": message,
            "details": details,
        }


class Problem(NamedTuple):
    """One wrong field, as an entry of a Status's causes."""

    field: str
    message: str
    reason: str = "FieldValueInvalid"


def bad_value(field: str, value: Any, why: str) -> Problem:
    shown = "" if isinstance(value, dict | list) else f"{compact(value)}: "
    return Problem(field, f"Invalid value: {shown}{why}")


def required(field: str) -> Problem:
    return Problem(field, "Required value", "FieldValueRequired")


def duplicate(field: str, value: Any) -> Problem:
    return Problem(field, f"Duplicate value: {compact(value)}", "FieldValueDuplicate")


def forbidden(field: str, why: str) -> Problem:
    return Problem(field, f"Forbidden: {why}", "FieldValueForbidden")


def unsupported(field: str, value: Any, choices: Sequence[Any]) -> Problem:
    supported = ", ".join(map(compact, choices))
    message = f"Unsupported value: {compact(value)}: supported values: {supported}"
    return Problem(field, message, "FieldValueNotSupported")


def invalid(kind: str, name: str, problems: Sequence[Problem]) -> Refusal:
    listed = ", ".join(f"{each.field}: {each.message}" for each in problems)
    causes = [each._asdict() for each in problems]
    return Refusal(422, f'{kind} "{name}" is invalid: {listed}', name=name, causes=causes)


def not_found(resource: str, name: str) -> Refusal:
    return Refusal(404, f'{resource} "{name}" not found', name=name, kind=resource.split(".")[0])


def no_such_path() -> Refusal:
    return Refusal(404, "the server could not find the requested resource")


def conflict(resource: str, name: str, why: str) -> Refusal:
    return Refusal(409, f'Operation cannot be fulfilled on {resource} "{name}": {why}', name=name)


def not_imitated(what: str) -> Refusal:
    return Refusal(400, f"FakeCluster does not imitate {what}")
