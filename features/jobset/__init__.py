"""Runs JobSets where the JobSet operator is absent."""

from dataclasses import replace

from trimtab.apis import Resource
from trimtab.apis.core.v1 import PersistentVolumeClaim, Service
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL, JobSet, JobSetStatus
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Client, Controller, Uncached, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Location, Rendering, Shared
from trimtab.features.causes.failures import RULES
from trimtab.features.causes.refused_pods import JOBS_OF_JOBSETS, REFUSALS
from trimtab.features.jobset import children, limits
from trimtab.features.jobset.reconciler import JobSetReconciler
from trimtab.features.outputs import mounted_volumes
from trimtab.features.ownership import DEFINITION_METADATA, StandIn, stand_in_validator
from trimtab.features.sharing import WORKERS
from trimtab.features.summary import Summary, from_conditions
from trimtab.plugins.jobset_outline import Outline


def _parts(_: Shared) -> list[Part]:
    services, claims = (Watch(e, labels=NAME_LABEL) for e in (Service, PersistentVolumeClaim))
    controller = Controller(
        # The counts follow from the Jobs alone, so storing them is no reason for another run.
        Watch(Outline, when=lambda old, new: _all_but_counts(old) != _all_but_counts(new)),
        StandIn(JobSetReconciler().reconcile),
        owns=[JOBS_OF_JOBSETS, services, claims],
        reads=[
            DEFINITION_METADATA,
            REFUSALS,
            # A Service is shared by all JobSets with one subdomain, so another JobSet may own it.
            services,
            # A user may have made the Service or a retained claim, without the label.
            Uncached(Service),
            Uncached(PersistentVolumeClaim),
        ],
        rules=[
            *RULES,
            PolicyRule(api_groups=["batch"], resources=["jobs/status"], verbs=["patch"]),
            PolicyRule(
                api_groups=["jobset.x-k8s.io"], resources=["jobsets"], verbs=["delete", "patch"]
            ),
        ],
        **WORKERS,
    )
    return [controller, stand_in_validator(JobSet, limits.check)]


def _all_but_counts(jobset: Outline) -> object:
    status = jobset.status or JobSetStatus()
    alone = [each.job_restarts for each in status.replicated_jobs_status]
    rest = status.model_copy(update={"replicated_jobs_status": []})
    return jobset.metadata.model_copy(update={"resource_version": None}), rest, alone


def _render(jobset: Resource, _: Rendering) -> list[Resource]:
    assert isinstance(jobset, JobSet)
    limits.check(jobset)
    service = children.service(jobset)
    claims = [claim for claim, _ in children.claims(jobset)]
    jobs = [
        children.job(jobset, replicated, index)
        for replicated in jobset.spec.replicated_jobs
        for index in range(replicated.replicas)
    ]
    return [*([service] if service else []), *claims, *jobs]


def _summarize(jobset: Resource) -> Summary | None:
    summary = from_conditions(jobset)
    if not (summary and isinstance(jobset, JobSet) and jobset.status):
        return summary
    counts = jobset.status.replicated_jobs_status
    restarts = (jobset.status.restarts or 0) + sum(sum(each.job_restarts) for each in counts)
    runs = summary.state == "Pending" and any(each.ready for each in counts)
    progress = f"{restarts} restarts" if restarts else ""
    return replace(summary, state="Running" if runs else summary.state, progress=progress)


async def _outputs(jobset: Resource, client: Client) -> list[Location]:
    """A JobSet's own claims are volumes only in its Jobs."""
    assert isinstance(jobset, JobSet)
    jobs = [children.job(jobset, each, 0) for each in jobset.spec.replicated_jobs]
    return [each for job in jobs for each in await mounted_volumes(job, client)]


feature = Feature(
    factory=_parts,
    kinds=[JobSet],
    render=_render,
    outputs=_outputs,
    summarize=_summarize,
    requires=["causes"],
)
