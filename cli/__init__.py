"""The `trimtab` command. Each command imports what it needs on use, so that all start quickly."""

import sys
from typing import Annotated, Any

import typer

from trimtab.cli import (
    agent,
    cluster,
    cp,
    demo,
    in_pods,
    install,
    jobs,
    manager,
    manifests,
    models,
    new,
    status,
    ui,
)
from trimtab.jobtools.signals import heed_sigterm

__all__ = ["main"]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"trimtab {version('trimtab')}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Run ML work on Kubernetes."""


def main() -> None:
    heed_sigterm()
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        # rich's tables cut the names of options short at 80 columns.
        rich_markup_mode=None,
        # typer's tracebacks may show local variables, and so credentials.
        pretty_exceptions_enable=False,
    )
    flagged: dict[object, dict[str, Any]] = {
        cp.cp: cp.OPTIONS,
        manager.manager: manager.OPTIONS,
        install.install: install.OPTIONS,
        manifests.manifests: manifests.OPTIONS,
    }
    for command in (
        demo.demo,
        cluster.up,
        cluster.down,
        status.status,
        ui.ui,
        jobs.logs,
        jobs.wait,
        cp.cp,
        install.install,
        install.uninstall,
        manifests.manifests,
        manifests.render,
        new.new,
        models.models,
        manager.manager,
        agent.agent,
        in_pods.download,
        in_pods.query,
        in_pods.collect,
    ):
        app.command(short_help=command.__doc__, **flagged.get(command, {}))(command)
    try:
        app(prog_name="trimtab")
    except Exception as error:
        from trimtab.controller.errors import TrimtabError

        if not isinstance(error, TrimtabError):
            raise
        sys.exit(f"error: {error}")
