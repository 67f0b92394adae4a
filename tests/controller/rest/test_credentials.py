"""Finding a cluster and signing in to it."""

import base64
import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from ssl import PROTOCOL_TLS_SERVER, SSLContext

import pytest
import yaml
from aiohttp import web
from yarl import URL

from tests.controller.proxy import write_kubeconfig
from trimtab.apis import ObjectMeta
from trimtab.apis.authentication.v1 import SelfSubjectReview
from trimtab.apis.core.v1 import ServiceAccount
from trimtab.controller import Client, ConfigError, ConnectionFailed, Unauthorized
from trimtab.controller.client import backend
from trimtab.controller.controlplane.binaries import binary
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.listening import listening
from trimtab.controller.rest import kubeconfig
from trimtab.controller.rest.auth_provider import provider_token
from trimtab.controller.rest.http import route
from trimtab.controller.rest.http.proxies import proxy_from_environment
from trimtab.controller.rest.tls import load_key_pair
from trimtab.controller.testing.virtual_clock import VirtualClock
from trimtab.controller.webhooks.pki import issue, new_authority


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
    monkeypatch.setattr(backend, "Clock", lambda: clock)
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


def id_token(expiry):
    """Its claims have both characters in which URL-safe base64 differs."""
    claims = base64.urlsafe_b64encode(json.dumps({"name": "???>>>", "exp": expiry}).encode())
    assert {*"-_"} <= {*claims.decode()}
    return f"e30.{claims.decode().rstrip('=')}.e30"


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_an_expired_oidc_token_is_refreshed_at_a_trusted_issuer(tmp_path, is_trusted):
    authority, [port], fresh, forms = new_authority("issuer"), free_ports(1), id_token(2**32), []
    pair, tls = issue(authority, "issuer", hosts=["127.0.0.1"]), SSLContext(PROTOCOL_TLS_SERVER)
    load_key_pair(tls, pair.certificate, pair.key)
    issuer = f"https://127.0.0.1:{port}"

    async def answer(request):
        forms.append(dict(await request.post()))
        return web.json_response({"token_endpoint": issuer, "id_token": fresh})

    settings = {"id-token": id_token(1), "client-id": "cli", "refresh-token": "lasting"}
    settings |= {"idp-issuer-url": issuer}
    if is_trusted:
        settings["idp-certificate-authority-data"] = base64.b64encode(
            authority.certificate
        ).decode()
    user = {"auth-provider": {"name": "oidc", "config": settings}}
    file = write_kubeconfig(tmp_path / "config", "https://127.0.0.1:1", user)
    token = partial(provider_token, kubeconfig.find_target(file, None), datetime.now(UTC))
    async with listening("issuer", f"127.0.0.1:{port}", [web.route("*", "/{_:.*}", answer)], tls):
        if not is_trusted:
            with pytest.raises(ConfigError, match="CERTIFICATE_VERIFY_FAILED"):
                await token()
            return
        assert [await token(), await token()] == [fresh, fresh]
    asked = {"grant_type": "refresh_token", "refresh_token": "lasting", "client_id": "cli"}
    assert forms == [{}, asked]
    assert "lasting" in file.read_text()


@pytest.mark.parametrize("expiry", ["9999-12-31T23:59:59-08:00", "0001-01-01T00:00:00Z", None])
async def test_a_plugins_token_that_never_expires_is_asked_for_once(
    signing_in, token_of, tmp_path, expiry
):
    answer = tmp_path / "answer"
    status = {"token": await token_of("person"), "expirationTimestamp": expiry}
    answer.write_text(json.dumps({"status": status}))
    async with signing_in(plugin(f"print(open({str(answer)!r}).read())")) as client:
        assert await who(client) == "person"
        answer.write_text(json.dumps({"status": {"token": "another"}}))
        assert await who(client) == "person"


@pytest.mark.parametrize(
    ("mode", "has_terminal", "told"),
    [
        ("Always", True, "True typed"),
        ("IfAvailable", True, "True typed"),
        ("IfAvailable", False, "False"),
        ("Never", True, "False"),
        ("Always", False, "interactiveMode Always, and so needs a terminal"),
        ("always", True, "not 'always'"),
    ],
)
def test_a_plugin_may_ask_at_the_terminal_as_its_mode_says(mode, has_terminal, told):
    code = """if True:
        import json, os, sys
        asks = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]["interactive"]
        print(json.dumps({"status": {"token": f"{asks} {sys.stdin.readline()}"}}))"""
    entry = plugin(code, interactiveMode=mode)["exec"]
    program = f"""if True:
        import asyncio
        from trimtab.controller.rest.exec_plugin import run_plugin
        print(asyncio.run(run_plugin({entry}, {{}}, b"")).token)"""
    keys, stdin = os.openpty() if has_terminal else reversed(os.pipe())
    with os.fdopen(keys, "wb", 0) as keyboard, os.fdopen(stdin) as source:
        keyboard.write(b"typed\n")
        done = subprocess.run([sys.executable, "-c", program], stdin=source, capture_output=True)
    assert (done.stdout + done.stderr).decode().strip().endswith(told)


@pytest.mark.parametrize(
    "context",
    [
        "{<<: *a, namespace: own}",
        "{namespace: own, <<: *a}",
        "{<<: [*a, *b]}",
        "{<<: [*b, *a]}",
        "{<<: {<<: *b}}",
    ],
)
def test_merge_keys_mean_what_they_mean_to_kubectl(tmp_path, context):
    (file := tmp_path / "config").write_text(f"""
        clusters: [{{name: c, cluster: {{server: "https://127.0.0.1:1"}}}}]
        current-context: merged
        contexts:
        - {{name: a, context: &a {{cluster: c, namespace: first}}}}
        - {{name: b, context: &b {{cluster: c, namespace: second}}}}
        - {{name: merged, context: {context}}}""")
    view = ["config", "view", "--minify", "-ojsonpath={..namespace}", "--kubeconfig", file]
    assert Client(file).namespace == subprocess.check_output([binary("kubectl"), *view], text=True)


async def test_connections_are_kept_alive_by_the_kernel(plane):
    wire = await route._dial(URL(plane.url).with_scheme("http"), None, None)
    with closing(wire.transport) as transport:
        option = transport.get_extra_info("socket").getsockopt
        assert option(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert option(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 30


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
