"""`trimtab install` and `uninstall` on real nodes, in a cluster made to be like other people's.

The tests run in order. The second node's root is read-only in every test of this tier.
"""

from contextlib import contextmanager

import pytest

from tests.cli.support import output_of, refusal_of, trimtab
from tests.cluster.cluster import ADDRESS, HERE
from tests.cluster.images import AS_ROOT, FULL, SLIM
from tests.cluster.support import HOME, ON_CLUSTER, install, kubelet_stopped
from tests.features.restricted import ends_well
from tests.features.test_supervisor import foreign
from tests.ops.test_deployed import leftovers
from tests.training import train_job
from trimtab.apis.apps.v1 import DaemonSet
from trimtab.apis.core.v1 import Pod
from trimtab.apis.kubeflow.v1 import MPIJob
from trimtab.features.shared import MANAGER_PODS

pytestmark = pytest.mark.cluster


def failure_of(*arguments):
    done = trimtab("install", *arguments, *ON_CLUSTER)
    assert (done.returncode, "is ready" in done.stdout) == (1, False), done.stdout
    return done.stderr.splitlines()[-1]


@contextmanager
def firewall(cluster):
    """As on private GKE, the control plane reaches only two ports of nodes and pods."""
    rule = ["FORWARD", "-s", ADDRESS, "-p", "tcp", "-m", "conntrack", "--ctdir", "ORIGINAL"]
    rule += ["-m", "tcp", "!", "--dport", "443", "-m", "tcp", "!", "--dport", "10250"]
    rule += ["-j", "DROP"]
    for node in cluster.nodes:
        node.run("iptables", "-I", *rule)
    yield
    for node in cluster.nodes:
        node.run("iptables", "-D", *rule)


async def test_an_image_that_cannot_be_pulled_stops_nothing_that_runs(cluster, client, installed):
    agents = await client.get(DaemonSet, "trimtab-agent", namespace=HOME)
    problem = failure_of("--image=localhost/absent:1")
    assert "the manager cannot run from the image localhost/absent:1" in problem
    assert "ImagePull" in problem
    assert (await client.get(DaemonSet, agents.name, namespace=HOME)).spec == agents.spec
    job = train_job(
        runtimeRef={"name": "torch-distributed"}, trainer={"image": FULL, "command": ["true"]}
    )
    await ends_well(client, await client.create(job))


def test_uninstall_leaves_what_the_docs_say(cluster, installed):
    output_of("uninstall", *ON_CLUSTER)
    assert leftovers(cluster) == []
    assert "trainjobs" in cluster.kubectl("get", "crds", "-oname")
    output_of("uninstall", "--crds", *ON_CLUSTER)
    assert cluster.kubectl("get", "crds", "-oname") == ""
    assert "pod/" not in cluster.kubectl("get", "pods", "-oname", "-n", HOME)
    for node in cluster.nodes:
        state = {each.name for each in node.path("/var/lib/trimtab").iterdir()}
        assert {"agent.db"} <= state <= {"agent.db", "agent.db-journal", "hot-update"}
        assert [each for each in ("model", "models") if node.path(each).exists()] == []


def test_without_an_image_nothing_is_changed(cluster):
    assert "name it with --image" in refusal_of("install", *ON_CLUSTER)
    assert cluster.kubectl("get", "crds", "-oname") == ""


async def test_the_slim_image_serves_with_an_assigned_uid_beside_another_operator(cluster, client):
    await client.create(foreign(MPIJob, "v2beta1"))
    cluster.kubectl("apply", "-f", HERE / "assigned_uids.yaml")
    told = install(image=SLIM)
    agents = await client.get(DaemonSet, "trimtab-agent", namespace=HOME)
    assert agents.status.number_ready == 2
    assert told.index("will leave MPIJob to the operator") < told.index("applied")
    assert "kubeflow-jobs stands aside for MPIJob" in output_of("status", *ON_CLUSTER)
    pod, _ = await client.list(Pod, namespace=HOME, labels=MANAGER_PODS)
    assert cluster.kubectl("exec", "-n", HOME, pod.name, "--", "id", "-u") == "1000680000\n"


def test_a_firewall_before_the_webhooks_is_named_with_the_setting_that_gets_past_it(cluster):
    with firewall(cluster):
        problem = failure_of("--image", SLIM, "--timeout=5")
        assert "cannot call its webhooks on port 9443" in problem
        assert "--webhook-port" in problem
        install("--webhook-port=10250", image=SLIM)


@pytest.mark.slow
def test_the_manager_is_not_root_in_an_image_whose_user_is(cluster):
    install(image=AS_ROOT)
    assert cluster.kubectl("exec", "-n", HOME, "deploy/trimtab", "--", "id", "-u") == "65532\n"


@pytest.mark.slow
def test_a_node_that_is_away_is_named_and_not_waited_for(cluster):
    with kubelet_stopped(cluster, cluster.nodes[1]):
        told = install("--allowed-root=/data", image=SLIM)
    assert "not ready, and get their pods later: node-2" in told
