"""Looks up the objects to which users refer by name."""

from trimtab.apis.kinds import R
from trimtab.controller import Client


async def find_named(client: Client, kind: type[R], name: str) -> R | None:
    """As `client.find`, but a name such as `../other/secret` is not found, and raises nothing."""
    if name in ("", ".", "..") or "/" in name or "%" in name:
        return None
    return await client.find(kind, name)
