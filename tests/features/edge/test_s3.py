"""Edge jobs and initializers whose files lie in a real S3 server, SeaweedFS."""

import json
import os
import random
import re

import fsspec
import pytest
from safetensors.numpy import load

from tests.cli.support import output_of, refusal_of, trimtab
from tests.edge.support import downloaded
from tests.features.edge import closed_loop, objects
from tests.features.support import service_to_host
from tests.jobtools import test_transfer
from tests.jobtools.test_transfer import FILES, fill
from tests.training import train_job
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Secret
from trimtab.apis.sedna.v1alpha1 import Dataset, FederatedLearningJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.controlplane.binaries import conda_environment
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.controlplane.processes import Process
from trimtab.jobtools.storage import Credential, place_at
from trimtab.jobtools.transfer.stream import Refusal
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
    await service_to_host(scene.client, "s3", int(endpoint.rpartition(":")[2]))
    await scene.client.create(objects.s3_secret("keys", f"s3.{scene.client.namespace}"))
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
    for node, name in (("edge-0", "federated/low.txt"), ("edge-1", "federated/high.txt")):
        (bucket / name).take(place_at(str(scene.path(node, name))))
    text = in_s3(scene, "federated")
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


def test_an_initializer_downloads_a_directory_or_a_file_and_says_what_is_wrong(
    bucket, endpoint, tmp_path
):
    def download(uri, to, **env):
        usual = {"ENDPOINT": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
        usual |= {"STORAGE_URI": uri, "AWS_EC2_METADATA_DISABLED": "true", "HOME": str(tmp_path)}
        return trimtab("download", "dataset", "--to", tmp_path / to, env=usual | env)

    for name in ("rows/a.csv", "rows/é/[b] *.csv", "rows/notes.md", "rows-old/c.csv"):
        put(bucket / name, name.encode())
    download("s3://bucket/rows/", "all", IGNORE_PATTERNS="*.md", REGION="eu-west-1")
    assert sorted(downloaded(tmp_path / "all")) == ["a.csv", "é/[b] *.csv"]
    own = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    download("s3://bucket/rows/a.csv", "one", ACCESS_KEY_ID="", SECRET_ACCESS_KEY="", **own)
    assert downloaded(tmp_path / "one") == {"a.csv": b"rows/a.csv"}
    missing = download("s3://bucket/row", "none")
    assert (missing.returncode, missing.stderr) == (
        2,
        "error: s3://bucket/row: No such file or directory\n",
    )
    for wrong in ({"SECRET_ACCESS_KEY": "wrong"}, {"ACCESS_KEY_ID": "", "SECRET_ACCESS_KEY": ""}):
        refused = download("s3://bucket/rows", "none", **wrong)
        assert (refused.returncode, refused.stderr[:24]) == (1, "error: s3://bucket/rows:")


async def test_a_trainjob_reads_the_dataset_that_its_initializer_got(scene, bucket):
    put(bucket / "digits/rows.csv", b"1,2")
    keys = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT": "http://s3"}
    await scene.client.create(Secret(metadata=ObjectMeta(name="aws"), string_data=keys))
    job = train_job(
        runtimeRef={"name": "torch-initialized"},
        initializer={"dataset": {"storageUri": "s3://bucket/digits", "secretRef": {"name": "aws"}}},
        trainer={"command": ["grep", "1,2", "/workspace/dataset/rows.csv"]},
    )
    await scene.client.create(job)
    job = await scene.client.wait_for(TrainJob, "job", lambda job: job.end)
    assert job.end.type == "Complete"


async def test_hard_examples_in_s3_become_the_next_rounds_samples(
    scene, bucket, record_measurement
):
    def adapted(text):
        return text.replace(f"{scene.root}/loop/hard,", "s3://bucket/hard, credentialName: keys,")

    record_measurement(
        f"closed loop on S3: {await closed_loop.run(scene, bucket / 'hard', adapted)}"
    )


async def test_cp_reaches_a_model_at_an_endpoint_that_only_the_cluster_knows(
    cluster, scene, bucket, endpoint, tmp_path
):
    files = FILES | {"large": random.Random(0).randbytes(60_000_000)}
    source, client = fill(tmp_path / "source", files), scene.client
    await client.create(objects.model("m", url="s3://bucket/copied", credentialName="keys"))
    where = ["--kubeconfig", cluster.kubeconfig, "-n", client.namespace]
    assert output_of("cp", source, "model/m", *where) == "Copied 4 files, 60.0 MB.\n"
    assert content(bucket / "copied/inner/deep/c") == b"third"
    again = [source / "a", "s3://bucket/copied", "--secret=keys", *where]
    assert "s3://bucket/copied/a exists; --force" in refusal_of("cp", *again)
    output_of("cp", "model/m", tmp_path / "back", *where)
    own = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": endpoint}
    own = {"env": os.environ | own | {"AWS_EC2_METADATA_DISABLED": "true"}}
    output_of("cp", "s3://bucket/copied", tmp_path / "direct", **own)
    assert test_transfer.content(tmp_path / "back") == files
    assert test_transfer.content(tmp_path / "direct") == files
    assert "No such file" in refusal_of("cp", "s3://bucket/cop", tmp_path / "none", **own)


def test_a_copy_that_breaks_off_takes_back_the_objects_that_it_added(bucket, tmp_path):
    put(bucket / "broken/own", b"mine")
    with pytest.raises(Refusal, match="did not arrive whole"):
        test_transfer.store(test_transfer.sent(fill(tmp_path, FILES))[:-1], bucket / "broken")
    assert (bucket / "broken").files() == ["own"]
