"""Two teams on one node, each with a root of its own. Their files are readable by all users."""

import shutil

import pytest

from tests.cluster.support import EdgeJobs, install
from tests.edge.support import numbered
from tests.features.edge import objects
from tests.features.edge.test_teams import POLICY, is_not_ready, join_a_team, refusal_of_a_pod
from tests.features.support import new_namespace
from trimtab.apis.sedna.v1alpha1 import Dataset, JointInferenceService

pytestmark = pytest.mark.cluster


async def test_a_team_can_neither_read_nor_replace_the_files_of_another(cluster, client):
    install("--allowed-root=/data/{namespace}")
    cluster.kubectl("apply", "-f", POLICY)
    await join_a_team(client)
    async with new_namespace(cluster) as other:
        ours, theirs = EdgeJobs(cluster, client), EdgeJobs(cluster, other)
    theirs.file("set.txt", "secret\n")
    their_model = theirs.file("served/m.pb", "theirs")
    # As a worker of ours could make it.
    ours.path("link").symlink_to(f"../{other.namespace}")

    await ours.start_incremental()
    ours.file("code/wanted")
    ours.let_go()
    ours.file("set.txt", numbered(0, 10))
    ended = (await ours.incremental_when(lambda status: status.round == 2)).status.last_round
    assert ended.reason == "Deployed"

    for path in (theirs.root, f"{ours.root}/link"):
        assert "the only host path" in await refusal_of_a_pod(client, path)
    await client.create(objects.dataset("direct", url=f"{theirs.root}/set.txt", nodeName="any"))
    direct = await client.wait_for(Dataset, "direct", "Blocked")
    assert direct.condition("Blocked").reason == "PathNotAllowed"
    await ours.create(objects.dataset("linked", url="/data/link/set.txt"))
    linked = await client.wait_for(Dataset, "linked", is_not_ready)
    assert "outside the allowed roots" in linked.condition("Ready").message
    assert not linked.status.number_of_samples

    script = objects.script(scriptDir="/data/link", frameworkType="sklearn")
    await ours.create(
        *objects.joint_inputs(), objects.joint(edgeWorker=script | {"nodeName": "edge-0"})
    )
    await client.wait_for(
        JointInferenceService, "service", lambda e: "failed to prepare subPath" in str(e.status)
    )

    # The agent writes a round's samples under `out`, and a worker reads the model in `served`.
    ours.path("out").rename(ours.path("kept"))
    shutil.rmtree(ours.path("served"))
    for name in ("out", "served"):
        ours.path(name).symlink_to("link/served")
    ours.file("set.txt", numbered(10, 20))
    await ours.incremental_when(lambda status: "outside the allowed roots" in str(status))
    ours.path("out").unlink()
    ours.path("kept").rename(ours.path("out"))
    await ours.incremental_when(lambda status: "there is no model at" in str(status))
    assert [each.name for each in their_model.parent.iterdir()] == ["m.pb"]
    assert their_model.read_text() == "theirs"
