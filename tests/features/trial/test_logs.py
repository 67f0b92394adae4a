"""A real log, read by one manager and then by the next."""

from tests.features.support import new_namespace
from tests.trials import job_spec, observed, trial
from trimtab.apis.core.v1 import Pod
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.features.ownership import signed_definition
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.manager import build_manager

# 40 MB, half of it in one line, between two halves of the reports.
TALKATIVE = """
import os, sys, time
for step in range(2000):
    print(f"loss={step}")
    while step == 999 and not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
    if step == 1000:
        print("x" * 20_000_000, *["y" * 1000] * 20_000, sep="\\n")
"""


async def test_each_report_counts_once_across_a_restart_and_a_huge_line(local_cluster, tmp_path):
    async with new_namespace(local_cluster) as client:
        await apply_definitions(client, [signed_definition(Trial)])

        def manager():
            return build_manager(
                ["trial"], kubeconfig=local_cluster.kubeconfig, namespaces=[client.namespace]
            )

        def reports(live):
            collection = live.status and live.status.collection
            return collection and collection.tallies[0].reports

        # It cannot be met, but has the log read often.
        rule = {"name": "loss", "value": "-1", "comparison": "less"}
        job = job_spec("python", "-c", TALKATIVE, str(tmp_path / "gate"))
        async with manager():
            await client.create(trial(job, earlyStoppingRules=[rule]))
            await client.wait_for(Trial, "trial", lambda live: reports(live) == 1000)
        (tmp_path / "gate").touch()
        [pod] = await client.list(Pod)
        await client.wait_for(Pod, pod.name, lambda live: live.status.phase == "Succeeded")
        assert max([len(line) async for line in client.logs(pod.name)]) == 2**20
        async with manager():
            live = await client.wait_for(Trial, "trial", "Succeeded")
    assert (reports(live), observed(live)) == (2000, {"loss": ("0", "1999", "1999")})


async def test_a_crashed_trial_keeps_its_error_when_its_pod_has_gone(local_cluster):
    async with new_namespace(local_cluster) as client:
        await apply_definitions(client, [signed_definition(Trial)])
        where = {"kubeconfig": local_cluster.kubeconfig, "namespaces": [client.namespace]}
        job = job_spec("python", "-c", "import no_such_module")
        job["spec"]["backoffLimit"] = 0
        async with build_manager(["trial"], **where):
            await client.create(trial(job))
            live = await client.wait_for(Trial, "trial", "Failed")
    headline, *quoted = live.end.message.split("\n> ")
    assert headline.endswith("1: ModuleNotFoundError: No module named 'no_such_module'")
    assert quoted[0] == "Traceback (most recent call last):"
