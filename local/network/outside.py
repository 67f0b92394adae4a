"""Lets pods reach what the host can, for `trimtab up --network`."""

import asyncio
import os
import re
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.controller.controlplane.binaries import binary
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.errors import ConfigError
from trimtab.local.addresses import (
    API_SERVICE,
    DOMAIN,
    HOST_LOOPBACK,
    NODES,
    POD_RANGE,
    SERVICE_RANGE,
    UPLINK,
)
from trimtab.local.namespaces import NetworkNamespace

_TUN = "/dev/net/tun"
_LOOKUPS_AT_ONCE = 32
_AUTHORITIES = ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
_AUTHORITIES += ["AWS_CA_BUNDLE", "PIP_CERT"]
_LOOPBACK_IN_URL = re.compile(r"(^|//|@)(localhost|127\.0\.0\.1)(?=(:\d+)?/?$)")
# Many clients know no ranges in NO_PROXY, so the addresses that never change are listed too.
_INSIDE = ["localhost", "127.0.0.1", ".svc", f".{DOMAIN}", "kubernetes.default", API_SERVICE]
_INSIDE += [HOST_LOOPBACK, *NODES.values(), str(POD_RANGE), str(SERVICE_RANGE)]


def check_outside() -> None:
    """Raise if pasta cannot work here, and fetch it on first use."""
    try:
        os.close(os.open(_TUN, os.O_RDWR))
    except OSError as error:
        raise ConfigError(
            f"--network needs to open {_TUN}, which most systems let every user do: "
            f"{error.strerror}. Without --network, the cluster does not need it."
        ) from None
    binary("pasta")


def start_pasta(hub: NetworkNamespace, interface: str, state: Path) -> Process:
    """Give `hub` an `interface`, whose traffic pasta carries on through sockets of the host."""
    ready = state / "pasta.pid"
    ready.unlink(missing_ok=True)
    command: list[str | Path] = [binary("pasta"), "--foreground", "--quiet", "--pid", ready]
    command += ["--netns", f"/proc/{os.getpid()}/fd/{hub.descriptor}", "--no-netns-quit"]
    command += ["--ipv4-only", "--ns-ifname", interface, "--map-host-loopback", HOST_LOOPBACK]
    # By default, pasta would take the host's own address for the cluster's, out of the pods' reach.
    command += ["--address", UPLINK]
    # By default, pasta would offer each port that is open on one side on the other side too.
    for ports in ("--tcp-ports", "--udp-ports", "--tcp-ns", "--udp-ns"):
        command += [ports, "none"]
    pasta = Process(command, state / "pasta.log")
    pasta.wait_until(lambda: ready.exists() and bool(ready.read_bytes()))
    return pasta


class HostResolver:
    """Looks names up as the host's programs do, so that its /etc/hosts and a VPN's names count."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_LOOKUPS_AT_ONCE)

    async def addresses_of(self, name: str) -> list[str]:
        """The IPv4 addresses, as a pod must spell them. Raises `socket.gaierror`."""
        found = await asyncio.get_running_loop().run_in_executor(
            self._threads, socket.getaddrinfo, name.encode(), None, socket.AF_INET
        )
        addresses = (str(address[0]) for *_, address in found)
        return list(dict.fromkeys(HOST_LOOPBACK if e == "127.0.0.1" else e for e in addresses))


def host_settings(host: Mapping[str, str]) -> dict[str, str]:
    """The variables that give pods the proxy and the certificate authorities that `host` names.

    HTTP_PROXY is left out. It would take in the requests between pods, whose short names and
    addresses cannot all be listed in NO_PROXY.
    """
    settings = {name: str(Path(host[name]).absolute()) for name in _AUTHORITIES if host.get(name)}
    if proxy := host.get("https_proxy") or host.get("HTTPS_PROXY"):
        proxy = _LOOPBACK_IN_URL.sub(rf"\g<1>{HOST_LOOPBACK}", proxy)
        direct = host.get("no_proxy") or host.get("NO_PROXY")
        if direct != "*":
            direct = ",".join(filter(None, [direct, *_INSIDE]))
            settings |= {"https_proxy": proxy, "HTTPS_PROXY": proxy}
            settings |= {"no_proxy": direct, "NO_PROXY": direct}
    return settings
