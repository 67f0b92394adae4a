"""Picks the cached pods that tell how a workload fares, and decodes the others only on a change."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import RESTART_LABEL
from trimtab.controller import Context
from trimtab.controller.client.client import backend_of
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.client.misfits import fitting
from trimtab.features.memos import Memo
from trimtab.plugins.evictions import DISRUPTED
from trimtab.plugins.pod_problems import crashes, pod_problems

# All that matters of a pod with no trouble: its phase, whether it has a node, and its restart.
_Sort: TypeAlias = tuple[str | None, bool, str | None]
_MOST_PODS = 50_000


class TellingPods:
    def __init__(self) -> None:
        self._memo = Memo[dict[int, _Sort]](_MOST_PODS)

    async def of(
        self,
        owner: Resource,
        labels: Mapping[str, str],
        ctx: Context,
        also: Callable[[Pod], bool] = lambda pod: False,
    ) -> list[Pod]:
        """The pods with some trouble, those that `also` accepts, and one of each other sort.

        `also` may depend only on the pod and on the spec of `owner`.
        """
        backend, generation = backend_of(ctx.client), owner.metadata.generation
        known, sorts, seen, pods = self._memo.get(owner, generation) or {}, {}, set[_Sort](), []
        for json in await backend.list(Scope.of(Pod, owner.namespace, labels, None)):
            if (sort := known.get(hash(json))) not in seen:
                if (pod := fitting(Pod, await backend.paced(json))) is None:
                    continue
                sort = None if _has_trouble(pod) or also(pod) else _sort_of(pod)
                if sort not in seen:
                    pods.append(pod)
            if sort:
                sorts[hash(json)] = sort
                seen.add(sort)
        if len(sorts) > len(seen):
            self._memo.put(owner, sorts, generation, size=len(sorts))
        return pods


def _has_trouble(pod: Pod) -> bool:
    is_leaving = pod.metadata.deletion_timestamp or pod.condition(DISRUPTED) or pod.status.reason
    has_failed = pod.status.phase == "Failed" or any(crashes(pod))
    return bool(is_leaving) or has_failed or any(pod_problems(pod))


def _sort_of(pod: Pod) -> _Sort:
    return pod.status.phase, bool(pod.spec.node_name), pod.metadata.labels.get(RESTART_LABEL)
