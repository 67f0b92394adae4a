"""Upstream's CRDs beside ours, field by field: each field is served, or is refused by name.

The kinds follow Trainer v2.3 and JobSet v0.12. The releases before those pass too.
"""

import re
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import build_all, jobset, node, pod_patch, replicated, runtime, train_job
from tests.upstream import upstream_files
from trimtab.apis import crd
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.scalars import INT32_MAX
from trimtab.apis.schema import describe
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import TerminalError
from trimtab.features import Rendering
from trimtab.features.jobset import feature as jobsets
from trimtab.features.kubeflow_jobs import feature as kubeflow_jobs
from trimtab.features.trainjob.render import render as render_train_job

KINDS = [JobSet, TrainJob, TrainingRuntime, ClusterTrainingRuntime]
KINDS += [PyTorchJob, TFJob, MPIJob, v2beta1.MPIJob]
# Upstream embeds the pod of a later Kubernetes than the one our types were generated from.
NEWER_POD_FIELDS = r"\.(workloadRef|schedulingGroup|podCertificate\.userAnnotations)\b"
# Each difference that is meant, as a pattern for "path: keyword".
MEANT = [
    # Upstream takes these values, and then fails or makes nothing.
    r"^: required$",
    r"\.(numNodes|numProcPerNode|slotsPerWorker|nProcPerNode|(min|max)Replicas|replicas): minimum",
    r"\.(runPolicy\.\w+|maxRestarts): minimum|\.rdzvPort: m..imum",
    r"\.(restartPolicy|cleanPodPolicy|successPolicy|launcherCreationPolicy): enum",
    # An enum, a bound or a required field stands for upstream's rule or webhook.
    r"\.managedBy: (enum|maxLength|rules)|(flux\.numProcPerNode|trainerStatus): rules",
    # The same rule is on the whole object, or in `jobset.validation`. A runtime may always change.
    r"(^|\.template)\.spec(\.(failure|startup|success)Policy|\.network|\.volumeClaimPolicies(\[\])?"
    r"|\.replicatedJobs\[\]\.dependsOn)?: rules",
    # The manager is the key of its list, so it cannot change.
    r"\.runtimePatches\[\]\.manager: rules",
    # Upstream keeps no history, and its clients pass over the field.
    r"^\.status\.history\b.*: only ours",
    # We take more, and it does no harm.
    r"\.failurePolicy\.rules\[\]: required|\.containerNames: (rules|list-type)",
    r"^\.spec(\.template)?: minProperties|\.imagePullSecrets: list-",
    # Kubernetes' own types, as the version that ours were generated from has them.
    r"\.finalizers: list-type|\.azureDisk\.\w+: default|\.onPodConditions\[\](\.status)?: ",
    # A default that is assumed and not written, or an empty one.
    r"^\.spec\.(launcherCreationPolicy|mpiImplementation|runLauncherAsWorker|slotsPerWorker"
    r"|sshAuthMountPath): default",
]
# What Trainer v2.3 and JobSet v0.12 added or relaxed.
NEW = r"\.(envInjection|terminationGracePeriodSeconds|jobRestarts\w*)\b|\.(command|args)\[\]: max"
NEW += r"|\.action: enum"
# One schema holds both versions of MPIJob.
OF_THE_OTHER_MPIJOB = r"^\.spec\.(writtenAs|mainContainer|cleanPodPolicy|launcherCreationPolicy"
OF_THE_OTHER_MPIJOB += r"|mpiImplementation|runLauncherAsWorker|sshAuthMountPath): only ours"


@cache
def upstream_definition(kind):
    folder = "mpi-operator" if kind is v2beta1.MPIJob else "[jt]*"
    [file] = upstream_files(f"{folder}/**/*_{kind.resource_type.plural}.yaml")
    return yaml.load(file.read_bytes(), yaml.CSafeLoader)


def schema_of(definition):
    return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def fields_of(schema, path=""):
    yield path, schema
    for name, field in schema.get("properties", {}).items():
        yield from fields_of(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from fields_of(schema[key], f"{path}[]")


def limits_of(field):
    """A field's keywords, without those that only describe it or that say nothing."""
    limits = {key.removeprefix("x-kubernetes-"): value for key, value in field.items()}
    for key in ("description", "format", "properties", "items", "additionalProperties"):
        limits.pop(key, None)
    for key in ("enum", "required"):
        limits[key] = sorted(limits.get(key, ()))
    for key, idle in (("maximum", INT32_MAX), ("list-type", "atomic"), ("default", "")):
        if limits.get(key) == idle:
            del limits[key]
    if limits.get("int-or-string"):
        limits.pop("pattern", None)
    limits.pop("map-type", None)
    return limits


def differences(theirs, ours):
    theirs, ours = (dict(fields_of(schema_of(each))) for each in (theirs, ours))
    yield from (f"{path}: only theirs" for path in theirs.keys() - ours.keys())
    yield from (f"{e}: only ours" for e in ours.keys() - theirs.keys() if ".metadata" not in e)
    for path in theirs.keys() & ours.keys():
        wanted, given = limits_of(theirs[path]), limits_of(ours[path])
        if wanted.pop("validations", None) and "validations" not in given:
            yield f"{path}: rules"
        given.pop("validations", None)
        # Only the controller writes the status.
        keys = {"type"} if path.startswith(".status") else wanted.keys() | given.keys()
        yield from (f"{path}: {key}" for key in keys if wanted.get(key) != given.get(key))


@pytest.mark.parametrize("kind", KINDS)
def test_each_field_has_upstreams_type_and_limits(kind):
    theirs, ours = upstream_definition(kind), crd(kind).to_dict()
    for key in ("group", "names", "scope"):
        assert ours["spec"][key] == theirs["spec"][key]
    meant = [*MEANT, NEWER_POD_FIELDS, OF_THE_OTHER_MPIJOB]
    is_older = "envInjection" not in str(upstream_definition(TrainingRuntime))
    meant += [NEW] * (is_older or "RestartJobAnd" not in str(upstream_definition(JobSet)))
    if kind in (PyTorchJob, TFJob, MPIJob):
        # training-operator embeds the pod of an earlier Kubernetes.
        meant.append(r"ReplicaSpecs\[\]\.template\.spec\b.*: (?!only theirs|type)")
    assert sorted(e for e in differences(theirs, ours) if not re.search("|".join(meant), e)) == []


@pytest.mark.parametrize("name", ["workloadRef", "schedulingGroup"])
def test_a_field_of_a_newer_pod_is_refused_by_name(name):
    with pytest.raises(ValidationError) as raised:
        jobset(replicated("a", pod={name: {}}))
    assert f"template.spec.{name}: unknown field" in describe(raised.value)


# Kubernetes' own types, which are passed on whole. So is the JobSet in a runtime.
WHOLE = re.compile(
    r"\.(env|volumes|volumeMounts|securityContext|affinity|tolerations|nodeSelector|schedulingGates"
    r"|imagePullSecrets|resourcesPerNode|secretRef|labels|annotations|command|args|templates"
    r"|containerNames|targetReplicatedJobs|onJobFailure\w+|schedulingPolicy)$"
    r"|^\.spec\.(template\.spec|replicatedJobs\[\]\.template|mpiReplicaSpecs\[\]\.template)$"
)
# Upstream takes only the labels and annotations of a template's metadata, as we do.
UNUSED = r"\.metadata\.(name|namespace|finalizers)\b"
# The fields that change nothing in what is built, and a test of what each does to a running job.
AT_RUN_TIME = {
    JobSet: (
        ["test_jobset.py"],
        r"\.(successPolicy|failurePolicy|startupPolicy|dependsOn|retentionPolicy|managedBy|ttl\w+)",
    ),
    TrainJob: (["trainjob/test_*.py"], r"\.(activeDeadlineSeconds|managedBy|manager|time)$"),
    v2beta1.MPIJob: (
        ["test_mpi_operator.py", "test_kubeflow_jobs.py"],
        r"\.(activeDeadlineSeconds|cleanPodPolicy|ttlSecondsAfterFinished|suspend)$",
    ),
}


def settings_of(kind):
    """The path and schema of each single setting in upstream's `spec`."""
    whole = ()
    for path, field in fields_of(schema_of(upstream_definition(kind))):
        if path.startswith(".spec") and not path.startswith(whole) and not re.search(UNUSED, path):
            if WHOLE.search(path):
                whole += (f"{path}.", f"{path}[")
                yield path, field
            elif not {"properties", "items", "additionalProperties"} & field.keys():
                yield path, field


def changed(body, path, field):
    """A copy with another value at `path`, or `None` if `body` has none there."""
    holder = copy = deepcopy(body)
    *steps, name = re.findall(r"\w+|\[\]", path)
    for step in steps:
        items = list(holder.values()) if isinstance(holder, dict) else holder
        if (holder := items[-1] if step == "[]" else holder.get(step)) is None:
            return None
    if (value := holder.get(name)) is None:
        return None
    if others := [each for each in field.get("enum", ()) if each not in (value, "")]:
        holder[name] = others[0]
    elif isinstance(value, bool):
        holder[name] = not value
    elif isinstance(value, int | str):
        holder[name] = value + (1 if isinstance(value, int) else "x")
    else:
        del holder[name]
    return copy


def outcome(kind, body):
    """What is built from a manifest and said of it, or why it is refused."""
    rendering = Rendering(objects=[PATCHED], operators=())
    try:
        obj = kind.from_dict(body, strict=True)
        if kind is TrainingRuntime:
            made = build_all(train_job(), obj)
        else:
            others = jobsets if kind is JobSet else kubeflow_jobs
            made = (render_train_job if kind is TrainJob else others.render)(obj, rendering)
    except (TerminalError, ValidationError) as error:
        return str(error)
    # A Secret's key is new each time.
    return [each.to_dict() for each in made if each.kind != "Secret"], rendering.notes


def full_train_job():
    env, metadata = [{"name": "A", "value": "a"}], {"labels": {"a": "b"}, "annotations": {"c": "d"}}
    source = {"storageUri": "hf://a/b", "env": env, "secretRef": {"name": "a"}}
    container = {"name": "side", "env": env, "securityContext": {"runAsUser": 1}}
    container["volumeMounts"] = [{"name": "a", "mountPath": "/a"}]
    pod = {key: [{"name": "a"}] for key in ("volumes", "imagePullSecrets", "schedulingGates")}
    pod |= {"containers": [container], "initContainers": [container | {"name": "first"}]}
    pod |= {"nodeSelector": {"a": "b"}, "affinity": {"nodeAffinity": {}}, "serviceAccountName": "a"}
    pod |= {"tolerations": [{"key": "a"}], "securityContext": {"fsGroup": 1}}
    patch = pod_patch(pod | {"terminationGracePeriodSeconds": 90})
    template = patch["trainingRuntimeSpec"]["template"]
    job = template["spec"]["replicatedJobs"][0]["template"]
    for each in (template, job, job["spec"]["template"]):
        each["metadata"] = metadata
    trainer = {"image": "a", "command": ["a"], "args": ["a"], "env": env, "numNodes": 2}
    trainer |= {"numProcPerNode": 2, "resourcesPerNode": {"limits": {"cpu": 1}}}
    return train_job(
        runtimeRef={"apiGroup": "trainer.kubeflow.org", "kind": PATCHED.kind, "name": "runtime"},
        trainer=trainer,
        initializer={"dataset": source, "model": source},
        runtimePatches=[patch],
        suspend=True,
    )


def full_runtimes():
    targets = [{"jobName": "node", "containerNames": ["first"]}]
    mpi = {"numProcPerNode": 2, "mpiImplementation": "OpenMPI", "sshAuthMountPath": "/keys"}
    topology = {"mode": "soft", "highestTierAllowed": 2}
    for policy, gang in (
        ({"torch": {"envInjection": {"targets": targets}}}, {"volcano": {}}),
        ({"mpi": mpi | {"runLauncherAsNode": True}}, {"volcano": {"networkTopology": topology}}),
        ({"flux": {"numProcPerNode": 2}}, {"coscheduling": {"scheduleTimeoutSeconds": 9}}),
        ({"jax": {}}, None),
        ({"xgboost": {}}, None),
    ):
        trainer = node(container={"command": ["a"]}, pod=FIRST)
        launcher = replicated("launcher", container={"name": "node"})
        made = runtime(launcher, trainer, policy=policy | {"numNodes": 3}, gang=gang)
        made.spec.template.metadata.labels["a"] = made.spec.template.metadata.annotations["a"] = "b"
        yield made


def full_jobset():
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    return jobset(
        replicated("a", container=mounts, job={"completions": 2}, replicas=2, groupName="all"),
        network={"enableDNSHostnames": True, "publishNotReadyAddresses": True, "subdomain": "a"},
        coordinator={"replicatedJob": "a", "jobIndex": 0, "podIndex": 0},
        volumeClaimPolicies=[{"templates": [{"metadata": {"name": "data"}}]}],
        suspend=False,
    )


def full_mpijob():
    policy = {"backoffLimit": 1, "managedBy": "kubeflow.org/mpi-operator"}
    return kubeflow_job(
        v2beta1.MPIJob,
        {"Launcher": role(), "Worker": role(2, restartPolicy="Never")},
        runPolicy=policy | {"schedulingPolicy": {"minAvailable": 1}},
        launcherCreationPolicy="AtStartup",
        mpiImplementation="OpenMPI",
        runLauncherAsWorker=True,
        slotsPerWorker=2,
        sshAuthMountPath="/keys",
    )


FIRST = {"initContainers": [{"name": "first", "image": "a"}]}
PATCHED = runtime(
    *(replicated(each, ancestor=each) for each in ("dataset-initializer", "model-initializer")),
    node(pod=FIRST | {"containers": [{"name": each, "image": "a"} for each in ("node", "side")]}),
    policy={"torch": {}},
)
SAMPLES = {
    TrainJob: lambda: [full_train_job()],
    TrainingRuntime: full_runtimes,
    JobSet: lambda: [full_jobset()],
    v2beta1.MPIJob: lambda: [full_mpijob()],
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_no_field_is_accepted_and_then_ignored(kind):
    """Another value changes what is built, or is refused, or has a test with a running job."""
    samples = [(body := each.to_dict(), outcome(kind, body)) for each in SAMPLES[kind]()]
    assert [made for _, made in samples if isinstance(made, str)] == []
    files, at_run_time = AT_RUN_TIME.get(kind, ([], "^$"))
    folder = Path(__file__).parents[1] / "features"
    tests = "".join(file.read_text() for each in files for file in folder.glob(each))
    ignored = []
    for path, field in settings_of(kind):
        if re.search(at_run_time, path):
            is_served = re.search(rf"\b{path.rpartition('.')[2]}\b", tests)
        else:
            others = ((changed(body, path, field), made) for body, made in samples)
            is_served = any(body and outcome(kind, body) != made for body, made in others)
        ignored += [] if is_served else [path]
    assert ignored == []


def test_a_patch_sets_the_pods_grace_period():
    [made] = outcome(TrainJob, full_train_job().to_dict())[0]
    pod = made["spec"]["replicatedJobs"][-1]["template"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] == 90
