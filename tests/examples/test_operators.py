"""Each example operator, run as a program on a real API server under only its generated RBAC."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.controller.support import eventually, free_address
from trimtab.apis import ObjectMeta, Unstructured
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import ConfigMap, Namespace, Secret, Service
from trimtab.controller import Client, Forbidden, Invalid, ServerError
from trimtab.controller.testing import ControlPlane

EXAMPLES = Path(__file__).parents[2] / "examples/operators"
Widget = Unstructured.of("example.com/v1", "Widget")
Website = Unstructured.of("example.com/v1", "Website")
SecretShare = Unstructured.of("example.com/v1", "SecretShare")


def run(script, *arguments, **environment):
    command = [sys.executable, EXAMPLES / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(audit=True) as plane:
        # All at once: the server's check of owner references takes 30 s to learn of a later kind.
        for script in ("widgets.py", "websites.py", "secret_shares.py"):
            plane.kubectl("apply", "-f", "-", stdin=run(script, "manifests", "--crds").stdout)
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


@pytest.fixture
async def client(plane):
    async with Client(plane.kubeconfig) as client:
        yield client


@contextmanager
def installed(plane, script, name, *arguments):
    """Yields the user that it runs as. Nothing that it asks of the server may be forbidden."""
    manifests = run(script, "manifests", "--install-namespace", "default", *arguments).stdout
    plane.kubectl("apply", "-f", "-", stdin=manifests)
    user = f"system:serviceaccount:default:{name}"
    command = [sys.executable, EXAMPLES / script, "--leader-elect", *arguments]
    environment = os.environ | {"KUBECONFIG": str(plane.kubeconfig_for(user))}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as program:
        try:
            yield user
        finally:
            program.send_signal(signal.SIGTERM)
            log = program.communicate()[1]
            print(log)
    assert program.returncode == 0
    assert "forbidden" not in log.lower()


def custom(kind, name, **spec):
    return kind.from_dict({"metadata": {"name": name}, "spec": spec})


def status_of(obj):
    return obj.to_dict().get("status", {})


async def test_widgets(plane, client):
    with installed(plane, "widgets.py", "widget-operator") as user:
        await client.create(custom(Widget, "a", size=2))
        await client.wait_for(Widget, "a", lambda widget: status_of(widget) == {"size": 2})
        child = await client.get(ConfigMap, "a")
        assert child.data == {"size": "2"}
        writes = [r.resource for r in plane.requests(user) if r.is_write and r.resource != "leases"]
        assert writes == ["configmaps", "widgets/status"]

        await client.delete(child)
        await client.wait_for(ConfigMap, "a")
        with pytest.raises(Invalid, match=r"spec\.size"):
            await client.create(custom(Widget, "b", size=0))
    async with Client(plane.kubeconfig_for(user)) as operator:
        with pytest.raises(Forbidden):
            await operator.list(Secret)


async def test_websites(plane, client):
    with installed(plane, "websites.py", "website-operator"):
        site = await client.create(custom(Website, "shop", html="<h1>Hi</h1>", port=8080))
        await client.wait_for(Service, "shop")
        await client.wait_for(Website, "shop", status_of)
        assert plane.kubectl("get", "site").split()[:2] == ["NAME", "READY"]

        plane.kubectl("scale", "site/shop", "--replicas=0")
        await client.wait_for(Website, "shop", "Ready")
        assert (await client.get(Deployment, "shop")).spec.replicas == 0

        await client.patch(site, {"spec": {"port": None}})
        await client.wait_until_gone(Service, "shop")
        with pytest.raises(Invalid, match="must suit a Service"):
            await client.create(custom(Website, "a.b", html=""))


async def shares_a_secret(client):
    consent = {"example.com/secrets-from": "default"}
    await client.create(Namespace(metadata=ObjectMeta(name="shop", labels=consent)))

    async def is_refused():
        unwanted = custom(SecretShare, "b", secret="token", namespaces=["kube-system"])
        try:
            await client.create(unwanted, dry_run=True)
        except Forbidden as error:
            return "is missing on kube-system" in str(error)
        except ServerError:  # the webhook is not up yet
            return False

    await eventually(is_refused, timeout=120)
    share = await client.create(custom(SecretShare, "a", secret="token", namespaces=["shop"]))
    for value in (b"one", b"two"):
        await client.apply(Secret(metadata=ObjectMeta(name="token"), data={"token": value}))
        copied = {"token": value}
        await client.wait_for(Secret, "token", lambda s, c=copied: s.data == c, namespace="shop")

    await client.delete(share)
    await client.wait_until_gone(SecretShare, "a")
    assert await client.find(Secret, "token", namespace="shop") is None


async def test_secret_shares(plane, client):
    address = free_address()
    webhooks = [f"--webhook-bind-address={address}", f"--webhook-url=https://{address}"]
    with installed(plane, "secret_shares.py", "secretshare-operator", *webhooks):
        await shares_a_secret(client)


async def test_the_generated_deployment_runs_with_its_webhook_behind_a_service(local_cluster):
    objects = list(yaml.safe_load_all(run("secret_shares.py", "manifests").stdout))
    (deployment,) = (each for each in objects if each["kind"] == "Deployment")
    # The local cluster has no images, so a volume stands in for the image's working directory.
    pod = deployment["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "code", "configMap": {"name": "code"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "code", "mountPath": "/app"}]
    pod["containers"][0]["workingDir"] = "/app"
    manifests, home = yaml.safe_dump_all(objects), "--namespace=secretshare-operator-system"
    local_cluster.kubectl("apply", "-f", "-", stdin=manifests)
    try:
        code = f"--from-file={EXAMPLES / 'secret_shares.py'}"
        local_cluster.kubectl("create", "configmap", "code", code, home)
        local_cluster.kubectl("rollout", "status", "deployment", "--timeout=120s", home)
        async with Client(local_cluster.kubeconfig) as client:
            await shares_a_secret(client)
    finally:
        local_cluster.kubectl("delete", "--wait=false", "-f", "-", stdin=manifests)


def test_crds_alone():
    (definition,) = yaml.safe_load_all(run("widgets.py", "manifests", "--crds").stdout)
    assert definition["metadata"]["name"] == "widgets.example.com"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no kubeconfig"),
        (["--kubeconfig", "absent.yaml"], "absent.yaml"),
        (["--metrics-bind-address", "nonsense"], "nonsense"),
        (["--namespace", ""], "empty name"),
        (["--namespace", "a,b.c"], "'b.c' is not a valid name"),
        (["--log-level", "loud"], "--log-level"),
        (["--crds"], "manifests"),
        (["manifests", "--install-namespace", "Not A Name"], "Not A Name"),
    ],
)
def test_a_wrong_start_names_its_cause(arguments, cause, tmp_path):
    done = run("widgets.py", *arguments, HOME=str(tmp_path))
    assert done.returncode
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_an_unreachable_server_is_named(plane, tmp_path):
    nowhere = f"https://{free_address()}"
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(plane.kubeconfig.read_text().replace(plane.url, nowhere))
    done = run("widgets.py", KUBECONFIG=str(kubeconfig))
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert nowhere in line
