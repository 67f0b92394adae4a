"""Small TrainJobs, runtimes and JobSets, written as users write them."""

from functools import cache
from pathlib import Path

from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import ANCESTOR_LABEL, TrainingRuntime, TrainJob
from trimtab.ops import demo
from trimtab.runtimes import RuntimeRegistry

DIGITS = Path(demo.__file__).with_name("digits.yaml")
registry = cache(RuntimeRegistry)


def replicated(name, *, ancestor=None, container=None, pod=None, job=None, **fields):
    main = {"name": name, "image": "example.com/image", **(container or {})}
    template = {
        "spec": {"template": {"spec": {"containers": [main], **(pod or {})}}, **(job or {})}
    }
    if ancestor:
        template["metadata"] = {"labels": {ANCESTOR_LABEL: ancestor}}
    return {"name": name, "template": template, **fields}


def node(**fields):
    return replicated("node", ancestor="trainer", **fields)


def runtime(*jobs, policy=None, gang=None, annotations=None, **jobset_spec):
    template = {"spec": {"replicatedJobs": list(jobs) or [node()], **jobset_spec}}
    spec = {"mlPolicy": policy, "podGroupPolicy": gang, "template": template}
    metadata = {"name": "runtime", "annotations": annotations or {}}
    return TrainingRuntime.from_dict({"metadata": metadata, "spec": spec}, strict=True)


def train_job(name="job", *, annotations=None, **spec):
    spec = {"runtimeRef": {"kind": "TrainingRuntime", "name": "runtime"}, **spec}
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return TrainJob.from_dict({"metadata": metadata, "spec": spec}, strict=True)


def jobset(*jobs, name="set", **spec):
    spec = {"replicatedJobs": list(jobs) or [replicated("a")], **spec}
    return JobSet.from_dict({"metadata": {"name": name}, "spec": spec}, strict=True)


def pod_patch(spec, *, job="node", manager="example.com/test"):
    jobs = [{"name": job, "template": {"spec": {"template": {"spec": spec}}}}]
    return {
        "manager": manager,
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}},
    }


def build(job, template, **rules):
    """The workload that the installed plugins make."""
    return build_all(job, template, **rules)[-1]


def build_all(job, template, **rules):
    return registry().find(job.spec.runtime_ref).new_objects(job, template, **rules)


def pod_of(built, index=0):
    return built.spec.replicated_jobs[index].template.spec.template.spec


def env_of(built, index=0):
    return {
        each.name: each.value_from.field_ref.field_path if each.value_from else each.value
        for each in pod_of(built, index).containers[0].env
    }
