"""The limits of docs/deploying.md, each from both sides, as `trimtab render` meets them."""

from functools import cache

import pytest

from tests.chaos.odd_objects import ALIASES
from tests.features.edge import objects as edge
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, node, replicated, runtime, train_job
from tests.trials import algorithm, experiment, file_collector, job_spec, parameter
from trimtab.apis.kubeflow.v1 import PyTorchJob, TFJob
from trimtab.controller import TerminalError
from trimtab.features import Rendering
from trimtab.features.registry import load_features


@cache
def renderers():
    return {kind: feature.render for feature in load_features() for kind in feature.kinds}


def render(obj, *others):
    return renderers()[type(obj)](obj, Rendering(objects=[obj, *others]))


def text(size):
    return {"args": ["x" * size]}


def variables(count):
    return {"env": [{"name": f"E{index}"} for index in range(count)]}


def failing(*rules):
    return [jobset(failurePolicy={"rules": [{"action": "FailJobSet"} | each for each in rules]})]


def patterns(*texts):
    return failing({"onJobFailureMessagePatterns": texts})


def claims(count):
    mounts = [{"name": f"c{index}", "mountPath": f"/{index}"} for index in range(count)]
    templates = [{"metadata": {"name": each["name"]}, "spec": {}} for each in mounts]
    policies = [{"templates": templates[start::3]} for start in range(3)]
    mounting = replicated("a", container={"volumeMounts": mounts})
    return [jobset(mounting, volumeClaimPolicies=policies)]


def mpi(nodes):
    launcher = replicated("launcher", ancestor="trainer", container={"name": "node"})
    template = runtime(launcher, replicated("node"), policy={"mpi": {}})
    return [train_job("j" * 40, trainer={"numNodes": nodes}), template]


def ray(groups, parameters=None, **fields):
    each = [{"groupName": f"g{i}", "rayStartParams": parameters or {}} for i in range(groups)]
    return [task("ray", {"rayCluster": {"workerGroupSpec": each}}, **fields)]


def substituted(times, size, **spec):
    chosen = parameter(type="categorical", list=["a", "x" * size])
    return [experiment(chosen, run=job_spec("${trialParameters.x}" * times), **spec)]


def metrics(count):
    names = [f"m{index}" for index in range(count)]
    objective = {"type": "minimize", "objectiveMetricName": "loss", "additionalMetricNames": names}
    return [experiment(objective=objective)]


def filtered(length):
    collector = file_collector("/a/b", filters=["(a)=(b)".ljust(length, "c")])
    return [experiment(metricsCollectorSpec=collector)]


def trainers(count):
    containers = [edge.container(name=f"c{index}") for index in range(count // 100)]
    each = edge.worker(containers=containers) | {"dataset": {"name": "a"}}
    return [edge.federated(trainingWorkers=[each] * 100), *edge.federated_inputs()]


def fetching(length):
    small = edge.model("small", url="s3://bucket/m.pb", credentialName="keys")
    return [
        edge.joint(),
        small,
        edge.model("big"),
        edge.s3_secret("keys", "http://".ljust(length, "h")),
    ]


# What is said past the limit: a function that makes the objects, a size within it and one past it.
LIMITS = {
    "a Job has at most 100000 pods": (
        lambda n: [train_job(trainer={"numNodes": n}), runtime(policy={"torch": {}})],
        100_000,
        100_001,
    ),
    "hostfile holds at most 1,000,000 bytes": (mpi, 7000, 99_999),
    "DNS name has at most 253": (
        lambda n: [train_job(), runtime(node(), network={"subdomain": "s" * n})],
        63,
        300,
    ),
    "more than 2000 Jobs": (lambda n: [jobset(replicated("a", replicas=n))], 2000, 2001),
    "all Jobs together would take more than 16 MiB": (
        lambda n: [jobset(replicated("a", replicas=100, container=text(n)))],
        160_000,
        170_000,
    ),
    "all Jobs together would hold more than 200,000 maps": (
        lambda n: [jobset(replicated("a", replicas=n, container=variables(1000)))],
        20,
        200,
    ),
    "rules: at most 100": (lambda n: failing(*[{}] * n), 100, 101),
    "with 100 patterns": (lambda n: patterns(*["a"] * n), 100, 101),
    "a pattern has at most 1024": (lambda n: patterns("a" * n), 1024, 1025),
    "at most 100 templates in all": (claims, 100, 101),
    "more than 1000 pods": (
        lambda n: [kubeflow_job(TFJob, {"Worker": role(n, name="tensorflow")}, **SPARSE)],
        1000,
        1001,
    ),
    "pytorchReplicaSpecs: all pods together would hold more than 200,000 maps": (
        lambda n: [kubeflow_job(PyTorchJob, {"Worker": role(n, container=variables(6000))})],
        2,
        40,
    ),
    "tfReplicaSpecs: all pods together would take more than 16 MiB": (
        lambda n: [kubeflow_job(TFJob, {"Worker": role(n, name="tensorflow")})],
        600,
        1000,
    ),
    "at most 100 groups": (ray, 100, 101),
    "rayStartParams have at most 131,072": (lambda n: ray(2, {"a": "x" * n}), 2**16, 2**16 + 1),
    "copies for all roles would take more than 2 MiB": (
        lambda n: ray(n, container=variables(1) | {"workingDir": "/" * 100_000}),
        5,
        25,
    ),
    "at most 2 MiB are read": (
        lambda yaml: [task("ray", {"runtimeEnvYaml": yaml})],
        ALIASES.replace(",*a", "").replace(",*b", ""),
        ALIASES,
    ),
    "parallelTrialCount: 1,001 are more than 1,000": (
        lambda n: [experiment(parallelTrialCount=n)],
        1000,
        1001,
    ),
    "parameters: 201 are more than 200": (
        lambda n: [experiment(*(parameter(f"p{index}") for index in range(n)))],
        200,
        201,
    ),
    "list: 20,001 are more than 20,000": (
        lambda n: [experiment(parameter(type="categorical", list=list(map(str, range(n)))))],
        20_000,
        20_001,
    ),
    "additionalMetricNames: 101 are more than 100": (metrics, 100, 101),
    "n_ei_candidates is at most 200": (
        lambda n: [
            experiment(
                *(parameter(f"p{index}") for index in range(100)),
                algorithm=algorithm("tpe", n_ei_candidates=n),
            )
        ],
        200,
        201,
    ),
    "a Trial would take more than 2 MiB": (lambda n: substituted(n, 100_000), 5, 20_000),
    "1,000 Trials would take more than 32 MiB": (
        lambda n: substituted(1, n, parallelTrialCount=1000),
        10_000,
        20_000,
    ),
    "an expression has at most 1024": (filtered, 1024, 1025),
    "at most 3,000 containers": (trainers, 200, 3100),
    "its keys have at most 4096": (fetching, 4096, 4097),
}
SPARSE = {"enableDynamicWorker": True}


@pytest.mark.parametrize("message", LIMITS)
def test_a_limit_holds_and_is_named(message):
    make, within, past = LIMITS[message]
    render(*make(within))
    with pytest.raises(TerminalError, match=message):
        render(*make(past))


def test_a_thousand_faults_make_a_short_message():
    nameless = role(1, pod={"containers": [{"name": f"c{index}"} for index in range(1000)]})
    with pytest.raises(TerminalError, match=r"; and more$") as refusal:
        render(kubeflow_job(PyTorchJob, {"Worker": nameless}))
    assert str(refusal.value).count("; ") == 30
