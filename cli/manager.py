import os
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import options
from trimtab.cli.flags import with_flags

OPTIONS = {
    "cls": with_flags(options.manager_flags, "TRIMTAB_"),
    "context_settings": {"auto_envvar_prefix": "TRIMTAB"},
}


def _take_settings(ctx: typer.Context, file: Path | None) -> None:
    """A file's settings become the defaults, so that variables and flags win."""
    from trimtab.controller.manager.config import check_environment
    from trimtab.ops.settings import read_settings

    parameters = ctx.command.get_params(ctx)
    known = {each.opts[0].removeprefix("--"): each for each in parameters if each.name != "help"}
    check_environment(os.environ, known, "TRIMTAB_")
    is_list = {name: each.multiple for name, each in known.items() if name != "config"}
    settings = read_settings(file, is_list) if file else {}
    ctx.default_map = {str(known[name].name): value for name, value in settings.items()}


def manager(
    ctx: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(help="A file of settings.", is_eager=True, callback=_take_settings),
    ] = None,
    features: options.Features = None,
    image: options.Image = "trimtab:latest",
) -> None:
    """Run the controllers, until SIGINT or SIGTERM."""
    from trimtab.controller.manager.logs import configure_logs
    from trimtab.ops.manager import build_manager, return_freed_memory

    flags = options.common_flags(ctx)
    if (directory := flags.webhook_certificates) and not Path(directory).is_dir():
        raise typer.BadParameter(f"--webhook-cert-dir: {directory} is no directory")
    flags.webhook_address = flags.webhook_address or (":9443" if flags.webhook_url else "0")
    configure_logs(flags.log_level)
    return_freed_memory()
    build_manager(features or (), {"image": image, "flags": ctx.obj}, **flags.for_manager()).serve()
