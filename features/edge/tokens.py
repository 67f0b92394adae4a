"""The tokens with which workers prove their role, to the node's agent and to an aggregator."""

import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import Secret
from trimtab.controller import Context
from trimtab.edge.tokens import token_hash
from trimtab.features.edge import names


@dataclass(frozen=True, repr=False)
class Tokens:
    """Each role's token is derived from one seed. A Secret that the job owns holds all of them."""

    owner: Resource
    seed: bytes = b""

    @classmethod
    async def find(cls, owner: Resource, ctx: Context) -> Self | None:
        stored = await ctx.client.find(Secret, cls(owner).secret_name)
        owners = [each.uid for each in stored.metadata.owner_references] if stored else []
        seed = stored.data.get("seed") if stored and owner.metadata.uid in owners else None
        return cls(owner, seed) if seed else None

    @classmethod
    async def issue(cls, owner: Resource, roles: Iterable[str], ctx: Context) -> Self:
        tokens = await cls.find(owner, ctx) or cls(owner, secrets.token_bytes(32))
        data = {"seed": tokens.seed} | {role: tokens.token_of(role).encode() for role in roles}
        metadata = ObjectMeta(name=tokens.secret_name, labels=names.labels(owner))
        await ctx.apply(Secret(metadata=metadata, data=data))
        return tokens

    @property
    def secret_name(self) -> str:
        initials = "".join(filter(str.isupper, self.owner.kind))[:2].lower()
        return names.child_name(self.owner, f"{initials}-tokens")

    def hash_of(self, role: str) -> str:
        return token_hash(self.token_of(role))

    def token_of(self, role: str) -> str:
        return hmac.new(self.seed, role.encode(), "sha256").hexdigest()
