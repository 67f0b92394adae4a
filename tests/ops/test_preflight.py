"""What `trimtab install` refuses or announces before it changes anything, on a real API server."""

import pytest

from hack.oldest_kubernetes import programs
from tests.cli.support import refusal_of, trimtab
from tests.features.test_supervisor import foreign
from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import MPIJob
from trimtab.apis.rbac.v1 import PolicyRule, Subject
from trimtab.controller import Client, TrimtabError
from trimtab.controller.manifests.installation import bound_role
from trimtab.controller.testing import ControlPlane
from trimtab.ops.installation import Installation
from trimtab.ops.preflight import OLDEST, preflight

ONE = Installation(features=["jobset"], image="example.com/trimtab:1")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.mark.parametrize(
    ("user", "arguments", "problem"),
    [
        (None, [], "name it with --image"),
        (None, ["--image=a:1", "--namespace=absent"], "--namespace names absent, which does not"),
        ("guest", ["--image=a:1"], "you may not create/patch customresourcedefinitions, "),
    ],
)
def test_what_cannot_work_is_refused_with_nothing_changed(plane, user, arguments, problem):
    kubeconfig = plane.kubeconfig_for(user) if user else plane.kubeconfig
    assert problem in refusal_of("install", *arguments, "--kubeconfig", kubeconfig)
    assert "trimtab" not in plane.kubectl("get", "namespaces,clusterroles", "-oname")


async def test_a_user_who_may_write_roles_but_not_grant_their_rights_is_told(plane):
    rule = PolicyRule(api_groups=["*"], resources=["*"], verbs=["get", "list", "create", "patch"])
    async with Client(plane.kubeconfig) as admin, Client(plane.kubeconfig_for("some")) as client:
        for each in bound_role(ObjectMeta(name="some"), [rule], Subject(kind="User", name="some")):
            await admin.create(each)
        with pytest.raises(TrimtabError, match="you may not grant what the ClusterRole trimtab"):
            await preflight(client, ONE, has_image=True)


async def test_it_says_what_it_will_serve_and_what_it_will_leave(plane):
    async with Client(plane.kubeconfig) as client:
        for each in (foreign(MPIJob, "v2beta1"), foreign(JobSet, "v1alpha2")):
            await client.create(each)
        installation = Installation(features=["jobset", "kubeflow-jobs"], image="a:1")
        _, *plan = await preflight(client, installation, has_image=True)
    assert plan == [
        "will serve kubeflow-jobs in all namespaces, from a:1",
        "will leave JobSet to the operator that installed jobsets.jobset.x-k8s.io",
        "will leave MPIJob to the operator that installed mpijobs.kubeflow.org",
    ]


def test_a_command_that_changes_a_cluster_names_it(plane):
    done = trimtab("uninstall", "--kubeconfig", plane.kubeconfig)
    assert (done.returncode, f"({plane.url})" in done.stderr) == (0, True)


def test_the_demo_needs_a_manager(plane):
    done = trimtab("demo", "--kubeconfig", plane.kubeconfig)
    assert (done.returncode, "run `trimtab install`" in done.stderr) == (1, True)


@pytest.mark.engines
@pytest.mark.parametrize("minor", [OLDEST[1] - 1, OLDEST[1]])
async def test_the_oldest_version_is_the_first_to_keep_a_jobs_success_policy(minor, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(programs(1, minor)))
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}
    spec = {"completionMode": "Indexed", "completions": 2, "template": {"spec": pod}}
    spec["successPolicy"] = {"rules": [{"succeededCount": 1}]}
    with ControlPlane() as plane:
        async with Client(plane.kubeconfig) as client:
            job = await client.create(Job.from_dict({"metadata": {"name": "a"}, "spec": spec}))
            assert bool(job.spec.success_policy) == (minor == OLDEST[1])
            if job.spec.success_policy:
                assert await preflight(client, ONE, has_image=True)
            else:
                with pytest.raises(TrimtabError, match=rf"v1\.{minor}.*needs 1\.{minor + 1}"):
                    await preflight(client, ONE, has_image=True)
