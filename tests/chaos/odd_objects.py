"""Odd and oversized objects of every kind that the manager serves or watches, from their schemas.

Each starts as a valid one, so that it gets past the server and deep into its feature.
"""

import json
from functools import cache

from tests.features.edge import objects as edge
from tests.features.edge.lifelong_cycle import lifelong
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import SMALLEST, task, workload
from tests.training import jobset, pod_patch, replicated, runtime, train_job
from tests.trials import experiment, file_collector, job_spec, parameter, run_spec, trial
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, Event, PersistentVolumeClaim, Pod, Secret, Service
from trimtab.apis.coscheduling import v1alpha1 as coscheduling
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.neptune import v1alpha1 as neptune
from trimtab.apis.scheduling.v1 import PriorityClass
from trimtab.apis.sedna import v1alpha1 as sedna
from trimtab.apis.structural import structural_schema
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime
from trimtab.apis.volcano import v1beta1 as volcano

LARGEST = 1_400_000
# The API server itself takes half a minute over some longer lists.
MOST_ITEMS = 4000
NUMBERS = [0, -1, 2, 100, 999, 1000, 2000, 100_000, 2**31 - 1, 2**63 - 1]
ALIASES = f"a: &a {'x' * 10000}\nb: &b [{','.join(['*a'] * 900)}]\nc: [{','.join(['*b'] * 900)}]\n"
TEXTS = ["", "\0", "../..", "é\u202e\U0001f600", "1e999", "[" * 5000, ALIASES, r"(\pL{99}){9}"]
UNITS = ["x", "9", " ", "'", "a.", "$(", "${trialParameters.x}", "{{.Namespace}}", "/a"]
# By which the manager's caches and controllers select what is not of its own kinds.
LABELS = {
    "trimtab.dev/component": "true",
    "trimtab.dev/task-uid": "1",
    "trimtab.dev/trial-uid": "1",
    "jobset.sigs.k8s.io/jobset-name": "set",
}
MAIN = {"env": [{"name": "A", "value": "a"}], "args": ["a"]}


def fixtures():
    """What the others refer to."""
    inputs = (edge.incremental_inputs, edge.federated_inputs, edge.joint_inputs)
    named = [each for group in (sedna, neptune) for made in inputs for each in made(group)]
    return [runtime(policy={"torch": {}}), *named]


def valid_objects():
    torch, flow = role(2, container=MAIN), role(2, name="tensorflow", container=MAIN)
    rules = [{"name": "r", "action": "FailJobSet", "onJobFailureMessagePatterns": ["a"]}]
    stock = [{"runtimeRef": {"name": f"{e}-distributed"}} for e in ("torch", "openmpi", "jax")]
    ray = task("ray", {"runtimeEnvYaml": "a: b"}, container=MAIN)
    return [
        *(train_job(trainer=MAIN | {"numNodes": 2}, **each) for each in stock),
        train_job(runtimePatches=[pod_patch({"nodeSelector": {"a": "b"}})]),
        runtime(policy={"torch": {}}),
        ClusterTrainingRuntime(spec=runtime().spec),
        jobset(replicated("a", container=MAIN, replicas=2), failurePolicy={"rules": rules}),
        jobset(replicated("a", container=MAIN, replicas=2), suspend=True),
        kubeflow_job(PyTorchJob, {"Master": role(), "Worker": torch}),
        kubeflow_job(PyTorchJob, {"Worker": torch}, elasticPolicy={"rdzvId": "a"}),
        kubeflow_job(TFJob, {"Worker": flow, "PS": flow}),
        kubeflow_job(MPIJob, {"Launcher": role(), "Worker": torch}),
        experiment(parallelTrialCount=2, metricsCollectorSpec=file_collector("/a/b")),
        experiment(parameter(type="categorical", list=["a", "b"]), parallelTrialCount=2),
        trial(),
        trial(run_spec(jobset())),
        *(task(each, container=MAIN) for each in SMALLEST if each != "databricks"),
        ray,
        *(
            made(group=group)
            for group in (sedna, neptune)
            for made in (edge.dataset, edge.incremental, edge.federated, edge.joint)
        ),
        lifelong(),
        *(edge.model("model", group) for group in (sedna, neptune)),
        *(workload(task(each), each) for each in ("ray", "dask", "spark")),
        *(each.PodGroup.from_dict({"spec": {"minMember": 1}}) for each in (coscheduling, volcano)),
        *_built_in(),
    ]


def _built_in():
    job, chosen = job_spec(), {"matchLabels": LABELS}
    pod = {"metadata": {"labels": LABELS}, "spec": {"containers": [edge.container()]}}
    room = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    target = {"kind": "Deployment", "name": "a", "apiVersion": "apps/v1"}
    about = {"kind": "Job", "apiVersion": "batch/v1", "name": "a-b", "namespace": "odd"}
    bodies = {
        Job: job,
        Pod: pod,
        Deployment: {"spec": {"selector": chosen, "template": pod}},
        Service: {"spec": {"clusterIP": "None"}},
        ConfigMap: {"data": {"a": "b"}},
        Secret: {"stringData": {"a": "b"}},
        PersistentVolumeClaim: {"spec": room},
        HorizontalPodAutoscaler: {"spec": {"scaleTargetRef": target, "maxReplicas": 1}},
        Event: {"reason": "FailedCreate", "message": "a", "involvedObject": about},
        PriorityClass: {"value": 1},
    }
    return [k.from_dict(v | {"metadata": {"labels": LABELS}}) for k, v in bodies.items()]


def odd_text(valid, name, chance):
    """The JSON of `valid` after up to three changes, each at a place that its schema has."""
    body = valid.to_dict()
    body["metadata"] = {"name": name, "labels": valid.metadata.labels or {"a": "b"}}
    for _ in range(chance.randint(1, 3)):
        places = list(_places(body, _schema(type(valid))))
        # Counts and lists are what multiplies, and few of a schema's places are in use.
        weights = [_weight(*each) for each in places]
        [(holder, key, schema)] = chance.choices(places, weights)
        before = holder.get(key) if isinstance(holder, dict) else holder[key]
        room = max(LARGEST - len(json.dumps(body)), 1)
        holder[key] = _odd(before, schema, chance, min(room, 10 ** chance.randint(3, 7)))
    depth = chance.choice([100, 300, 2000])
    return json.dumps(body).replace('"DEEP"', '{"a":[' * (depth // 2) + "]}" * (depth // 2), 3)


@cache
def _schema(kind):
    schema = structural_schema(kind)
    names = {"type": "object", "additionalProperties": {"type": "string"}}
    metadata = {"properties": {"labels": names, "annotations": names}}
    fields = schema["properties"] | {"metadata": metadata}
    return {
        "properties": {k: fields[k] for k in fields if k not in ("apiVersion", "kind", "status")}
    }


def _places(value, schema):
    if isinstance(value, list):
        inner = {0: schema.get("items", {})} if value else {}
    elif isinstance(value, dict):
        free = list(value)[:6] if "properties" not in schema else ()
        inner = schema.get("properties") or dict.fromkeys(
            free, schema.get("additionalProperties") or {}
        )
    else:
        return
    for key, own in inner.items():
        yield value, key, own
        if isinstance(value, list) or key in value:
            yield from _places(value[key], own)


def _weight(holder, key, _):
    if isinstance(holder, dict) and key not in holder:
        return 1
    return {int: 150, list: 30, str: 10}.get(type(holder[key]), 5)


def _odd(value, schema, chance, size):
    if value is None:
        value = _least(schema)
    if (
        not schema.get("properties")
        and isinstance(value, dict)
        and "additionalProperties" not in schema
    ):
        return value | {"odd": chance.choice(["DEEP", [{}] * (size // 4), "x" * size])}
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return chance.choice(NUMBERS)
    if isinstance(value, str):
        unit = chance.choice(UNITS)
        return chance.choice([chance.choice(TEXTS), unit * (size // len(unit))])
    if isinstance(value, list):
        item = value[0] if value else _least(schema.get("items", {}))
        count = min(size // len(json.dumps(item) + "0000"), schema.get("maxItems", MOST_ITEMS))
        return [*value[:1], *(_another(item, index) for index in range(count - 1))]
    if "additionalProperties" in schema:
        item = next(iter(value.values()), None) or _least(schema["additionalProperties"])
        count = min(size // len(json.dumps(item) + "k00000:,"), MOST_ITEMS)
        return value | {f"k{index}": item for index in range(count)}
    return value


def _least(schema):
    match schema.get("type"):
        case "object":
            return {key: _least(schema["properties"][key]) for key in schema.get("required", ())}
        case "array":
            return []
        case "integer" | "number":
            return 1
        case "boolean":
            return False
    return schema.get("enum", ["a"])[0]


def _another(item, index):
    if isinstance(item, str):
        return f"{item}{index}"
    if not isinstance(item, dict):
        return item
    keys = [
        each for each in ("name", "groupName", "manager", "key") if isinstance(item.get(each), str)
    ]
    return item | {key: f"{item[key]}{index}" for key in keys}
