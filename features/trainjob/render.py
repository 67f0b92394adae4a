"""What a TrainJob becomes, worked out with no cluster."""

from collections.abc import Sequence

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import TerminalError
from trimtab.runtimes import RuntimeRegistry
from trimtab.runtimes.registry import runtime_problems
from trimtab.runtimes.stock import stock_runtimes


def render(obj: Resource, others: Sequence[Resource]) -> list[Resource]:
    if isinstance(obj, TrainJob):
        return _render_job(obj, others)
    assert isinstance(obj, TrainingRuntime | ClusterTrainingRuntime)
    if problems := "; ".join(runtime_problems(obj.spec)):
        raise TerminalError(problems)
    return []


def _render_job(job: TrainJob, others: Sequence[Resource]) -> list[Resource]:
    reference = job.spec.runtime_ref
    runtime = RuntimeRegistry().find(reference)
    if runtime is None:
        kind = f"{reference.kind}.{reference.api_group}"
        raise TerminalError(f"spec.runtimeRef: unsupported runtime: {kind}")
    # The last one wins, as when the files are applied in order over the stock runtimes.
    visible = {
        each.name: each
        for each in (*stock_runtimes(), *others)
        if isinstance(each, runtime.kind)
        # With no namespace an object goes wherever kubectl is pointed, which may be the other's.
        and (each.namespace == job.namespace or "" in (each.namespace, job.namespace))
    }
    if reference.name not in visible:
        known = f" (there are {', '.join(sorted(visible))})" if visible else ""
        raise TerminalError(
            f"spec.runtimeRef: no {reference.kind} {reference.name!r}{known}; "
            "give the file that defines it too"
        )
    return runtime.new_objects(job, visible[reference.name].spec)
