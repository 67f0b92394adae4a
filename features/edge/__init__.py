"""The part that the edge features share: their settings, the agents, and the workers' pods."""

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import ConfigMap, Secret
from trimtab.controller.addresses import is_on
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.flags import Given
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Shared
from trimtab.features.edge.agents import PORT, agent_objects
from trimtab.features.edge.nodes.hub import Hub
from trimtab.features.edge.nodes.roster import ROSTER, node_tables
from trimtab.features.edge.settings import GATEWAY, EdgeSettings
from trimtab.jobtools.storage.urls import DEFAULT_ROOTS


def _listens(shared: Shared) -> bool:
    return "hub" in vars(shared) and is_on(shared.edge.agent_address)


def _gateway(shared: Shared) -> list[Part]:
    if not _listens(shared):
        return []
    # Imported on use, because it loads a web server.
    from trimtab.features.edge.nodes.gateway import Gateway

    return [Gateway(shared.hub, shared.edge).serve]


def _presets(shared: Shared) -> Given:
    address = f"127.0.0.1:{free_ports(1)[0]}" if shared.is_local else f":{PORT}"
    # A local node's `/` is a directory of the cluster's own, so jobs may use all of it.
    roots = ["/"] if shared.is_local else DEFAULT_ROOTS
    return {
        "agent-bind-address": address,
        "agent-namespace": shared.install_namespace,
        "allowed-root": roots,
    }


def _kept(shared: Shared) -> list[Resource]:
    metadata = ObjectMeta(name=GATEWAY, namespace=shared.install_namespace)
    roster = ObjectMeta(name=ROSTER, namespace=shared.install_namespace)
    return [Secret(metadata=metadata), ConfigMap(metadata=metadata), ConfigMap(metadata=roster)]


feature = Feature(
    factory=_gateway,
    settings=EdgeSettings,
    presets=_presets,
    manifests=lambda shared: agent_objects(shared) if _listens(shared) else [],
    keeps=_kept,
    pages={"Edge": node_tables},
    provides={
        "edge": lambda shared: shared.settings(EdgeSettings).model_copy(
            update={"image": shared.image}
        ),
        "hub": lambda shared: Hub(shared.namespaces, shared.edge),
        # These two are public attributes of `Shared`, kept for compatibility.
        "uses_agents": lambda shared: "hub" in vars(shared),
        "services": lambda shared: lambda: _gateway(shared),
    },
)
