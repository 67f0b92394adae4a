"""The providers of the kinds that trimtab knows."""

import json
from collections.abc import Mapping, Sequence

from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kubeflow import v1 as kubeflow
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.task.v1alpha1 import Task
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.plugins.providers.provider import Additions, JobProvider, Json
from trimtab.plugins.tasks.attempt import ROLE
from trimtab.plugins.training import collector
from trimtab.runtimes.info import NODE

_REPLICATED_JOB = f"{LABEL_PREFIX}replicatedjob-name"
_FIRST_POD = {"batch.kubernetes.io/job-completion-index": "0"}
_MASTER = {f"{kubeflow.LABEL_PREFIX}job-role": "master"}
_SUSPEND: Json = {"spec": {"suspend": True}}


class _TrainJobProvider(JobProvider):
    """A TrainJob's pod templates are in its runtime, so they are changed by a runtime patch."""

    def mutate(self, trial: Trial, job: Json, additions: Additions) -> None:
        spec, pods = job["spec"], {"template": {"metadata": {"labels": dict(additions.labels)}}}
        replicated = trial.spec.primary_pod_labels.get(_REPLICATED_JOB, NODE)
        jobs = {"replicatedJobs": [{"name": replicated, "template": {"spec": pods}}]}
        runtime = {"template": {"spec": jobs}}
        patch = {"manager": "trimtab.dev/trial", "trainingRuntimeSpec": runtime}
        spec["runtimePatches"] = [*(spec.get("runtimePatches") or ()), patch]
        spec["trainer"] = spec.get("trainer") or {}
        additions.set_env(spec["trainer"])
        if additions.source.path:
            source, name = additions.source, trial.spec.primary_container_name or NODE
            request = collector.Request(source=source, image=additions.image, container=name)
            own = job["metadata"].get("annotations") or {}
            added = {collector.ANNOTATION: json.dumps(request.to_dict())}
            job["metadata"]["annotations"] = own | added


class _TaskProvider(JobProvider):
    def training_container(self, trial: Trial, containers: Sequence[Json]) -> Json | None:
        """Always the first container, since the Task's plugin may have renamed it."""
        return next(iter(containers), None)

    def mutate(self, trial: Trial, job: Json, additions: Additions) -> None:
        if job["spec"]["type"] == "databricks":
            raise ValueError("runSpec.spec.type: a Databricks run has no pod to read metrics from")
        template = job["spec"]["template"] = job["spec"].get("template") or {}
        main = self.training_container(trial, (template.get("spec") or {}).get("containers") or ())
        if main and (name := trial.spec.primary_container_name) not in (None, main.get("name")):
            raise ValueError(f"primaryContainerName: {name!r} is not the Task's first container")
        additions.add_to(template, main)


def _kubeflow(
    kind: type[kubeflow.KubeflowJob], container: str | None, master: Mapping[str, str] = _MASTER
) -> JobProvider:
    suspension = {"spec": {"runPolicy": {"suspend": True}}}
    return JobProvider(kind, container=container, role_labels=[master], suspension=suspension)


job = JobProvider(Job, succeeded="Complete", suspension=_SUSPEND)
tfjob = _kubeflow(kubeflow.TFJob, "tensorflow")
pytorchjob = _kubeflow(kubeflow.PyTorchJob, "pytorch")
mpijob = _kubeflow(kubeflow.MPIJob, None)
mpijob_v2beta1 = _kubeflow(v2beta1.MPIJob, None, {f"{kubeflow.LABEL_PREFIX}job-role": "launcher"})
jobset = JobProvider(
    JobSet,
    succeeded="Completed",
    role_labels=[{f"{LABEL_PREFIX}job-index": "0"} | _FIRST_POD],
    suspension=_SUSPEND,
)
trainjob = _TrainJobProvider(
    TrainJob,
    succeeded="Complete",
    container=NODE,
    role_labels=[{_REPLICATED_JOB: NODE} | _FIRST_POD, _MASTER],
    suspension=_SUSPEND,
)
task = _TaskProvider(
    Task,
    role_labels=[
        {ROLE: "workers"} | _FIRST_POD,
        _MASTER,
        *({ROLE: role} for role in ("submit", "runner", "driver", "query")),
    ],
    suspension=_SUSPEND,
)
