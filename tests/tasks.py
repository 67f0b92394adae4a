"""Small Tasks, written as users write them."""

from trimtab.apis.task.v1alpha1 import Task
from trimtab.plugins.tasks import Attempt
from trimtab.plugins.tasks.plugin import plan
from trimtab.plugins.tasks.settings import TaskSettings

SETTINGS = TaskSettings(
    presto={"": "http://trino.invalid:8080", "etl": "https://etl.invalid"},
    hive={"": "hive://hive.invalid", "big": "hive://big.invalid/sales"},
    databricks=["https://one.invalid", "https://two.invalid"],
)
MAIN = {"name": "main", "image": "example.com/image", "args": ["python", "train.py"]}
SMALLEST = {
    "clustered-task": {"replicas": 2, "nprocPerNode": 1},
    "pytorch": {"workers": 1},
    "tensorflow": {"workers": 1},
    "mpi": {"numWorkers": 1},
    "ray": {"rayCluster": {"workerGroupSpec": [{"groupName": "small"}]}},
    "dask": {},
    "spark": {"mainApplicationFile": "local:///main.py"},
    "databricks": {"mainApplicationFile": "dbfs:/a.py", "databricksConf": {"new_cluster": {}}},
    "presto": {"statement": "SELECT 1"},
    "hive": {"query": {"query": "SELECT 1"}},
}


def task(type="clustered-task", custom=None, *, container=None, pod=None, metadata=None, **spec):
    """`custom` is laid over the least that the type needs, unless there is a `typeVersion`."""
    least = {} if spec.get("typeVersion") else SMALLEST.get(type, {})
    template = {"spec": {"containers": [MAIN | (container or {})], **(pod or {})}}
    spec = {"type": type, "custom": least | (custom or {}), "template": template, **spec}
    return Task.from_dict(
        {"metadata": {"name": "task", **(metadata or {})}, "spec": spec}, strict=True
    )


def planned(task, *operators, settings=SETTINGS):
    attempt = Attempt(task=task, settings=settings, operators=operators)
    return plan(attempt), attempt.warnings


def workload(task, *operators):
    return planned(task, *operators)[0].workload
