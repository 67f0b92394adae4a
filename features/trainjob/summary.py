"""A TrainJob for `trimtab status`."""

from dataclasses import replace
from datetime import timedelta

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import DEFAULT_CONTROLLER, TrainJob
from trimtab.features.summary import Summary, from_conditions, numbers
from trimtab.plugins.history import curves_of


def summarize(job: Resource) -> Summary | None:
    summary = from_conditions(job)
    if not (summary and isinstance(job, TrainJob)):
        return None
    if job.status is None:
        is_ours = job.spec.managed_by == DEFAULT_CONTROLLER
        return summary if is_ours else replace(summary, why=f"it is left to {job.spec.managed_by}")
    if summary.state == "Pending" and any(each.ready for each in job.status.jobs_status):
        summary = replace(summary, state="Running")
    if (report := job.status.trainer_status) is None:
        return summary
    done, left = report.progress_percentage, report.estimated_remaining_seconds
    parts = [f"{done}%"] * (done is not None)
    if left and not job.end:
        parts.append(f"{timedelta(seconds=min(left, 10**9))} left")
    curves = curves_of(job.status.history)
    # A metric such as an evaluation's loss is in only some of the reports.
    latest = {each.name: each.value for each in report.metrics}
    earlier = {name: points[-1][1] for name, points in curves.items() if name not in latest}
    return replace(
        summary,
        progress=", ".join(parts),
        done=summary.done or (None if done is None else done / 100),
        metrics={name: [value] for name, value in (numbers(latest.items()) | earlier).items()},
        history={name: [(at / 1000, v) for at, v in points] for name, points in curves.items()},
        axis="second",
    )
