"""A job of two pods for each kind that can be queued, and the volume through which they speak."""

from tests.controller.support import eventually
from tests.engines.kueue import queued
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, node, replicated, runtime, train_job
from tests.trials import experiment, job_spec, run_spec, trial
from trimtab.apis.core.v1 import PersistentVolumeClaim
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.local.directory import ClusterDirectory
from trimtab.runtimes.annotations import TARGET

# A pod saves a checkpoint when it is told to stop, and otherwise runs until the test ends its job.
# The first pod to save exits with 0 and the other with 1, and neither may count as the job's end.
SCRIPT = """
trap 'mkdir /work/$JOB.checkpoint; exit $?' TERM
if [ -e /work/$JOB.checkpoint ]; then echo $JOB resumed; else echo $JOB began; fi >> /work/log
until [ -e /work/$JOB.done ]; do sleep 0.2; done
echo loss=1
"""
POD = {
    "volumes": [{"name": "work", "persistentVolumeClaim": {"claimName": "work"}}],
    # sshd does not run as root on the local cluster.
    "securityContext": {"runAsUser": 1000},
}
NEVER = POD | {"restartPolicy": "Never"}
# The specs of two ResourceFlavors.
EDGE = {"nodeLabels": {"node-role.kubernetes.io/edge": ""}, "tolerations": [{"key": "edge"}]}
CLOUD = {"nodeLabels": {"kubernetes.io/hostname": "cloud-0"}, "tolerations": [{"key": "cloud"}]}


class Work:
    """The claim that all pods mount."""

    def __init__(self, directory):
        self.directory = directory

    @classmethod
    async def create(cls, cluster, client):
        spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}}
        claim = PersistentVolumeClaim.from_dict({"metadata": {"name": "work"}, "spec": spec})
        await client.create(claim)
        bound = await client.wait_for(type(claim), "work", lambda live: live.spec.volume_name)
        return cls(ClusterDirectory(cluster.directory).claims / bound.spec.volume_name)

    @property
    def log(self):
        path = self.directory / "log"
        return path.read_text().splitlines() if path.exists() else []

    async def until_both_pods_say(self, line):
        await eventually(lambda: self.log.count(line) == 2, timeout=180)

    def end(self, name):
        (self.directory / f"{name}.done").touch()


def main(name):
    return {
        "command": ["sh", "-c", SCRIPT],
        "env": [{"name": "JOB", "value": name}],
        "resources": {"requests": {"cpu": "1"}},
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    }


def training_runtime(target="JobSet"):
    """One failed pod would fail a job, so a job that succeeds has spent no retry."""
    container = {"volumeMounts": main("")["volumeMounts"]}
    pods = node(container=container, pod=NEVER, job={"backoffLimit": 0})
    return runtime(pods, policy={"numNodes": 2, "torch": {}}, annotations={TARGET: target})


def _train_job(name):
    own = main(name)
    trainer = {"command": own["command"], "env": own["env"], "resourcesPerNode": own["resources"]}
    return train_job(name, trainer=trainer)


def _jobset(name):
    each = {"container": main(name), "pod": NEVER, "job": {"backoffLimit": 0}}
    later = replicated("b", dependsOn=[{"name": "a", "status": "Ready"}], **each)
    return jobset(replicated("a", **each), later, name=name)


def _kubeflow_job(kind, leader, container):
    def make(name):
        pod = role(1, name=container, container=main(name), pod=POD, restartPolicy="Never")
        return kubeflow_job(kind, {leader: pod, "Worker": pod}, name)

    return make


def _task(type, custom=None, **spec):
    def make(name):
        container = main(name) | {"args": []}
        return task(type, custom, container=container, pod=POD, metadata={"name": name}, **spec)

    return make


def _batch_job(name):
    spec = job_spec(pod=POD, backoffLimit=0, parallelism=2, completions=2)
    spec["spec"]["template"]["spec"]["containers"][0] |= main(name)
    return spec


def _experiment(name):
    run = run_spec(_train_job(name))
    run["spec"]["trainer"]["args"] = ["${trialParameters.x}"]
    return experiment(run=run, name=name, maxTrialCount=1, maxFailedTrialCount=0)


KINDS = {
    "TrainJob": _train_job,
    "JobSet": _jobset,
    "PyTorchJob": _kubeflow_job(PyTorchJob, "Master", "pytorch"),
    "TFJob": _kubeflow_job(TFJob, "Chief", "tensorflow"),
    "MPIJob": _kubeflow_job(v2beta1.MPIJob, "Launcher", "mpi"),
    "MPIJob-v1": _kubeflow_job(MPIJob, "Launcher", "mpi"),
    "Task": _task("clustered-task"),
    "Task-pytorch": _task("pytorch"),
    "Task-mpi": _task("mpi", {"workerReplicas": {"replicas": 1, "command": ["a"]}}, typeVersion=1),
    "Trial": lambda name: trial(_batch_job(name), name),
    "Experiment": _experiment,
}


async def submit(client, kind, name, priority="normal", **where):
    return await client.create(queued(KINDS[kind](name), priority, **where))
