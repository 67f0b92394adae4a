"""Keeps copies of a Secret in other namespaces: a tracked read, a finalizer and a webhook.

A namespace takes copies only from the one that its label `example.com/secrets-from` names.
"""

from collections.abc import Container
from typing import Annotated

from pydantic import Field

from trimtab.apis import Condition, ListSet, ObjectMeta, Resource, Schema
from trimtab.apis.core.v1 import Namespace, Secret
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Admission, Client, Context, Controller, Denied, Manager, Validator

CONSENT = "example.com/secrets-from"
COPY_FOR = "example.com/secret-share"


class SecretShareSpec(Schema):
    secret: str = Field(min_length=1)
    namespaces: Annotated[list[str], ListSet()]


class SecretShareStatus(Schema):
    conditions: list[Condition] = []


class SecretShare(Resource, group="example.com", version="v1"):
    spec: SecretShareSpec
    status: SecretShareStatus | None = None


async def reconcile(share: SecretShare, ctx: Context) -> None:
    # Each read is tracked: a change to the Secret, a copy or a namespace runs this again.
    source = await ctx.client.find(Secret, share.spec.secret)
    if source is None:
        await remove_copies(share, ctx)
        share.set_condition("Ready", False, "NoSecret", f"there is no Secret {share.spec.secret}")
        return

    targets = set(share.spec.namespaces)
    allowed = targets & await consenting(ctx.client, share)
    served = {target for target in sorted(allowed) if await copy(share, source, target, ctx)}
    await remove_copies(share, ctx, keep={(target, source.name) for target in served})
    if left_out := ", ".join(sorted(targets - served)):
        message = f"no consent, or another Secret of that name, in {left_out}"
        share.set_condition("Ready", False, "Refused", message)
    else:
        share.set_condition("Ready", True, "Copied")


async def consenting(client: Client, share: SecretShare) -> set[str]:
    return {each.name for each in await client.list(Namespace, labels={CONSENT: share.namespace})}


def mark(share: SecretShare) -> dict[str, str]:
    return {COPY_FOR: str(share.metadata.uid)}


async def copy(share: SecretShare, source: Secret, target: str, ctx: Context) -> bool:
    """Returns False if somebody else's Secret is in the way."""
    existing = await ctx.client.find(Secret, source.name, namespace=target)
    if existing and existing.metadata.labels.get(COPY_FOR) != share.metadata.uid:
        return False
    if existing is None or existing.type != source.type:
        if existing:
            # A Secret's type cannot change.
            await ctx.client.delete(existing, missing_ok=True)
        metadata = ObjectMeta(name=source.name, namespace=target, labels=mark(share))
        await ctx.client.create(Secret(metadata=metadata, type=source.type, data=source.data))
    elif existing.data != source.data:
        existing.data = source.data
        await ctx.client.update(existing)
    return True


async def remove_copies(
    share: SecretShare, ctx: Context, keep: Container[tuple[str, str]] = ()
) -> None:
    for each in await ctx.client.list(Secret, all_namespaces=True, labels=mark(share)):
        if (each.namespace, each.name) not in keep:
            await ctx.client.delete(each, missing_ok=True)


async def needs_consent(share: SecretShare, admission: Admission[SecretShare]) -> None:
    # Only what is added: a namespace that withdrew must not block other edits, or the deletion.
    added = set(share.spec.namespaces) - set(admission.old.spec.namespaces if admission.old else ())
    if missing := ", ".join(sorted(added - await consenting(admission.client, share))):
        raise Denied(f"the label {CONSENT}={share.namespace} is missing on {missing}")


shares = Controller(
    SecretShare,
    reconcile,
    reads=[Secret, Namespace],
    # With a finalizer, a share that is gone has left no copy, even if the operator was down.
    finalize=remove_copies,
    rules=[
        PolicyRule(api_groups=[""], resources=["secrets"], verbs=["create", "update", "delete"])
    ],
)
consent = Validator(SecretShare, needs_consent)
manager = Manager(shares, consent)

if __name__ == "__main__":
    manager.main()
