"""Deleting one object: finalizers, propagation and grace periods."""

from datetime import timedelta
from functools import partial

from trimtab.controller.client.entry import Key
from trimtab.controller.clock import Clock, timestamp
from trimtab.controller.testing.server.catalog import DEFINITIONS, NAMESPACES
from trimtab.controller.testing.server.documents import Json, dig, with_metadata
from trimtab.controller.testing.server.store import Store, finalizers_of, is_deleting, key_of

FOREGROUND, ORPHAN = "foregroundDeletion", "orphan"
CLEAN_UP = "customresourcecleanup.apiextensions.k8s.io"
_POLICY_FINALIZERS = {"Foreground": [FOREGROUND], "Orphan": [ORPHAN], "Background": []}
_ORPHANING_BY_DEFAULT = ("jobs.batch", "replicationcontrollers")


class Deleter:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock

    def delete(
        self,
        resource: str,
        obj: Json,
        policy: str | None,
        grace_seconds: int | None = None,
        *,
        dry_run: bool = False,
    ) -> Json:
        """Returns the last state of the object."""
        marked = self._marked(resource, obj, policy, grace_seconds)
        if not is_held(resource, marked):
            last = marked if resource == "pods" else with_metadata(obj, finalizers=None)
            if dry_run:
                return last
            if resource == "pods" and marked != obj:
                # A pod's deletion is announced even with no grace period.
                last = self._store.put(resource, marked)
            if self._store.get(resource, key_of(obj)):
                self._store.remove(resource, key_of(obj))
            return with_metadata(last, resourceVersion=str(self._store.version))
        if dry_run or marked == obj:
            return marked
        if seconds := marked["metadata"]["deletionGracePeriodSeconds"]:
            stop = partial(self._stop_pod, key_of(obj), obj["metadata"]["uid"])
            self._clock.call_later(seconds, stop)
        return self._store.put(resource, marked)

    def _marked(self, resource: str, obj: Json, policy: str | None, asked: int | None) -> Json:
        metadata = obj["metadata"]
        marked = with_metadata(obj, finalizers=_finalizers(resource, obj, policy))
        grace = _grace_seconds(obj, asked) if resource == "pods" else 0
        if not is_deleting(obj) or grace < metadata["deletionGracePeriodSeconds"]:
            due = timestamp(self._clock.now() + timedelta(seconds=grace))
            marked = with_metadata(marked, deletionTimestamp=due, deletionGracePeriodSeconds=grace)
        if not is_deleting(obj) and "generation" in metadata:
            marked = with_metadata(marked, generation=metadata["generation"] + 1)
        return marked | {"status": {"phase": "Terminating"}} if resource == NAMESPACES else marked

    def save(self, resource: str, obj: Json) -> Json:
        """Store an update, or remove the object if it is being deleted and nothing holds it now."""
        if is_deleting(obj) and not is_held(resource, obj):
            self._store.remove(resource, key_of(obj))
            return obj
        return self._store.put(resource, obj)

    def _stop_pod(self, key: Key, uid: str) -> None:
        """Remove a pod whose grace period is over, as its kubelet would."""
        pod = self._store.get("pods", key)
        if pod and pod["metadata"]["uid"] == uid:
            self.delete("pods", pod, None, 0)


def is_held(resource: str, obj: Json) -> bool:
    has_contents = resource == NAMESPACES and obj["spec"].get("finalizers")
    grace_seconds = obj["metadata"].get("deletionGracePeriodSeconds")
    return bool(finalizers_of(obj) or grace_seconds or has_contents)


def _finalizers(resource: str, obj: Json, policy: str | None) -> list[str]:
    present = finalizers_of(obj)
    if resource == DEFINITIONS and not is_deleting(obj):
        return [*present, CLEAN_UP]
    if policy is None:
        if resource not in _ORPHANING_BY_DEFAULT or FOREGROUND in present:
            return present
        policy = "Orphan"
    wanted = _POLICY_FINALIZERS[policy]
    kept = [each for each in present if each in wanted or each not in (FOREGROUND, ORPHAN)]
    return kept + [each for each in wanted if each not in kept]


def _grace_seconds(pod: Json, asked: int | None) -> int:
    if not dig(pod, "spec.nodeName") or dig(pod, "status.phase") in ("Succeeded", "Failed"):
        return 0
    return int(pod["spec"]["terminationGracePeriodSeconds"] if asked is None else asked)
