"""`dask`: the Task's command, beside a Dask cluster of its own."""

from trimtab.apis.core.v1 import HTTPGetAction, PodTemplateSpec, Probe, ServicePort, ServiceSpec
from trimtab.apis.dask import v1 as dask
from trimtab.apis.flyte.dask import DaskScheduler, DaskTask, DaskWorkerGroup
from trimtab.plugins.tasks import jobsets
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import Plan, TaskPlugin
from trimtab.plugins.tasks.pods import override, primary, repurpose
from trimtab.runtimes.containers import open_port, pod_field, rename, set_missing_env

_PORT, _DASHBOARD = 8786, 8787
_PORTS = {"tcp-comm": _PORT, "dashboard": _DASHBOARD}


def _build(task: DaskTask, attempt: Attempt) -> Plan:
    group = task.workers or DaskWorkerGroup()
    # With no workers, the job would wait for ever.
    count = group.number_of_workers or 1
    runner = attempt.pod("runner")
    rename(runner, primary(runner), "job-runner")
    scheduler = _serving(attempt.pod("scheduler"), "scheduler", task.scheduler or DaskScheduler())
    primary(scheduler).args = ["dask", "scheduler"]
    for name, port in _PORTS.items():
        open_port(primary(scheduler), port, name)
    worker = _serving(attempt.pod("worker", expendable=True), "dask-worker", group)
    primary(worker).args = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", *_limits(worker)]
    if "dask" in attempt.operators:
        spec = dask.DaskJobSpec(job=runner, cluster=_cluster(attempt, scheduler, worker, count))
        return Plan(dask.DaskJob(metadata=attempt.metadata(), spec=spec))
    for pod in (worker, runner):
        address = f"tcp://{jobsets.address(attempt, 'scheduler')}:{_PORT}"
        set_missing_env(primary(pod), {"DASK_SCHEDULER_ADDRESS": address})
    set_missing_env(primary(worker), {"DASK_WORKER_NAME": pod_field("metadata.name")})
    for main in (primary(scheduler), primary(worker)):
        main.command, main.args = main.args[:2], main.args[2:]
    workers = [(worker, count)]
    jobset = jobsets.engine(attempt, server=scheduler, port=_PORT, workers=workers, client=runner)
    return Plan(jobset)


def _serving(pod: PodTemplateSpec, container: str, own: DaskScheduler) -> PodTemplateSpec:
    repurpose(pod, container, [])
    override(pod, own.image, own.resources)
    pod.spec.restart_policy = "Always"
    return pod


def _limits(worker: PodTemplateSpec) -> list[str]:
    limits = primary(worker).resources.limits
    flags = {"--nthreads": limits.get("cpu"), "--memory-limit": limits.get("memory")}
    return [word for flag, limit in flags.items() if limit for word in (flag, str(int(limit)))]


def _cluster(
    attempt: Attempt, scheduler: PodTemplateSpec, worker: PodTemplateSpec, count: int
) -> dask.DaskCluster:
    health = HTTPGetAction(port="dashboard", path="/health")
    primary(scheduler).readiness_probe = Probe(http_get=health)
    selector = {"dask.org/cluster-name": attempt.name, "dask.org/component": "scheduler"}
    ports = [ServicePort(name=name, port=port, target_port=name) for name, port in _PORTS.items()]
    service = ServiceSpec(type="ClusterIP", selector=selector, ports=ports)
    cluster = dask.DaskClusterSpec(
        scheduler=dask.Scheduler(metadata=scheduler.metadata, spec=scheduler.spec, service=service),
        worker=dask.Workers(metadata=worker.metadata, spec=worker.spec, replicas=count),
    )
    return dask.DaskCluster(spec=cluster)


plugin = TaskPlugin(DaskTask, _build)
