"""What a TrainJob becomes, worked out with no cluster."""

from collections.abc import Sequence

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import TerminalError
from trimtab.features import Rendering
from trimtab.features.trainjob.building import unsupported
from trimtab.plugins.training.nodes import variable_warnings
from trimtab.runtimes import RuntimeRegistry
from trimtab.runtimes.stock import stock_runtimes


def render(obj: Resource, rendering: Rendering) -> list[Resource]:
    if isinstance(obj, TrainJob):
        return _render_job(obj, rendering.objects)
    assert isinstance(obj, TrainingRuntime | ClusterTrainingRuntime)
    kind = next(each for each in RuntimeRegistry().runtimes if isinstance(obj, each.kind))
    if problems := "; ".join(kind.problems(obj)):
        raise TerminalError(problems)
    rendering.notes.extend(variable_warnings(obj))
    return []


def _render_job(job: TrainJob, others: Sequence[Resource]) -> list[Resource]:
    reference = job.spec.runtime_ref
    runtime = RuntimeRegistry().find(reference)
    if runtime is None:
        raise TerminalError(f"spec.runtimeRef: {unsupported(job)}")
    # The last runtime of a name wins, as if the files were applied in order over the stock ones.
    visible = {
        each.name: each
        for each in (*stock_runtimes(), *others)
        if isinstance(each, runtime.kind)
        # An object with no namespace goes wherever kubectl is pointed, so it matches any namespace.
        and (each.namespace == job.namespace or "" in (each.namespace, job.namespace))
    }
    if reference.name not in visible:
        known = f" (there are {', '.join(sorted(visible))})" if visible else ""
        problem = f"spec.runtimeRef: no {reference.kind} {reference.name!r}{known}"
        raise TerminalError(f"{problem}; give the file that defines it too")
    return runtime.new_objects(job, visible[reference.name])
