"""`pytorch`, `tensorflow` and `mpi`: the jobs of training-operator."""

from typing import TypeAlias

from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.flyte import kubeflow as flyte
from trimtab.apis.flyte.kubeflow import in_effect
from trimtab.apis.kubeflow import v1
from trimtab.plugins.kubeflow_jobs import pytorch as pytorchjob
from trimtab.plugins.kubeflow_jobs import tensorflow as tfjob
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import Plan, TaskPlugin
from trimtab.plugins.tasks.pods import override, primary, repurpose
from trimtab.runtimes.containers import rename

_PyTorch: TypeAlias = flyte.PyTorchTask | flyte.FlatPyTorchTask
_TensorFlow: TypeAlias = flyte.TensorFlowTask | flyte.FlatTensorFlowTask
_MPI: TypeAlias = flyte.MPITask | flyte.FlatMPITask


def _pytorch(given: _PyTorch, attempt: Attempt) -> Plan:
    task = given.with_roles() if isinstance(given, flyte.FlatPyTorchTask) else given
    name, elastic = pytorchjob.CONTAINER, task.elastic_config
    spec = v1.PyTorchJobSpec(pytorch_replica_specs={}, run_policy=_run_policy(task.run_policy))
    if elastic is None:
        spec.replica_specs["Master"] = _leader(attempt, "master", task.master_replicas, name)
    else:
        # The operator would hand a zero on to torchrun.
        spec.elastic_policy = v1.ElasticPolicy(
            rdzv_backend=elastic.rdzv_backend or None,
            min_replicas=elastic.min_replicas or None,
            max_replicas=elastic.max_replicas or None,
            n_proc_per_node=elastic.nproc_per_node or None,
            max_restarts=elastic.max_restarts,
        )
    worker = attempt.pod("worker", expendable=bool(elastic))
    spec.replica_specs["Worker"] = _role(worker, task.worker_replicas, name)
    return Plan(v1.PyTorchJob(metadata=attempt.metadata(), spec=spec))


def _tensorflow(given: _TensorFlow, attempt: Attempt) -> Plan:
    task = given.with_roles() if isinstance(given, flyte.FlatTensorFlowTask) else given
    roles = {
        "Chief": task.chief_replicas,
        "Worker": task.worker_replicas,
        "PS": task.ps_replicas,
        "Evaluator": task.evaluator_replicas,
    }
    replicas = {
        name: _role(attempt.pod(name.lower()), role, tfjob.CONTAINER)
        for name, role in roles.items()
        if in_effect(role).replicas
    }
    spec = v1.TFJobSpec(tf_replica_specs=replicas, run_policy=_run_policy(task.run_policy))
    return Plan(v1.TFJob(metadata=attempt.metadata(), spec=spec))


def _mpi(given: _MPI, attempt: Attempt) -> Plan:
    task = given.with_roles() if isinstance(given, flyte.FlatMPITask) else given
    launcher = _leader(attempt, "launcher", task.launcher_replicas, "mpi")
    workers = _role(attempt.pod("worker"), task.worker_replicas, "mpi")
    if task.launcher_replicas and task.launcher_replicas.command:
        primary(launcher.template).args = task.launcher_replicas.command
    if task.worker_replicas and task.worker_replicas.command:
        primary(workers.template).args = task.worker_replicas.command
    else:
        # The workers only wait for the processes that the launcher starts in them.
        repurpose(workers.template, "mpi", [])
    spec = v1.MPIJobSpec(
        mpi_replica_specs={"Launcher": launcher, "Worker": workers},
        slots_per_worker=task.slots or 1,
        run_policy=_run_policy(task.run_policy),
    )
    return Plan(v1.MPIJob(metadata=attempt.metadata(), spec=spec))


def _role(pod: PodTemplateSpec, role: flyte.ReplicaSpec | None, container: str) -> v1.ReplicaSpec:
    own = in_effect(role)
    rename(pod, primary(pod), container)
    override(pod, own.image, own.resources)
    # The restart policy belongs on the role, and the operator warns of one in the template.
    pod.spec.restart_policy = None
    made = v1.ReplicaSpec.from_dict({"restartPolicy": _word(own.restart_policy, "RESTART_POLICY_")})
    made.replicas, made.template = own.replicas, pod
    return made


def _leader(
    attempt: Attempt, name: str, role: flyte.ReplicaSpec | None, container: str
) -> v1.ReplicaSpec:
    if in_effect(role).replicas > 1:
        attempt.warnings.append(f"spec.custom.{name}Replicas: a job has one {name}")
    made = _role(attempt.pod(name), role, container)
    made.replicas = 1
    return made


def _run_policy(given: flyte.RunPolicy | None) -> v1.RunPolicy:
    if given is None:
        return v1.RunPolicy()
    is_chosen = "clean_pod_policy" in given.model_fields_set
    fields = {
        "cleanPodPolicy": is_chosen and _word(given.clean_pod_policy, "CLEANPOD_POLICY_"),
        "ttlSecondsAfterFinished": given.ttl_seconds_after_finished,
        "activeDeadlineSeconds": given.active_deadline_seconds,
        "backoffLimit": given.backoff_limit,
    }
    return v1.RunPolicy.from_dict({name: value for name, value in fields.items() if value})


def _word(member: str, prefix: str) -> str:
    return member.removeprefix(prefix).title().replace("_", "")


pytorch = TaskPlugin[_PyTorch]({0: flyte.FlatPyTorchTask, 1: flyte.PyTorchTask}, _pytorch)
tensorflow = TaskPlugin[_TensorFlow](
    {0: flyte.FlatTensorFlowTask, 1: flyte.TensorFlowTask}, _tensorflow
)
mpi = TaskPlugin[_MPI]({0: flyte.FlatMPITask, 1: flyte.MPITask}, _mpi)
