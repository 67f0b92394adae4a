"""`trimtab manager`."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.agent import AllowedRoots, ImageHub, edge_settings

Features = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The features to include.", show_default="all installed"),
]

Image = Annotated[str, typer.Option(help="An image that has trimtab installed.")]

WebhookUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Where the API server finds webhooks that run in no pod."),
]


Progress = Annotated[
    bool,
    typer.Option("--trainjob-progress", help="Let TrainJobs' pods report their progress."),
]


def check_namespace(name: str) -> str:
    from trimtab.controller.controller import check_name

    try:
        check_name(name)
    except ValueError:
        problem = f"{name!r} is not up to 63 lower-case letters, digits and hyphens"
        raise typer.BadParameter(problem) from None
    return name


Namespaces = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Serve only this namespace. May be repeated.",
        show_default="all",
        callback=lambda names: [check_namespace(name) for name in names or ()],
    ),
]


def feature_names(option: str | None) -> list[str]:
    names = [name.strip() for name in (option or "").split(",") if name.strip()]
    if option is not None and not names:
        raise typer.BadParameter("name at least one feature", param_hint="--features")
    return names


def manager(
    features: Features = None,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(show_default="$KUBECONFIG, the pod's account, then ~/.kube/config"),
    ] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context to use.")] = None,
    namespace: Namespaces = None,
    leader_elect: Annotated[
        bool, typer.Option("--leader-elect", help="Work only while holding the manager's Lease.")
    ] = False,
    metrics_bind_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics. 0 is nowhere.")
    ] = "0",
    health_probe_bind_address: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="Likewise for /healthz and /readyz."),
    ] = "0",
    webhook_bind_address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Likewise for admission webhooks.",
            show_default="0, or :9443 with --webhook-url",
        ),
    ] = None,
    webhook_url: WebhookUrl = None,
    webhook_cert_dir: Annotated[
        Path | None,
        typer.Option(help="Holds the webhooks' tls.crt and tls.key.", show_default="self-issued"),
    ] = None,
    trainjob_progress: Progress = False,
    agent_bind_address: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="Where to listen for edge agents. 0 is nowhere."),
    ] = "0",
    agent_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where the agents run.", callback=check_namespace)
    ] = "trimtab-system",
    image: Image = "trimtab:latest",
    allowed_root: AllowedRoots = None,
    image_hub: ImageHub = None,
) -> None:
    """Run the controllers, until SIGINT or SIGTERM."""
    from trimtab.ops.manager import build_manager

    build_manager(
        feature_names(features),
        kubeconfig=kubeconfig,
        context=context,
        namespaces=namespace or (),
        leader_election=leader_elect,
        metrics_address=metrics_bind_address,
        health_address=health_probe_bind_address,
        webhook_address=webhook_bind_address or (":9443" if webhook_url else "0"),
        webhook_url=webhook_url,
        webhook_certificates=webhook_cert_dir,
        trainjob_progress=trainjob_progress,
        edge=edge_settings(
            allowed_root,
            image_hub,
            agent_address=agent_bind_address,
            namespace=agent_namespace,
            image=image,
        ),
    ).serve()
