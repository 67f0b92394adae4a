import base64
import json
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tasks import SETTINGS, SMALLEST, planned, task, workload
from tests.training import env_of, pod_of
from trimtab.apis import Quantity
from trimtab.apis.flyte.message import Message
from trimtab.apis.jobset import validation
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.scalars import literal
from trimtab.controller import TerminalError
from trimtab.features.task.settings import Settings
from trimtab.local.kubelet.environment import expand
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.plugins.tasks import Attempt
from trimtab.plugins.tasks.plugin import _plugin

OPERATORS = ("ray", "dask", "spark")
C10D = {"runtime": {"torchrun": {"rdzvBackend": "C10D", "maxRestarts": 2}}}
TRICKY = ["it's", '"$HOME" `id`', "a;b", "*", "", "$(NNODES)"]
TWO_CPUS = {"limits": [{"name": "CPU", "value": "1500m"}, {"name": "MEMORY", "value": "1Gi"}]}
seeded = settings(max_examples=60, derandomize=True, deadline=None)


def refusal(job, settings=SETTINGS):
    with pytest.raises(TerminalError) as raised:
        planned(job, settings=settings)
    return str(raised.value)


def warnings(job, *operators):
    return " ".join(planned(job, *operators)[1])


def ray(*groups, head=None, **custom):
    cluster = {"workerGroupSpec": list(groups), "headGroupSpec": head} | custom.pop("cluster", {})
    return task("ray", {"rayCluster": cluster, **custom})


@pytest.mark.parametrize("type", SMALLEST)
def test_the_smallest_task_of_each_type_needs_no_warning_and_is_left_unchanged(type):
    job = task(type)
    before = job.to_dict()
    for operators in ((), OPERATORS):
        made, found = planned(job, *operators)
        assert (found, job.to_dict()) == ([], before)
        if isinstance(made.workload, JobSet):
            assert list(validation.problems(made.workload)) == []


@pytest.mark.parametrize(
    ("job", "paths"),
    [
        (task("sql"), ["spec.type"]),
        (task("mpi", typeVersion=2), ["spec.typeVersion"]),
        (
            task(custom={"replicas": 0, "nprocPerNode": "x", "interconnect": 9}, template=None),
            ["custom.nprocPerNode", "custom.interconnect", "custom.replicas", "spec.template"],
        ),
        (task(custom={"ttlSecondsAfterFinished": 2**31}), ["custom.ttlSecondsAfterFinished"]),
        (task(container={"image": ""}), ["containers[0].image"]),
        (task(metadata={"annotations": {"trimtab.dev/min-nodes": "1"}}), ["min-nodes]"]),
        (
            task("pytorch", {"workerReplicas": {"replicas": 2, "common": {}}}, typeVersion=1),
            ["common.replicas"],
        ),
        (task("pytorch", {"elasticConfig": {"minReplicas": 2}}), ["elasticConfig.minReplicas"]),
        (task("tensorflow", {"chief_replicas": 2}), ["chiefReplicas"]),
        (ray({"groupName": "a"}, {"groupName": "a"}), ["workerGroupSpec[1].groupName"]),
        (ray(head={"rayStartParams": {"a b": "c", "port": "x"}}), ["Params", "Params.port"]),
        (ray(runtimeEnvYaml="a: ["), ["runtimeEnvYaml"]),
        (ray(runtimeEnv="no base64"), ["runtimeEnv"]),
        (task("ray", container={"args": []}), ["command"]),
        (task("dask", {"workers": {"resources": {"limits": [{"value": "x"}]}}}), ["value", "name"]),
        (task("spark", {"mainApplicationFile": ""}), ["mainApplicationFile"]),
        (task("spark", {"sparkConf": {"spark.executor.memory": "1Gi"}}), ["executor.memory"]),
        (task("databricks", {"databricksConf": {"run_name": "a"}}), ["databricksConf"]),
        (task("presto", {"statement": " ", "catalog": "a\nb"}), ["statement", "catalog"]),
        (task("hive", {"query": None}), ["custom.query"]),
    ],
)
def test_a_refusal_names_every_wrong_field(job, paths):
    named = [
        each.split(": ")[0]
        for each in refusal(job).split("; ")
        if each.startswith(("spec", "meta"))
    ]
    assert len(named) == len(paths), named
    assert all(name.endswith(path) for name, path in zip(named, paths, strict=True)), named


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from([0.5, "", "1", "a", "CPU"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "name"]), inner)
    ),
    max_leaves=3,
)


def almost(model):
    """Has the model's fields, with any values."""
    fields = {}
    for field in model.model_fields.values():
        kinds = getattr(field.annotation, "__args__", ())
        inner = [almost(e) for e in kinds if isinstance(e, type) and issubclass(e, Message)]
        is_list = getattr(field.annotation, "__origin__", None) is list
        nested = [st.lists(each, max_size=2) if is_list else each for each in inner]
        fields[field.alias] = st.one_of(*nested, ANY_JSON)
    return st.fixed_dictionaries({}, optional=fields)


@pytest.mark.parametrize("type", SMALLEST)
@settings(seeded, max_examples=25)
@given(data=st.data())
def test_any_spec_is_built_or_refused_by_a_fields_path(type, data):
    models = _plugin(type).spec
    version = data.draw(st.sampled_from([0, 1]))
    custom = data.draw(almost(models[version] if isinstance(models, dict) else models))
    try:
        planned(
            task(type, custom, typeVersion=version), *data.draw(st.sampled_from([(), OPERATORS]))
        )
    except TerminalError as error:
        assert str(error).startswith("spec.")


@pytest.mark.parametrize("type", ["clustered-task", "mpi", "ray", "dask", "spark"])
@pytest.mark.parametrize("name", ["a" * 39, "a" * 253, "1.b", "a" * 29 + "-" * 20 + "b"])
def test_any_name_leaves_room_for_the_names_made_from_it(type, name):
    """Pitfall 1."""
    job = task(
        type, {"replicas": 100_000} if type == "clustered-task" else {}, metadata={"name": name}
    )
    made = workload(job)
    assert list(validation.problems(new_objects(made)[1] if type == "mpi" else made)) == []
    names = {Attempt(task=job, number=number).name for number in (1, 2, 1000)}
    assert len(names | {made.name, workload(task(metadata={"name": name[:-1] + "c"})).name}) == 4
    assert max(map(len, [*made.metadata.labels.values(), *names])) <= 63


def test_a_misspelled_field_and_a_placeholder_are_told_of():
    arguments = ["{{ .namespace }}", "{{.Inputs.x}}"]
    job = task(custom={"failurePolicy": {"maxRestart": 1}}, container={"args": arguments})
    assert pod_of(workload(job)).containers[0].args == ["default", "{{.Inputs.x}}"]
    assert "spec.custom.failurePolicy.maxRestart: unknown field" in warnings(job)
    assert "args: a Task has no inputs" in warnings(job)


@seeded
@given(st.text("$()A "))
def test_literal_text_survives_the_kubelet(text):
    assert expand(literal(text), {"A": "expanded"}) == text


def test_a_clustered_task_serves_flytes_launcher_and_plain_torchrun():
    own = [{"name": "RDZV_BACKEND", "value": "static"}, {"name": "SIZE", "value": "$(NNODES)"}]
    made = workload(task(custom={"ttlSecondsAfterFinished": 0}, container={"env": own}))
    [replicated], variables = made.spec.replicated_jobs, env_of(made)
    job = replicated.template.spec
    assert (replicated.name, job.completions, job.parallelism, job.backoff_limit) == (
        "workers",
        2,
        2,
        0,
    )
    assert (made.spec.ttl_seconds_after_finished, made.spec.failure_policy) == (0, None)
    assert (
        variables.items()
        >= {
            "NNODES": "2",
            "NPROC_PER_NODE": "1",
            "RDZV_BACKEND": "static",
            "JOBSET_NAME": "metadata.labels['jobset.sigs.k8s.io/jobset-name']",
            "JOBSET_RESTART_ATTEMPT": "metadata.annotations['jobset.sigs.k8s.io/restart-attempt']",
            "POD_NAMESPACE": "metadata.namespace",
            "PET_NNODES": "2",
            "PET_RDZV_ENDPOINT": "task-0-workers-0-0.task-0:29500",
        }.items()
    )
    assert list(variables)[-1] == "SIZE"
    assert pod_of(made).containers[0].args == ["python", "train.py"]


def test_c10d_waits_for_rank_0_and_may_be_elastic():
    """Pitfall 9."""
    made = workload(task(custom=C10D))
    assert (env_of(made)["PET_NNODES"], env_of(made)["PET_MAX_RESTARTS"]) == ("2:2", "2")
    assert "read_timeout=900" in env_of(made)["PET_RDZV_CONF"]
    assert pod_of(made).init_containers[0].command[-1] == "task-0-workers-0-0.task-0"
    made = workload(task(custom=C10D, metadata={"annotations": {"trimtab.dev/min-nodes": "1"}}))
    job = made.spec.replicated_jobs[0].template.spec
    assert (env_of(made)["PET_NNODES"], env_of(made)["NNODES"], job.backoff_limit) == (
        "1:2",
        "2",
        None,
    )


@pytest.mark.parametrize(
    ("interconnect", "device", "variable"),
    [
        ("EFA", "vpc.amazonaws.com/efa", "FI_PROVIDER"),
        ("INFINIBAND", "rdma/ib", "NCCL_IB_DISABLE"),
        (3, "rdma/roce", "NCCL_IB_GID_INDEX"),
    ],
)
def test_an_interconnect_brings_its_device_capability_and_variables(interconnect, device, variable):
    own = {"env": [{"name": "NCCL_IB_HCA", "value": "mine"}]}
    own["resources"] = {"limits": {"rdma/ib": 4}}
    made = workload(task(custom={"interconnect": interconnect}, container=own))
    main = pod_of(made).containers[0]
    assert main.resources.requests == {device: Quantity(4 if device == "rdma/ib" else 1)}
    assert main.security_context.capabilities.add == ["IPC_LOCK"]
    assert (variable in env_of(made), env_of(made)["NCCL_IB_HCA"]) == (True, "mine")


def test_common_wins_whole_over_a_roles_deprecated_fields():
    old = {"replicas": 5, "image": "old", "resources": TWO_CPUS}
    common = {"replicas": 2, "restartPolicy": "RESTART_POLICY_ON_FAILURE"}
    policy = {"cleanPodPolicy": 2, "backoffLimit": 3}
    custom = {
        "workerReplicas": old | {"common": common},
        "masterReplicas": old,
        "runPolicy": policy,
    }
    spec = workload(task("pytorch", custom, typeVersion=1)).spec
    master, worker = spec.replica_specs["Master"], spec.replica_specs["Worker"]
    assert (master.replicas, worker.replicas, worker.restart_policy) == (1, 2, "OnFailure")
    found = [each.template.spec.containers[0] for each in (master, worker)]
    assert [(e.name, e.image, len(e.resources.limits)) for e in found] == [
        ("pytorch", "old", 2),
        ("pytorch", "example.com/image", 0),
    ]
    assert spec.run_policy.to_dict() == {"cleanPodPolicy": "All", "backoffLimit": 3}


def test_an_elastic_task_has_no_master_and_keeps_its_processes():
    """Pitfall 11."""
    made = workload(task("pytorch", {"workers": 2, "elasticConfig": {"nprocPerNode": 4}}))
    assert list(made.spec.replica_specs) == ["Worker"]
    variables = env_of(new_objects(made)[1])
    assert (variables["PET_NPROC_PER_NODE"], variables["PET_NNODES"]) == ("4", "2:2")


def test_tensorflow_lists_its_evaluator_and_drops_empty_roles():
    """Pitfall 13."""
    made = workload(task("tensorflow", {"psReplicas": 2, "evaluatorReplicas": 1}))
    cluster = json.loads(env_of(new_objects(made)[1])["TF_CONFIG"])["cluster"]
    assert {role: len(hosts) for role, hosts in cluster.items()} == {
        "worker": 1,
        "ps": 2,
        "evaluator": 1,
    }


@pytest.mark.parametrize(
    ("job", "slots"),
    [
        (task("mpi"), 1),
        (task("mpi", {"workerReplicas": {"replicas": 1}, "slots": 4}, typeVersion=1), 4),
    ],
)
def test_mpi_has_its_slots_and_a_launcher_that_waits_for_idle_workers(job, slots):
    """Pitfall 12."""
    made = workload(job)
    [worker] = made.spec.replica_specs["Worker"].template.spec.containers
    assert (made.spec.slots_per_worker, worker.command, worker.args) == (slots, [], [])
    components, jobset = new_objects(made)
    assert pod_of(jobset).init_containers[0].command[-1] == "task-0-worker-0"
    assert "task-0-launcher" in [each.name for each in components if each.kind == "Service"]


@pytest.mark.parametrize(
    ("given", "counts"),
    [
        ({}, (1, 1, 2**31 - 1)),
        ({"replicas": 5, "minReplicas": 7, "maxReplicas": 2}, (5, 5, 5)),
        ({"replicas": 0, "maxReplicas": 3}, (0, 0, 3)),
    ],
)
def test_rays_groups_have_the_documented_defaults(given, counts):
    [group] = workload(
        ray({"groupName": "a"} | given), "ray"
    ).spec.ray_cluster_spec.worker_group_specs
    assert (group.replicas, group.min_replicas, group.max_replicas) == counts


def test_a_ray_job_is_shut_down_only_as_it_asks():
    def shutdown(**custom):
        spec = workload(ray(**custom), "ray").spec
        return spec.shutdown_after_job_finishes, spec.ttl_seconds_after_finished

    assert shutdown() == (False, 0)
    assert shutdown(shutdownAfterJobFinishes=True) == (True, 0)
    assert shutdown(ttlSecondsAfterFinished=60) == (True, 60)


@seeded
@given(
    st.lists(st.sampled_from([*TRICKY, "a b", "it's b;*", "--x=1", "a\\ b", "a\nb"]), max_size=2)
)
def test_kuberays_shells_leave_the_arguments_as_they_are(words):
    spec = workload(task("ray", container={"args": ["echo", *words]}), "ray").spec
    command = spec.entrypoint
    if spec.submission_mode == "K8sJobMode":
        # The submitter's shell splits it, and `ray job submit` joins it like this.
        command = subprocess.list2cmdline(shlex.split(command))
    printer = r'echo() { for word; do printf "%s\0" "$word"; done; }; '
    assert (
        subprocess.check_output(["sh", "-c", printer + command], text=True).split("\0")[:-1]
        == words
    )


def test_rays_parameters_are_text_with_or_without_kuberay():
    parameters = {"resources": "'{\"a\": 1}'", "temp-dir": "/$(x) y", "no-monitor": "true"}
    job = ray(head={"rayStartParams": parameters | {"disable-usage-stats": "false"}})
    theirs = workload(job, "ray").spec.ray_cluster_spec.head_group_spec.ray_start_params
    assert [shlex.split(theirs[k]) for k in ("resources", "temp-dir")] == [
        ['{"a": 1}'],
        ["/$(x) y"],
    ]
    flags = {expand(each, {"x": "?"}) for each in pod_of(workload(job)).containers[0].args}
    assert flags >= {'--resources={"a": 1}', "--temp-dir=/$(x) y", "--no-monitor", "--head"}
    assert "--disable-usage-stats" not in flags


def test_rays_runtime_env_is_the_yaml_or_else_the_deprecated_field():
    old = base64.b64encode(b'{"pip": ["old"]}').decode()
    assert "old" in workload(ray(runtimeEnv=old), "ray").spec.runtime_env_yaml
    both = ray(runtimeEnv=old, runtimeEnvYaml="pip: [new]")
    assert workload(both, "ray").spec.runtime_env_yaml == "pip: [new]"
    assert env_of(workload(both), -1)["JOB_RUNTIME_ENV"] == '{"pip": ["new"]}'


def test_a_groups_pod_and_extended_resources_are_laid_over_the_template():
    own = {"name": "ray-worker", "resources": {"limits": {"nvidia.com/gpu": 2.0}}}
    pod = {
        "metadata": {"labels": {"a": "b", "trimtab.dev/role": "x"}},
        "podSpec": {"containers": [own]},
    }
    gpu = {"device": "mi300", "deviceClass": "AMD_GPU", "unpartitioned": True}
    more = {"gpuAccelerator": gpu, "sharedMemory": {"sizeLimit": "1Gi"}}
    made = workload(ray({"groupName": "a", "k8sPod": pod, "extendedResources": more}))
    template = made.spec.replicated_jobs[1].template.spec.template
    [main], [volume] = template.spec.containers, template.spec.volumes
    assert template.metadata.labels.items() >= {"a": "b", "trimtab.dev/role": "group0"}.items()
    assert (main.image, main.resources.limits) == (
        "example.com/image",
        {"amd.com/gpu": Quantity(2)},
    )
    assert template.spec.node_selector == {"k8s.amazonaws.com/accelerator": "mi300"}
    assert "DoesNotExist" in str(template.spec.affinity)
    assert (volume.empty_dir.size_limit, main.volume_mounts[0].mount_path) == (
        Quantity("1Gi"),
        "/dev/shm",
    )


def test_what_needs_an_operator_is_reported_only_without_it():
    scaling = ray(cluster={"enableAutoscaling": True, "autoscalerOptions": {"upscalingMode": 3}})
    conf = {"spark.dynamicAllocation.enabled": True, "spark.kubernetes.driver.label.a": "b"}
    dynamic = task("spark", {"sparkConf": conf})
    assert "enableAutoscaling: autoscaling needs KubeRay" in warnings(scaling)
    assert warnings(dynamic).count("needs the Spark operator") == 2
    assert warnings(scaling, "ray") == warnings(dynamic, "spark") == ""
    cluster = workload(scaling, "ray").spec.ray_cluster_spec
    assert (cluster.enable_in_tree_autoscaling, cluster.autoscaler_options.upscaling_mode) == (
        True,
        "Conservative",
    )


def test_dasks_workers_are_sized_by_their_limits():
    job = task("dask", {"workers": {"numberOfWorkers": 3, "image": "own", "resources": TWO_CPUS}})
    cluster = workload(job, "dask").spec.cluster.spec
    [worker], [scheduler] = cluster.worker.spec.containers, cluster.scheduler.spec.containers
    assert worker.args[-4:] == ["--nthreads", "2", "--memory-limit", str(2**30)]
    assert (cluster.worker.replicas, worker.image, scheduler.image) == (
        3,
        "own",
        "example.com/image",
    )
    assert workload(job).spec.success_policy.target_replicated_jobs == ["runner"]


def test_spark_takes_a_main_class_alone_and_its_role_pods_metadata():
    pod = {"metadata": {"labels": {"a": "b"}}, "podSpec": {"nodeSelector": {"c": "d"}}}
    job = task("spark", {"mainApplicationFile": "", "mainClass": "a.Main", "driverPod": pod})
    spec = workload(job, "spark").spec
    assert (spec.type, spec.main_application_file, spec.main_class) == (
        "Java",
        "spark-internal",
        "a.Main",
    )
    assert (spec.driver.labels["a"], spec.driver.node_selector, spec.executor.node_selector) == (
        "b",
        {"c": "d"},
        {},
    )
    assert pod_of(workload(job), -1).containers[0].args[-5:-2] == [
        "--class",
        "a.Main",
        "spark-internal",
    ]


def test_spark_applies_the_containers_resources_or_says_that_it_does_not():
    """Pitfall 14."""
    resources = {"resources": {"limits": {"cpu": "1500m", "memory": "1400Mi", "nvidia.com/gpu": 1}}}
    job = task("spark", {"sparkConf": {"spark.driver.cores": "4"}}, container=resources)
    spec = workload(job, "spark").spec
    assert (spec.executor.cores, spec.executor.memory, spec.executor.gpu.quantity) == (
        2,
        "1000m",
        1,
    )
    assert spec.spark_conf["spark.executor.memoryOverhead"] == "400m"
    limits = [
        spec.spark_conf[f"spark.kubernetes.{role}.limit.cores"] for role in ("driver", "executor")
    ]
    assert limits == ["4", "1500m"]
    assert "spark.driver.cores: takes the place of the container's resources" in warnings(
        job, "spark"
    )
    assert pod_of(workload(job), 1).containers[0].resources.limits["memory"] == Quantity("1400Mi")


def test_sparks_settings_reach_spark_submit_as_text():
    custom = {
        "sparkConf": {"spark.a": "$(HOME) `id`"},
        "hadoopConf": {"fs.b": 1},
        "executorPath": "/py",
    }
    words = [
        expand(each, {"HOME": "?"})
        for each in pod_of(workload(task("spark", custom)), -1).containers[0].args
    ]
    assert set(words) >= {"spark.a=$(HOME) `id`", "spark.hadoop.fs.b=1", "spark.pyspark.python=/py"}
    assert words[-3:] == ["/main.py", "python", "train.py"]


@pytest.mark.parametrize(
    ("instance", "host"),
    [
        ("", "https://one.invalid"),
        ("TWO.invalid", "https://two.invalid"),
        ("http://two.invalid/elsewhere?o=1", "https://two.invalid"),
        ("three.invalid", None),
        ("two.invalid.three.invalid", None),
        ("two.invalid@three.invalid", None),
        ("two.invalid:8443", None),
    ],
)
def test_databricks_goes_only_to_a_host_of_the_settings(instance, host):
    job = task("spark", SMALLEST["databricks"] | {"databricksInstance": instance})
    if host:
        assert workload(job).host == host
    else:
        assert refusal(job).startswith("spec.custom.databricksInstance: the manager allows only")


@pytest.mark.parametrize("type", ["databricks", "presto", "hive"])
def test_a_missing_setting_is_named(type):
    assert f"it needs --{type}-" in refusal(task(type), Settings().for_plugins("image"))


def test_an_inline_token_goes_into_nothing_that_is_made():
    kept = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "canary"}}
    for type, operators in (("databricks", ()), ("spark", ()), ("spark", OPERATORS)):
        job = task(type, {"databricksToken": "canary"}, metadata=kept)
        assert "canary" not in repr(planned(job, *operators))
    assert "databricksToken" in warnings(task("databricks", {"databricksToken": "canary"}))


@pytest.mark.parametrize(
    ("job", "endpoint"),
    [
        (task("presto", {"routingGroup": "etl"}), "https://etl.invalid"),
        (task("presto", {"routing_group": "http://other.invalid"}), "http://trino.invalid:8080"),
        (task("hive", {"clusterLabel": "big"}, template=None), "hive://big.invalid/sales"),
        (task("hive", {"clusterLabel": "other", "endpoint": "hive://a"}), "hive://hive.invalid"),
    ],
)
def test_a_query_is_data_for_an_endpoint_of_the_settings(job, endpoint):
    made, _ = planned(job)
    [config], [main] = made.components, made.workload.spec.template.spec.containers
    assert json.loads(config.data["request.json"])["endpoint"] == endpoint
    assert (main.command[:2], main.args, main.image) == (["trimtab", "query"], [], "trimtab:latest")
    assert "SELECT" not in str(made.workload)
