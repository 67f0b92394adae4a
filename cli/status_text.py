"""Draws jobs for a terminal. All that comes from the cluster is plain text, never markup."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from trimtab.features.report import Lack
from trimtab.ops.status.tree import Node
from trimtab.plugins.history import thinned

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS, _MOST_CHILDREN = 30, 20


def table(jobs: Sequence[Node], *, namespaces: bool) -> str:
    rows = [["NAMESPACE", "JOB", "STATE", "PROGRESS", "AGE", "WHY"]]
    for job in jobs:
        progress = "  ".join(filter(None, [job.summary.progress, *list(_metrics(job))[:1]]))
        row = [job.obj.namespace, job.title, job.summary.state, progress, _age(job), job.cause]
        rows.append(row)
    rows = [[plain(cell) for cell in row[not namespaces :]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def tree(root: Node) -> str:
    return "\n".join(map(plain, _lines(root, root.cause)))


def lacks(found: Sequence[Lack]) -> str:
    return "\n".join(plain(str(each)) for each in found)


def sparkline(values: Sequence[float]) -> str:
    # The values are halved, so that no span overflows.
    values = [each / 2 for _, each in thinned([*enumerate(values)], _MOST_BARS)]
    low, span = min(values), max(values) - min(values)
    return "".join(_BARS[round((each - low) / (span or 1) * (len(_BARS) - 1))] for each in values)


def _lines(node: Node, why: str) -> Iterator[str]:
    yield "  ".join(filter(None, [node.title, node.summary.state, node.summary.progress]))
    notes = [*([f"why: {why}"] if why else []), *_metrics(node)]
    for note in (*notes, *(f"> {line}" for line in node.last_lines)):
        yield f"{'│' if node.children else ' '} {note}"
    ranked = [each for each in node.children if each.summary.rank is not None]
    # Children in trouble come first, so that healthy children are the first to be left out.
    others = sorted(node.children[len(ranked) :], key=lambda each: not each.cause)
    room = max(_MOST_CHILDREN - len(others), _MOST_CHILDREN // 2)
    shown = [*ranked[:room], *others][:_MOST_CHILDREN]
    more = len(node.children) - len(shown)
    for place, child in enumerate(shown, 1):
        is_last = child is shown[-1] and not more
        first, *rest = _lines(child, child.why * (child.why != node.why))
        if child.summary.rank is not None:
            # Ranked children get one line each, so that they read as a table.
            first, rest = "  ".join([f"{place}. {first}", *list(_metrics(child))[:1]]), []
        yield ("└── " if is_last else "├── ") + first
        yield from (("    " if is_last else "│   ") + line for line in rest)
    if more:
        yield f"└── and {more} more"


def _metrics(node: Node) -> Iterator[str]:
    for name, values in node.summary.metrics.items():
        if values:
            curve = [value for _, value in node.summary.history.get(name, ())] or values
            yield f"{name} {f'{sparkline(curve)} ' * (len(curve) > 1)}{values[-1]:.4g}"


def _age(node: Node) -> str:
    now = datetime.now(UTC)
    seconds = max(int((now - (node.obj.metadata.creation_timestamp or now)).total_seconds()), 0)
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next((f"{seconds // n}{unit}" for n, unit in units if seconds >= 2 * n), f"{seconds}s")


def plain(text: str) -> str:
    """A pod's output must not move the cursor, retitle the window or fake a line."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
