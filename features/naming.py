"""The names with which users refer to other objects."""

from typing import TypeGuard


def can_exist(name: str | None) -> TypeGuard[str]:
    """Whether it can be looked up. A name such as `../other/secret` is merely not found."""
    return name not in (None, "", ".", "..") and not {"/", "%"} & set(name or "")
