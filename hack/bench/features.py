"""Works that show how the manager's CPU time grows with the size of one Experiment or one job.

The benchmark plays the Job controller and the kubelet.
"""

import asyncio
import random
import ssl
from collections import defaultdict
from contextlib import aclosing, asynccontextmanager
from statistics import median

from aiohttp import web

from hack.bench.programs import Program
from hack.bench.world import new_namespace
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Node, Pod
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.katib.v1beta1 import Experiment, Trial
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller.controlplane.ports import free_ports
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import Installation
from trimtab.plugins.trials.experiment import new_trial

_THEN = "2026-01-01T00:00:00Z"
_PATIENCE_SECONDS = 1800
_EVENTS, _FURTHER_TRIALS = 10, 12
_TUNING = "experiment,trial"
_SEARCHES = {
    "random": ("random", {}),
    "grid": ("grid", {}),
    "sobol": ("sobol", {}),
    "tpe": ("tpe", {}),
    "multivariate-tpe": ("multivariate-tpe", {}),
    "hyperband": ("hyperband", {"resource_name": "layers", "r_l": "9"}),
    "cmaes": ("cmaes", {}),
    "cmaes with bipop": ("cmaes", {"restart_strategy": "bipop"}),
    "bayesianoptimization": ("bayesianoptimization", {}),
}


async def trials(bench):
    counts, seconds = (30, bench.sized(300)), defaultdict(list)
    namespace = await new_namespace(bench.client)
    async with _node(bench, namespace), _manager(bench, namespace, _TUNING) as program:
        # This Experiment loads what the search needs, which would flatter the ratio.
        await _run_search(bench.client, program, _experiment(namespace, "first", "tpe", 15))
        for turn in range(bench.rounds):
            for count in counts:
                wanted = _experiment(namespace, f"tpe-{count}-{turn}", "tpe", count)
                seconds[count].append(await _run_search(bench.client, program, wanted))
    few, many = (median(seconds[count]) for count in counts)
    print("\nAn Experiment with TPE, from its creation to its end")
    cells = f"{counts[0]} Trials {few:.2f} s of CPU, {counts[1]} Trials {many:.2f} s"
    print(f"  {cells}: {many / few:.1f}x", flush=True)


async def searches(bench):
    count, client = bench.sized(2000), bench.client
    print(f"\nAn Experiment that has {count:,} ended Trials: CPU ms for each further one")
    for search in _SEARCHES:
        namespace = await new_namespace(client)
        async with _node(bench, namespace):
            async with _manager(bench, namespace, _TUNING) as program:
                await _run_search(client, program, _experiment(namespace, "long", search, 1))
            # No manager runs meanwhile, since it would start a Trial that has no status yet.
            experiment = await client.get(Experiment, "long", namespace=namespace)
            await _add_ended_trials(client, experiment, count)
            async with _manager(bench, namespace, _TUNING) as program:
                for further in (3, 3 + _FURTHER_TRIALS):
                    # The first three Trials load what the search needs.
                    experiment.spec.max_trial_count = count + further
                    seconds = await _run_search(client, program, experiment)
                each, peak = seconds * 1000 / _FURTHER_TRIALS, program.peak_mib
        print(f"  {search:<22} {each:.0f}, peak MiB {peak:.0f}", flush=True)


@asynccontextmanager
async def _manager(bench, namespace, features):
    await apply_definitions(bench.client, Installation().definitions())
    with Program(bench.plane, "manager", namespace, f"--features={features}") as program:
        await program.until_logged("the controller runs")
        yield program


def _experiment(namespace, name, search, count):
    algorithm, settings = _SEARCHES[search]
    step = {"step": "0.001"} if algorithm == "grid" else {}
    spaces = {
        "rate": ("double", {"min": "0", "max": "1", **step}),
        "decay": ("double", {"min": "0", "max": "1", **step}),
        "layers": ("int", {"min": "1", "max": "9"}),
    }
    pod = _pod("main", [f"--{each}=${{trialParameters.{each}}}" for each in spaces])
    pod["spec"]["restartPolicy"] = "Never"
    spec = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {
            "algorithmName": algorithm,
            "algorithmSettings": [{"name": k, "value": v} for k, v in settings.items()],
        },
        "parameters": [
            {"name": name, "parameterType": type, "feasibleSpace": space}
            for name, (type, space) in spaces.items()
        ],
        "trialTemplate": {
            "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": pod}},
            "trialParameters": [{"name": each, "reference": each} for each in spaces],
        },
        "maxTrialCount": count,
        "resumePolicy": "LongRunning",
    }
    return Experiment.from_dict({"metadata": {"name": name, "namespace": namespace}, "spec": spec})


def _pod(container, arguments=()):
    main = {
        "name": container,
        "image": "registry.example.com/team/trainer:1.2.3",
        "command": ["python", "train.py"],
        "args": list(arguments),
        "env": [{"name": f"SETTING_{n}", "value": f"value-of-setting-{n}"} for n in range(3)],
        "resources": {side: {"cpu": "4", "memory": "16Gi"} for side in ("requests", "limits")},
    }
    return {"spec": {"containers": [main]}}


def _loss(point):
    return (float(point["rate"]) - 0.3) ** 2 + (float(point["decay"]) - 0.6) ** 2


async def _run_search(client, program, experiment):
    """Create the Experiment or raise its budget. Returns the CPU seconds until all Trials end."""
    count, namespace = experiment.spec.max_trial_count, experiment.namespace
    await program.until_quiet()
    before = program.cpu
    if experiment.metadata.uid:
        await client.patch(experiment, {"spec": {"maxTrialCount": count}})
    else:
        await client.create(experiment)

    def is_done(seen):
        assert not seen.condition("Failed"), seen.condition("Failed").message
        return seen.end and seen.status.trials_succeeded == count

    await client.wait_for(
        Experiment, experiment.name, is_done, namespace=namespace, timeout=_PATIENCE_SECONDS
    )
    await program.until_quiet()
    return program.cpu - before


async def _add_ended_trials(client, experiment, count):
    """Copy the Experiment's one Trial with points at random, until there are `count`."""
    labels = {"katib.kubeflow.org/experiment": experiment.name}
    [first] = await client.list(Trial, namespace=experiment.namespace, labels=labels)
    body = experiment.spec.trial_template.trial_spec
    chance, indexes = random.Random(0), iter(range(1, count))

    async def add():
        for index in indexes:
            point = {each: repr(chance.random()) for each in ("rate", "decay")}
            point["layers"] = chance.choice("139")
            trial = new_trial(experiment, body, index, point, [])
            trial.metadata.owner_references = [experiment.owner_reference()]
            trial = await client.create(trial)
            trial.status = first.status.model_copy(deep=True)
            [metric] = trial.status.observation.metrics
            metric.min = metric.max = metric.latest = repr(_loss(point))
            await client.update_status(trial)

    await asyncio.gather(*(add() for _ in range(8)))


@asynccontextmanager
async def _node(bench, namespace):
    """A node, named after the namespace, on which its Jobs succeed and log their loss."""

    async def log(request):
        pod = await bench.client.get(Pod, request.match_info["pod"], namespace=namespace)
        point = dict(each.removeprefix("--").split("=") for each in pod.spec.containers[0].args)
        return web.Response(text=f"{_THEN} loss={_loss(point)!r}\n")

    application, [port] = web.Application(), free_ports(1)
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", log)
    keys, tls = bench.plane.directory / "pki", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / "server.crt", keys / "server.key")
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    runner = web.AppRunner(application)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        node = Node.from_dict({"metadata": {"name": namespace}, "status": status})
        await bench.client.create(node)
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(_run_jobs(bench.client, namespace))
            yield
            running.cancel()
    finally:
        await runner.cleanup()


async def _run_jobs(client, namespace):
    """Give each Job a pod that succeeds at once."""
    async with aclosing(client.watch(Job, namespace=namespace)) as changes:
        async for change in changes:
            if change.type == "ADDED":
                job = change.object
                pod = await _start_pod(client, job)
                await _set_state(client, pod, "Succeeded", {"terminated": {"exitCode": 0}})
                ends = [
                    {"type": each, "status": "True", "lastTransitionTime": _THEN}
                    for each in ("SuccessCriteriaMet", "Complete")
                ]
                counts = {"active": 0, "ready": 0, "succeeded": 1}
                await _set_status(client, job, conditions=ends, completionTime=_THEN, **counts)


async def _start_pod(client, job):
    template, namespace = job.spec.template, job.namespace
    metadata = template.metadata
    metadata.name, metadata.namespace = job.name, namespace
    metadata.owner_references = [job.owner_reference()]
    template.spec.node_name = namespace
    pod = await client.create(Pod(metadata=metadata, spec=template.spec))
    await _set_state(client, pod, "Running", {"running": {}})
    await _set_status(client, job, startTime=_THEN, active=1, ready=1)
    return pod


async def _set_state(client, pod, phase, state):
    main = pod.spec.containers[0]
    container = {"name": main.name, "image": main.image, "imageID": "", "restartCount": 0}
    container |= {"ready": phase == "Running", "state": state}
    await _set_status(client, pod, phase=phase, containerStatuses=[container])


async def _set_status(client, obj, **status):
    await client.patch(obj, {"status": status}, subresource="status")


async def pod_events(bench):
    print("\nOne more pod of a job starts: CPU ms until the job counts it and all is quiet")
    for kind, sizes in (
        (PyTorchJob, (25, 250, 999)),
        (TFJob, (25, 250)),
        (MPIJob, (25, 250)),
        (JobSet, (25, 250)),
        (Task, (25, 250)),
    ):
        cells = [
            f"{size} workers {await _pod_event(bench, kind, size) * 1000:.0f}"
            for size in sorted({min(each, bench.sized(each)) for each in sizes})
        ]
        print(f"  {kind.__name__:<11} {', '.join(cells)}", flush=True)


async def _pod_event(bench, kind, workers):
    """The mean CPU seconds for each of the last pods, which start one after another."""
    client, namespace = bench.client, await new_namespace(bench.client)
    async with _manager(bench, namespace, "jobset,kubeflow-jobs,task") as program:
        metadata = {"name": "job", "namespace": namespace}
        await client.create(kind.from_dict({"metadata": metadata, "spec": _spec(kind, workers)}))
        jobs = []
        async with aclosing(client.watch(Job, namespace=namespace)) as changes:
            while len(jobs) < workers + 1:
                if (change := await anext(changes)).type == "ADDED":
                    jobs.append(change.object)
        # A Task does not count its pods, but the PyTorchJob that it becomes does.
        counting = PyTorchJob if kind is Task else kind
        [name] = [each.name for each in await client.list(counting, namespace=namespace)]

        async def until_active(count):
            options = {"namespace": namespace, "timeout": _PATIENCE_SECONDS}
            await client.wait_for(counting, name, lambda job: _active(job) == count, **options)
            # Otherwise one run could serve two events.
            await program.until_quiet(0.001, within=0.25)

        async def start(waiting):
            for job in waiting:
                await _start_pod(client, job)

        await asyncio.gather(*map(start, [iter(jobs[:-_EVENTS])] * 16))
        await until_active(len(jobs) - _EVENTS)
        await program.until_quiet()
        before = program.cpu
        for count, job in enumerate(jobs[-_EVENTS:], len(jobs) - _EVENTS + 1):
            await _start_pod(client, job)
            await until_active(count)
        await program.until_quiet()
        return (program.cpu - before) / _EVENTS


def _spec(kind, workers):
    if kind is Task:
        return {"type": "pytorch", "custom": {"workers": workers}, "template": _pod("main")}
    if kind is JobSet:
        template = {"spec": {"template": _pod("main")}}
        counts = {"leader": 1, "worker": workers}
        jobs = [{"name": k, "replicas": v, "template": template} for k, v in counts.items()]
        return {"replicatedJobs": jobs}
    field, leader, container = {
        PyTorchJob: ("pytorchReplicaSpecs", "Master", "pytorch"),
        TFJob: ("tfReplicaSpecs", "Chief", "tensorflow"),
        MPIJob: ("mpiReplicaSpecs", "Launcher", "main"),
    }[kind]
    counts = {leader: 1, "Worker": workers}
    return {field: {k: {"replicas": v, "template": _pod(container)} for k, v in counts.items()}}


def _active(job):
    if job.status is None:
        return 0
    if isinstance(job, JobSet):
        return sum(each.active for each in job.status.replicated_jobs_status)
    return sum(each.active or 0 for each in job.status.replica_statuses.values())


WORKS = (trials, pod_events, searches)
