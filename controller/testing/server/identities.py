"""UIDs and generated names.

Both follow from an object's resource, namespace and name, and how often those were used before.
Chance and the order of unrelated requests play no part, so two runs of a test can be compared.
"""

import random
import uuid
from collections import Counter

from trimtab.controller.testing.server.documents import Json, with_metadata

_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_MOST_PLACES = 10_000


class Identities:
    def __init__(self) -> None:
        self._taken, self._era = Counter[str](), 0

    def given_to(self, resource: str, obj: Json) -> Json:
        place, metadata = self._place(resource, obj), obj["metadata"]
        chance = random.Random(f"{place} {self._taken[place]}" + "+" * self._era)
        name = metadata.get("name")
        if name is None and "generateName" in metadata:
            name = metadata["generateName"][:58] + "".join(chance.choices(_LETTERS, k=5))
        uid = uuid.UUID(int=chance.getrandbits(128), version=4)
        return with_metadata(obj, name=name, uid=str(uid))

    def take(self, resource: str, obj: Json) -> None:
        """Count a use of the object's place. Pass `obj` as it was before `given_to`."""
        self._taken[self._place(resource, obj)] += 1
        if len(self._taken) > _MOST_PLACES:
            # Forgetting bounds a long test's memory. The new era keeps a UID from being reused.
            self._taken, self._era = Counter[str](), self._era + 1

    def _place(self, resource: str, obj: Json) -> str:
        metadata = obj["metadata"]
        name = metadata.get("name") or f"{metadata.get('generateName')}*"
        return f"{resource} {metadata.get('namespace')} {name}"
