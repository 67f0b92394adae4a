"""`trimtab manager`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import options
from trimtab.cli.options import check_address, check_namespace, edge_settings

CONTEXT_SETTINGS = {"auto_envvar_prefix": "TRIMTAB"}


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


def _take_settings(context: typer.Context, file: Path | None) -> None:
    """A file's settings become the defaults, so that variables and flags win."""
    from trimtab.ops.settings import check_environment, read_settings

    is_list = {str(each.name).replace("_", "-"): each.multiple for each in context.command.params}
    check_environment(os.environ, is_list)
    del is_list["config"]
    settings = read_settings(file, is_list) if file else {}
    context.default_map = {name.replace("-", "_"): value for name, value in settings.items()}


def _address(help: str, **more: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="HOST:PORT",
        help=help,
        callback=check_address,
        show_default=more.get("default", True),
    )
    return option


def _repeated(metavar: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=f"{help} May be repeated.")
    return option


def _as_flags(given: list[str] | None) -> list[str]:
    if not given:
        return []
    from trimtab.ops.settings import feature_flags

    return feature_flags(given)


FeatureSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A setting of the manager's features, such as hive-endpoint. May be repeated.",
        callback=_as_flags,
    ),
]


def manager(
    config: Annotated[
        Path | None,
        typer.Option(help="A file of settings.", is_eager=True, callback=_take_settings),
    ] = None,
    features: options.Features = None,
    kubeconfig: options.ManagersKubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespaces = None,
    leader_elect: Annotated[bool, typer.Option(help="Work only while holding the Lease.")] = False,
    shards: options.Shards = 0,
    metrics_bind_address: Annotated[str, _address("Where to serve /metrics. 0 is nowhere.")] = "0",
    health_probe_bind_address: Annotated[str, _address("Likewise /healthz and /readyz.")] = "0",
    webhook_bind_address: Annotated[
        str | None, _address("Likewise the webhooks.", default="0, or :9443 with --webhook-url")
    ] = None,
    webhook_url: options.WebhookUrl = None,
    webhook_cert_dir: Annotated[
        Path | None,
        typer.Option(
            "--webhook-cert-dir",
            "--webhook-cert-path",
            help="Holds the webhooks' tls.crt and tls.key.",
            show_default="self-issued",
            exists=True,
            file_okay=False,
        ),
    ] = None,
    log_level: Annotated[Level, typer.Option("--log-level", "--zap-log-level")] = Level.info,
    trainjob_progress: options.Progress = False,
    stock_runtimes: options.StockRuntimes = False,
    agent_bind_address: Annotated[str, _address("Where to listen for edge agents.")] = "0",
    agent_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where the agents run.", callback=check_namespace)
    ] = "trimtab-system",
    image: options.Image = "trimtab:latest",
    allowed_root: options.AllowedRoots = None,
    image_hub: options.ImageHub = None,
    presto_endpoint: Annotated[
        list[str] | None, _repeated("[GROUP=]URL", "Where presto Tasks run.")
    ] = None,
    hive_endpoint: Annotated[
        list[str] | None, _repeated("[LABEL=]URL", "Where hive Tasks run.")
    ] = None,
    databricks_host: Annotated[
        list[str] | None,
        _repeated("HOST", "A workspace that Tasks may use. The first is the default."),
    ] = None,
    interconnect_resource: Annotated[
        list[str] | None, _repeated("KIND=NAME", "What pods ask for: efa, infiniband or roce.")
    ] = None,
    gpu_node_label: Annotated[
        list[str] | None, _repeated("WHAT=LABEL", "What tells a GPU's device or partition.")
    ] = None,
    trial_kinds: options.TrialKinds = None,
) -> None:
    """Run the controllers, until SIGINT or SIGTERM."""
    from trimtab.controller.manager.logs import configure_logs
    from trimtab.ops.manager import build_manager
    from trimtab.ops.settings import task_settings

    configure_logs(log_level.value)
    build_manager(
        features or (),
        kubeconfig=kubeconfig,
        context=context,
        namespaces=namespace or (),
        leader_election=leader_elect,
        shards=shards,
        metrics_address=metrics_bind_address,
        health_address=health_probe_bind_address,
        webhook_address=webhook_bind_address or (":9443" if webhook_url else "0"),
        webhook_url=webhook_url,
        webhook_certificates=webhook_cert_dir,
        tasks=task_settings(
            {
                "presto-endpoint": presto_endpoint,
                "hive-endpoint": hive_endpoint,
                "databricks-host": databricks_host,
                "interconnect-resource": interconnect_resource,
                "gpu-node-label": gpu_node_label,
            },
            image,
        ),
        trial_kinds=trial_kinds or (),
        trainjob_progress=trainjob_progress,
        stock_runtimes=stock_runtimes,
        edge=edge_settings(
            allowed_root,
            image_hub,
            agent_address=agent_bind_address,
            namespace=agent_namespace,
            image=image,
        ),
    ).serve()
