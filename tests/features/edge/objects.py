"""Small edge objects. Keyword arguments are merged into the spec, in the wire form."""

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Secret
from trimtab.apis.sedna import v1alpha1 as sedna
from trimtab.controller.testing.server.patching.patches import merge_patch


def make(kind, name, spec, changes):
    return kind.from_dict({"metadata": {"name": name}, "spec": merge_patch(spec, changes)})


def worker(node=None, **pod):
    return {"template": {"spec": {"nodeName": node, "containers": [container()], **pod}}}


def container(**fields):
    return {"name": "main", "image": "example.com/worker", **fields}


def script(**fields):
    code = {"scriptDir": "/data/code", "scriptBootFile": "main.py"}
    framework = {"frameworkType": "tensorflow", "frameworkVersion": "1.15"}
    return {"template": None, "workerSpec": code | framework | fields}


def dataset(name="set", group=sedna, **changes):
    spec = {"url": f"/data/{name}.txt", "format": "txt", "nodeName": "edge-0"}
    return make(group.Dataset, name, spec, changes)


def model(name, group=sedna, **changes):
    return make(group.Model, name, {"url": f"/data/{name}/m.pb", "format": "pb"}, changes)


def s3_secret(name, endpoint="127.0.0.1:1", **data):
    annotations = {"s3-endpoint": endpoint, "s3-usehttps": "0"} if endpoint else {}
    keys = {"ACCESS_KEY_ID": b"dummy-id", "SECRET_ACCESS_KEY": b"dummy-secret"} | data
    return Secret(metadata=ObjectMeta(name=name, annotations=annotations), data=keys)


def incremental(name="job", group=sedna, **changes):
    enough = {"metric": "num_of_samples", "operator": ">=", "threshold": 8}
    better = {"metric": "precision_delta", "operator": ">", "threshold": 0.1}
    spec = {
        "dataset": {"name": "set", "trainProb": 0.8},
        "initialModel": {"name": "initial"},
        "outputDir": "/data/out",
        "trainSpec": worker() | {"trigger": {"checkPeriodSeconds": 1, "condition": enough}},
        "evalSpec": worker(),
        "deploySpec": worker() | {"model": {"name": "served"}, "trigger": {"condition": better}},
    }
    return make(group.IncrementalLearningJob, name, spec, changes)


def incremental_inputs(group=sedna):
    return [dataset(group=group), model("initial", group), model("served", group)]


def federated(name="job", group=sedna, **changes):
    spec = {
        "aggregationWorker": worker("cloud-0") | {"model": {"name": "shared"}},
        "trainingWorkers": [worker() | {"dataset": {"name": each}} for each in "ab"],
    }
    return make(group.FederatedLearningJob, name, spec, changes)


def federated_inputs(group=sedna):
    return [dataset("a", group), dataset("b", group, nodeName="edge-1"), model("shared", group)]


def joint(name="service", group=sedna, **changes):
    edge = {"model": {"name": "small"}, "hardExampleMining": {"name": "IBT"}}
    spec = {
        "edgeWorker": worker("edge-0") | edge,
        "cloudWorker": worker("cloud-0") | {"model": {"name": "big"}},
    }
    return make(group.JointInferenceService, name, spec, changes)


def joint_inputs(group=sedna):
    return [model("small", group), model("big", group)]


def variables(container):
    return {
        each.name: each.value_from.to_dict() if each.value_from else each.value
        for each in container.env
    }
