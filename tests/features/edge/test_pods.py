"""What workers become. It needs no cluster."""

import json

import pytest

from tests.features.edge import objects
from tests.features.edge.objects import script, variables, worker
from trimtab.apis import yaml_text
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.federated import plan as federated
from trimtab.features.incremental import plan as incremental
from trimtab.features.joint_inference.children import children
from trimtab.local.kubelet.environment import expand
from trimtab.ops.render import render

SETTINGS = EdgeSettings()
IN_S3 = {"url": "s3://bucket/set.txt", "credentialName": "reader"}


def train_pod(inputs=(), settings=SETTINGS, **changes):
    job = objects.incremental(**changes)
    plan = incremental.Plan(job, [*inputs, *objects.incremental_inputs()], settings)
    plan.check_workers()
    return plan.train_job(Tokens(job)).spec.template.spec


def joint_children(name="service", **changes):
    service = objects.joint(name, **changes)
    return children(service, objects.joint_inputs(), SETTINGS, Tokens(service))


def test_a_workers_output_is_unbuffered_and_it_may_write_as_any_user():
    own = {"securityContext": {"runAsUser": 7, "supplementalGroups": [8]}}
    pod = train_pod(trainSpec=worker(**own))
    assert variables(pod.containers[0])["PYTHONUNBUFFERED"] == "1"
    assert pod.security_context.to_dict() == {"runAsUser": 7, "supplementalGroups": [8, 65532]}


def test_a_worker_spec_becomes_a_pod_and_its_text_stays_text():
    parameters = [{"key": "batch_size", "value": "$(WORKER_TOKEN) $$"}, {"key": "a=b", "value": ""}]
    pod = train_pod(trainSpec=script(parameters=parameters, scriptBootFile="-c"))
    [container] = pod.containers
    assert (container.image, container.working_dir) == ("tensorflow/tensorflow:1.15", "/home/work")
    assert container.command + container.args == ["python", "--", "-c"]
    assert pod.volumes[0].host_path.path == "/data/code"
    seen = {e.name: expand(e.value, {"WORKER_TOKEN": "leak"}) for e in container.env if e.value}
    assert (seen["batch_size"], json.loads(seen["PARAMETERS"])) == (
        parameters[0]["value"],
        parameters,
    )


def test_the_image_hub():
    settings = EdgeSettings(
        image="ours", image_hub={"PyTorch:2": "exact", "pytorch": "t:{version}"}
    )
    asked = (("pytorch", "2"), ("pytorch", "1"), ("sklearn", "1"), ("mindspore", "1"))
    assert [settings.image_for(*each) for each in asked] == ["exact", "t:1", "ours", None]
    assert EdgeSettings(image_hub={"*": "any"}).image_for("tensorflow", "2") == "any"


def test_only_the_output_is_mounted_for_writing():
    pod = train_pod()
    mounts = {each.mount_path: each.read_only for each in pod.containers[0].volume_mounts}
    assert mounts == {"/home/data/data": True, "/home/data/data/out/train": False}


def test_each_url_has_its_own_secret_and_no_key_is_in_the_pod():
    inputs = [objects.dataset(**IN_S3), objects.s3_secret("reader"), objects.s3_secret("writer")]
    inputs += [objects.model(name, url=f"https://example.com/{name}") for name in ["initial"]]
    inputs += [objects.model("served", url="s3://bucket/served")]
    pod = train_pod(inputs, outputDir="s3://other/out", credentialName="writer")
    secrets = {
        (container.args[:1] or ["train"])[0]: {
            name.removesuffix("_ACCESS_KEY_ID"): value["secretKeyRef"]["name"]
            for name, value in variables(container).items()
            if name.endswith("_ACCESS_KEY_ID")
        }
        for container in (*pod.init_containers, *pod.containers)
    }
    assert secrets == {
        "model": {},
        "index": {"SOURCE": "writer", "DATA": "reader"},
        "file": {"SOURCE": "writer"},
        "train": {"MODEL_URL": "writer"},
    }
    assert variables(pod.containers[0])["BASE_MODEL_URL"] == "/downloads/example.com/initial"
    assert "dummy" not in str(pod.to_dict())
    assert pod.node_name is None
    assert train_pod(inputs, outputDir="s3://other/out", trainSpec=script()).node_name == "edge-0"


@pytest.mark.parametrize(
    ("inputs", "changes", "problem"),
    [
        (
            [],
            {"nodeName": "cloud-0"},
            "the train worker is on cloud-0, but outputDir is a host path",
        ),
        ([], {"deploySpec": {"nodeName": "edge-1"}}, "the inference worker is on edge-1"),
        ([], {"outputDir": "s3://b/o", "evalSpec": worker("x")}, "Dataset set is on edge-0"),
        (
            [objects.dataset(url="s3://b/set.txt")],
            {"outputDir": "s3://b/o", "evalSpec": worker("x")},
            "Model served is a host path, which is deployed on edge-0",
        ),
        ([], {"outputDir": "/data/served/m.pb/out"}, "deploying would replace /data/served/m.pb"),
        ([objects.model("served", url="/data/initial")], {}, "and with it /data/initial/m.pb"),
        ([], {"outputDir": "/etc"}, "spec.outputDir: /etc is outside the allowed roots"),
        ([], {"outputDir": "https://example.com/o"}, "it is written to"),
        (
            [],
            {"evalSpec": script(scriptDir="/root")},
            "evalSpec.workerSpec.scriptDir: /root is out",
        ),
        ([], {"evalSpec": script(frameworkType="x")}, "--image-hub x:1.15=IMAGE"),
        (
            [],
            {"trainSpec": {"trigger": {"condition": {"metric": "lines"}}}},
            "only be num_of_samples",
        ),
        (
            [],
            {"trainSpec": {"trigger": {"timer": {"start": 60, "end": 120, "timeZone": "Mars"}}}},
            "timeZone: 'Mars' is no IANA name",
        ),
    ],
)
def test_an_incremental_job_that_cannot_work_is_refused(inputs, changes, problem):
    with pytest.raises(Blocked, match=problem):
        train_pod(inputs, **changes)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"quorum": 3}, "it is 3, but there are 2 trainers"),
        ({"aggregationWorker": worker()}, "/data/shared/m.pb is a host path, so name the worker's"),
        ({"transmitter": {"s3": {"aggDataPath": "/data/x"}}}, "it must start with s3://"),
        ({"trainingWorkers": [worker("x") | {"dataset": {"name": "a"}}]}, "a file on edge-0"),
    ],
)
def test_a_federated_job_that_cannot_work_is_refused(changes, problem):
    job = objects.federated(**changes)
    with pytest.raises(Blocked, match=problem):
        federated.Plan(job, objects.federated_inputs(), SETTINGS).trainer(0, Tokens(job))


def test_the_edge_worker_finds_its_agent_and_only_the_cloud_worker():
    service, cloud, edge = joint_children(edgeWorker=worker("edge-0", hostNetwork=True))
    given = variables(edge.spec.template.spec.containers[0])
    assert (given["BIG_MODEL_IP"], given["SERVICE_NAME"]) == (service.name, "service")
    assert edge.spec.template.spec.dns_policy == "ClusterFirstWithHostNet"
    labels = [each.spec.template.metadata.labels for each in (cloud, edge)]
    assert [service.spec.selector.items() <= each.items() for each in labels] == [True, False]
    assert labels[1]["app.sedna.io"] == "service-Edge-svc"
    # An old pod waits for the new one to be ready, unless both need the node's ports.
    assert [each.spec.strategy.rolling_update.max_unavailable for each in (cloud, edge)] == [0, 1]


def test_the_token_is_in_a_variable_of_the_url_that_the_first_release_can_read():
    def address(pod):
        seen = {"NODE_IP": "node", "WORKER_POD": "pod", "WORKER_NAME": "pod", "WORKER_TOKEN": "T"}
        known = {}
        for each in pod.containers[0].env:
            known[each.name] = expand(each.value, known) if each.value else seen.get(each.name)
        return known["LC_SERVER"], known["WORKER_NAME"]

    job = objects.federated()
    plan = federated.Plan(job, objects.federated_inputs(), SETTINGS)
    trainer, aggregator = plan.trainer(0, Tokens(job)), plan.aggregator(Tokens(job))
    in_name = ("http://node:7364", "pod.tokenT")
    assert address(train_pod()) == address(joint_children()[2].spec.template.spec) == in_name
    assert address(trainer.spec.template.spec) == ("http://node:7364/tokenT", "pod")
    assert address(aggregator.spec.template.spec) == ("http://node:7364", "pod")


def test_sednas_library_gets_the_outputs_credential_unless_the_template_has_one():
    def given(**container):
        spec = {"template": {"spec": {"containers": [objects.container(**container)]}}}
        changes = {"outputDir": "s3://b/out", "credentialName": "writer", "trainSpec": spec}
        return variables(train_pod([objects.s3_secret("writer")], **changes).containers[0])

    assert given()["S3_ENDPOINT_URL"] == "http://127.0.0.1:1"
    assert given()["SECRET_ACCESS_KEY"] == given()["MODEL_URL_SECRET_ACCESS_KEY"]
    assert given(env=[{"name": "ACCESS_KEY_ID", "value": "own"}])["ACCESS_KEY_ID"] == "own"
    assert "ACCESS_KEY_ID" not in given(envFrom=[{"secretRef": {"name": "own"}}])


@pytest.mark.parametrize(
    ("url", "writable"), [("/data/shared/m.pb", "/data/shared"), ("/data/model", "/data/model")]
)
def test_a_trainer_may_save_the_model_but_not_change_its_samples(url, writable):
    job, inputs = objects.federated(), [objects.model("shared", url=url), objects.dataset("a")]
    pod = federated.Plan(job, inputs, SETTINGS).trainer(0, Tokens(job)).spec.template.spec
    assert variables(pod.containers[0])["MODEL_URL"] == f"/home/data{url}"
    mounts = pod.containers[0].volume_mounts
    assert [each.mount_path for each in mounts if not each.read_only] == [f"/home/data{writable}"]


@pytest.mark.parametrize(
    ("container", "probe", "program"),
    [
        ({}, "startup_probe", "sh"),
        ({"command": ["/opt/bin/python3.8", "a.py"]}, "startup_probe", "/opt/bin/python3.8"),
        ({"startupProbe": {"tcpSocket": {"port": 1}}}, "readiness_probe", "sh"),
        ({"readinessProbe": {"exec": {"command": ["own"]}}}, "readiness_probe", "own"),
    ],
)
def test_the_probe_of_a_library_replaces_none_of_the_templates(container, probe, program):
    edge = joint_children(edgeWorker=worker(containers=[objects.container(**container)]))[2]
    made = edge.spec.template.spec.containers[0].to_dict()
    assert getattr(edge.spec.template.spec.containers[0], probe).exec.command[0] == program
    assert container.items() <= made.items()


@pytest.mark.parametrize("name", ["9.a", "x" * 253])
async def test_any_name_gives_children_that_the_server_takes(client, name):
    for child in joint_children(name, cloudWorker={"hpa": {"maxReplicas": 2}}):
        assert await client.create(child, dry_run=True)


def test_render_prints_an_edge_jobs_children(tmp_path):
    files = [objects.federated(), *objects.federated_inputs()]
    (tmp_path / "job.yaml").write_text(yaml_text.dump(each.to_dict() for each in files))
    names = [f"{each.kind} {each.name}" for each in render([tmp_path])]
    assert names == [
        "Service job-aggregation",
        *(f"Job job-{role}" for role in ("aggregation", "trainer-0", "trainer-1")),
    ]
