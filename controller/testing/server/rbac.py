"""Decides what a user may do."""

from collections.abc import Iterable
from dataclasses import replace

from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import Catalog
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.store import owners_of

ADMIN = "admin"


class Denial(Refusal):
    """No rule allows `call`, which may be a call that the user's request only implies."""

    def __init__(self, call: Call) -> None:
        where = f'in the namespace "{call.namespace}"' if call.namespace else "at the cluster scope"
        action = f'cannot {call.verb} resource "{call.resource}" in API group "{call.group}"'
        super().__init__(403, f'{call.plural} is forbidden: User "{call.user}" {action} {where}')
        self.call = call


class Authorizer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._grants: list[tuple[str, str, Json]] = []

    def grant(self, user: str, rules: Iterable[Json], namespace: str = "") -> None:
        """Grant `rules` as a role binding does. With no namespace they hold everywhere."""
        self._grants += [(user, namespace, rule) for rule in rules]

    def check(self, call: Call) -> None:
        if call.user != ADMIN and not any(
            user == call.user and namespace in ("", call.namespace) and _allows(rule, call)
            for user, namespace, rule in self._grants
        ):
            raise Denial(call)

    def check_owners(self, call: Call, new: Json, old: Json | None) -> None:
        """Check a change of owners as the OwnerReferencesPermissionEnforcement plugin does."""
        if call.user == ADMIN or owners_of(new) == owners_of(old):
            return
        if old:
            self.check(replace(call, verb="delete"))
        blocking = {owner["uid"] for owner in owners_of(old) if owner.get("blockOwnerDeletion")}
        for owner in owners_of(new):
            if owner.get("blockOwnerDeletion") and owner["uid"] not in blocking:
                kind = self._catalog.named(owner["apiVersion"], owner["kind"])
                if kind is None:
                    raise Refusal(403, f"cannot set blockOwnerDeletion: no kind {owner['kind']}")
                place = call.namespace if kind.namespaced else "", owner["name"], "finalizers"
                self.check(Call(call.user, "update", kind.api_version, kind.plural, *place))


def _allows(rule: Json, call: Call) -> bool:
    def lists(field: str, *values: str) -> bool:
        return not {"*", *values}.isdisjoint(rule.get(field, ()))

    return (
        lists("verbs", call.verb)
        and lists("apiGroups", call.group)
        and lists("resources", call.resource, f"*/{call.subresource}")
        and (not rule.get("resourceNames") or call.name in rule["resourceNames"])
    )
