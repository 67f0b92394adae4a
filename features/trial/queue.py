"""Takes the kept job of a stopped Trial out of its queue. Kueue would resume a suspended job."""

from trimtab.apis import Resource
from trimtab.apis.kueue.v1beta2 import GROUP, JOB_UID_LABEL, QUEUE_LABEL, Workload
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Context, NotFound

# A controller that calls `withdraw` must declare this rule.
WORKLOADS = PolicyRule(api_groups=[GROUP], resources=["workloads"], verbs=["list", "patch"])


async def withdraw(job: Resource, ctx: Context) -> bool:
    """Deactivate the job's Workload, so that Kueue stops the job. Returns whether it has one.

    If Kueue makes the Workload only later, it resumes the job, and that causes another run.
    """
    if QUEUE_LABEL not in job.metadata.labels:
        return False
    # The server is asked, because Workloads are too large to cache.
    path = f"/apis/{Workload.resource_type.api_version}/namespaces/{job.namespace}/workloads"
    selector = f"labelSelector={JOB_UID_LABEL}={job.metadata.uid}"
    try:
        found = (await ctx.client.request("GET", f"{path}?{selector}"))["items"]
    except NotFound:
        # The cluster has no Kueue.
        return False
    for each in map(Workload.from_dict, found):
        if each.spec.active:
            body = {"spec": {"active": False}}
            await ctx.client.request("PATCH", f"{path}/{each.name}", body=body)
    return bool(found)
