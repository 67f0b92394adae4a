"""The options that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trimtab.cli.flags import with_flags

if TYPE_CHECKING:
    from trimtab.controller import Client
    from trimtab.controller.flags import Flag
    from trimtab.controller.manager.common_flags import CommonFlags
    from trimtab.ops.installation import Installation


def _items(given: list[str] | None) -> list[str]:
    from trimtab.controller.flags import split_at_commas

    try:
        return split_at_commas(given or ())
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def check_namespace(name: str) -> str:
    from trimtab.controller.checks import check_name

    try:
        return check_name(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def checked_roots(roots: list[str] | None, option: str) -> list[str]:
    from trimtab.jobtools.storage import urls

    try:
        return urls.checked_roots(roots or urls.DEFAULT_ROOTS)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def check_operators(given: list[str] | None) -> list[str]:
    from trimtab.plugins.tasks.states import OPERATORS

    for name in (names := _items(given)):
        if name not in OPERATORS:
            raise typer.BadParameter(f"{name!r} is none of {', '.join(OPERATORS)}")
    return names


Kubeconfig = Annotated[
    Path | None, typer.Option(show_default="$KUBECONFIG, ~/.kube/config, then the pod's account")
]
KubeContext = Annotated[str | None, typer.Option(help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        show_default="the context's",
        callback=lambda name: name and check_namespace(name),
    ),
]
Features = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B",
        help="The features to include.",
        show_default="all installed",
        callback=_items,
    ),
]
Image = Annotated[str, typer.Option(help="An image that has trimtab installed.")]
InstallNamespace = Annotated[
    str, typer.Option(metavar="NAME", help="Where the manager runs.", callback=check_namespace)
]
WebhookPort = Annotated[
    int,
    typer.Option(
        metavar="PORT",
        min=1024,
        max=65535,
        help="The port of the manager's pods that the API server calls.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting of a feature. May be repeated."),
]


def manager_flags() -> list["Flag"]:
    from trimtab.controller.flags import flags_of
    from trimtab.controller.manager.common_flags import CommonFlags
    from trimtab.ops.settings import feature_flags

    return [*flags_of(CommonFlags), *feature_flags()]


def installing(*common: str) -> dict[str, Any]:
    """typer's arguments for a command that takes the features' flags and the `common` flags."""

    def find() -> list["Flag"]:
        from trimtab.controller.flags import flags_of
        from trimtab.controller.manager.common_flags import CommonFlags
        from trimtab.controller.manifests.deployment import DeploymentFlags
        from trimtab.ops.settings import preset_flags

        chosen = [e for e in flags_of(CommonFlags) if e.name in (*common, "metrics-secure")]
        return [*chosen, *flags_of(DeploymentFlags), *preset_flags()]

    return {"cls": with_flags(find)}


def common_flags(ctx: typer.Context) -> "CommonFlags":
    from trimtab.controller.flags import read_flags
    from trimtab.controller.manager.common_flags import CommonFlags

    return read_flags(CommonFlags, ctx.obj)


def installation(
    ctx: typer.Context, assignments: list[str] | None, **fields: Any
) -> "Installation":
    from trimtab.controller.flags import read_flags
    from trimtab.controller.manifests.deployment import DeploymentFlags
    from trimtab.ops.installation import Installation
    from trimtab.ops.settings import with_assignments

    flags, settings = common_flags(ctx), with_assignments(ctx.obj, assignments or ())
    return Installation(
        serves=flags.namespaces,
        shards=flags.shards,
        webhook_url=flags.webhook_url,
        metrics_secure=flags.metrics_secure,
        deployment=read_flags(DeploymentFlags, ctx.obj),
        settings=settings,
        **fields,
    )


def announce(client: "Client") -> None:
    """Name the cluster that is about to change, on standard error because scripts read stdout."""
    from trimtab.ops.connecting import cluster_name

    typer.echo(f"Using {cluster_name(client)}.", err=True)
