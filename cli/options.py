"""The options that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from trimtab.controller import Client
    from trimtab.features.edge.settings import EdgeSettings


def _items(given: list[str] | None) -> list[str]:
    items = [item.strip() for each in given or () for item in each.split(",")]
    if not all(items):
        raise typer.BadParameter("a name is empty")
    return items


def check_namespace(name: str) -> str:
    from trimtab.controller.checks import check_name

    try:
        check_name(name)
    except ValueError:
        problem = f"{name!r} is not up to 63 lower-case letters, digits and hyphens"
        raise typer.BadParameter(problem) from None
    return name


def check_operators(given: list[str] | None) -> list[str]:
    from trimtab.plugins.tasks.states import OPERATORS

    for name in (names := _items(given)):
        if name not in OPERATORS:
            raise typer.BadParameter(f"{name!r} is none of {', '.join(OPERATORS)}")
    return names


def check_address(address: str | None) -> str | None:
    from trimtab.controller import ConfigError
    from trimtab.controller.addresses import is_on, split_address

    try:
        if address and is_on(address):
            split_address(address)
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None
    return address


def _check_url(url: str | None) -> str | None:
    if url and not url.startswith("https://"):
        raise typer.BadParameter(f"{url!r} does not start with https://")
    return url


def _check_roots(roots: list[str] | None) -> list[str] | None:
    from trimtab.controller import ConfigError
    from trimtab.features.edge.settings import checked_roots

    try:
        return checked_roots(roots) if roots else None
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None


def _check_webhook_port(port: int) -> int:
    from trimtab.features.edge.agents import PORT

    if port in (8080, 8081, PORT):
        raise typer.BadParameter(f"the manager serves something else on {port}")
    return port


Kubeconfig = Annotated[
    Path | None, typer.Option(show_default="$KUBECONFIG, ~/.kube/config, then the pod's account")
]
ManagersKubeconfig = Annotated[
    Path | None, typer.Option(show_default="$KUBECONFIG, the pod's account, then ~/.kube/config")
]
KubeContext = Annotated[str | None, typer.Option(help="The kubeconfig's context to use.")]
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
Namespaces = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B",
        help="Serve only these namespaces.",
        show_default="all",
        callback=lambda given: [check_namespace(name) for name in _items(given)],
    ),
]
WebhookUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Where the API server finds webhooks that run in no pod.",
        callback=_check_url,
    ),
]
WebhookPort = Annotated[
    int,
    typer.Option(
        metavar="PORT",
        min=1024,
        max=65535,
        help="The port of the manager's pods that the API server calls.",
        callback=_check_webhook_port,
    ),
]
TrialKinds = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND.VERSION.GROUP,…",
        help="What Trials may make.",
        show_default="the kinds that have a provider",
        callback=_items,
    ),
]
Shards = Annotated[int, typer.Option(metavar="N", help="Divide the objects among all replicas.")]
Progress = Annotated[bool, typer.Option(help="Let TrainJobs' pods report their progress.")]
StockRuntimes = Annotated[bool, typer.Option(help="Have the manager keep the stock runtimes.")]
AllowedRoots = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH",
        help="A directory of the nodes that edge jobs may use, such as /data or /data/{namespace}. "
        "May be repeated.",
        show_default="/data, /model, /models, /output",
        callback=_check_roots,
    ),
]
ImageHub = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE[:VERSION]=IMAGE", help="The image for a workerSpec. May be repeated."
    ),
]


def announce(client: "Client") -> None:
    """For a command that changes a cluster. On standard error, as scripts read the rest."""
    from trimtab.ops.connecting import cluster_name

    typer.echo(f"Using {cluster_name(client)}.", err=True)


def edge_settings(roots: list[str] | None, hub: list[str] | None, **more: Any) -> "EdgeSettings":
    from trimtab.features.edge.settings import DEFAULT_ROOTS, EdgeSettings

    images = {}
    for entry in hub or ():
        key, _, images[key] = entry.partition("=")
        if not (key and images[key]):
            raise typer.BadParameter(f"{entry!r} is not TYPE=IMAGE", param_hint="--image-hub")
    return EdgeSettings(roots=roots or DEFAULT_ROOTS, image_hub=images, **more)
