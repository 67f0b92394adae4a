"""Records what the real Kueue asks of each kind of job: `pytest tests/engines/record_kueue.py`.

Each job is admitted, preempted, and admitted again under another flavor.
"""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp import web

from tests.controller.proxy import Proxy
from tests.engines.kueue import change_flavor, kueue_directory, make_queue, start_kueue
from tests.engines.queued_jobs import CLOUD, EDGE, Work, submit, training_runtime
from tests.features.support import new_namespace
from trimtab.controller.errors import ApiError
from trimtab.ops.cluster import running_cluster

RECORDING = Path(__file__).parents[1] / "features/kueue_requests.json"
KINDS = ("TrainJob", "JobSet", "PyTorchJob", "MPIJob")


@pytest.mark.timeout(1800)
async def test_record(tmp_path):
    kueue_directory()
    with running_cluster(tmp_path / "cluster") as cluster:
        async with Proxy(cluster.control_plane, tmp_path) as proxy:
            await asyncio.to_thread(start_kueue, cluster, kubeconfig=proxy.kubeconfig)
            recorded = {kind: await record(cluster, proxy, kind) for kind in KINDS}
    lines = [f"{json.dumps(kind)}: {json.dumps(each)}" for kind, each in recorded.items()]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


async def record(cluster, proxy, kind):
    requests = []

    async def intercept(request):
        if request.method == "GET" or not request.path.endswith("/first"):
            return None
        assert request.method == "PUT" or request.content_type == "application/merge-patch+json"
        body = await request.json()
        try:
            reply = await client.request(request.method, request.path, body=body)
        except ApiError as error:
            # A conflict is Kueue's to try again. It must meet no other refusal.
            assert error.code == 409, error
            status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 409}
            return web.json_response(status | {"reason": error.reason}, status=409)
        requests.append({"method": request.method, "body": portable(body)})
        return web.json_response(reply)

    async with new_namespace(cluster) as client:
        await client.create(training_runtime())
        work, proxy.intercept = await Work.create(cluster, client), intercept
        await make_queue(client, {"cpu": 2}, flavor=EDGE)
        created = portable((await submit(client, kind, "first")).to_dict())
        await work.until_both_pods_say("first began")
        admit, requests = requests, []
        await submit(client, "JobSet", "urgent", "high")
        await work.until_both_pods_say("urgent began")
        preempt, requests = requests, []
        await change_flavor(client, CLOUD)
        work.end("urgent")
        await work.until_both_pods_say("first resumed")
        proxy.intercept = None
    return {"created": created, "admit": admit, "preempt": preempt, "resume": requests}


def portable(body):
    """Without what ties an object to one cluster."""
    own = (
        "namespace",
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
    )
    metadata = {key: value for key, value in body.get("metadata", {}).items() if key not in own}
    return body | {"metadata": metadata}
