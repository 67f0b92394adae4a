"""Has a gang scheduler start all of a job's pods or none."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.apis import Quantity, Resource
from trimtab.apis.coscheduling import v1alpha1 as coscheduling
from trimtab.apis.volcano import v1beta1 as volcano
from trimtab.plugins.resources import pod_requests, total
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.errors import in_runtime
from trimtab.runtimes.info import TRAINER


class Coscheduling:
    policies = ("podGroupPolicy.coscheduling",)
    owns = (coscheduling.PodGroup,)

    def enforce_pod_group_policy(self, info: Info) -> None:
        if info.pod_group_policy.coscheduling is not None:
            for pods in _gang(info).members:
                pods.template.metadata.labels[coscheduling.GROUP_LABEL] = info.job.name

    def build(self, info: Info) -> list[Resource]:
        if (policy := info.pod_group_policy.coscheduling) is None:
            return []
        gang = _gang(info)
        spec = coscheduling.PodGroupSpec(
            min_member=gang.size,
            min_resources=gang.requests,
            schedule_timeout_seconds=policy.schedule_timeout_seconds,
        )
        return [coscheduling.PodGroup(metadata=info.child_metadata(), spec=spec)]


class Volcano:
    policies = ("podGroupPolicy.volcano",)
    owns = (volcano.PodGroup,)

    def validate(self, info: Info) -> Iterator[str]:
        if info.pod_group_policy.volcano is not None and _queue(info) == "":
            path = f"spec.template.metadata.annotations[{volcano.QUEUE_ANNOTATION}]"
            yield in_runtime(info.job, f"{path}: the Volcano queue name must not be empty")

    def enforce_pod_group_policy(self, info: Info) -> None:
        if info.pod_group_policy.volcano is not None:
            for pods in _gang(info).members:
                pods.template.metadata.annotations[volcano.GROUP_ANNOTATION] = info.job.name

    def build(self, info: Info) -> list[Resource]:
        if (policy := info.pod_group_policy.volcano) is None:
            return []
        gang = _gang(info)
        classes = [each.template.spec.priority_class_name for each in gang.members]
        spec = volcano.PodGroupSpec(
            min_member=gang.size,
            min_resources=gang.requests,
            network_topology=policy.network_topology,
            queue=_queue(info),
            priority_class_name=next(filter(None, reversed(classes)), None),
        )
        return [volcano.PodGroup(metadata=info.child_metadata(), spec=spec)]


def _queue(info: Info) -> str | None:
    return info.jobset.metadata.annotations.get(volcano.QUEUE_ANNOTATION)


@dataclass(frozen=True)
class _Gang:
    members: list[PodSet]
    """The pod sets that run at the same time as the trainer."""
    first: list[PodSet]
    """The members that wait for no other member. A gang that counted the rest would never start."""

    @property
    def size(self) -> int:
        return sum(map(_pods, self.first))

    @property
    def requests(self) -> dict[str, Quantity]:
        return total(
            {name: amount * _pods(pods)}
            for pods in self.first
            for name, amount in pod_requests(pods.template.spec).items()
        )


def _gang(info: Info) -> _Gang:
    in_order = info.jobset.starts_in_order
    # For each pod set, how many jobs must complete, one after the other, before it starts.
    stages: dict[str, int] = {}
    for pods in info.pod_sets:
        awaited = pods.replicated_job.depends_on
        waits = (stages.get(each.name, 0) + (each.status == "Complete") for each in awaited)
        stages[pods.name] = max(waits, default=0)
    trainer = info.pod_set(TRAINER)
    stage = stages[trainer.name] if trainer else 0
    members = [each for each in info.pod_sets if stages[each.name] == stage]
    names = {each.name for each in members}
    free = [e for e in members if names.isdisjoint(d.name for d in e.replicated_job.depends_on)]
    return _Gang(members, free[:1] if in_order else free)


def _pods(pods: PodSet) -> int:
    return (pods.least or pods.count) * pods.replicated_job.replicas
