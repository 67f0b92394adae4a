"""The protocols of training plugins. A plugin takes part in each phase whose protocol it fits.

Every plugin is called for every job, and checks for itself whether the job is its business.
Nothing may depend on the order of plugins within a phase.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from trimtab.apis import Resource
from trimtab.apis.kinds import R
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.runtimes.info import Info


@runtime_checkable
class Validator(Protocol):
    def validate(self, info: Info) -> Iterable[str]:
        """Why the job cannot run, each starting with the path of a field. Changes nothing."""


@runtime_checkable
class MLPolicyPlugin(Protocol):
    @property
    def policies(self) -> Sequence[str]:
        """The policies it implements, such as `mlPolicy.torch`. Unlisted policies are refused."""

    def enforce_ml_policy(self, info: Info) -> None:
        """Phase 1: set the number of pods, and give them what their framework needs."""


@runtime_checkable
class PodGroupPlugin(Protocol):
    @property
    def policies(self) -> Sequence[str]:
        """The policies it implements, such as `podGroupPolicy.volcano`."""

    def enforce_pod_group_policy(self, info: Info) -> None:
        """Phase 2: mark the pods for a gang scheduler."""


@runtime_checkable
class PodNetworkPlugin(Protocol):
    def identify_pod_network(self, info: Info) -> None:
        """Phase 3: fill in the endpoints of each pod set."""


@runtime_checkable
class ComponentBuilder(Protocol):
    @property
    def owns(self) -> Sequence[type[Resource]]:
        """The kinds that it builds. The controller watches them, and gets RBAC for them."""

    def build(self, info: Info) -> Iterable[Resource]:
        """Phase 4: build the objects that the pods need. An `immutable` one is made only once."""


@runtime_checkable
class Target(Protocol[R]):
    """Makes the one object that runs a job's pods, its workload. A runtime picks a target by the
    annotation `trimtab.dev/target`, which holds the kind's name.
    """

    @property
    def kind(self) -> type[R]: ...

    def build_workload(self, info: Info) -> R:
        """Phase 5: build the workload. Raises `InvalidTrainJob` if the kind cannot express it."""

    def is_suspended(self, workload: R) -> bool: ...

    def suspending_patch(self) -> dict[str, Any]:
        """A merge patch that suspends a workload."""

    def update_status(self, job: TrainJob, workload: R, now: datetime) -> None:
        """Change `job.status` to say what the live workload says."""
