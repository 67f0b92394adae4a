"""The commands for one job: `logs` and `wait`."""

import asyncio
import sys
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options

if TYPE_CHECKING:
    from trimtab.ops.logs import Line
    from trimtab.ops.status.tree import Node

Subject = Annotated[str, typer.Argument(metavar="KIND/NAME")]
# The exit code of the program `timeout`.
_TIMED_OUT = 124
_COLOURS = ("cyan", "green", "magenta", "yellow", "blue")


def logs(
    subject: Subject,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the job has ended.")
    ] = False,
    tail: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Begin with each container's last N lines."),
    ] = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Print the output of all of a job's pods, each line marked with its role and rank."""
    from trimtab.controller.manager.logs import configure_logs
    from trimtab.ops.connecting import connect
    from trimtab.ops.logs import INCOMPLETE, job_logs
    from trimtab.ops.status.one_job import follow_job

    async def run() -> bool:
        is_whole, printer = True, _Printer()
        async with (
            connect(kubeconfig, context, namespace=namespace or "") as client,
            aclosing(follow_job(client, subject)) as views,
            aclosing(job_logs(client, views, follow=follow, tail=tail)) as lines,
        ):
            async for line in lines:
                printer.print(line)
                is_whole &= not (line.is_note and line.text.startswith(INCOMPLETE))
        return is_whole

    configure_logs("error")
    if not asyncio.run(run()):
        raise typer.Exit(1)


class _Printer:
    def __init__(self) -> None:
        from trimtab.cli.status_text import plain

        self._plain, self._has_colours = plain, sys.stdout.isatty()
        self._marks: dict[str, str] = {}

    def print(self, line: "Line") -> None:
        if line.is_note:
            typer.secho(self._plain(f"{line.source}: {line.text}"), err=True, dim=True)
            return
        text = line.text
        if not text.isprintable():
            text = "\t".join(map(self._plain, text.split("\t")))
        if line.source not in self._marks:
            mark, colour = f"[{line.source}]", _COLOURS[len(self._marks) % len(_COLOURS)]
            self._marks[line.source] = typer.style(mark, colour) if self._has_colours else mark
        sys.stdout.buffer.write(f"{self._marks[line.source]} {text}\n".encode())
        sys.stdout.buffer.flush()


def _seconds(text: str) -> float:
    from pydantic import TypeAdapter

    from trimtab.apis import Duration

    try:
        duration = TypeAdapter(Duration).validate_python(text + "s" * text[-1:].isdigit())
    except ValueError:
        duration = None
    if duration is None or duration.total_seconds() < 0:
        raise typer.BadParameter(f"{text!r} is no duration such as 90s, 20m or 1h30m")
    return float(duration.total_seconds())


def wait(
    subject: Subject,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION",
            parser=_seconds,
            help=f"Exit with {_TIMED_OUT} after this time, such as 90s or 2h. The job goes on.",
        ),
    ] = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Show a job's progress until it ends, and exit with 0 only if it has succeeded."""
    from trimtab.cli.status_text import plain
    from trimtab.controller.manager.logs import configure_logs
    from trimtab.ops.connecting import connect
    from trimtab.ops.wait import wait_for_job

    progress = _Progress()

    async def run() -> "Node":
        async with connect(kubeconfig, context, namespace=namespace or "") as client:
            return await wait_for_job(client, subject, timeout, progress.show)

    configure_logs("error")
    try:
        with progress.live:
            job = asyncio.run(run())
    except TimeoutError:
        typer.echo(plain(f"error: timed out after {timeout:g} s: {progress.latest}"), err=True)
        raise typer.Exit(_TIMED_OUT) from None
    if job.has_succeeded or not job.has_ended:
        # A job that is ready may already wait for its next round, which is no news of this wait.
        typer.echo(plain(_standing(job, has_cause=False)).encode())
        return
    for line in (f"error: {_standing(job)}", *(f"> {each}" for each in job.last_lines)):
        typer.echo(plain(line), err=True)
    raise typer.Exit(1)


class _Progress:
    """Draws a job's line. The reason for a wait is added once it has lasted."""

    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(stderr=True)
        self.live = self._console.status("")
        self.latest = self._drawn = self._cause = ""
        self._due = 0.0

    def show(self, job: "Node") -> None:
        from trimtab.ops.status.one_job import LASTING_SECONDS

        loop, self.latest = asyncio.get_running_loop(), _standing(job)
        if job.cause != self._cause:
            self._cause, self._due = job.cause, loop.time() + LASTING_SECONDS
            loop.call_later(LASTING_SECONDS, self._draw_if_due, self._due)
        self._draw(_standing(job, has_cause=not self._due))

    def _draw_if_due(self, due: float) -> None:
        if due == self._due:
            self._due = 0
            self._draw(self.latest)

    def _draw(self, line: str) -> None:
        from rich.text import Text

        from trimtab.cli.status_text import plain

        if line != self._drawn:
            self._drawn = line
            self.live.update(Text(plain(line)))
            if not self._console.is_terminal:
                typer.echo(plain(line), err=True)


def _standing(job: "Node", *, has_cause: bool = True) -> str:
    summary = job.summary
    latest = [f"{name} {values[-1]:.4g}" for name, values in summary.metrics.items() if values]
    facts = "  ".join(filter(None, [job.title, summary.state, summary.progress, *latest[:3]]))
    return f"{facts}: {job.cause}" if has_cause and job.cause else facts
