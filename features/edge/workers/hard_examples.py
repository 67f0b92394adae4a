"""Gives an inference worker the folder in which it keeps hard examples."""

from trimtab.apis.edge.v1alpha1 import HardExampleMining
from trimtab.edge.protocol import Duty, PrepareFolder, Report
from trimtab.edge.worker.hard_examples import PROBLEM
from trimtab.features.edge.blocked import Blocked, shortened
from trimtab.features.edge.references import References, Source, writable
from trimtab.features.edge.workers.pods import WorkerPod


def secret_of(mining: HardExampleMining | None) -> str | None:
    return mining.keep.credential_name if mining and mining.keep else None


def give_folder(
    pod: WorkerPod, field: str, mining: HardExampleMining, references: References
) -> None:
    if not (keep := mining.keep):
        return
    if keep.max_size.value < 1:
        raise Blocked("InvalidSpec", f"{field}.hardExampleMining.keep.maxSize: it must be above 0")
    pod.write_folder("HARD_EXAMPLES_URL", _folder(field, mining, references))
    pod.set(HARD_EXAMPLES_COUNT=keep.max_count, HARD_EXAMPLES_BYTES=int(keep.max_size.value))


def duties(field: str, mining: HardExampleMining | None, references: References) -> list[Duty]:
    """What the agent on the worker's node must do, so that the worker may write there."""
    if mining and mining.keep and (folder := _folder(field, mining, references)).is_on_host:
        return [PrepareFolder(path=folder.url)]
    return []


def problem_in(source: Duty | str, report: Report) -> str | None:
    """Why examples cannot be kept: empty if they can, and `None` if the report does not say."""
    if isinstance(source, PrepareFolder):
        return "" if report.outcome == "completed" else shortened(report.message)
    return shortened(str(report.details[PROBLEM])) if PROBLEM in report.details else None


def degradation(mining: HardExampleMining | None, error: str | None) -> tuple[str, str] | None:
    """The reason and the message of the condition `Degraded`, while examples cannot be kept."""
    if mining and mining.keep and error:
        return "ExamplesNotKept", f"cannot keep hard examples: {error}"
    return None


def _folder(field: str, mining: HardExampleMining, references: References) -> Source:
    assert mining.keep
    field = f"{field}.hardExampleMining.keep.url"
    return writable(field, references.source(field, mining.keep.url, mining.keep.credential_name))
