"""The controller that gives Services their DNS names and carries their connections."""

from collections.abc import Iterator, Sequence

from trimtab.apis.core.v1 import Service, ServicePort
from trimtab.apis.discovery import v1 as discovery
from trimtab.controller import Context, Key
from trimtab.local.addresses import API_SERVICE, DOMAIN, HOST_LOOPBACK
from trimtab.local.network.bridge import Network
from trimtab.local.network.name_server import NameServer, Record
from trimtab.local.network.proxy import Endpoint, Forwarder

Slices = Sequence[discovery.EndpointSlice]


class Services:
    def __init__(self, network: Network, names: NameServer, api_server: Endpoint) -> None:
        self._network = network
        self._names = names
        self._api_server = api_server
        self._forwarders: dict[Key, Forwarder] = {}

    async def reconcile(self, key: Key, ctx: Context) -> None:
        service = await ctx.client.find(Service, key.name, namespace=key.namespace)
        if service is None:
            self._names.publish(key, [])
            await self._forwarders.pop(key, Forwarder()).route({})
            return
        own = {"kubernetes.io/service-name": key.name}
        slices = await ctx.client.list(discovery.EndpointSlice, namespace=key.namespace, labels=own)
        if _cluster_address(service) and any(port.protocol != "TCP" for port in service.spec.ports):
            message = "the local cluster's Services carry only TCP"
            ctx.event("Unsupported", message, warning=True, about=service)
        slices = [each for each in slices if each.address_type == "IPv4"]
        self._names.publish(key, list(dict.fromkeys(records(service, slices))))
        await self._forwarders.setdefault(key, Forwarder()).route(self._routes(service, slices))

    def _routes(self, service: Service, slices: Slices) -> dict[Endpoint, list[Endpoint]]:
        hub, address = self._network.hub, _cluster_address(service)
        routes = {}
        for port in service.spec.ports:
            if address is None or port.protocol != "TCP":
                continue
            backends = [self._backend(host, number) for host, number in _backends(port, slices)]
            front = Endpoint(hub, address, port.port)
            routes[front] = [self._api_server] if address == API_SERVICE else backends
            if port.node_port:
                for node in self._network.nodes.values():
                    routes[Endpoint(node.namespace, "0.0.0.0", port.node_port)] = backends
        return routes

    def _backend(self, address: str, port: int) -> Endpoint:
        if address == HOST_LOOPBACK:
            return Endpoint(None, "127.0.0.1", port)
        return Endpoint(self._network.hub, address, port)


def records(service: Service, slices: Slices) -> Iterator[Record]:
    name = f"{service.name}.{service.namespace}.svc.{DOMAIN}"
    if service.spec.external_name:
        yield Record(name, "CNAME", f"{service.spec.external_name.removesuffix('.')}.")
    elif address := _cluster_address(service):
        yield from _host_records(name, address)
    else:
        for endpoint in (endpoint for each in slices for endpoint in _ready(each)):
            address = endpoint.addresses[0]
            yield Record(name, "A", address)
            host = endpoint.hostname or address.replace(".", "-")
            yield from _host_records(f"{host}.{name}", address)


def _host_records(name: str, address: str) -> Iterator[Record]:
    yield Record(name, "A", address)
    yield Record(".".join([*reversed(address.split(".")), "in-addr.arpa"]), "PTR", f"{name}.")


def _cluster_address(service: Service) -> str | None:
    return None if service.spec.cluster_ip in ("", "None") else service.spec.cluster_ip


def _ready(endpoints: discovery.EndpointSlice) -> list[discovery.Endpoint]:
    return [each for each in endpoints.endpoints if each.conditions.ready is not False]


def _backends(port: ServicePort, slices: Slices) -> Iterator[tuple[str, int]]:
    for each in slices:
        for target in each.ports:
            if target.port and (target.name or "") == (port.name or ""):
                yield from ((endpoint.addresses[0], target.port) for endpoint in _ready(each))
