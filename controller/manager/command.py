"""The command line of an operator."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab.controller.errors import TrimtabError

if TYPE_CHECKING:
    from trimtab.controller.manager.manager import Manager

# Each flag, the setting that it overrides, its value's name, and its help.
_FLAGS = [
    ("--kubeconfig", "kubeconfig", "FILE", "default: $KUBECONFIG, the pod's, ~/.kube/config"),
    ("--context", "context", "NAME", "the kubeconfig's context to use"),
    ("--metrics-bind-address", "metrics_address", "HOST:PORT", "where to serve /metrics"),
    ("--health-probe-bind-address", "health_address", "HOST:PORT", "likewise /healthz, /readyz"),
    ("--webhook-bind-address", "webhook_address", "HOST:PORT", "likewise the webhooks"),
    ("--webhook-url", "webhook_url", "URL", "outside a pod; give it to `manifests` too"),
    ("--webhook-cert-dir", "webhook_certificates", "DIR", "holds tls.crt and tls.key"),
]


def main(manager: "Manager", arguments: Sequence[str]) -> None:
    parser = _parser(manager._settings.name)
    given = vars(parser.parse_args(arguments))
    action = given.pop("action", None)
    printing = {name: given.pop(name) for name in ("crds", "image", "home") if name in given}
    if printing and not action:
        parser.error("--crds, --image and --install-namespace go with `manifests`")
    try:
        manager._settings = replace(manager._settings, **given)
    except (TrimtabError, ValueError) as error:
        parser.error(str(error))
    try:
        if action:
            _print_manifests(manager, **printing)
        else:
            manager.serve()
    except TrimtabError as error:
        sys.exit(f"error: {error}")


def _parser(name: str) -> argparse.ArgumentParser:
    # What is not given stays out of the result, so that the code's own settings hold.
    parser = argparse.ArgumentParser(
        description=f"Run {name}, or print what installs it.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("action", nargs="?", choices=["manifests"], default=None, help="print CRDs, RBAC and so on")
    for flag, setting, value, help in _FLAGS:
        add(flag, dest=setting, metavar=value, help=help)
    add("--namespace", dest="namespaces", metavar="NAME", action="append", help="work only there")
    leading = "work only while holding the Lease"
    add("--leader-elect", dest="leader_election", action="store_true", help=leading)
    add("--shards", type=int, metavar="N", help="divide the objects among all replicas")
    add = parser.add_argument_group("for `manifests`").add_argument
    add("--crds", action="store_true", help="print only the CRDs")
    add("--image", help="an image whose working directory holds this program")
    add("--install-namespace", dest="home", metavar="NAME", help="where the Deployment runs")
    return parser


def _print_manifests(
    manager: "Manager", crds: bool = False, image: str | None = None, home: str | None = None
) -> None:
    from trimtab.apis import yaml_text

    try:
        objects = manager.manifests(image=image, namespace=home, command=_command(), crds_only=crds)
    except (TypeError, ValueError) as error:  # a model that no CRD can express, or a wrong name
        sys.exit(f"error: {error}")
    # As bytes: manifests are UTF-8 whatever the terminal's locale.
    sys.stdout.buffer.write(yaml_text.dump(each.to_dict() for each in objects).encode())


def _command() -> list[str]:
    """Start it in the image the way it was started here."""
    module: Any = sys.modules["__main__"]
    if module.__spec__:
        return ["python", "-m", module.__spec__.name.removesuffix(".__main__")]
    program = Path(sys.argv[0])
    return ["python", program.name] if program.suffix == ".py" else [program.name]
