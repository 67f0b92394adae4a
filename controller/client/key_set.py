"""A compact record of the keys that a replica with shards leaves out of its cache."""

from array import array
from bisect import bisect_left

from trimtab.controller.client.entry import Key

# An insertion moves only its own bucket's items.
_BUCKETS = 256


class KeySet:
    """It keeps 8 bytes for each key: the key's hash, which would take over 70 in a `set`."""

    def __init__(self) -> None:
        self._buckets: dict[int, array[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def __contains__(self, key: Key) -> bool:
        return self._find(key)[2]

    def add(self, key: Key) -> None:
        bucket, index, is_there = self._find(key)
        if not is_there:
            bucket.insert(index, hash(key))
            self._buckets[hash(key) % _BUCKETS] = bucket

    def discard(self, key: Key) -> None:
        bucket, index, is_there = self._find(key)
        if is_there:
            del bucket[index]
            if not bucket:
                del self._buckets[hash(key) % _BUCKETS]

    def _find(self, key: Key) -> "tuple[array[int], int, bool]":
        digest = hash(key)
        bucket = self._buckets.get(digest % _BUCKETS) or array("q")
        index = bisect_left(bucket, digest)
        return bucket, index, index < len(bucket) and bucket[index] == digest
