"""`trimtab up --network`.

The tests that start a cluster run themselves anew in a network namespace with nothing but
loopback. That namespace plays the host, so no packet can leave it.
"""

import asyncio
import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import dns.message
import dns.rcode
import pytest
from pyroute2 import IPRoute

from tests.jobtools.hub import serving_hub
from tests.local.support import Namespace, python, trimtab_command
from trimtab.apis.core.v1 import Pod
from trimtab.controller.controlplane.binaries import binary
from trimtab.controller.errors import ConfigError
from trimtab.controller.webhooks import pki
from trimtab.local import LocalCluster
from trimtab.local.kubelet.environment import inherited
from trimtab.local.network import outside
from trimtab.local.network.name_server import NameServer, Record
from trimtab.ops import lifetime

FAR = "192.0.2.10"
HOSTS = f"127.0.0.1 localhost near.test\n{FAR} far.test\n"
ALONE = "TRIMTAB_TEST_IS_ALONE"
WEIGHTS = b"0123456789" * 300_000
TRIES = """
import os, socket, sys
for host in sys.argv[2:]:
    try:
        socket.create_connection((host, int(sys.argv[1])), timeout=60).close()
        print(host, "reached")
    except OSError:
        print(host, "unreachable")
print(os.environ.get("HTTPS_PROXY"))
"""


@pytest.fixture
def alone(request, tmp_path):
    """True in the namespace. Outside it, this runs the test there and is false."""
    if ALONE in os.environ:
        with IPRoute() as kernel:
            kernel.addr("add", index=1, address=FAR, prefixlen=32)
        return True
    binary("pasta")
    (tmp_path / "hosts").write_text(HOSTS)
    view = [binary("bwrap"), "--dev-bind", "/", "/", "--die-with-parent", "--unshare-net"]
    view += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
    view += ["--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    # A desktop's name service is reached through a socket here, and would ask the real network.
    view += ["--tmpfs", "/run"]
    test = [sys.executable, "-m", "pytest", "--tb=short", "-m", "slow", "-p", "no:cacheprovider"]
    test += [f"--basetemp={tmp_path / 'alone'}", request.node.nodeid]
    kept = ("PATH", "HOME", "XDG_CACHE_HOME", "KUBEBUILDER_ASSETS")
    variables = {name: os.environ[name] for name in kept if name in os.environ} | {ALONE: "1"}
    options = {"env": variables, "cwd": request.config.rootpath, "text": True}
    done = subprocess.run([*view, *test], capture_output=True, **options)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
    return False


def tries(ns, port, *hosts, name="tries"):
    ns.start(name, python(TRIES, args=[str(port), *hosts]))
    return ns.output(name).splitlines()


async def start_proxy(tmp_path, hub_port, asked):
    """An HTTPS proxy that opens each connection with its own authority, as a company's does."""
    authority = pki.new_authority("company")
    pair = pki.issue(authority, "hub", hosts=["hub.test"])
    (tmp_path / "company.crt").write_bytes(authority.certificate)
    (tmp_path / "hub.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "hub.pem")

    async def copy(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        asked.add((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(tls)
        from_hub, to_hub = await asyncio.open_connection(FAR, hub_port)
        await asyncio.gather(copy(reader, to_hub), copy(from_hub, writer), return_exceptions=True)

    return await asyncio.start_server(serve, "127.0.0.1", 0)


def initialized(ns, name, endpoint, file):
    """The size of `file`, as the trainer saw it after an initializer had fetched the model."""
    env = {"HF_ENDPOINT": endpoint, "HF_HUB_DISABLE_TELEMETRY": "1"}
    model = {"storageUri": f"hf://lab/{name}", "env": [{"name": k, "value": env[k]} for k in env]}
    spec = {
        "runtimeRef": {"name": "torch-initialized"},
        "initializer": {"model": model},
        "trainer": {"command": ["stat", "-c", "%s", f"/workspace/model/{file}"]},
    }
    ns.apply("TrainJob", name, "trainer.kubeflow.org/v1alpha1", spec=spec)
    ns.kubectl("wait", f"trainjob/{name}", "--for=condition=Complete", "--timeout=240s")
    [trainer] = [each for each in ns.pods() if each.startswith(f"{name}-node")]
    return int(ns.logs(trainer))


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_pods_reach_what_the_host_can(alone, tmp_path):
    if not alone:
        return

    def check(port, proxy):
        directory = tmp_path / "cluster"
        settings = {"HTTPS_PROXY": f"http://localhost:{proxy}", "NO_PROXY": "far.test"}
        settings["SSL_CERT_FILE"] = str(tmp_path / "company.crt")
        up = trimtab_command("up", "--detach", "--network", "--dir", directory)
        subprocess.run(up, env=os.environ | settings, check=True)
        try:
            ns = Namespace(directory / "kubeconfig", "lab")
            ns.apply("Service", "alias", spec={"type": "ExternalName", "externalName": "far.test"})
            assert initialized(ns, "direct", f"http://far.test:{port}", "a.safetensors") == 1e5
            assert not asked
            assert initialized(ns, "proxied", "https://hub.test", "config.json") == 3e6
            assert asked == {"hub.test:443"}
            assert tries(ns, port, FAR, "alias", "absent.test") == [
                f"{FAR} reached",
                "alias reached",
                "absent.test unreachable",
                f"http://10.244.0.254:{proxy}",
            ]
            near = tries(ns, proxy, "near.test", "10.244.0.254", "127.0.0.1", name="near")
            assert [each.split()[1] for each in near[:3]] == ["reached", "reached", "unreachable"]
        finally:
            lifetime.stop(directory)

    models = {"models/lab/direct": {"a.safetensors": WEIGHTS[:100_000]}}
    models["models/lab/proxied"] = {"config.json": WEIGHTS}
    asked = set()
    async with (
        serving_hub(models, host=FAR) as port,
        await start_proxy(tmp_path, port, asked) as on,
    ):
        await asyncio.to_thread(check, port, on.sockets[0].getsockname()[1])


@pytest.mark.slow
def test_without_the_option_they_reach_none_of_it(alone, tmp_path, monkeypatch):
    if not alone:
        return
    with socket.create_server(("", 0)) as server:
        port, hosts = server.getsockname()[1], [FAR, "far.test", "near.test", "10.244.0.254"]
        socket.create_connection(("far.test", port)).close()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        with LocalCluster(tmp_path) as cluster:
            seen = tries(Namespace(cluster.kubeconfig, "lab"), port, *hosts)
    assert seen == [*(f"{host} unreachable" for host in hosts), "None"]


def test_a_user_who_may_not_make_a_tunnel_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr(outside, "_TUN", str(tmp_path / "tun"))
    with pytest.raises(ConfigError, match=r"--network needs to open .*tun.*No such file"):
        LocalCluster(tmp_path / "cluster", network=True).start()
    assert not (tmp_path / "cluster").exists()


async def test_only_names_that_are_not_the_clusters_are_looked_up_on_the_host():
    class Host:
        async def addresses_of(self, name):
            errors = {"absent.test": socket.EAI_NONAME, "offline.test": socket.EAI_AGAIN}
            if name in errors:
                raise socket.gaierror(errors[name], "")
            return [FAR]

    async def ask(name, type="A"):
        query = dns.message.make_query(name, type).to_wire()
        reply = dns.message.from_wire(await server.answer(query, 512))
        return [dns.rcode.to_text(reply.rcode()), *(str(each[0]) for each in reply.answer)]

    server = NameServer(Host())
    server.publish("owner", [Record("alias.a.svc.cluster.local", "CNAME", "far.test.")])
    assert await ask("far.test") == ["NOERROR", FAR]
    assert await ask("far.test", "AAAA") == ["NOERROR"]
    assert await ask("alias.a.svc.cluster.local") == ["NOERROR", "far.test.", FAR]
    assert await ask("far.test.a.svc.cluster.local") == await ask("absent.test") == ["NXDOMAIN"]
    assert await ask("offline.test") == ["SERVFAIL"]


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("http://me:localhost@127.0.0.1:3128/", "http://me:localhost@10.244.0.254:3128/"),
        ("localhost:3128", "10.244.0.254:3128"),
        ("http://localhost.test:3128", "http://localhost.test:3128"),
    ],
)
def test_a_container_gets_the_hosts_proxy_unless_it_has_its_own(given, passed):
    host = {"https_proxy": given, "HTTP_PROXY": given, "NO_PROXY": "own.test", "TOKEN": "secret"}
    settings = outside.host_settings(host | {"SSL_CERT_FILE": "ca.crt"})
    pod = Pod.from_dict(
        {"metadata": {"name": "a", "namespace": "lab"}, "spec": {"subdomain": "job"}}
    )
    variables = inherited(settings, pod, {})
    direct = variables.pop("no_proxy")
    assert {"own.test", ".svc", "10.96.0.1", ".lab", ".job"} < set(direct.split(","))
    assert variables == {
        **dict.fromkeys(["https_proxy", "HTTPS_PROXY"], passed),
        "NO_PROXY": direct,
        "SSL_CERT_FILE": str(Path.cwd() / "ca.crt"),
    }
    assert "https_proxy" not in inherited(settings, pod, {"HTTPS_PROXY": ""})
