"""The flags that every manager takes: an operator's `Manager.main()` and `trimtab manager`."""

from enum import StrEnum
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BaseModel

from trimtab.controller.addresses import check_webhook_url, is_on, split_address
from trimtab.controller.checks import check_name
from trimtab.controller.flags import COMMA_SEPARATED, checked_by, flag_field

Address: TypeAlias = Annotated[str, checked_by(lambda text: is_on(text) and split_address(text))]
Namespace: TypeAlias = Annotated[str, AfterValidator(check_name)]


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class CommonFlags(BaseModel, defer_build=True):
    """Each field but `log_level` is the argument of `Manager` of the same name."""

    kubeconfig: str | None = flag_field(
        None, "--kubeconfig FILE", "By default $KUBECONFIG, the pod's account, then ~/.kube/config."
    )
    context: str | None = flag_field(None, "--context NAME", "The kubeconfig's context to use.")
    namespaces: Annotated[list[Namespace], COMMA_SEPARATED] = flag_field(
        [], "--namespace A,B", "Serve only these namespaces."
    )
    leader_election: bool = flag_field(
        False, "--leader-elect", "Work only while holding the Lease."
    )
    shards: int = flag_field(0, "--shards N", "Divide the objects among all replicas.")
    metrics_address: Address = flag_field(
        "0", "--metrics-bind-address HOST:PORT", "Where to serve /metrics. 0 is nowhere."
    )
    metrics_secure: bool = flag_field(
        False, "--metrics-secure", "Serve /metrics over TLS, to those whom the cluster authorizes."
    )
    metrics_certificates: str | None = flag_field(
        None, "--metrics-cert-path DIR", "Holds tls.crt and tls.key, in place of self-signed ones."
    )
    health_address: Address = flag_field(
        "0", "--health-probe-bind-address HOST:PORT", "Where to serve /healthz and /readyz."
    )
    webhook_address: Address | None = flag_field(
        None, "--webhook-bind-address HOST:PORT", "Where to serve the webhooks."
    )
    webhook_url: Annotated[str | None, checked_by(check_webhook_url)] = flag_field(
        None, "--webhook-url URL", "Where the API server finds webhooks that run in no pod."
    )
    webhook_certificates: str | None = flag_field(
        None,
        "--webhook-cert-dir,--webhook-cert-path DIR",
        "Holds tls.crt and tls.key, in place of self-issued ones.",
    )
    log_level: Level = flag_field(
        Level.info, "--log-level,--zap-log-level LEVEL", "debug, info, warning or error."
    )

    def for_manager(self) -> dict[str, Any]:
        """The arguments of `Manager` for the flags that were given."""
        return {name: getattr(self, name) for name in self.model_fields_set - {"log_level"}}
