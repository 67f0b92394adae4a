"""What a plugin builds from: a Task, and which of its attempts this is."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Container, PodTemplateSpec
from trimtab.apis.kueue.v1beta2 import without_queue_labels
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller.errors import TerminalError
from trimtab.plugins.evictions import EXPENDABLE
from trimtab.plugins.tasks.settings import TaskSettings
from trimtab.runtimes.containers import use_cluster_dns
from trimtab.runtimes.sizes import ONE_OBJECT

# Labels of every object of an attempt. TASK also annotates pods, with the Task's unshortened name.
TASK, UID, NUMBER = "trimtab.dev/task", "trimtab.dev/task-uid", "trimtab.dev/attempt"
# Labels of an attempt's pods. The engine goes on when it loses an expendable pod.
ROLE = "trimtab.dev/role"

# With `-workers-0-99999-xxxxx` after it, a pod's name fills 63 characters.
_LONGEST_NAME = 41
_NAMESPACE = re.compile(r"\{\{\s*[.$]namespace\s*\}\}", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\{\{\s*[.$](inputs?|\w*prefix|perretryuniquekey|tasktemplatepath)\b", re.IGNORECASE
)


@dataclass(kw_only=True)
class Attempt:
    task: Task
    number: int = 1
    settings: TaskSettings = field(default_factory=TaskSettings)
    operators: Collection[str] = ()
    """Which of the operators `ray`, `dask` and `spark` the cluster has."""
    warnings: list[str] = field(default_factory=list)
    """A plugin adds a warning for each setting that it ignores, starting with the field's path."""
    pods: list[PodTemplateSpec] = field(default_factory=list)
    """The templates that `pod()` returned. The API server checks them before anything is made."""

    @property
    def name(self) -> str:
        """The workload's name: a DNS label that leaves room for the names made from it."""
        return _fitted(self.task.name, f"-{self.number - 1}", _LONGEST_NAME)

    @property
    def labels(self) -> dict[str, str]:
        own = {TASK: _fitted(self.task.name, "", 63), NUMBER: str(self.number)}
        return own | ({UID: self.task.metadata.uid} if self.task.metadata.uid else {})

    @property
    def primary(self) -> Container:
        """The template's first container, or an empty one. It must not be changed."""
        template = self.task.spec.template
        return next(iter(template.spec.containers if template else ()), Container(name="main"))

    def metadata(self) -> ObjectMeta:
        # The Task's annotations are left out: kubectl keeps the spec there, with any inline token.
        labels = self.task.metadata.labels | self.labels
        return ObjectMeta(name=self.name, namespace=self.task.metadata.namespace, labels=labels)

    def pod(self, role: str, *, expendable: bool = False) -> PodTemplateSpec:
        """A copy of the template, with the labels by which the attempt's pods are found."""
        self.check_room(len(self.pods) + 1)
        pod = (self.task.spec.template or PodTemplateSpec()).model_copy(deep=True)
        pod.spec.containers = pod.spec.containers or [self.primary]
        pod.spec.restart_policy = "Never"
        use_cluster_dns(pod.spec)
        own = self.labels | {ROLE: role} | ({EXPENDABLE: "true"} if expendable else {})
        pod.metadata.labels = (
            without_queue_labels(self.task.metadata.labels) | pod.metadata.labels | own
        )
        pod.metadata.annotations[TASK] = self.task.name
        main = pod.spec.containers[0]
        main.termination_message_policy = main.termination_message_policy or "FallbackToLogsOnError"
        if main.args:
            main.args = self.arguments()
        self.pods.append(pod)
        return pod

    def check_room(self, roles: int) -> None:
        """Raises `TerminalError` if no workload could hold that many copies of the template."""
        copies = [(self.task.spec.template, roles), (self.task.metadata.labels, roles)]
        for problem in ONE_OBJECT.problems("spec.template: its copies for all roles", copies):
            raise TerminalError(problem)

    def arguments(self) -> list[str]:
        path = "spec.template.spec.containers[0].args"
        return [self.expand(each, path) for each in self.primary.args]

    def expand(self, text: str, path: str) -> str:
        """Fill in `{{.Namespace}}`, the only one of Flyte's placeholders that has a value here."""
        if _PLACEHOLDER.search(text):
            problem = "a Task has no inputs or outputs, so {{.…}} stays as it is"
            self.warnings.append(f"{path}: {problem}")
        return _NAMESPACE.sub(self.task.namespace or "default", text)


def _fitted(name: str, suffix: str, longest: int) -> str:
    if re.fullmatch("[a-z][-a-z0-9]*", name) and len(name + suffix) <= longest:
        return name + suffix
    suffix = f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}{suffix}"
    stem = re.sub("[^a-z0-9]", "-", name if name[:1].isalpha() else f"task-{name}")
    return stem[: longest - len(suffix)] + suffix
