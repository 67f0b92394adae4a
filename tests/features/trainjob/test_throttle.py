"""A TrainJob's reports on their way to its status."""

import aiohttp
import pytest

from tests.controller.support import free_address
from tests.features.support import THEN, fake_training, succeed
from tests.training import runtime, train_job
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ServiceAccount
from trimtab.apis.trainer.v1alpha1 import TrainerStatus, TrainJob
from trimtab.controller import Key, NotFound
from trimtab.features.trainjob.summary import summarize
from trimtab.features.trainjob.throttle import WRITE_SECONDS, Throttle
from trimtab.ops.manager import build_manager
from trimtab.plugins.training.progress import audience

JOB = Key("default", "job")


@pytest.fixture
async def cluster():
    async with fake_training("trainjob", "jobset", webhooks=False) as cluster:
        await cluster.client.create(runtime())
        await cluster.client.create(train_job())
        await cluster.settle()
        yield cluster


async def report(cluster, throttle, percent=None, **metrics):
    listed = [{"name": name, "value": str(value)} for name, value in metrics.items()]
    status = TrainerStatus(
        last_updated_time=cluster.now(), progress_percentage=percent, metrics=listed
    )
    await throttle.take(cluster.client, JOB, "token", status)


async def summary(cluster):
    await cluster.settle()
    return summarize(await cluster.client.get(TrainJob, "job"))


async def losses(cluster):
    return [value for _, value in (await summary(cluster)).history.get("loss", ())]


async def test_ten_reports_a_second_cost_one_write_in_four_seconds_and_none_is_lost(cluster):
    before, throttle = len(cluster.requests()), Throttle()
    async with throttle.running():
        for step in range(1, 101):
            await report(cluster, throttle, step, loss=step)
            await cluster.advance(0.1)
        assert (throttle.trusts(JOB, "token"), throttle.trusts(JOB, "other")) == (True, False)
        await cluster.advance(3 * WRITE_SECONDS)
        assert len([each for each in cluster.requests()[before:] if each.is_write]) == 4
        found = await summary(cluster)
        assert not throttle.trusts(JOB, "token")
    assert (found.done, found.metrics, found.axis) == (1, {"loss": [100]}, "second")
    start = found.history["loss"][0][0]
    assert found.history["loss"] == [(pytest.approx(start + n / 10), n + 1) for n in range(100)]


async def test_a_manager_that_stops_stores_what_waits_and_the_next_goes_on(cluster):
    for values in ([3, 2, 2], ["nan", 5, 1]):
        async with (throttle := Throttle()).running():
            for value in values:
                await report(cluster, throttle, loss=value)
        await cluster.advance(1)
    assert await losses(cluster) == [3, 2, 5, 1]


async def test_reports_outlast_a_failed_write_and_a_lost_reply(cluster):
    async with (throttle := Throttle()).running():
        await report(cluster, throttle, loss=3)
        for value, is_stored in ((2, False), (1, True)):
            await report(cluster, throttle, loss=value)
            cluster.fail("patch", TrainJob, subresource="status", after=is_stored)
            await cluster.advance(WRITE_SECONDS)
        await cluster.advance(WRITE_SECONDS)
        assert await losses(cluster) == [3, 2, 1]


async def test_two_replicas_make_one_curve_and_the_later_report_stands(cluster):
    async with (one := Throttle()).running(), (other := Throttle()).running():
        for step, throttle in enumerate([one, other, other, one]):
            await report(cluster, throttle, step, loss=step)
            await cluster.advance(0.1)
        await cluster.advance(WRITE_SECONDS)
        assert (await losses(cluster), (await summary(cluster)).progress) == ([0, 1, 2, 3], "3%")


async def test_a_copy_of_the_job_inherits_nothing(cluster):
    async with (throttle := Throttle()).running():
        await report(cluster, throttle, loss=3)
        await report(cluster, throttle, loss=2)
        job = await cluster.client.get(TrainJob, "job")
        await cluster.client.delete(job)
        job.metadata.resource_version = job.metadata.uid = None
        await cluster.client.create(job)
        await cluster.advance(2 * WRITE_SECONDS)
        assert (await summary(cluster)).history == {}
        with pytest.raises(NotFound):
            await throttle.take(cluster.client, Key("default", "no"), "", job.status.trainer_status)


async def test_a_metric_that_the_last_report_lacks_is_still_shown(cluster):
    async with (throttle := Throttle()).running():
        await report(cluster, throttle, 10, loss=2, accuracy=0.5)
        await report(cluster, throttle, 20, loss=1)
    found = await summary(cluster)
    assert (found.metrics, found.done) == ({"loss": [1], "accuracy": [0.5]}, 0.2)
    await succeed(cluster.client, "job-node-0")
    assert (await summary(cluster)).done == 1


async def test_a_real_manager_stores_what_waits_when_it_stops(control_plane, client, monkeypatch):
    monkeypatch.setattr("trimtab.features.trainjob.throttle.WRITE_SECONDS", 3600)
    await client.create(train_job())
    await client.create(ServiceAccount(metadata=ObjectMeta(name="trainer")))
    own, address = audience(client.namespace, "job"), free_address()
    path = f"/api/v1/namespaces/{client.namespace}/serviceaccounts/trainer/token"
    granted = await client.request("POST", path, body={"spec": {"audiences": [own]}})
    headers = {"Authorization": f"Bearer {granted['status']['token']}"}
    async with build_manager(
        ["trainjob"],
        {"trainjob_progress": True},
        kubeconfig=control_plane.kubeconfig,
        namespaces=[client.namespace],
        webhook_address=address,
        webhook_url=f"https://{address}",
    ):
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
            for loss in "321":
                status = {"lastUpdatedTime": THEN, "metrics": [{"name": "loss", "value": loss}]}
                url = f"https://{address}/apis/{own}"
                (await session.post(url, json={"trainerStatus": status}, ssl=False)).close()
        assert summarize(await client.get(TrainJob, "job")).metrics == {"loss": [3]}
    found = summarize(await client.get(TrainJob, "job"))
    assert [value for _, value in found.history["loss"]] == [3, 2, 1]
