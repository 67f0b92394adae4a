"""An error that a test has asked for."""

from dataclasses import dataclass, field

from trimtab.apis import Resource
from trimtab.controller import errors
from trimtab.controller.testing.network import Answer, Proceed
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.refusals import Refusal

_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")
_CODES = {error: code for code, error in errors.BY_CODE.items()}
_CODES |= {errors.AlreadyExists: 409, errors.ServerError: 500}
_MESSAGE = "the test asked for this error"


@dataclass
class Injection:
    verb: str
    kind: type[Resource]
    name: str | None
    subresource: str
    error: type[errors.ApiError | errors.ConnectionFailed]
    times: int
    after: bool
    hits: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        if self.verb not in _VERBS:
            raise ValueError(f"a verb is one of {', '.join(_VERBS)}; an apply is a patch")
        if self.error not in (possible := [*_CODES, errors.ConnectionFailed]):
            names = ", ".join(each.__name__ for each in possible)
            raise ValueError(f"the error is one of the classes {names}, not {self.error!r}")
        if self.times < 1:
            raise ValueError(f"times must be at least 1, not {self.times}")

    def __str__(self) -> str:
        resource = f"{self.kind.resource_type.plural}/{self.subresource}".rstrip("/")
        return f"{self.verb} {resource} {self.name or ''}".rstrip()

    async def __call__(self, call: Call, proceed: Proceed) -> Answer:
        if self.hits == self.times or not self._matches(call):
            return await proceed()
        self.hits += 1
        if self.after:
            await proceed()
        if not issubclass(self.error, errors.ApiError):
            raise errors.ConnectionFailed(_MESSAGE)
        reason = "AlreadyExists" if self.error is errors.AlreadyExists else ""
        # A 404 with no name would say that the whole kind is missing.
        raise Refusal(_CODES[self.error], _MESSAGE, reason, name=call.name or call.plural)

    def _matches(self, call: Call) -> bool:
        own = self.kind.resource_type
        wanted = self.verb, own.group, own.plural, self.subresource
        is_alike = (call.verb, call.group, call.plural, call.subresource) == wanted
        return is_alike and self.name in (None, call.name)
