import pytest

from tests.training import build, node, pod_of, pod_patch, replicated, runtime, train_job
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap
from trimtab.plugins.training.jobset import JobSetTarget
from trimtab.runtimes import Framework, InvalidTrainJob, RuntimeRegistry
from trimtab.runtimes.stock import stock_runtimes


class Hostfile:
    policies = ("mlPolicy.mpi",)
    owns = (ConfigMap,)

    def enforce_ml_policy(self, info):
        info.pod_set("trainer").count = 2

    def build(self, info):
        hosts = " ".join(info.pod_set("trainer").endpoints)
        return [ConfigMap(metadata=ObjectMeta(name="hosts"), data={"hosts": hosts})]


def test_a_third_partys_plugin_takes_part_in_each_phase_that_it_fits():
    registry, job = RuntimeRegistry(Framework([Hostfile(), JobSetTarget()])), train_job()
    template = runtime(policy={"mpi": {}})
    hosts, _ = registry.find(job.spec.runtime_ref).new_objects(job, template)
    assert hosts.data == {"hosts": "job-node-0-0.job job-node-0-1.job"}
    assert registry.framework.components == [ConfigMap]


def test_a_policy_that_no_plugin_implements_is_refused():
    registry, job = RuntimeRegistry(Framework([JobSetTarget()])), train_job()
    template = runtime(policy={"jax": {}}, gang={"volcano": {}})
    with pytest.raises(
        InvalidTrainJob, match=r"implements .*mlPolicy.jax; .*podGroupPolicy.volcano"
    ):
        registry.find(job.spec.runtime_ref).new_objects(job, template)


@pytest.mark.parametrize("stock", stock_runtimes(), ids=lambda each: each.name)
def test_each_stock_runtime_builds(stock):
    job = train_job(runtimeRef={"name": stock.name}, trainer={"command": ["run"], "numNodes": 2})
    commands = [
        e.template.spec.template.spec.containers[0].command
        for e in build(job, stock).spec.replicated_jobs
    ]
    assert [each[-1] for each in commands].count("run") == 1


@pytest.mark.parametrize("plugins", [[object()], [JobSetTarget(), JobSetTarget()]])
def test_a_plugin_that_cannot_work_is_refused(plugins):
    with pytest.raises(TypeError):
        Framework(plugins)


def test_a_build_changes_neither_job_nor_runtime():
    job = train_job(
        trainer={"env": [{"name": "A"}]}, runtimePatches=[pod_patch({"tolerations": []})]
    )
    template = runtime(policy={"torch": {}})
    before = job.to_dict(), template.to_dict()
    build(job, template)
    assert (job.to_dict(), template.to_dict()) == before


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (runtime(annotations={"trimtab.dev/target": "Job"}), "'Job' is none of JobSet, PyTorchJob"),
        (runtime(annotations={"trimtab.dev/start-sshd": "yes"}), 'must be "true" or "false"'),
        (runtime(node(), replicated("a", replicas=2**30)), "at most 100000 pods"),
        (runtime(node(replicas=2)), r"replicatedJobs\[0\].replicas: must be 1"),
        (runtime(replicated("a", ancestor="trainer")), "needs a container named 'node'"),
        (runtime(node(), node() | {"name": "b"}), "an earlier job is the trainer"),
        (
            runtime(node(dependsOn=[{"name": "x", "status": "Ready"}])),
            r"TrainingRuntime runtime: spec.template.spec.replicatedJobs\[0\].dependsOn",
        ),
    ],
)
def test_a_runtime_that_cannot_work_is_named(template, message):
    with pytest.raises(InvalidTrainJob, match=message):
        build(train_job(), template)


def test_a_name_must_leave_room_for_the_pods_names():
    assert build(train_job("a" * 48), runtime())
    with pytest.raises(InvalidTrainJob, match=r"^metadata\.name: is 1 too long"):
        build(train_job("a" * 49), runtime())


def test_patches_merge_in_order():
    pod = {
        "nodeSelector": {"zone": "a", "disk": "ssd"},
        "tolerations": [{"key": "old"}],
        "volumes": [{"name": "data", "emptyDir": {}}, {"name": "kept", "emptyDir": {}}],
    }
    mounts = [{"name": "data", "mountPath": "/data", "readOnly": True}]
    first = {
        "nodeSelector": {"zone": "b"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "rows"}}],
        "containers": [{"name": "node", "volumeMounts": [{"name": "kept", "mountPath": "/data"}]}],
    }
    second = {"nodeSelector": {"zone": "c"}, "tolerations": [{"key": "new"}]}
    job = train_job(runtimePatches=[pod_patch(first), pod_patch(second, manager="b")])
    built = pod_of(build(job, runtime(node(pod=pod, container={"volumeMounts": mounts})))).to_dict()
    assert built["nodeSelector"] == {"zone": "c", "disk": "ssd"}
    assert built["tolerations"] == [{"key": "new"}]
    assert built["volumes"] == [*first["volumes"], {"name": "kept", "emptyDir": {}}]
    assert built["containers"][0]["volumeMounts"] == [mounts[0] | {"name": "kept"}]


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (pod_patch({}, job="nod"), "no replicated job 'nod'"),
        (pod_patch({"containers": [{"name": "nod"}]}), "no 'nod' among its containers"),
        (pod_patch({"initContainers": [{"name": "node"}]}), "among its initContainers"),
        (pod_patch({"containers": [{"name": "node", "env": [{"name": "A"}]}]}), "spec.trainer"),
    ],
)
def test_a_patch_that_misses_is_refused(patch, message):
    with pytest.raises(InvalidTrainJob, match=rf"spec.runtimePatches\[0\]: .*{message}"):
        build(train_job(runtimePatches=[patch]), runtime())
