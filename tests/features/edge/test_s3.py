"""Edge jobs whose files lie in a real S3 server, SeaweedFS."""

import json
import re

import fsspec
import pytest
from safetensors.numpy import load

from tests.features.edge import objects
from trimtab.apis.core.v1 import Service
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.sedna.v1alpha1 import Dataset, FederatedLearningJob
from trimtab.controller.testing.binaries import conda_environment
from trimtab.controller.testing.processes import Process, free_ports
from trimtab.edge.storage import Credential, place_at
from trimtab.local.addresses import HOST_LOOPBACK
from trimtab.ops.demo import federated, incremental

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

KEY, SECRET = "dummy-id", "dummy-secret"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    weed = conda_environment("seaweedfs", ["seaweedfs"]) / "bin/weed"
    directory, ports = tmp_path_factory.mktemp("s3"), iter(free_ports(8))
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (directory / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    flags = {f"{part}.{port}": next(ports) for part in parts for port in ("port", "port.grpc")}
    flags |= {"dir": directory, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3": "true"}
    flags |= {"s3.config": directory / "s3.json", "master.telemetry": "false"}
    flags |= {"master.volumeSizeLimitMB": 64, "volume.max": 100, "s3.port.iceberg": 0}
    flags |= {f"{part}.localSocket": directory / f"{part}.sock" for part in ("filer", "s3")}
    server = Process(
        [weed, "server", *(f"-{k}={v}" for k, v in flags.items())], directory / "s3.log"
    )
    url = f"http://127.0.0.1:{flags['s3.port']}"

    def takes_a_file():
        try:
            files = fsspec.filesystem("s3", key=KEY, secret=SECRET, endpoint_url=url)
            files.makedirs("bucket", exist_ok=True)
            return files.pipe("bucket/ready", b"yes")
        except Exception:
            return False

    try:
        server.wait_until(takes_a_file)
        yield url
    finally:
        server.kill()


@pytest.fixture
def bucket(endpoint):
    return place_at("s3://bucket", Credential(endpoint, KEY, SECRET))


@pytest.fixture
async def scene(scene, endpoint):
    """Its pods, and the agents, find the server at a Service that the Secret `keys` names."""
    metadata = {"name": "s3", "labels": {"kubernetes.io/service-name": "s3"}}
    routes = {"addressType": "IPv4", "endpoints": [{"addresses": [HOST_LOOPBACK]}]}
    routes["ports"] = [{"port": int(endpoint.rpartition(":")[2])}]
    for each in (
        Service.from_dict({"metadata": metadata, "spec": {"ports": [{"port": 80}]}}),
        EndpointSlice.from_dict({"metadata": metadata, **routes}),
        objects.s3_secret("keys", f"s3.{scene.client.namespace}"),
    ):
        await scene.client.create(each)
    return scene


def put(place, data):
    with place.write() as file:
        file.write(data)


def content(place):
    with place.open() as file:
        return file.read()


def in_s3(scene, name):
    text = scene.manifests(name).replace(f"{scene.root}/{name}", f"s3://bucket/{name}")
    text = re.sub(r"(url: s3://[^,]+),", r"\1, credentialName: keys,", text)
    return text.replace("  outputDir:", "  credentialName: keys\n  outputDir:")


def test_a_key_is_a_file_or_a_directory_and_never_a_prefix(bucket, tmp_path):
    for name in ("model/a", "model/inner/[b]*", "model-old/c", "other/d"):
        put(bucket / name, name.encode())
    place_at(str(tmp_path / "model")).take(bucket / "model")
    assert place_at(str(tmp_path / "model")).files() == ["a", "inner/[b]*"]
    assert not (bucket / "mod").exists()
    (bucket / "model").take(bucket / "other")
    assert (bucket / "model").files() == ["d"]
    (bucket / "model").remove()
    assert ((bucket / "model").exists(), content(bucket / "model-old/c")) == (False, b"model-old/c")


async def test_a_wrong_key_is_shown_and_the_right_one_mends_it(scene, bucket):
    put(bucket / "set.txt", b"a\nb\n")
    keys = objects.s3_secret("wrong", f"s3.{scene.client.namespace}", SECRET_ACCESS_KEY=b"wrong")
    await scene.client.create(keys)
    dataset = objects.dataset(url="s3://bucket/set.txt", credentialName="wrong")
    dataset = await scene.client.create(dataset)
    refused = await scene.client.wait_for(Dataset, "set", lambda d: "Forbidden" in str(d.status))
    assert refused.condition("Ready").message == "s3://bucket/set.txt: Forbidden"
    await scene.client.patch(dataset, {"spec": {"credentialName": "keys"}})
    assert (await scene.client.wait_for(Dataset, "set", "Ready")).status.number_of_samples == 2


async def test_incremental_rounds_run_on_s3(scene, bucket, record_measurement):
    def upload(name):
        (bucket / f"incremental/{name}").take(
            place_at(str(scene.path("edge-0", f"incremental/{name}")))
        )

    incremental.prepare(scene)
    for name in ("initial", "deployed", "digits.txt"):
        upload(name)
    await scene.apply(in_s3(scene, "incremental"))
    served = [await incremental.served(scene)]
    for round in (1, 2):
        incremental.feed(scene, round)
        upload("digits.txt")
        assert (await incremental.ended(scene, round)).status.last_round.reason == "Deployed"
        served.append(await incremental.served(scene))
    record_measurement(f"incremental on S3: round and served accuracy {served}")
    rounds, accuracies = zip(*served, strict=True)
    assert (rounds, accuracies[0] < accuracies[1] < accuracies[2]) == ((0, 1, 2), True)
    output, deployed = bucket / "incremental/output", bucket / "incremental/deployed"
    for name, round in (("model.joblib", 2), ("model.joblib.previous", 1)):
        assert content(deployed / name) == content(output / f"train/{round}/model.joblib")
    assert content(output / "data/train/2/dataIndex.txt") == b"s3://bucket/incremental\n"


async def test_a_federated_job_passes_its_weights_through_s3(scene, bucket, record_measurement):
    federated.prepare(scene)
    for node in ("edge-0", "edge-1"):
        (bucket / f"federated/{node}.txt").take(
            place_at(str(scene.path(node, "federated/digits.txt")))
        )
    text = re.sub(r"digits\.txt(.*)(edge-.)", r"\2.txt\1\2", in_s3(scene, "federated"))
    transmitter = "{s3: {aggDataPath: 's3://bucket/shelf', credentialName: keys}}"
    await scene.apply(f"{text}  transmitter: {transmitter}\n")
    job = await scene.client.wait_for(
        FederatedLearningJob, "federated", lambda j: j.is_finished, timeout=600
    )
    assert (job.status.phase, job.status.round) == ("Succeeded", 30)
    model = federated.model_with(load(content(bucket / "federated/model.safetensors")))
    accuracy = scene.accuracy(model.predict(scene.test_images))
    record_measurement(f"federated through S3: accuracy {accuracy:.4f}")
    assert accuracy > 0.94
    assert not (bucket / "shelf").exists()
