"""Validating and mutating webhooks, from typed functions."""

import base64
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeAlias, get_args

import msgspec
import structlog

from trimtab.apis import Selector
from trimtab.apis.interop import Foreign
from trimtab.apis.json_text import printable
from trimtab.apis.kinds import R, as_kind, as_resource
from trimtab.apis.selectors import Labels, as_label_selector
from trimtab.controller.checks import check_async, check_name
from trimtab.controller.client.client import Client, backend_of, client_over
from trimtab.controller.client.entry import decode
from trimtab.controller.errors import ConfigError, Denied, ModelMismatch
from trimtab.controller.user_code import caught, report, text_of

Operation: TypeAlias = Literal["CREATE", "UPDATE", "DELETE"]
Json: TypeAlias = dict[str, Any]

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Admission(Generic[R]):
    """What is known of a request, besides its object."""

    operation: Operation
    old: R | None = None
    """The stored object, on an update. `None` if that does not fit the model, so that it can be
    repaired."""
    user: str = ""
    groups: Sequence[str] = ()
    dry_run: bool = False
    _client: Client | None = field(default=None, repr=False)
    _warnings: list[str] = field(default_factory=list, repr=False)

    @property
    def client(self) -> Client:
        """Reads from the server, by default in the object's namespace. A webhook only reads."""
        if self._client is None:
            raise ConfigError("this webhook uses `admission.client`: call it with `client=`")
        return self._client

    def warn(self, text: str) -> None:
        """Show `text` to the user, whether or not the request is refused."""
        self._warnings.append(printable(text))


class AdmissionHook(Generic[R]):
    _VERB: ClassVar[str]

    def __init__(
        self,
        kind: type[R] | type[Foreign],
        function: Callable[[R, Admission[R]], Awaitable[None]],
        *,
        name: str | None = None,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        labels: Labels = None,
        fail_open: bool = False,
        namespace_labels: Labels = None,
        match_conditions: Mapping[str, str] | None = None,
        timeout: int | None = None,
        reinvoke: bool = True,
    ) -> None:
        check_async(function)
        self.kind: type[R] = as_kind(kind)
        self._function = function
        words = re.findall("[a-z0-9]+", getattr(function, "__name__", "").lower())
        self.name = check_name(name or "-".join(words) or self._VERB)
        if not operations or not set(operations) <= set(get_args(Operation)):
            wanted = "a list of CREATE, UPDATE or DELETE"
            raise ValueError(f"operations is {wanted}, not {operations!r}")
        self.operations = list(operations)
        self.labels, self.fail_open = as_label_selector(Selector(labels)), fail_open
        self.namespace_labels = as_label_selector(Selector(namespace_labels))
        self.match_conditions = _checked_conditions(match_conditions or {})
        if timeout is not None and not (type(timeout) is int and 1 <= timeout <= 30):
            raise ValueError(f"timeout is a whole number of seconds from 1 to 30, not {timeout!r}")
        if not (reinvoke or isinstance(self, Mutator)):
            raise TypeError("`reinvoke` is for a Mutator: a Validator is called only once")
        self.timeout, self.reinvoke = timeout, reinvoke
        own = self.kind.resource_type
        self.domain = f"{own.plural}.{own.version}.{own.group or 'core'}"
        self.path = f"/{self._VERB}/{self.domain}/{self.name}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    async def _call(
        self, obj: R | Foreign, old: R | Foreign | None, operation: Operation | None, **rest: Any
    ) -> R:
        def own_copy(given: R | Foreign) -> R:
            return self._read(as_resource(given).to_dict())

        admission = Admission(
            operation=operation or ("CREATE" if old is None else "UPDATE"),
            old=None if old is None else own_copy(old),
            **rest,
        )
        copy = own_copy(obj)
        is_selected = Selector(self.labels).matches(copy.metadata.labels)
        if admission.operation in self.operations and is_selected:
            await self._run(copy, admission)
        return copy

    async def answer(self, review: Json, client: Client) -> Json:
        """Takes and returns an AdmissionReview."""
        request = review["request"]
        warnings: list[str] = []
        admission = self._admission(request, client, warnings)
        response: Json = {"uid": request["uid"], "allowed": False}
        end = await caught(self._judge(request.get("object") or request["oldObject"], admission))
        if isinstance(end, dict):
            response |= end | {"allowed": True}
        elif isinstance(end, Denied | ModelMismatch):
            response["status"] = {"code": 403, "reason": "Forbidden", "message": text_of(end)}
        else:
            report(log, "the webhook failed", end, webhook=self.path, object=request.get("name"))
            if self.fail_open:
                response["allowed"] = True
            else:
                message = f"the webhook failed: {text_of(end, typed=True)}"
                response["status"] = {"code": 500, "message": message}
        if warnings:
            response["warnings"] = warnings
        return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}

    async def _judge(self, sent: Json, admission: Admission[R]) -> Json:
        try:
            obj = self._read(sent)
        except ModelMismatch as error:
            # A stored object that does not fit must still be able to lose its finalizers and go.
            was_unfit = admission.operation == "UPDATE" and admission.old is None
            is_leaving = was_unfit and sent["metadata"].get("deletionTimestamp")
            if not (is_leaving or admission.operation == "DELETE"):
                raise
            admission.warn(f"admitted unchecked: {error}")
            return {}
        return await self._outcome(sent, obj, admission)

    async def _run(self, obj: R, admission: Admission[R]) -> None:
        returned: object = await self._function(obj, admission)  # type: ignore[func-returns-value]
        # `return False` would otherwise admit, and a returned copy would be lost.
        if returned is not None:
            fix = "raise Denied to refuse, and in a mutator change the object in place"
            raise TypeError(f"{self.name} must return None: {fix}")

    def _admission(self, request: Json, client: Client, warnings: list[str]) -> Admission[R]:
        old = None
        if request["operation"] == "UPDATE":
            with suppress(ModelMismatch):
                old = self._read(request["oldObject"])
        namespace = request.get("namespace") or client.namespace
        user = request.get("userInfo", {})
        return Admission(
            operation=request["operation"],
            old=old,
            user=user.get("username", ""),
            groups=user.get("groups", []),
            dry_run=request.get("dryRun", False),
            _client=client_over(backend_of(client), namespace, client.field_manager),
            _warnings=warnings,
        )

    def _read(self, sent: Json) -> R:
        return decode(self.kind, msgspec.json.encode(sent))

    async def _outcome(self, sent: Json, obj: R, admission: Admission[R]) -> Json:
        await self._run(obj, admission)
        return {}


class Validator(AdmissionHook[R]):
    """Calls `function(obj, admission)` before a write is stored. It raises `Denied` to refuse.

    - `operations`: which requests it sees. On `DELETE`, `obj` is the stored object.
    - `labels`: only objects that match are sent to it.
    - `namespace_labels`: only objects in namespaces that match are sent to it.
    - `match_conditions`: CEL expressions by name. Only requests that meet all are sent to it.
    - `timeout`: the seconds that the API server waits for it, by default 10.
    - `fail_open`: admit the request when the webhook is down or broken.
    """

    _VERB = "validate"

    async def __call__(
        self,
        obj: R | Foreign,
        *,
        old: R | Foreign | None = None,
        operation: Operation | None = None,
        user: str = "",
        groups: Sequence[str] = (),
        client: Client | None = None,
    ) -> list[str]:
        """Validate with no server. Raises `Denied`, or returns the warnings."""
        warnings: list[str] = []
        await self._call(
            obj, old, operation, user=user, groups=groups, _client=client, _warnings=warnings
        )
        return warnings


class Mutator(AdmissionHook[R]):
    """Calls `function(obj, admission)`, which changes `obj` in place, before it is validated.

    It takes the options of `Validator`. If a later webhook changes the object it is called again,
    unless `reinvoke` is off.
    """

    _VERB = "mutate"

    async def __call__(
        self,
        obj: R | Foreign,
        *,
        old: R | Foreign | None = None,
        user: str = "",
        groups: Sequence[str] = (),
        client: Client | None = None,
    ) -> R:
        """Return a mutated copy, with no server."""
        return await self._call(obj, old, None, user=user, groups=groups, _client=client)

    async def _outcome(self, sent: Json, obj: R, admission: Admission[R]) -> Json:
        before = obj.to_dict()
        await self._run(obj, admission)
        if not (steps := list(_json_patch("", sent, before, obj.to_dict()))):
            return {}
        patch = base64.b64encode(msgspec.json.encode(steps)).decode()
        return {"patchType": "JSONPatch", "patch": patch}


def unchecked(review: Json, why: str) -> Json:
    """The answer to an AdmissionReview that admits the request and tells the user `why`."""
    warning = f"admitted unchecked: {why}"
    response = {"uid": review["request"]["uid"], "allowed": True, "warnings": [warning]}
    return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}


def _checked_conditions(conditions: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(conditions, Mapping) or len(conditions) > 64:
        raise TypeError("match_conditions maps up to 64 names to CEL expressions")
    for name, expression in conditions.items():
        if not expression.strip():
            raise ValueError(f"the match condition {name} has no expression")
    return {check_name(name): expression for name, expression in conditions.items()}


def _json_patch(path: str, sent: Json, before: Json, after: Json) -> Iterator[Json]:
    """Patch only what the mutator changed, so that the rest stays as the user wrote it."""
    for name in sorted(before.keys() | after.keys()):
        here = f"{path}/{name.replace('~', '~0').replace('/', '~1')}"
        if name not in after:
            if name in sent:
                yield {"op": "remove", "path": here}
        elif name not in before or before[name] != after[name]:
            parts = sent.get(name), before.get(name), after[name]
            if all(isinstance(part, dict) for part in parts):
                yield from _json_patch(here, sent[name], before[name], after[name])
            else:
                yield {"op": "add", "path": here, "value": after[name]}
