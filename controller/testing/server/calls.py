"""What a request asks for, read from its method and path."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from trimtab.controller.client.entry import Key
from trimtab.controller.rest.transport import Request
from trimtab.controller.testing.server.refusals import Refusal, no_such_path

_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_ON_COLLECTIONS = {"get": "list", "create": "create", "delete": "deletecollection"}


@dataclass
class Call:
    """`verb` is as RBAC spells it. `code` and `warnings` are what a good reply will carry."""

    user: str
    verb: str
    api_version: str
    plural: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    code: int = 200
    warnings: list[str] = field(default_factory=list)

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """The resource as RBAC spells it, such as `pods` or `widgets/status`."""
        return f"{self.plural}/{self.subresource}".rstrip("/")

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")

    @property
    def dry_run(self) -> bool:
        return "dryRun" in self.query

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} {str(self.key).rstrip('/')}".rstrip()


def split_path(path: str) -> tuple[str, list[str]]:
    """The API version that a path lies under, if any, and the steps below it."""
    match [unquote(step) for step in path.strip("/").split("/")]:
        case ["api", version, *steps]:
            return version, steps
        case ["apis", group, version, *steps]:
            return f"{group}/{version}", steps
    return "", []


def read_call(request: Request, user: str) -> Call | None:
    """`None` for a path that names no resource, such as those of discovery."""
    api_version, steps = split_path(request.path)
    if not steps:
        return None
    namespace = ""
    if steps[0] == "namespaces" and steps[2:] not in ([], ["status"], ["finalize"]):
        _, namespace, *steps = steps
    if steps[3:]:
        raise no_such_path()
    plural, name, subresource = [*steps, "", ""][:3]
    verb = _VERBS.get(request.method, "")
    if not name:
        verb = _ON_COLLECTIONS.get(verb, "")
    if not verb:
        raise Refusal(405, f"the server does not allow {request.method} on {request.path}")
    query = dict(parse_qsl(request.query))
    if verb == "list" and query.get("watch") in ("true", "1"):
        verb = "watch"
    return Call(user, verb, api_version, plural, namespace, name, subresource, query)
