"""What trimtab adds does not break a user's pod, and what the pod asks for is read rightly."""

import pytest

from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task, workload
from tests.training import (
    build,
    build_all,
    env_of,
    jobset,
    node,
    pod_of,
    replicated,
    runtime,
    train_job,
)
from trimtab.apis import Quantity
from trimtab.apis.core.v1 import PodSpec, ResourceRequirements
from trimtab.apis.kubeflow.v1 import MPIJob
from trimtab.controller import TerminalError
from trimtab.features.jobset import children
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.plugins.metrics.collectors import Source, add_sidecar
from trimtab.plugins.resources import gpus, pod_requests
from trimtab.runtimes import InvalidTrainJob

TORCH, AS_PYTORCHJOB = {"torch": {}}, {"trimtab.dev/target": "PyTorchJob"}
GPU = "nvidia.com/gpu"


def values_of(key, tree):
    """All that stands under `key`, anywhere in a wire form."""
    return [each[key] for each in _maps(tree) if key in each]


def pods_in(tree):
    return [each for each in _maps(tree) if "containers" in each]


def _maps(tree):
    if isinstance(tree, dict):
        yield tree
    for each in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(each, dict | list):
            yield from _maps(each)


def variables(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({"nvidia.com/mig-1g.5gb": 1, GPU: 0}, 1),
        ({"amd.com/gpu": 2}, 2),
        ({"gpu.intel.com/xe": 2, "gpu.intel.com/tiles": 4, "gpu.intel.com/millicores": 9}, 2),
        ({"habana.ai/gaudi": 8}, 8),
        ({"google.com/tpu": 4}, 4),
        ({"aws.amazon.com/neuroncore": 2}, 2),
        ({"huawei.com/Ascend910": 8}, 8),
        ({"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-cores": 50}, 1),
        ({"rdma/hca": 1, "vpc.amazonaws.com/efa": 4, "hugepages-2Mi": "1Gi"}, 0),
    ],
)
def test_accelerators_are_counted_whoever_makes_them(limits, count):
    assert gpus(ResourceRequirements.from_dict({"limits": limits})) == count


def test_a_slice_of_a_gpu_gets_one_process():
    job = train_job(
        trainer={"resourcesPerNode": {"limits": {"cpu": 8, "nvidia.com/mig-1g.5gb": 1}}}
    )
    assert env_of(build(job, runtime(policy=TORCH)))["PET_NPROC_PER_NODE"] == "1"


def test_a_limit_stands_for_a_missing_request():
    main = {"name": "a", "resources": {"limits": {"cpu": 4, GPU: 1}, "requests": {"cpu": 2}}}
    first = {"name": "b", "resources": {"limits": {"memory": "1Gi"}}}
    pod = PodSpec.from_dict({"containers": [main], "initContainers": [first]})
    assert pod_requests(pod) == {"cpu": Quantity(2), "memory": Quantity("1Gi"), GPU: Quantity(1)}


@pytest.mark.parametrize(
    ("given", "asked", "merged"),
    [
        ({"limits": {GPU: "4"}}, {"limits": {"cpu": "2"}}, {"limits": {GPU: "4", "cpu": "2"}}),
        ({"limits": {GPU: "4"}}, {"limits": {GPU: "0"}}, {"limits": {GPU: "0"}}),
        (
            {"limits": {"cpu": "1"}, "requests": {"memory": "8Gi", GPU: "1"}},
            {"requests": {"cpu": "2"}, "limits": {"memory": "1Gi", GPU: "2"}},
            dict.fromkeys(("limits", "requests"), {"cpu": "2", "memory": "1Gi", GPU: "2"}),  # noqa: RUF024
        ),
    ],
)
def test_a_jobs_resources_are_merged_into_what_the_server_takes(given, asked, merged):
    job = train_job(trainer={"resourcesPerNode": asked})
    built = build(job, runtime(node(container={"resources": given})))
    assert pod_of(built).containers[0].resources.to_dict() == merged


def test_a_job_that_asks_only_for_memory_has_its_runtimes_gpus_in_its_processes_and_its_gang():
    given = node(container={"resources": {"limits": {GPU: 4}}})
    job = train_job(trainer={"numNodes": 2, "resourcesPerNode": {"limits": {"memory": "1Gi"}}})
    gang, made = build_all(job, runtime(given, policy=TORCH, gang={"coscheduling": {}}))
    assert env_of(made)["PET_NPROC_PER_NODE"] == "auto"
    assert gang.spec.min_resources == {GPU: Quantity(8), "memory": Quantity("2Gi")}


def test_the_named_containers_get_torchs_variables():
    def injecting(name):
        policy = {
            "torch": {"envInjection": {"targets": [{"jobName": "node", "containerNames": [name]}]}}
        }
        first = [{"name": each, "image": "image"} for each in ("check", "other")]
        return build(train_job(), runtime(node(pod={"initContainers": first}), policy=policy))

    pod = pod_of(injecting("check"))
    assert [each.env for each in pod.init_containers] == [pod.containers[0].env, []]
    with pytest.raises(
        InvalidTrainJob, match="envInjection: the job 'node' has no container 'gone'"
    ):
        injecting("gone")


@pytest.mark.parametrize(("policy", "field"), [({"numNodes": 3}, "numNodes"), (TORCH, "torch")])
def test_a_policy_that_needs_a_trainer_names_the_label(policy, field):
    with pytest.raises(InvalidTrainJob, match=f"mlPolicy.{field}: needs a job that is labelled"):
        build(train_job(), runtime(replicated("node"), policy=policy))


def test_a_runtime_with_no_trainer_that_loses_nothing_is_taken():
    three = runtime(replicated("node", job={"parallelism": 3}), policy={"numNodes": 3})
    assert build(train_job(), three).spec.replicated_jobs[0].template.spec.completions == 3
    own = runtime(replicated("launcher"), replicated("worker", replicas=2), policy={"mpi": {}})
    assert [each.kind for each in build_all(train_job(), own)] == ["Secret", "ConfigMap", "JobSet"]
    launcher = replicated("launcher", container={"name": "node"})
    built = build(
        train_job(), runtime(launcher, replicated("node"), policy={"mpi": {}, "numNodes": 3})
    )
    assert [each.template.spec.completions for each in built.spec.replicated_jobs] == [1, 3]


def test_an_elastic_jobs_pods_start_once_the_rendezvous_has_its_name():
    job = train_job(annotations={"trimtab.dev/max-nodes": "2"})
    built = build(job, runtime(policy=TORCH))
    [waiter] = pod_of(built).init_containers
    assert env_of(built)["PET_RDZV_ENDPOINT"] == f"{waiter.command[-1]}:29500"


def on_the_host(pod):
    plain = jobset(replicated("a", pod=pod))
    yield children.job(plain, plain.spec.replicated_jobs[0], 0)
    yield new_objects(
        kubeflow_job(MPIJob, {"Launcher": role(pod=pod), "Worker": role(1, pod=pod)})
    )[1]
    for annotations in (None, AS_PYTORCHJOB):
        yield build(train_job(), runtime(node(pod=pod), policy=TORCH, annotations=annotations))
    for type in ("clustered-task", "pytorch", "ray", "dask", "spark"):
        yield workload(task(type, pod=pod))


@pytest.mark.parametrize(("own", "wanted"), [(None, "ClusterFirstWithHostNet"), ("Default",) * 2])
def test_pods_on_the_hosts_network_can_find_their_peers(own, wanted):
    for made in on_the_host({"hostNetwork": True, "dnsPolicy": own}):
        assert {each.get("dnsPolicy") for each in pods_in(made.to_dict())} == {wanted}, made.kind


@pytest.mark.parametrize("type", ["pytorch", "tensorflow", "mpi", "ray", "dask", "spark", "node"])
def test_what_names_a_container_follows_its_new_name(type):
    limit = {"containerName": "node", "resource": "limits.cpu"}
    main = {"name": "node", "env": [{"name": "CPUS", "valueFrom": {"resourceFieldRef": limit}}]}
    files = {"downwardAPI": {"items": [{"path": "cpus", "resourceFieldRef": limit}]}}
    pod = {"volumes": [{"name": "a", **files}, {"name": "b", "projected": {"sources": [files]}}]}
    if type == "node":
        template = runtime(node(container=main, pod=pod), policy=TORCH, annotations=AS_PYTORCHJOB)
        made = build(train_job(), template)
    else:
        made = workload(task(type, container=main, pod=pod))
    pods = pods_in(made.to_dict())
    assert any(each["containers"][0]["name"] != "node" for each in pods)
    for each in pods:
        named = [reference["containerName"] for reference in values_of("resourceFieldRef", each)]
        assert named == [each["containers"][0]["name"]] * 3


def test_the_collector_gets_the_variables_of_its_mount_and_no_others():
    main = variables(PYTHONPATH="/x", POD="a", RUN="$(POD)-$(TEAM)", LATER="b")
    main["volumeMounts"] = [{"name": "out", "mountPath": "/out", "subPathExpr": "$(RUN)/logs"}]
    main["envFrom"], pod = [{"configMapRef": {"name": "team"}}], {}
    add_sidecar(pod, main, Source(version=1, format="TEXT", names=[], path="/out/log"), "image")
    [sidecar] = pod["initContainers"]
    assert (sidecar["env"], sidecar["envFrom"]) == (main["env"][1:3], main["envFrom"])


def spark(*operators, container=None, **conf):
    conf = {f"spark.{key.replace('_', '.')}": value for key, value in conf.items()}
    return workload(task("spark", {"sparkConf": conf}, container=container), *operators)


OFF_HEAP = {"memory_offHeap_enabled": "true", "memory_offHeap_size": "5G"}


@pytest.mark.parametrize(
    ("conf", "gibibytes"),
    [
        ({}, 14),
        (OFF_HEAP, 19),
        (OFF_HEAP | {"memory_offHeap_size": str(2**30)}, 15),
        ({"memory_offHeap_size": "5G"}, 14),
        ({"executor_pyspark_memory": "2g", "executor_memoryOverheadFactor": "0.1"}, 13),
    ],
)
def test_an_executors_pod_has_all_that_spark_reckons(conf, gibibytes):
    pods = pods_in(spark(executor_memory="10G", **conf).to_dict())
    [main] = [e["containers"][0] for e in pods if e["containers"][0]["name"].endswith("executor")]
    assert Quantity(main["resources"]["limits"]["memory"]) == Quantity(f"{gibibytes}Gi")


def test_memory_off_the_heap_comes_out_of_the_containers_limit():
    limit = {"resources": {"limits": {"memory": "19Gi"}}}
    conf = spark("spark", container=limit, **OFF_HEAP).spec.spark_conf
    sizes = [int(conf[f"spark.executor.{each}"][:-1]) for each in ("memory", "memoryOverhead")]
    assert sum(sizes) == 14 * 1024


@pytest.mark.parametrize(
    ("conf", "instances"),
    [
        ({"dynamicAllocation_minExecutors": "0"}, None),
        ({"executor_instances": "0"}, None),
        ({"dynamicAllocation_initialExecutors": "3", "executor_instances": "2"}, 3),
    ],
)
def test_dynamic_allocation_starts_from_what_it_is_told(conf, instances):
    assert (
        spark("spark", dynamicAllocation_enabled="true", **conf).spec.executor.instances
        == instances
    )
    standalone = spark(dynamicAllocation_enabled="true", **conf)
    assert max(values_of("parallelism", standalone.to_dict())) == (instances or 1)


def test_no_executor_for_good_is_refused():
    with pytest.raises(TerminalError, match="instances: must be a number from 1, unless"):
        spark(executor_instances="0")


def test_kuberays_submitter_runs_where_and_as_whom_the_head_does():
    pod = {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "b"}], "serviceAccountName": "c"}
    job = workload(task("ray", pod=pod, metadata={"labels": {"team": "d"}}), "ray")
    submitter = job.spec.submitter_pod_template
    assert pod.items() <= submitter.spec.to_dict().items()
    assert submitter.metadata.labels == {"team": "d"}
