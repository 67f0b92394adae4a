"""Gives a command the flags of settings models, importing the models only if it is used."""

import inspect
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from trimtab.controller.flags import Flag

# Prefixed to a flag's parameter name, which could else be a keyword or a command's own parameter.
_PARAMETER = "flag_"


def with_flags(find: Callable[[], Iterable["Flag"]], variables: str = "") -> type[TyperCommand]:
    """A command class that adds the flags from `find`, and puts the given values in `ctx.obj`.

    The values are checked first. With a prefix in `variables`, each flag also has a variable.
    """

    class Command(TyperCommand):
        @cached_property
        def _further(self) -> list[Any]:
            taken = {name for each in self.params for name in each.opts}
            return _options([each for each in find() if f"--{each.name}" not in taken], variables)

        def get_params(self, ctx: Any) -> list[Any]:
            return [*self.params, *self._further, *super().get_params(ctx)[len(self.params) :]]

        def invoke(self, ctx: Any) -> Any:
            from trimtab.controller.errors import ConfigError
            from trimtab.ops.settings import check_settings

            values = {each: ctx.params.pop(each.name) for each in self._further}
            ctx.obj = {
                each.opts[0].removeprefix("--"): value.value if isinstance(value, Enum) else value
                for each, value in values.items()
                if ctx.get_parameter_source(each.name).name != "DEFAULT"
            }
            try:
                check_settings(ctx.obj)
            except ConfigError as error:
                raise typer.BadParameter(str(error), ctx) from None
            return super().invoke(ctx)

    return Command


def _options(flags: Iterable["Flag"], variables: str) -> list[Any]:
    """typer's only stable way to make options is from the signature of a function."""

    def command() -> None: ...

    parameters = [_parameter(each, variables) for each in flags]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(command)
    return list(typer.main.get_command(app).params)


def _parameter(flag: "Flag", variables: str) -> inspect.Parameter:
    word = flag.name.replace("-", "_")
    is_plain = flag.type in (bool, int, str) or issubclass(flag.type, Enum)
    kind = list[str] if flag.is_repeated else flag.type if is_plain else str
    shown = ", ".join(map(str, flag.default or ())) if flag.is_repeated else flag.default
    option = typer.Option(
        *(f"--{each}/--no-{each}" if flag.is_switch else f"--{each}" for each in flag.names),
        metavar=None if flag.is_switch else flag.metavar,
        help=flag.help + " May be repeated." * flag.is_repeated,
        envvar=f"{variables}{word.upper()}" if variables else None,
        show_envvar=False,
        show_default=is_plain or (bool(shown) and str(shown)),
    )
    return inspect.Parameter(
        _PARAMETER + word,
        inspect.Parameter.KEYWORD_ONLY,
        default=flag.default if is_plain else None,
        annotation=Annotated[kind | None, option],
    )
