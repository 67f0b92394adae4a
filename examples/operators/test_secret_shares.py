import pytest
from secret_shares import CONSENT, SecretShare, SecretShareSpec, consent, manager

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Namespace, Secret
from trimtab.controller import Denied, Forbidden, ServerError
from trimtab.controller.testing import FakeCluster


@pytest.fixture
async def cluster():
    async with FakeCluster(manager) as cluster:
        labels = {CONSENT: "default"}
        await cluster.client.create(Namespace(metadata=ObjectMeta(name="shop", labels=labels)))
        await cluster.client.create(Namespace(metadata=ObjectMeta(name="bank")))
        yield cluster


def share(*namespaces):
    return SecretShare(
        metadata=ObjectMeta(name="a", namespace="default"),
        spec=SecretShareSpec(secret="token", namespaces=list(namespaces)),
    )


def token(value, namespace="default"):
    return Secret(metadata=ObjectMeta(name="token", namespace=namespace), data={"token": value})


async def tokens(cluster):
    await cluster.settle()
    secrets = await cluster.client.list(Secret, all_namespaces=True, fields="metadata.name=token")
    return {each.namespace: each.data["token"] for each in secrets}


async def test_copies_follow_the_secret(cluster):
    await cluster.client.create(share("shop"))
    assert await tokens(cluster) == {}
    await cluster.client.apply(token(b"one"))
    assert await tokens(cluster) == {"default": b"one", "shop": b"one"}
    await cluster.client.apply(token(b"two"))
    assert await tokens(cluster) == {"default": b"two", "shop": b"two"}
    await cluster.client.delete(token(b"two"))
    assert await tokens(cluster) == {}


async def test_a_copy_has_the_type_of_the_secret(cluster):
    await cluster.client.create(share("shop"))
    first, second = token(b"one"), token(b"one")
    second.type = "example.com/token"
    await cluster.client.create(first)
    await cluster.settle()
    await cluster.client.delete(first)
    await cluster.client.create(second)
    await cluster.settle()
    assert (await cluster.client.get(Secret, "token", namespace="shop")).type == second.type


async def test_a_secret_of_the_same_name_is_left_alone(cluster):
    for each in (token(b"ours"), token(b"theirs", "shop"), share("shop")):
        await cluster.client.create(each)
    assert await tokens(cluster) == {"default": b"ours", "shop": b"theirs"}
    assert (await cluster.client.get(SecretShare, "a")).condition("Ready").reason == "Refused"


async def test_a_namespace_that_withdraws_loses_its_copy(cluster):
    await cluster.client.create(token(b"one"))
    await cluster.client.create(share("shop"))
    assert "shop" in await tokens(cluster)
    shop = await cluster.client.get(Namespace, "shop")
    await cluster.client.patch(shop, {"metadata": {"labels": {CONSENT: None}}})
    assert "shop" not in await tokens(cluster)


async def test_the_share_stays_until_its_copies_are_gone(cluster):
    await cluster.client.create(token(b"one"))
    made = await cluster.client.create(share("shop"))
    await cluster.settle()

    cluster.fail("delete", Secret)
    await cluster.client.delete(made)
    with pytest.raises(ServerError):
        await cluster.settle()
    assert await cluster.client.find(SecretShare, "a")

    assert await tokens(cluster) == {"default": b"one"}
    assert await cluster.client.find(SecretShare, "a") is None


async def test_the_webhook_refuses_a_namespace_that_did_not_consent(cluster):
    with pytest.raises(Forbidden, match="is missing on bank"):
        await cluster.client.create(share("shop", "bank"))


async def test_the_validator_judges_only_what_is_added(cluster):
    assert await consent(share("bank", "shop"), old=share("bank"), client=cluster.client) == []
    with pytest.raises(Denied):
        await consent(share("bank", "shop"), old=share("shop"), client=cluster.client)
