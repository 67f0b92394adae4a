import pytest

from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from trimtab.apis.neptune import v1alpha1 as neptune
from trimtab.apis.sedna.v1alpha1 import Dataset

FEATURES = Features()


async def test_a_dataset_follows_its_file_and_its_spec(live):
    async def says(reason, message):
        def is_so(dataset):
            ready = dataset.condition("Ready")
            return ready and (ready.reason, ready.message) == (reason, message)

        return (await live.until(neptune.Dataset, "set", is_so)).status

    dataset = await live.create(objects.dataset(group=neptune))
    await says("FileNotFound", "/data/set.txt: No such file or directory")
    append(live.file("/data/set.txt"), "\ufeffa\r\n\r\nb\r\n")
    status = await says("Counted", "2 samples")
    assert (status.number_of_samples, bool(status.update_time)) == (2, True)
    append(live.file("/data/set.csv"), 'text\n"one\nsample"\n')
    await live.client.patch(dataset, {"spec": {"url": "/data/set.csv", "format": "csv"}})
    await says("Counted", "1 samples")
    await live.client.patch(dataset, {"spec": {"nodeName": "edge-1"}})
    await says("Pending", "waiting for the agent on node edge-1 to count it")


@pytest.mark.parametrize(
    ("changes", "reason", "problem"),
    [
        (
            {"url": "/etc/passwd"},
            "PathNotAllowed",
            "/etc/passwd is outside the allowed roots /data",
        ),
        ({"url": "/data/../etc/passwd"}, "InvalidSpec", "may not contain .."),
        ({"url": "set.txt"}, "InvalidSpec", "set.txt is no absolute path"),
        ({"format": "json"}, "InvalidSpec", "spec.format: 'json' is not txt or csv"),
        ({"nodeName": None}, "InvalidSpec", "spec.nodeName: name the node"),
    ],
)
async def test_a_wrong_dataset_says_why_and_goes_on_once_mended(world, changes, reason, problem):
    append(world.file("/data/set.txt"), "a\n")
    dataset = await world.create(objects.dataset(**changes))
    assert problem in await world.blocked(Dataset, "set", reason)
    assert world.nodes["edge-0"].assignments == {}
    await world.client.patch(dataset, {"spec": objects.dataset().spec})
    await world.until(
        Dataset, "set", lambda d: d.has_condition("Ready") and not d.condition("Blocked")
    )


async def test_a_secret_that_is_missing_or_incomplete_is_named(world):
    # No agent runs, as it would go to S3.
    world.cut_off |= {"edge-0"}
    await world.create(objects.dataset(url="s3://bucket/set.txt", credentialName="keys"))
    assert "there is no Secret 'keys'" in await world.blocked(Dataset, "set", "SecretNotFound")
    for secret, problem in (
        (objects.s3_secret("keys", endpoint=None), "no annotation s3-endpoint"),
        (objects.s3_secret("keys", SECRET_ACCESS_KEY=b"\n"), "no key SECRET_ACCESS_KEY"),
    ):
        await world.client.apply(secret)
        await world.advance(5)
        assert problem in await world.blocked(Dataset, "set", "InvalidSecret")
    await world.client.apply(objects.s3_secret("keys"))
    await world.advance(5)
    await world.until(Dataset, "set", lambda dataset: not dataset.condition("Blocked"))
