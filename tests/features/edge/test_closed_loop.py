"""What the manager does for hard examples, folders, and the Services of inference workers."""

import pytest

from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from tests.features.edge.world import Cycle
from trimtab.apis import ObjectMeta
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Secret, Service, ServicePort, ServiceSpec
from trimtab.apis.sedna.v1alpha1 import (
    Dataset,
    IncrementalLearningJob,
    JointInferenceService,
    Model,
)

FEATURES = Features("incremental", "joint-inference")
EDGE = "service-deployment-edge"


def keeping(kind, **keep):
    """The objects of a job that keeps hard examples, and the name of its server."""
    mining = {"hardExampleMining": {"name": "IBT", "keep": {"url": "/data/hard", **keep}}}
    if kind is JointInferenceService:
        return [*objects.joint_inputs(), objects.joint(edgeWorker=mining)], EDGE
    return [*objects.incremental_inputs(), objects.incremental(deploySpec=mining)], "job-inference"


both_kinds = pytest.mark.parametrize("kind", [JointInferenceService, IncrementalLearningJob])


@both_kinds
async def test_a_server_may_write_only_its_folder_and_says_if_it_cannot(world, kind):
    wanted, server = keeping(kind, maxSize="1Mi")
    name = (await world.create(*wanted)).name
    pod = (await world.until(Deployment, server)).spec.template.spec
    given = objects.variables(pod.containers[0])
    assert [given[f"HARD_EXAMPLES_{each}"] for each in ("URL", "COUNT", "BYTES")] == [
        "/home/data/data/hard",
        "10000",
        "1048576",
    ]
    written = [each.mount_path for each in pod.containers[0].volume_mounts if not each.read_only]
    assert (written, pod.security_context.supplemental_groups) == (
        ["/home/data/data/hard"],
        [65532],
    )
    assert world.file("/data/hard").is_dir()
    await world.report(Deployment, server, "running", keepError="no space")
    degraded = (await world.until(kind, name)).condition("Degraded")
    assert (degraded.reason, degraded.message[-10:]) == ("ExamplesNotKept", ": no space")
    await world.report(Deployment, server, "running", keepError="")
    assert (await world.until(kind, name)).condition("Degraded") is None


@both_kinds
async def test_a_folder_in_s3_comes_with_its_credential(world, kind):
    wanted, server = keeping(kind, url="s3://bucket/hard", credentialName="keys")
    await world.create(objects.s3_secret("keys"), *wanted)
    given = objects.variables(
        (await world.until(Deployment, server)).spec.template.spec.containers[0]
    )
    assert given["HARD_EXAMPLES_URL_ACCESS_KEY_ID"]["secretKeyRef"]["name"] == "keys"


@both_kinds
@pytest.mark.parametrize(
    ("keep", "reason"),
    [
        ({"url": "/etc"}, "PathNotAllowed"),
        ({"url": "https://example.com/hard"}, "InvalidSpec"),
        ({"maxSize": "0"}, "InvalidSpec"),
    ],
)
async def test_a_folder_that_cannot_be_used_is_named(world, kind, keep, reason):
    name = (await world.create(*keeping(kind, **keep)[0])).name
    assert f"hardExampleMining.keep.{next(iter(keep))}: " in await world.blocked(kind, name, reason)


async def test_a_deployed_model_reaches_the_joint_inference_that_serves_it(world):
    async def revision():
        template = (await world.until(Deployment, EDGE)).spec.template
        return template.metadata.annotations.get("trimtab.dev/model-revision")

    cycle, service = Cycle(world), objects.joint(edgeWorker={"model": {"name": "served"}})
    await world.create(*objects.incremental_inputs(), objects.model("big"), service)
    job = await world.create(objects.incremental())
    assert await revision() is None
    await cycle.whole_round(1)
    assert await revision() == f"{job.metadata.uid}/1"
    metrics = (await world.client.get(Model, "served")).status.metrics
    assert [(each.key, each.value) for each in metrics] == [("precision", "[0.9, 0.9]")]
    cycle.feed()
    await cycle.train(2)
    await cycle.evaluate(2, [0.1, 0.1])
    assert (await cycle.ended(2)).reason == "NotDeployed"
    assert await revision() == f"{job.metadata.uid}/1"


async def test_inference_workers_get_services_on_the_ports_that_they_declare(world):
    ports = [{"containerPort": 80}, {"containerPort": 80, "protocol": "UDP"}]
    server = objects.worker(containers=[objects.container(ports=ports)])
    await world.create(*objects.incremental_inputs(), objects.incremental(deploySpec=server))
    await world.create(*objects.joint_inputs(), objects.joint())
    for name, deployment, wanted in (
        ("job-inference", "job-inference", [(80, "TCP"), (80, "UDP")]),
        ("service-edge", EDGE, [(5000, "TCP")]),
    ):
        spec = (await world.until(Service, name)).spec
        assert [(each.port, each.protocol) for each in spec.ports] == wanted
        assert (
            spec.selector == (await world.until(Deployment, deployment)).spec.selector.match_labels
        )


async def test_a_users_service_of_that_name_stays_and_stops_nothing(world):
    spec = ServiceSpec(ports=[ServicePort(port=1)])
    await world.create(Service(metadata=ObjectMeta(name="job-inference"), spec=spec))
    cycle = Cycle(world)
    await world.create(*objects.incremental_inputs(), objects.incremental())
    assert (await cycle.whole_round(1)).reason == "Deployed"
    assert (await world.client.get(Service, "job-inference")).spec.ports[0].port == 1


async def test_a_round_of_a_folder_is_given_as_csv(world):
    Cycle(world)
    for number in range(10):
        append(world.file(f"/data/pets/cat/{number}.png"), "x")
    inputs = [objects.dataset(url="/data/pets", format="folder"), *objects.incremental_inputs()[1:]]
    await world.create(*inputs, objects.incremental())
    assert (await world.until(Dataset, "set")).status.number_of_samples == 10
    given = objects.variables(
        (await world.until(Job, "job-train-1")).spec.template.spec.containers[0]
    )
    assert (given["DATASET_FORMAT"], given["ORIGINAL_DATASET_URL"]) == (
        "csv",
        "/home/data/data/pets",
    )
    rows = world.file(given["TRAIN_DATASET_URL"].removeprefix("/home/data")).read_text().split()
    assert len(rows) == 9 and rows[1].startswith('"pets/cat/')
    await world.client.patch(
        await world.until(IncrementalLearningJob, "job"), {"spec": {"outputDir": "/data/pets/out"}}
    )
    assert "would be a class" in await world.blocked(IncrementalLearningJob, "job", "InvalidSpec")


@pytest.mark.parametrize("url", ["https://example.com/pets", "s3://bucket"])
async def test_a_folder_that_cannot_be_listed_is_refused(world, url):
    await world.create(objects.dataset(url=url, format="folder"))
    assert "a folder is a host path or" in await world.blocked(Dataset, "set", "InvalidSpec")


async def test_each_worker_holds_only_its_own_certificate_and_keeps_it(world):
    service = await world.create(*objects.joint_inputs(), objects.joint())
    for role, identity in (("edge", "client.pem"), ("cloud", "server.pem")):
        pod = (await world.until(Deployment, f"service-deployment-{role}")).spec.template.spec
        [source] = [each.secret for each in pod.volumes if each.secret]
        assert [each.key for each in source.items] == ["ca.crt", identity]
    before = await world.client.get(Secret, source.secret_name)
    assert {"ca.crt", "client.pem", "server.pem"} <= before.data.keys()
    await world.client.patch(service, {"spec": {"cloudWorker": {"nodeName": None}}})
    assert (await world.until(Secret, source.secret_name)).data == before.data
