import pytest

from tests.training import build, env_of, node, pod_of, replicated, runtime, train_job
from trimtab.runtimes import InvalidTrainJob

RANK = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
TORCH, XGBOOST, JAX = {"torch": {}}, {"xgboost": {}}, {"jax": {}}


def test_torch_pods_need_no_flags_for_torchrun():
    built = build(train_job(trainer={"numNodes": 3}), runtime(policy=TORCH))
    assert env_of(built) == {
        "PET_NNODES": "3",
        "PET_NPROC_PER_NODE": "1",
        "PET_NODE_RANK": RANK,
        "PET_MASTER_ADDR": "job-node-0-0.job",
        "PET_MASTER_PORT": "29500",
    }
    job = built.spec.replicated_jobs[0].template.spec
    assert (job.parallelism, job.completions) == (3, 3)


@pytest.mark.parametrize(
    ("trainer", "in_runtime", "expected"),
    [
        ({"numProcPerNode": 5}, {"limits": {"nvidia.com/gpu": 2}}, "5"),
        ({}, {"limits": {"nvidia.com/gpu": 2}}, "auto"),
        ({}, {"limits": {"nvidia.com/gpu": 0, "cpu": 4}}, "4"),
        ({}, {"requests": {"cpu": "2100m"}, "limits": {"cpu": 8}}, "3"),
        ({"resourcesPerNode": {"requests": {"cpu": 2}}}, {"limits": {"amd.com/gpu": 1}}, "auto"),
        ({"resourcesPerNode": {}}, {"requests": {"cpu": 6}}, "6"),
    ],
)
def test_torch_processes_per_node(trainer, in_runtime, expected):
    template = runtime(node(container={"resources": in_runtime}), policy=TORCH)
    assert env_of(build(train_job(trainer=trainer), template))["PET_NPROC_PER_NODE"] == expected


def test_xgboost_has_a_worker_per_gpu():
    resources = {"limits": {"nvidia.com/gpu": 4, "a.example/gpu-memory": 16000}}
    job = train_job(trainer={"numNodes": 2, "resourcesPerNode": resources})
    assert env_of(build(job, runtime(policy=XGBOOST))) == {
        "DMLC_TRACKER_URI": "job-node-0-0.job",
        "DMLC_TRACKER_PORT": "29500",
        "DMLC_TASK_ID": RANK,
        "DMLC_NUM_WORKER": "8",
    }


def test_jax_pods_know_their_coordinator():
    assert env_of(build(train_job(trainer={"numNodes": 2}), runtime(policy=JAX))) == {
        "JAX_NUM_PROCESSES": "2",
        "JAX_PROCESS_ID": RANK,
        "JAX_COORDINATOR_ADDRESS": "job-node-0-0.job:29500",
    }


@pytest.mark.parametrize(("policy", "name"), [(TORCH, "PET_NNODES"), (XGBOOST, "DMLC_NUM_WORKER")])
def test_a_frameworks_variables_are_reserved(policy, name):
    job = train_job(trainer={"env": [{"name": name, "value": "1"}]})
    with pytest.raises(InvalidTrainJob, match=rf"spec.trainer.env\[0\]: {name} is reserved"):
        build(job, runtime(policy=policy))
    assert env_of(build(job, runtime()))[name] == "1"


@pytest.mark.parametrize("field", ["numNodes", "numProcPerNode"])
def test_a_count_below_one_is_refused(field):
    with pytest.raises(ValueError, match=field):
        train_job(trainer={field: 0})


@pytest.mark.parametrize(
    ("policy", "name"),
    [(TORCH, "PET_NNODES"), (XGBOOST, "DMLC_NUM_WORKER"), (JAX, "JAX_NUM_PROCESSES")],
)
class TestEachFramework:
    def test_a_job_with_no_trainer_is_still_set_up(self, policy, name):
        assert env_of(build(train_job(), runtime(policy=policy | {"numNodes": 4})))[name] == "4"

    def test_the_head_follows_the_subdomain_and_the_jobs_name(self, policy, name):
        workers = node() | {"name": "workers"}
        built = build(train_job(), runtime(workers, policy=policy, network={"subdomain": "net"}))
        assert "job-workers-0-0.net" in [e.partition(":")[0] for e in env_of(built).values()]

    @pytest.mark.parametrize(("port", "expected"), [(80, [80, 29500]), (29500, [29500])])
    def test_the_runtimes_ports_stay(self, policy, name, port, expected):
        template = runtime(node(container={"ports": [{"containerPort": port}]}), policy=policy)
        ports = pod_of(build(train_job(), template)).containers[0].ports
        assert [each.container_port for each in ports] == expected


def test_the_trainer_replaces_what_it_names_and_adds_to_the_env():
    env = [{"name": "A", "value": "old"}, {"name": "B", "value": "$(A)"}]
    given = {"command": ["run"], "args": ["-x"], "env": env, "resources": {"limits": {"cpu": 1}}}
    trainer = {
        "image": "mine",
        "args": [],
        "numNodes": 2,
        "env": [{"name": "C", "value": "c"}, {"name": "A", "value": "new"}],
        "resourcesPerNode": {"requests": {"memory": "1Gi"}},
    }
    built = build(train_job(trainer=trainer), runtime(node(container=given)))
    container = pod_of(built).containers[0]
    assert (container.image, container.command, container.args) == ("mine", ["run"], [])
    assert list(env_of(built).items()) == [("A", "new"), ("B", "$(A)"), ("C", "c")]
    assert container.resources.to_dict() == {"requests": {"memory": "1Gi"}, "limits": {"cpu": "1"}}
    assert built.spec.replicated_jobs[0].template.spec.parallelism == 2


def test_initializers_get_their_source():
    jobs = [
        replicated(name, ancestor=name) for name in ("dataset-initializer", "model-initializer")
    ]
    dataset = {"storageUri": "s3://rows", "secretRef": {"name": "keys"}}
    model = {"env": [{"name": "REVISION", "value": "2"}]}
    built = build(
        train_job(initializer={"dataset": dataset, "model": model}), runtime(*jobs, node())
    )
    assert [env_of(built, i) for i in range(3)] == [
        {"STORAGE_URI": "s3://rows"},
        {"REVISION": "2"},
        {},
    ]
    assert pod_of(built).containers[0].env_from[0].secret_ref.name == "keys"


@pytest.mark.parametrize(
    ("spec", "template", "message"),
    [
        ({"initializer": {"model": {}}}, runtime(), "spec.initializer.model: the runtime has no"),
        ({"trainer": {"image": "x"}}, runtime(replicated("a")), "spec.trainer: the runtime has no"),
        ({"trainer": {"numNodes": 2**30}}, runtime(), "spec.trainer.numNodes"),
        (
            {"annotations": {"trimtab.dev/target": "PyTorchJob"}},
            runtime(),
            "belongs on the runtime",
        ),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(spec, template, message):
    with pytest.raises(InvalidTrainJob, match=message):
        build(train_job(**spec), template)
