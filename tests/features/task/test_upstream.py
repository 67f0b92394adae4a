"""What Tasks become, on the operators' own CRDs. No operator runs: the tests write the statuses."""

import pytest

from tests.features.support import TRAINING, install_features
from tests.plugins.test_task_states import STATES, outcome_of
from tests.tasks import SMALLEST, planned, task
from tests.upstream import upstream_files
from trimtab.apis import yaml_text
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller import Client
from trimtab.controller.testing import ControlPlane
from trimtab.ops.manager import build_manager
from trimtab.plugins.tasks.states import OPERATORS, state_of

CRDS = ("kuberay", "dask-kubernetes", "spark-operator", "training-operator", "jobset/crds")
RESOURCES = {"requests": [{"name": "GPU", "value": "1"}], "limits": [{"name": 3, "value": "1Gi"}]}
ROLE = {"common": {"replicas": 1, "image": "own", "resources": RESOURCES, "restartPolicy": 1}}
RUN = {
    "cleanPodPolicy": 1,
    "ttlSecondsAfterFinished": 1,
    "activeDeadlineSeconds": 1,
    "backoffLimit": 1,
}
ELASTIC = {"rdzvBackend": "c10d", "minReplicas": 1, "maxReplicas": 2, "nprocPerNode": 2}
POD = {"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "podSpec": {"priority": 1.0}}
GPU = {"device": "t4", "unpartitioned": True}
GROUP = {"k8sPod": POD, "extendedResources": {"gpuAccelerator": GPU, "sharedMemory": {}}}
SCALER = {"upscalingMode": 2, "idleTimeoutSeconds": 9, "image": "a", "resources": RESOURCES}
FULLEST = [
    (
        "clustered-task",
        SMALLEST["clustered-task"]
        | {"runtime": {"torchrun": {"rdzvBackend": 1}}, "interconnect": "ROCE"}
        | {"failurePolicy": {"maxRestarts": 1, "restartOnHostMaintenance": True}}
        | {"ttlSecondsAfterFinished": 0},
    ),
    ("pytorch", {"workerReplicas": ROLE, "masterReplicas": ROLE, "runPolicy": RUN}),
    ("pytorch", {"workerReplicas": ROLE, "elasticConfig": ELASTIC}),
    ("tensorflow", {f"{e}Replicas": ROLE for e in ("worker", "ps", "chief", "evaluator")}),
    ("mpi", {"workerReplicas": ROLE | {"command": ["a"]}, "launcherReplicas": ROLE, "slots": 2}),
    (
        "ray",
        {
            "rayCluster": {
                "headGroupSpec": GROUP,
                "workerGroupSpec": [GROUP | {"groupName": "a"}],
                "enableAutoscaling": True,
                "autoscalerOptions": SCALER | {"env": [{"key": "A", "value": "b"}]},
            },
            "runtimeEnvYaml": "pip: [a]",
            "ttlSecondsAfterFinished": 5,
        },
    ),
    (
        "dask",
        {"scheduler": {"image": "a"}, "workers": {"numberOfWorkers": 2, "resources": RESOURCES}},
    ),
    (
        "spark",
        {"mainClass": "a.B", "driverPod": POD, "executorPod": POD, "hadoopConf": {"a": "b"}}
        | {"sparkConf": {"spark.batchScheduler": "volcano", "spark.executor.cores": "2"}},
    ),
]
MAIN = {
    "env": [{"name": "A", "value": "b"}],
    "resources": {"limits": {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": 1}},
    "securityContext": {"runAsUser": 1},
    "volumeMounts": [{"name": "a", "mountPath": "/a"}],
}
SPEC = {
    "volumes": [{"name": "a", "emptyDir": {}}],
    "tolerations": [{"operator": "Exists"}],
    "imagePullSecrets": [{"name": "a"}],
}


@pytest.fixture(scope="module")
def plane():
    flags = [f"--filename={file}" for each in CRDS for file in upstream_files(f"{each}/*.yaml")]
    with ControlPlane() as plane:
        plane.kubectl("apply", "--server-side", *flags)
        plane.kubectl("wait", "--for=condition=Established", *flags)
        install_features(plane.kubeconfig, [*TRAINING, "task"])
        yield plane


def test_all_that_is_built_is_strictly_valid(plane):
    tasks = [task(type) for type in SMALLEST if type != "databricks"]
    tasks += [task(*each, container=MAIN, pod=SPEC, typeVersion=1) for each in FULLEST]
    plans = [planned(each, *operators)[0] for each in tasks for operators in ((), OPERATORS)]
    objects = [each.to_dict() for plan in plans for each in (*plan.components, plan.workload)]
    command = ("create", "--dry-run=server", "--validate=strict", "-f-")
    output = plane.kubectl(*command, stdin=yaml_text.dump(objects))
    assert output.count("(server dry run)") == len(objects)
    assert len({each["kind"] for each in objects}) == 9


async def test_each_status_is_one_that_the_crd_keeps_and_gives_the_task_its_phase(plane):
    async with (
        Client(plane.kubeconfig) as client,
        build_manager(["task"], kubeconfig=plane.kubeconfig),
    ):
        for number, (type, status, outcome) in enumerate(STATES):
            job = await client.create(task(type, metadata={"name": f"task-{number}"}))
            kind = planned(job, *OPERATORS)[0].workload.__class__
            live = await client.wait_for(kind, f"{job.name}-0")
            live = await client.patch(live, {"status": status}, subresource="status")
            assert outcome_of(state_of(live)) == outcome

            def shows_it(live, outcome=outcome):
                failure = live.status.failure
                return outcome.startswith(failure.kind if failure else live.status.phase)

            await client.wait_for(Task, job.name, shows_it)
