"""The tokens with which workers prove their role, and the certificates for TLS between them."""

import hmac
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import Secret
from trimtab.controller import Context
from trimtab.controller.webhooks import pki
from trimtab.edge.tokens import token_hash
from trimtab.edge.worker.http import SERVER_NAME
from trimtab.edge.worker.peers import AUTHORITY, CLIENT, SERVER
from trimtab.features.edge import names

_VERSION = {"version": b"2"}


@dataclass(frozen=True, repr=False)
class Tokens:
    """Each role's token is derived from one seed. A Secret that the job owns holds all of them."""

    owner: Resource
    seed: bytes = b""
    certificates: Mapping[str, bytes] = field(default_factory=dict)
    is_legacy: bool = False
    """The Secret has no version. Its job's pods get nothing new, so an upgrade restarts none."""

    @classmethod
    async def find(cls, owner: Resource, ctx: Context) -> Self | None:
        stored = await ctx.client.find(Secret, cls(owner).secret_name)
        owners = [each.uid for each in stored.metadata.owner_references] if stored else []
        data = stored.data if stored and owner.metadata.uid in owners else {}
        if not (seed := data.get("seed")):
            return None
        certificates = {name: data[name] for name in (AUTHORITY, SERVER, CLIENT) if name in data}
        return cls(owner, seed, certificates, is_legacy=not data.keys() & _VERSION)

    @classmethod
    async def issue(
        cls, owner: Resource, roles: Iterable[str], ctx: Context, *, with_tls: bool = False
    ) -> Self:
        tokens = await cls.find(owner, ctx)
        tokens = tokens or cls(owner, secrets.token_bytes(32), _certificates() if with_tls else {})
        data = {"seed": tokens.seed} | {role: tokens.token_of(role).encode() for role in roles}
        data |= {} if tokens.is_legacy else {**_VERSION, **tokens.certificates}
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


def _certificates() -> dict[str, bytes]:
    """The authority's key is not kept, so these two certificates are all that it ever signs."""
    authority = pki.new_authority("trimtab job")
    server = pki.issue(authority, "server", hosts=[SERVER_NAME])
    client = pki.issue(authority, "client")
    return {
        AUTHORITY: authority.certificate,
        SERVER: server.certificate + server.key,
        CLIENT: client.certificate + client.key,
    }
