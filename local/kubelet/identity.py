"""Who a container is: its host name, its user, and how it finds other hosts."""

from trimtab.apis.core.v1 import Container, Pod, PodDNSConfig, PodSecurityContext, SecurityContext
from trimtab.local.addresses import DOMAIN, GATEWAY
from trimtab.local.filesystem import HOME

# No image names a user here, so `runAsNonRoot` without a uid gets the uid of distroless images.
_NON_ROOT = 65532


def hostname(pod: Pod) -> str:
    return _names(pod)[0 if pod.spec.set_hostname_as_fqdn else -1]


def user_and_group(pod: Pod, container: Container) -> tuple[int, int]:
    own = container.security_context or SecurityContext()
    shared = pod.spec.security_context or PodSecurityContext()
    non_root = _first(own.run_as_non_root, shared.run_as_non_root)
    user = _first(own.run_as_user, shared.run_as_user, _NON_ROOT if non_root else 0)
    return user, _first(own.run_as_group, shared.run_as_group)


def etc_files(pod: Pod, container: Container, address: str) -> dict[str, str]:
    hosts = ["127.0.0.1 localhost", "::1 ip6-localhost", " ".join([address, *_names(pod)])]
    hosts += [" ".join([alias.ip, *alias.hostnames]) for alias in pod.spec.host_aliases]
    files = {
        "hostname": [hostname(pod)],
        "hosts": hosts,
        "resolv.conf": _resolver(pod),
        # A desktop's own nsswitch.conf sends names that end in .local to multicast DNS.
        "nsswitch.conf": ["passwd: files", "group: files", "hosts: files dns"],
    }
    user, group = user_and_group(pod, container)
    if user:
        # An image's /etc/passwd would list its user, and programs such as ssh need the entry.
        files["passwd"] = ["root:x:0:0::/root:/bin/sh", f"user:x:{user}:{group}::{HOME}:/bin/sh"]
    return {name: "\n".join(lines) + "\n" for name, lines in files.items()}


def _names(pod: Pod) -> list[str]:
    """The fully qualified name, if there is one, and the short one."""
    if pod.spec.host_network:
        return [pod.spec.node_name or ""]
    short = pod.spec.hostname or pod.name[:63].rstrip("-.")
    if pod.spec.subdomain:
        return [f"{short}.{pod.spec.subdomain}.{pod.namespace}.svc.{DOMAIN}", short]
    return [short]


def _resolver(pod: Pod) -> list[str]:
    own = pod.spec.dns_config or PodDNSConfig()
    servers, searches = own.nameservers, own.searches
    options = [
        f"{each.name}:{each.value}" if each.value else f"{each.name}" for each in own.options
    ]
    if pod.spec.dns_policy != "None":
        servers = [GATEWAY, *servers]
        searches = [f"{pod.namespace}.svc.{DOMAIN}", f"svc.{DOMAIN}", DOMAIN, *searches]
        options = ["ndots:5", *options]
    lines = [f"nameserver {server}" for server in servers]
    return [*lines, " ".join(["search", *searches]), " ".join(["options", *options])]


def _first(*values: int | None) -> int:
    return next((value for value in values if value is not None), 0)
