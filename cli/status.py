import asyncio
import json
import sys
from contextlib import aclosing, suppress
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from trimtab.cli import options


class Output(StrEnum):
    text = "text"
    json = "json"


def status(
    subject: Annotated[str | None, typer.Argument(metavar="KIND/NAME")] = None,
    namespace: options.Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Show each change.")] = False,
    output: Annotated[Output, typer.Option("--output", "-o")] = Output.text,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """List the jobs, or draw one down to its pods, and say why it waits or has failed."""
    from trimtab.cli import status_text
    from trimtab.controller.manager.logs import configure_logs
    from trimtab.features.report import Lack
    from trimtab.ops.connecting import connect
    from trimtab.ops.status.survey import Survey
    from trimtab.ops.status.tree import Node

    def drawn(nodes: list[Node], lacks: list[Lack], where: str | None) -> str:
        if output == Output.json:
            view = {"items": [e.to_dict() for e in nodes], "lacks": [*map(asdict, lacks)]}
            return json.dumps(view, indent=None if watch else 2)
        return "\n\n".join(filter(None, [jobs(nodes, where), status_text.lacks(lacks)]))

    def jobs(nodes: list[Node], where: str | None) -> str:
        if not nodes:
            return f"{subject} is gone." if subject else f"No jobs in {where or 'any namespace'}."
        if subject:
            return "\n\n".join(map(status_text.tree, nodes))
        return status_text.table(nodes, namespaces=all_namespaces)

    async def run() -> None:
        async with connect(kubeconfig, context) as client:
            where = None if all_namespaces else namespace or client.namespace
            survey, last = Survey(client, where, subject), None
            async with aclosing(survey.follow()) as views:
                async for nodes in views:
                    if last is None and survey.hidden:
                        hidden = ", ".join(sorted(set(survey.hidden)))
                        typer.echo(f"You may not list {hidden}.", err=True)
                    for warning in survey.warnings if last is None else ():
                        typer.echo(f"warning: {status_text.plain(warning)}", err=True)
                    if (now := ([each.to_dict() for each in nodes], survey.lacks)) != last:
                        text = drawn(nodes, survey.lacks, where)
                        _show(text, is_redrawn=watch and output == Output.text)
                    if not watch:
                        return
                    last = now

    configure_logs("warning" if watch else "error")
    with suppress(KeyboardInterrupt):
        asyncio.run(run())


def _show(text: str, *, is_redrawn: bool) -> None:
    if is_redrawn:
        text = f"\x1b[H\x1b[2J{text}" if sys.stdout.isatty() else f"{text}\n"
    typer.echo(text.encode())
