"""The cluster's network: a bridge in a private namespace, with a veth pair to each pod and node."""

import itertools
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from pyroute2 import IPRoute

from trimtab.controller.controlplane.processes import Process
from trimtab.local.addresses import GATEWAY, HOST_LOOPBACK, NODES, POD_RANGE, SERVICE_RANGE, UPLINK
from trimtab.local.namespaces import NetworkNamespace
from trimtab.local.network.outside import start_pasta

_BRIDGE = "bridge"
_OUTSIDE = "outside"
_LOOPBACK_INDEX = 1
# Makes a range of addresses the namespace's own. Table 255 is `local`, and scope 254 is `host`.
_LOCAL_ROUTE = {"type": "local", "oif": _LOOPBACK_INDEX, "table": 255, "scope": 254}
_FIRST_POD = 256


@dataclass(frozen=True)
class Host:
    """A pod or a node, as the network sees it."""

    address: str
    namespace: NetworkNamespace


class Network:
    """`hub` holds the bridge and owns the gateway's address and every Service's."""

    def __init__(self) -> None:
        self.hub = NetworkNamespace()
        self.hub.call(_set_up_hub)
        self.nodes = {name: self._attach(address) for name, address in NODES.items()}
        self._used: set[str] = set()
        # Addresses are given out in a cycle, so that a gone pod's address is not reused soon.
        self._offsets = itertools.cycle(range(_FIRST_POD, POD_RANGE.num_addresses - 1))

    def connect_outside(self, state: Path) -> Process:
        """Send what is for no address of the cluster through pasta, and return that process."""
        pasta = start_pasta(self.hub, _OUTSIDE, state)
        self.hub.call(_set_up_uplink)
        return pasta

    def add_pod(self) -> Host:
        addresses = (str(POD_RANGE[offset]) for offset in self._offsets)
        host = self._attach(next(each for each in addresses if each not in self._used))
        self._used.add(host.address)
        return host

    def remove_pod(self, host: Host) -> None:
        # The kernel removes the veth pair along with the namespace.
        host.namespace.close()
        self._used.remove(host.address)

    def _attach(self, address: str) -> Host:
        host = Host(address, NetworkNamespace())
        try:
            self.hub.call(lambda: _add_cable(host))
            host.namespace.call(lambda: _set_up_host(address))
        except BaseException:
            host.namespace.close()
            raise
        return host


def _set_up_hub() -> None:
    # With forwarding on, a packet for the outside is passed on or refused, and never just dropped.
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    with IPRoute() as kernel:
        kernel.link("set", index=_LOOPBACK_INDEX, state="up")
        # A bridge with no fixed MAC address changes its address as pods come and go.
        kernel.link("add", ifname=_BRIDGE, kind="bridge", address="02:00:00:00:00:01")
        bridge = socket.if_nametoindex(_BRIDGE)
        kernel.addr("add", index=bridge, address=GATEWAY, prefixlen=POD_RANGE.prefixlen)
        kernel.link("set", index=bridge, state="up")
        kernel.route("add", dst=str(SERVICE_RANGE), **_LOCAL_ROUTE)


def _set_up_uplink() -> None:
    # pasta could do this itself, but it chooses other addresses on a host that is offline.
    with IPRoute() as kernel:
        uplink = socket.if_nametoindex(_OUTSIDE)
        kernel.addr("add", index=uplink, address=UPLINK, prefixlen=30)
        kernel.link("set", index=uplink, state="up")
        kernel.route("add", dst="0.0.0.0/0", gateway=HOST_LOOPBACK)


def _add_cable(host: Host) -> None:
    name = f"veth{int(IPv4Address(host.address)):x}"
    peer = {"ifname": "eth0", "net_ns_fd": host.namespace.descriptor}
    with IPRoute() as kernel:
        kernel.link("add", ifname=name, kind="veth", peer=peer)
        bridge = socket.if_nametoindex(_BRIDGE)
        kernel.link("set", index=socket.if_nametoindex(name), master=bridge, state="up")


def _set_up_host(address: str) -> None:
    # containerd sets this too, so that a container with `runAsUser` may listen on port 80.
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    with IPRoute() as kernel:
        kernel.link("set", index=_LOOPBACK_INDEX, state="up")
        cable = socket.if_nametoindex("eth0")
        kernel.addr("add", index=cable, address=address, prefixlen=POD_RANGE.prefixlen)
        kernel.link("set", index=cable, state="up")
        kernel.route("add", dst="0.0.0.0/0", gateway=GATEWAY)
        kernel.route("add", dst=f"{HOST_LOOPBACK}/32", gateway=GATEWAY)
