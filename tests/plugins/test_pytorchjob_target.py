import pytest

from tests.training import build, build_all, node, pod_patch, replicated, runtime, train_job
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.runtimes import InvalidTrainJob


def target(*jobs, policy=None, **spec):
    annotations = {"trimtab.dev/target": "PyTorchJob"}
    return runtime(*jobs, policy=policy or {"torch": {}}, annotations=annotations, **spec)


def counts(built):
    return {name: role.replicas for name, role in built.spec.replica_specs.items()}


def test_the_same_plugins_shape_a_pytorchjob():
    trainer = {"numNodes": 3, "numProcPerNode": 2, "image": "mine", "env": [{"name": "A"}]}
    patches = [pod_patch({"nodeSelector": {"zone": "a"}})]
    job = train_job(trainer=trainer, runtimePatches=patches, suspend=True)
    group, built = build_all(job, target(gang={"coscheduling": {}}))
    assert (counts(built), group.spec.min_member) == ({"Master": 1, "Worker": 2}, 3)
    assert (built.spec.nproc_per_node, built.spec.run_policy.suspend) == ("2", True)
    for role in built.spec.replica_specs.values():
        [main] = role.template.spec.containers
        assert (main.name, main.image, [e.name for e in main.env]) == ("pytorch", "mine", ["A"])
        assert role.template.spec.node_selector == {"zone": "a"}
        assert role.template.metadata.labels == {"scheduling.x-k8s.io/pod-group": "job"}
    assert len(new_objects(built)[1].spec.replicated_jobs) == 3


def test_every_port_has_a_name_as_the_operators_services_need():
    built = build(train_job(), target(node(container={"ports": [{"containerPort": 80}]})))
    [main] = built.spec.replica_specs["Master"].template.spec.containers
    assert {e.name: e.container_port for e in main.ports} == {
        "port-80": 80,
        "pytorchjob-port": 29500,
    }


def test_one_node_is_the_master_alone():
    assert counts(build(train_job(), target())) == {"Master": 1}


def test_an_elastic_job_has_only_workers():
    job = train_job(annotations={"trimtab.dev/min-nodes": "2", "trimtab.dev/max-nodes": "4"})
    built = build(job, target())
    policy = built.spec.elastic_policy
    assert counts(built) == {"Worker": 4}
    assert (policy.min_replicas, policy.max_replicas, policy.max_restarts) == (2, 4, 3)


@pytest.mark.parametrize(
    ("job", "spec", "expected"),
    [
        ({}, {}, ("OnFailure", 6)),
        ({"backoffLimit": 0}, {}, ("Never", None)),
        ({"backoffLimit": 0}, {"failurePolicy": {"maxRestarts": 3}}, ("OnFailure", 3)),
    ],
)
def test_retries_become_restarts_of_the_container(job, spec, expected):
    built = build(train_job(), target(node(job=job), **spec)).spec
    assert (
        built.replica_specs["Master"].restart_policy,
        built.run_policy.backoff_limit,
    ) == expected


def test_an_initializer_becomes_an_init_container():
    shared = {"volumes": [{"name": "workspace", "emptyDir": {}}]}
    fetch = replicated("model-initializer", ancestor="model-initializer", pod=shared)
    job = train_job(initializer={"model": {"storageUri": "hf://a/b"}})
    pod = build(job, target(fetch, node(pod=shared))).spec.replica_specs["Master"].template.spec
    assert [each.env[0].value for each in pod.init_containers] == ["hf://a/b"]
    assert [each.name for each in pod.volumes] == ["workspace"]


@pytest.mark.parametrize(
    ("job", "template", "message"),
    [
        (train_job(), target(policy={"jax": {}}), "spec.mlPolicy.torch: a PyTorchJob needs it"),
        (train_job(), target(node(), replicated("b")), r"replicatedJobs\[1\]: a PyTorchJob has"),
        (train_job(), target(volumeClaimPolicies=[{}]), "volumeClaimPolicies: a PyTorchJob has"),
        (train_job("a" * 53), target(), "metadata.name: is 1 too long"),
    ],
)
def test_what_a_pytorchjob_cannot_express_is_refused(job, template, message):
    with pytest.raises(InvalidTrainJob, match=message):
        build(job, template)
