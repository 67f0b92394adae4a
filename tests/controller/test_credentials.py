"""Finding a cluster and signing in to it."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from yarl import URL

from tests.controller.proxy import write_kubeconfig
from trimtab.apis import ObjectMeta
from trimtab.apis.authentication.v1 import SelfSubjectReview
from trimtab.apis.core.v1 import ServiceAccount
from trimtab.controller import Client, ConfigError, ConnectionFailed, Unauthorized, kubeconfig
from trimtab.controller import client as client_module
from trimtab.controller.http.proxies import proxy_from_environment
from trimtab.controller.pki import new_authority
from trimtab.controller.testing.virtual_clock import VirtualClock


async def who(client):
    return (await client.create(SelfSubjectReview())).status.user_info.username.split(":")[-1]


@pytest.fixture
def token_of(client):
    async def token_of(name):
        await client.create(ServiceAccount(metadata=ObjectMeta(name=name)))
        path = f"/api/v1/namespaces/{client.namespace}/serviceaccounts/{name}/token"
        return (await client.request("POST", path, body={"spec": {}}))["status"]["token"]

    return token_of


@pytest.fixture
def signing_in(plane, tmp_path):
    authority = {"certificate-authority": str(plane.directory / "pki/ca.crt")}
    return lambda user: Client(write_kubeconfig(tmp_path / "config", plane.url, user, **authority))


@pytest.fixture
def clock(monkeypatch):
    clock = VirtualClock()
    monkeypatch.setattr(client_module, "Clock", lambda: clock)
    return clock


def plugin(code, **options):
    version = "client.authentication.k8s.io/v1"
    return {
        "exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", code]} | options
    }


async def test_pitfall_12_a_plugin_is_asked_again_on_expiry_and_401(
    signing_in, token_of, clock, tmp_path
):
    answer = tmp_path / "answer"

    def offer(token, **more):
        answer.write_text(json.dumps({"status": {"token": token, **more}}))

    expiry = (datetime.now(UTC) + timedelta(minutes=10)).isoformat()
    offer(await token_of("first"), expirationTimestamp=expiry)
    async with signing_in(plugin(f"print(open({str(answer)!r}).read())")) as client:
        assert await who(client) == "first"
        offer("revoked")
        assert await who(client) == "first"
        clock.advance(600)
        with pytest.raises(Unauthorized):
            await who(client)
        offer(await token_of("second"))
        assert await who(client) == "second"


async def test_a_plugin_gets_the_cluster_and_may_give_a_certificate(plane, signing_in):
    code = """if True:
        import json, os
        assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]["cluster"]["server"]
        pem = open(os.environ["PEM"]).read()
        print(json.dumps({"status": {"clientCertificateData": pem, "clientKeyData": pem}}))"""
    env = [{"name": "PEM", "value": str(plane.directory / "pki/admin.pem")}]
    async with signing_in(plugin(code, env=env, provideClusterInfo=True)) as client:
        assert await who(client) == "admin"


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("raise SystemExit(3)"), "exited with 3"),
        (plugin("print('hello')"), "printed no token"),
        (plugin("", command="absent-plugin", installHint="Install it"), "absent-plugin.*\nInstall"),
        ({"tokenFile": "absent"}, "cannot read the credential .*absent"),
        ({"client-certificate-data": "eA==", "client-key-data": "eA=="}, "certificate or key"),
    ],
)
async def test_a_broken_credential_is_named(signing_in, user, message):
    async with signing_in(user) as client:
        with pytest.raises(ConfigError, match=message):
            await who(client)


async def test_pitfall_13_a_pod_rereads_its_token(plane, token_of, clock, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(plane.url).port))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    (tmp_path / "ca.crt").write_bytes((plane.directory / "pki/ca.crt").read_bytes())
    (tmp_path / "namespace").write_text("home")
    (tmp_path / "token").write_text(await token_of("first"))
    async with Client() as client:
        assert (await who(client), client.namespace) == ("first", "home")
        (tmp_path / "token").write_text(await token_of("second"))
        clock.advance(60)
        assert await who(client) == "second"


async def test_an_oidc_token_that_is_still_good_is_sent(signing_in, token_of):
    settings = {"id-token": await token_of("person"), "client-id": "x", "client-secret": "x"}
    settings |= {"idp-issuer-url": "https://127.0.0.1:1", "refresh-token": "x"}
    async with signing_in({"auth-provider": {"name": "oidc", "config": settings}}) as client:
        assert await who(client) == "person"


async def test_impersonation(plane, signing_in):
    pem = str(plane.directory / "pki/admin.pem")
    async with signing_in({"client-certificate": pem, "client-key": pem, "as": "guest"}) as client:
        assert await who(client) == "guest"


async def test_a_server_of_another_authority_is_refused(plane, tmp_path):
    (tmp_path / "ca").write_bytes(new_authority("other").certificate)
    path = write_kubeconfig(tmp_path / "config", plane.url, **{"certificate-authority": "ca"})
    async with Client(path) as client:
        with pytest.raises(ConnectionFailed, match="TLS failed"):
            await who(client)


@pytest.mark.parametrize(
    "save",
    [
        lambda config: yaml.dump(config).encode(),
        lambda config: yaml.dump(config).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda config: yaml.dump(config).encode("utf-16"),
        lambda config: json.dumps(config, indent="\t").encode("utf-8-sig"),
    ],
    ids=["yaml", "crlf-bom", "utf-16", "json-tabs"],
)
async def test_a_kubeconfig_however_saved(plane, tmp_path, save):
    (tmp_path / "config").write_bytes(save(json.loads(plane.kubeconfig.read_text())))
    async with Client(tmp_path / "config") as client:
        assert await who(client) == "admin"


async def test_the_files_of_kubeconfig_are_merged(plane, tmp_path, monkeypatch):
    context = {
        "name": "007",
        "context": {"cluster": "trimtab", "user": "trimtab", "namespace": "no"},
    }
    (tmp_path / "first").write_text(yaml.dump({"current-context": "007", "contexts": [context]}))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/first:{tmp_path}/absent:{plane.kubeconfig}")
    async with Client() as client, Client(context="trimtab") as other:
        assert (await who(client), client.namespace, other.namespace) == ("admin", "no", "default")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no current-context"),
        ("token: 'secret", "line 1, is not valid YAML$"),
        ("- a", "is not a kubeconfig"),
        ("clusters: 3", "clusters must be a list"),
        ("current-context: gone", r"has no context 'gone' \(it has: none\)"),
    ],
)
def test_a_broken_kubeconfig_is_named(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match=message) as raised:
        Client(tmp_path / "config")
    assert str(tmp_path) in str(raised.value)


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [("10.1.2.3", False), ("api.corp.example", False), ("127.0.0.1", False), ("x.example", True)],
)
def test_no_proxy_takes_ranges_and_domains(monkeypatch, host, is_proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, .corp.example")
    expected = "http://proxy.example:3128" if is_proxied else None
    assert proxy_from_environment(URL(f"https://{host}:6443")) == expected
