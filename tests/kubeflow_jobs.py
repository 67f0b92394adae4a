"""Small PyTorchJobs, TFJobs and MPIJobs, written as users write them."""

from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob

FIELDS = {PyTorchJob: "pytorchReplicaSpecs", TFJob: "tfReplicaSpecs", MPIJob: "mpiReplicaSpecs"}
FIELDS[v2beta1.MPIJob] = FIELDS[MPIJob]


def role(replicas=None, *, name="pytorch", container=None, pod=None, **fields):
    main = {"name": name, "image": "example.com/image", **(container or {})}
    template = {"spec": {"containers": [main], **(pod or {})}}
    return {"replicas": replicas, "template": template, **fields}


def kubeflow_job(kind, roles, name="job", **spec):
    body = {"metadata": {"name": name}, "spec": {FIELDS[kind]: roles, **spec}}
    return kind.from_dict(body, strict=True)
