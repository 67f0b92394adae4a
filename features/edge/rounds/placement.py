"""Which node each worker of a job must be on, to see the host paths that it needs."""

from dataclasses import dataclass

from trimtab.apis.edge.v1alpha1 import Worker
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.references import Source
from trimtab.features.edge.workers.pods import node_of


@dataclass(frozen=True)
class Need:
    """`source` lies on `node` if it is a host path. `why` says so to the user."""

    source: Source
    node: str
    why: str


def placed(name: str, worker: Worker, node: str | None, *needs: Need) -> str | None:
    """The worker's own node, else `node`, else the node of its `needs`. `None` means any node."""
    node = node_of(worker) or node
    for need in needs:
        if need.source.is_on_host and (node := node or need.node) != need.node:
            problem = f"the {name} worker is on {node}, but {need.why}"
            raise Blocked("InvalidPlacement", f"{problem}; use one node, or s3:// URLs")
    return node
