"""Upstream's manifests on our CRDs, and our controller on upstream's CRDs."""

from tests.features.support import names
from tests.training import train_job
from tests.upstream import upstream_files
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Client
from trimtab.controller.testing import ControlPlane
from trimtab.ops.install import install_definitions
from trimtab.ops.manager import build_manager

COMPLETED = {
    "type": "Completed",
    "status": "True",
    "reason": "AllJobsCompleted",
    "message": "",
    "lastTransitionTime": "2026-01-01T00:00:00Z",
}


def as_flags(*patterns):
    return [f"--filename={file}" for pattern in patterns for file in upstream_files(pattern)]


def test_upstream_manifests_apply_unchanged(control_plane, manager_kubeconfig):
    files = as_flags("trainer/runtimes/**/*.yaml", "trainer/examples/**/*.yaml")
    files += as_flags("jobset/examples/**/*.yaml")
    output = control_plane.kubectl("apply", "--dry-run=server", "--validate=strict", *files)
    assert output.count("(server dry run)") == len(files)


async def test_a_job_runs_on_upstream_definitions_and_leaves_its_jobset_to_the_operator():
    definitions = as_flags("trainer/crds/*.yaml", "jobset/crds/*.yaml")
    with ControlPlane() as plane:
        plane.kubectl("apply", "--server-side", *definitions)
        async with Client(plane.kubeconfig) as client:
            await install_definitions(client)
            async with build_manager(kubeconfig=plane.kubeconfig):
                stock = {"name": "torch-distributed"}
                job = await client.create(train_job(runtimeRef=stock, suspend=True))
                await client.wait_for(TrainJob, "job", "Suspended")
                await client.patch(job, {"spec": {"suspend": False}})
                live = await client.wait_for(JobSet, "job", lambda live: not live.spec.suspend)
                assert live.status is None
                end = {"status": {"conditions": [COMPLETED]}}
                await client.patch(live, end, subresource="status")
                await client.wait_for(TrainJob, "job", "Complete")
            assert await names(client, Job) == []
