"""Jobs in a `restricted` namespace of a local cluster that has a manager."""

import json
from pathlib import Path

from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, pod_patch, replicated, train_job
from tests.trials import experiment, job_spec
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Namespace
from trimtab.apis.katib.v1beta1 import Experiment, Trial
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.documents import read_documents

EXAMPLES = Path(__file__).parents[2] / "examples/restricted"


async def enforce(client, level):
    labels = {"pod-security.kubernetes.io/enforce": level}
    await client.patch(
        await client.get(Namespace, client.namespace), {"metadata": {"labels": labels}}
    )


async def ends_well(client, job):
    def end_of(job):
        return first_true(job, "Failed", "Complete", "Completed", "Succeeded")

    job = await client.wait_for(type(job), job.name, end_of, timeout=120)
    assert end_of(job).type != "Failed", end_of(job)
    assert job.condition("Blocked") is None
    return job


async def run_the_examples(client, image="trimtab:latest"):
    await enforce(client, "restricted")
    kinds = {each.__name__: each for each in (TrainJob, Experiment, Task)}
    text = json.dumps([each.body for each in read_documents([EXAMPLES])])
    bodies = json.loads(text.replace("trimtab:latest", image))
    jobs = [await client.create(kinds.pop(e["kind"]).from_dict(e, strict=True)) for e in bodies]
    assert not kinds
    for job in jobs:
        await ends_well(client, job)
    assert [each.end.type for each in await client.list(Trial)] == ["Succeeded"] * 2


async def see_refusals_come_and_go(client):
    await enforce(client, "restricted")
    quick = {"command": ["true"], "args": []}
    training = {"runtimeRef": {"name": "torch-distributed"}, "trainer": quick}
    reports = job_spec("echo", "loss=${trialParameters.x}")
    jobs = [
        train_job("training", **training),
        jobset(replicated("a", container=quick)),
        kubeflow_job(PyTorchJob, {"Master": role(container=quick)}),
        task(custom={"replicas": 1}, container=quick),
        task("pytorch", container=quick, metadata={"name": "torch"}),
        experiment(run=reports, maxTrialCount=1, parallelTrialCount=1),
    ]
    for job in jobs:
        await client.create(job)
    for job in jobs:
        blocked = (await client.wait_for(type(job), job.name, "Blocked")).condition("Blocked")
        assert blocked.reason == "PodsRefused"
        assert 'is refused: violates PodSecurity "restricted:latest"' in blocked.message
    [trial] = await client.list(Trial)
    assert trial.condition("Blocked").message == blocked.message
    status = (await client.get(Task, "task")).status
    assert (status.phase, "violates PodSecurity" in status.message) == ("Queued", True)

    await enforce(client, "baseline")
    for job in (*jobs, trial):
        await ends_well(client, job)

    patch = pod_patch({"serviceAccountName": "absent"})
    await client.create(train_job("nobody", **training, runtimePatches=[patch]))
    job = await client.wait_for(TrainJob, "nobody", "Blocked")
    assert 'serviceaccount "absent" not found' in job.condition("Blocked").message
