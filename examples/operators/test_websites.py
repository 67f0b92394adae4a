import pytest
from websites import Website, WebsiteSpec, websites

from trimtab.apis import ObjectMeta
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Service
from trimtab.controller import Invalid
from trimtab.controller.testing import FakeCluster


@pytest.fixture
async def cluster():
    async with FakeCluster(websites) as cluster:
        yield cluster


def website(name="shop", **spec):
    return Website(metadata=ObjectMeta(name=name), spec=WebsiteSpec(html="<h1>Hi</h1>", **spec))


async def test_it_is_ready_once_its_replicas_are(cluster):
    client = cluster.client
    await client.create(website(replicas=2))
    await cluster.settle()
    waiting = (await client.get(Website, "shop")).condition("Ready")
    assert (waiting.status, waiting.message) == ("False", "0 of 2 replicas are ready")

    # The fake runs no pods, so the test plays the Deployment's controller.
    ready = {"status": {"replicas": 2, "readyReplicas": 2}}
    await client.patch(await client.get(Deployment, "shop"), ready, subresource="status")
    await cluster.settle()
    assert (await client.get(Website, "shop")).has_condition("Ready")


async def test_the_service_goes_with_the_port(cluster):
    site = await cluster.client.create(website(port=8080))
    await cluster.settle()
    assert (await cluster.client.get(Service, "shop")).spec.ports[0].port == 8080

    await cluster.client.patch(site, {"spec": {"port": None}})
    await cluster.settle()
    assert await cluster.client.list(Service) == []


async def test_a_name_that_no_service_could_have_is_refused(cluster):
    with pytest.raises(Invalid, match="must suit a Service"):
        await cluster.client.create(website("shop.example.com"))
