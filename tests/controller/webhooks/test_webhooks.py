import asyncio
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from cryptography import x509
from kubernetes import client as official

from tests.controller.support import (
    Widget,
    config_map,
    eventually,
    fetch,
    free_address,
    install,
    logged,
    metrics_at,
    widget,
)
from trimtab.apis import ObjectMeta, Resource, Schema
from trimtab.apis.admissionregistration.v1 import ValidatingWebhookConfiguration
from trimtab.apis.core.v1 import ConfigMap, Secret
from trimtab.controller import (
    ApiError,
    ConfigError,
    Converter,
    Denied,
    Forbidden,
    Manager,
    Mutator,
    Validator,
)
from trimtab.controller.webhooks import pki
from trimtab.controller.webhooks.certificates import renew


async def only_grows(obj, admission):
    if obj.spec.size > 10:
        raise Denied("spec.size must be at most 10")
    if admission.old and obj.spec.size < admission.old.spec.size:
        raise Denied(f"{admission.user} may not shrink it")
    if obj.spec.size == 10:
        admission.warn("it cannot grow further")


async def set_source(obj, admission):
    obj.spec.source = obj.spec.source or "default"
    obj.metadata.labels["example.com/checked"] = "yes"
    obj.metadata.labels.pop("draft", None)


validator, mutator = Validator(Widget, only_grows), Mutator(Widget, set_source)


@pytest.fixture
def webhooks(manager, client):
    """Makes managers with webhooks on loopback, and tells the API server of them."""

    async def make(*hooks, **options):
        address = free_address()
        made = manager(*hooks, webhook_address=address, webhook_url=f"https://{address}", **options)
        for obj in made.manifests():
            if obj.kind.endswith("WebhookConfiguration"):
                await client.apply(obj, force=True)
        return made

    return make


async def refusal(client, obj, text):
    """Configurations reach the API server's admission a moment after they are stored."""

    async def is_refused():
        try:
            await client.create(obj, dry_run=True)
        except ApiError as error:
            return text in str(error) and error
        return None

    return await eventually(is_refused)


async def served_certificate(address):
    host, port = address.split(":")
    return await asyncio.to_thread(ssl.get_server_certificate, (host, int(port)))


async def test_a_validator_refuses_warns_and_sees_the_old_object(webhooks, client, plane):
    async with await webhooks(validator):
        error = await refusal(client, widget(size=11), "spec.size must be at most 10")
        assert isinstance(error, Forbidden)
        stored = await client.create(widget(size=5))
        with pytest.raises(Forbidden, match="admin may not shrink it"):
            await client.patch(stored, {"spec": {"size": 4}})
        patch = ["patch", "widgets.library.trimtab.dev", "a", "--type=merge", "-p"]
        flags = ["-n", client.namespace, "--warnings-as-errors"]
        with pytest.raises(Exception, match="Warning: it cannot grow further"):
            await asyncio.to_thread(plane.kubectl, *patch, '{"spec": {"size": 10}}', *flags)
        assert (await client.get(Widget, "a")).spec.size == 10


async def test_a_mutator_changes_only_what_its_function_changed(webhooks, client):
    async with await webhooks(mutator, validator):

        async def is_mutated():
            return (await client.create(widget(), dry_run=True)).spec.source

        await refusal(client, widget(size=11), "at most 10")
        await eventually(is_mutated)
        stored = await client.create(widget(size=3, labels={"draft": "1", "a/b": "kept"}))
    assert stored.spec.to_dict() == {"size": 3, "source": "default"}
    assert stored.metadata.labels == {"a/b": "kept", "example.com/checked": "yes"}


async def test_a_validator_reads_the_cluster_and_sees_only_its_selection(webhooks, client):
    async def keep_while_used(obj, admission):
        if await admission.client.find(Widget, obj.name):
            raise Denied("a Widget uses it")

    hook = Validator(ConfigMap, keep_while_used, operations=["DELETE"], labels="guarded")
    guarded = await client.create(config_map("a", labels={"guarded": ""}))
    loose = await client.create(config_map("b"))
    user = await client.create(widget("a"))
    await client.create(widget("b"))

    async def is_kept():
        try:
            await client.delete(guarded, dry_run=True)
        except ApiError as error:
            return "a Widget uses it" in str(error)

    async with await webhooks(hook):
        await eventually(is_kept)
        await client.delete(loose)
        await client.delete(user)
        await client.delete(guarded)
    assert await client.list(ConfigMap) == []


async def test_a_broken_webhook_refuses_unless_it_fails_open(webhooks, client, logs):
    async def lenient(obj, admission):
        raise KeyError("lenient")

    async def strict(obj, admission):
        return False if obj.name == "b" else None

    async with await webhooks(
        Validator(Widget, lenient, fail_open=True), Validator(Widget, strict)
    ):
        await refusal(client, widget("b"), "strict must return None: raise Denied")
        await client.create(widget("a"))
    failed = {line["webhook"].rpartition("/")[2] for line in logged(logs, "the webhook failed")}
    assert failed == {"lenient", "strict"}


async def test_replicas_share_one_certificate_and_a_restart_keeps_it(
    webhooks, manager, client, writes
):
    first = await webhooks(validator, leader_election=True)
    address, url = first._settings.webhook_address, first._settings.webhook_url
    other = free_address()
    second = manager(validator, webhook_address=other, webhook_url=url, leader_election=True)
    running = [asyncio.create_task(each.run()) for each in (first, second)]
    await refusal(client, widget(size=11), "at most 10")
    secret = await client.get(Secret, f"{client.namespace}-webhook-tls", namespace="default")

    async def serves_the_secret():
        try:
            return await served_certificate(other) == secret.data["tls.crt"].decode()
        except OSError:
            return False

    await eventually(serves_the_secret)
    first.stop(), second.stop()
    await asyncio.gather(*running)
    before = len(writes())
    async with first:
        assert await served_certificate(address) == secret.data["tls.crt"].decode()
    assert {resource for _, resource, _ in writes()[before:]} <= {"leases"}


async def test_a_lost_secret_or_bundle_is_replaced_while_it_serves(webhooks, client):
    running = await webhooks(validator)
    async with running:
        await refusal(client, widget(size=11), "at most 10")
        address = running._settings.webhook_address
        old = await served_certificate(address)
        name = f"{client.namespace}-webhook-tls"
        await client.delete(await client.get(Secret, name, namespace="default"))
        new = await client.wait_for(Secret, name, namespace="default")

        async def serves_the_new_one():
            return await served_certificate(address) == new.data["tls.crt"].decode() != old

        await eventually(serves_the_new_one)
        stored = await client.get(ValidatingWebhookConfiguration, client.namespace)
        wipe = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
        await client.patch(stored, wipe, type="json")
        await client.wait_for(
            ValidatingWebhookConfiguration,
            client.namespace,
            lambda obj: obj.webhooks[0].client_config.ca_bundle == new.data["ca.crt"],
        )
        await refusal(client, widget(size=11), "at most 10")


def days_on(days):
    return datetime.now(UTC) + timedelta(days=days)


def is_trusted(leaf, bundle):
    issuers = {each.public_key().public_numbers(): each for each in certificates(bundle)}
    for issuer in issuers.values():
        try:
            certificates(leaf)[0].verify_directly_issued_by(issuer)
        except Exception:
            continue
        return True
    return False


def certificates(pem):
    return x509.load_pem_x509_certificates(pem)


def test_a_certificate_is_renewed_with_a_third_of_its_life_left():
    files = renew({}, "a", ["a.svc"], days_on(0))
    assert renew(files, "a", ["a.svc"], days_on(59)) == files
    renewed = renew(files, "a", ["a.svc"], days_on(61))
    assert renewed["tls.crt"] != files["tls.crt"]
    assert renewed["ca.crt"] == files["ca.crt"]
    assert is_trusted(renewed["tls.crt"], files["ca.crt"])


def test_a_new_authority_is_trusted_before_it_signs():
    files = renew({}, "a", ["a.svc"], days_on(0))
    end = certificates(files["ca.crt"])[0].not_valid_after_utc
    rotated = renew(files, "a", ["a.svc"], end - timedelta(days=360))
    assert rotated["ca.key"] != files["ca.key"]
    assert rotated["ca.crt"].endswith(files["ca.crt"])
    assert is_trusted(rotated["tls.crt"], files["ca.crt"])


@pytest.mark.parametrize("spoiled", ["tls.crt", "tls.key", "ca.crt", "ca.key"])
def test_a_spoiled_file_is_replaced_and_others_are_kept(spoiled):
    files = {**renew({}, "a", ["a.svc"], days_on(0)), spoiled: b"junk", "note": b"kept"}
    renewed = renew(files, "a", ["a.svc"], days_on(0))
    assert renewed[spoiled] != b"junk"
    assert renewed["note"] == b"kept"
    assert is_trusted(renewed["tls.crt"], renewed["ca.crt"])
    assert renew(renewed, "a", ["a.svc"], days_on(0)) == renewed


def test_replicas_with_different_hosts_settle_on_one_certificate():
    files = renew(renew({}, "a", ["a.svc"], days_on(0)), "a", ["127.0.0.1"], days_on(0))
    assert renew(files, "a", ["a.svc"], days_on(0)) == files


def mount(folder, authority):
    pair = pki.issue(authority, "webhooks", hosts=["127.0.0.1"])
    (folder / "tls.key").write_bytes(pair.key)
    (folder / "tls.crt").write_bytes(pair.certificate)
    return pair.certificate.decode()


async def test_a_mounted_certificate_is_followed(
    webhooks, client, tmp_path, monkeypatch, logs, writes
):
    monkeypatch.setattr("trimtab.controller.webhooks.serving.REREAD_SECONDS", 0.05)
    authority = pki.new_authority("issuer")
    mount(tmp_path, authority)
    running = await webhooks(validator, webhook_certificates=tmp_path)
    stored = await client.get(ValidatingWebhookConfiguration, client.namespace)
    stored.webhooks[0].client_config.ca_bundle = authority.certificate
    await client.update(stored)
    async with running:
        await refusal(client, widget(size=11), "at most 10")
        address = running._settings.webhook_address
        new = mount(tmp_path, authority)

        async def serves_the_new_one():
            return await served_certificate(address) == new

        await eventually(serves_the_new_one)
        (tmp_path / "tls.key").write_text("half written")
        await eventually(lambda: logged(logs, "keeping the previous webhook certificate"))
        assert await serves_the_new_one()
    assert writes() == []


async def test_a_missing_certificate_stops_the_start(manager, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot use the webhook certificate in .*tls\.crt"):
        await manager(validator, webhook_certificates=tmp_path).run()


async def test_webhooks_have_metrics_and_a_probe_and_survive_junk(webhooks, client):
    probes = free_address()
    running = await webhooks(validator, metrics_address=probes, health_address=probes)
    async with running:
        await refusal(client, widget(size=11), "at most 10")
        url = running._settings.webhook_url + validator.path
        async with aiohttp.ClientSession() as session:
            for body in (b"", b"[]", b'{"request": 1}'):
                assert (await session.post(url, data=body, ssl=False)).status == 400
        assert (await fetch(probes, "/readyz"))[0] == 200
        metrics = await metrics_at(probes)
    assert metrics["controller_runtime_webhook_requests_total", "400", validator.path] == 3
    assert metrics["controller_runtime_webhook_requests_total", "200", validator.path] >= 1


async def test_webhooks_can_be_called_with_no_server():
    assert await validator(widget(size=10)) == ["it cannot grow further"]
    with pytest.raises(Denied, match="ada may not shrink it"):
        await validator(widget(size=1), old=widget(size=2), user="ada")
    given = widget()
    assert (await mutator(given)).spec.source == "default"
    assert given.spec.source is None


async def test_a_webhook_takes_the_official_clients_objects():
    async def needs_data(obj, admission):
        if not obj.data:
            raise Denied("it is empty")

    with pytest.raises(Denied, match="it is empty"):
        await Validator(official.V1ConfigMap, needs_data)(official.V1ConfigMap())


def test_mistakes_in_declaring_webhooks_are_named():
    with pytest.raises(TypeError, match="must be an `async def`"):
        Validator(Widget, print)
    with pytest.raises(ValueError, match="CREATE, UPDATE or DELETE"):
        Validator(Widget, only_grows, operations=["PATCH"])
    with pytest.raises(ConfigError, match="2 webhooks would answer at"):
        Manager(validator, validator)


class Address(Schema):
    host: str
    port: int


class Site(Resource, group="versions.trimtab.dev", version="v2"):
    spec: Address


class OldSpec(Schema):
    address: str


class OldSite(Resource, group="versions.trimtab.dev", version="v1", kind="Site"):
    spec: OldSpec


def upgrade(old):
    host, port = old.spec.address.split(":")
    return Site(spec=Address(host=host, port=int(port)))


def downgrade(new):
    return OldSite(spec=OldSpec(address=f"{new.spec.host}:{new.spec.port}"))


converter = Converter(Site).serving(OldSite, to_stored=upgrade, from_stored=downgrade)


def old_site(name, address):
    return OldSite(metadata=ObjectMeta(name=name, labels={"a": "b"}), spec=OldSpec(address=address))


@asynccontextmanager
async def installed(client, definition):
    await install(client, definition)
    try:
        yield
    finally:
        await client.delete(definition)
        await client.wait_until_gone(type(definition), definition.name)


async def test_versions_are_converted_both_ways(webhooks, client):
    running = await webhooks(converter)
    async with running, installed(client, *running.manifests(crds_only=True)):
        await refusal(client, old_site("b", "no-port"), "not enough values to unpack")
        await client.create(old_site("a", "example.com:80"))
        new = await client.get(Site, "a")
        assert (new.spec.host, new.spec.port, new.metadata.labels) == (
            "example.com",
            80,
            {"a": "b"},
        )
        await client.patch(new, {"spec": {"port": 443}})
        assert [each.spec.address for each in await client.list(OldSite)] == ["example.com:443"]


def test_a_converter_can_be_called_with_no_server():
    old = old_site("a", "example.com:80")
    assert converter(old, Site).spec == Address(host="example.com", port=80)
    assert converter(converter(old, Site), OldSite) == old
    with pytest.raises(TypeError, match="is no new version of Site"):
        converter.serving(Widget, to_stored=upgrade, from_stored=downgrade)
