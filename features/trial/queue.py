"""Takes the kept job of a stopped Trial out of its queue. Kueue would resume a suspended job."""

from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.kueue.v1beta2 import GROUP, JOB_UID_LABEL, QUEUE_LABEL, Workload
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Context, NotFound

# A controller that calls `withdraw` must declare this rule.
WORKLOADS = PolicyRule(api_groups=[GROUP], resources=["workloads"], verbs=["list", "patch"])


async def withdraw(job: Resource, ctx: Context) -> None:
    """Deactivate the job's Workload. It asks the server, because Workloads are too large to cache.

    If Kueue makes the Workload only later, it resumes the job, and that causes another run.
    """
    if QUEUE_LABEL not in job.metadata.labels:
        return
    path = f"/apis/{Workload.resource_type.api_version}/namespaces/{job.namespace}/workloads"
    # The cluster may have no Kueue.
    with suppress(NotFound):
        selector = f"labelSelector={JOB_UID_LABEL}={job.metadata.uid}"
        found = await ctx.client.request("GET", f"{path}?{selector}")
        for each in map(Workload.from_dict, found["items"]):
            if each.spec.active:
                body = {"spec": {"active": False}}
                await ctx.client.request("PATCH", f"{path}/{each.name}", body=body)
