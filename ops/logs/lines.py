"""A line of output, the mark that says whose it is, and what is taken out of its text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX
from trimtab.ops.status.tree import Node
from trimtab.plugins.url_tokens import without_tokens

# The note about a log that could not be read to its end begins with these words.
INCOMPLETE = "its log is left incomplete"
# A terminal's commands for colours and the cursor, and those for titles and links.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")


class Line(NamedTuple):
    source: str
    """A short mark, such as `node-1`, or `node-1/proxy` for a further container."""
    pod: str
    text: str
    """It may hold any character but a newline."""
    is_note: bool = False
    """Whether this is a remark of ours, and not the pod's output."""


def cleaned(text: str) -> str:
    """`text` without colours and tokens. Of a progress bar, only the last state is left."""
    return without_tokens(_ESCAPES.sub("", text).rstrip("\r").rpartition("\r")[2])


def marked_pods(root: Node) -> Iterator[tuple[str, Pod]]:
    """Each pod with its role and rank, which the pod that replaces it will have too."""
    if isinstance(root.obj, Pod):
        yield root.obj.name, root.obj
    for owner in root.walk():
        for pod in (each.obj for each in owner.children if isinstance(each.obj, Pod)):
            name = _place_in(owner.obj, pod) if isinstance(owner.obj, Job) else pod.name
            if revision := pod.metadata.labels.get("pod-template-hash"):
                name = name.replace(f"-{revision}", "")
            yield name.removeprefix(f"{root.obj.name}-"), pod


def _place_in(job: Job, pod: Pod) -> str:
    name = job.name
    if job.metadata.labels.get(f"{LABEL_PREFIX}replicatedjob-replicas") == "1":
        name = name.removesuffix("-0")
    if max(job.spec.completions or 1, job.spec.parallelism or 1) == 1:
        return name
    index = pod.metadata.annotations.get("batch.kubernetes.io/job-completion-index")
    return f"{name}-{index}" if index else pod.name
