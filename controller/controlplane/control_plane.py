"""A real etcd and kube-apiserver on loopback."""

import base64
import http.client
import json
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trimtab.controller.controlplane.binaries import binary
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.errors import TrimtabError
from trimtab.controller.webhooks import pki

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # Entries are written as requests arrive, so one is on disk before its reply is sent.
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}


@dataclass(frozen=True)
class RecordedRequest:
    """A request for a resource. `resource` is as RBAC spells it: `pods`, `widgets/status`."""

    user: str
    verb: str
    resource: str
    namespace: str
    name: str

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class ControlPlane:
    """A real API server for tests: `with ControlPlane() as plane:`, then use `plane.kubeconfig`.

    No pod starts. Unless `controllers` adds kube-controller-manager and kube-scheduler, nothing is
    garbage collected and a deleted namespace never goes away. RBAC is on; `kubeconfig` is an
    administrator's.

    Without `directory`, state lives in a temporary one that `stop` removes. `apiserver_flags` come
    last and so override ours. `audit` records requests for `requests()`.
    """

    def __init__(
        self,
        directory: str | Path | None = None,
        *,
        apiserver_flags: Sequence[str] = (),
        audit: bool = False,
        controllers: bool = False,
    ) -> None:
        self._temporary = directory is None
        self.directory = Path(directory or tempfile.mkdtemp(prefix="trimtab-")).absolute()
        self.kubeconfig = self.directory / "kubeconfig"
        self._flags = apiserver_flags
        self._audit = audit
        self._controllers = controllers
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"
        self._authority = pki.new_authority("trimtab-control-plane")
        self._processes: dict[str, Process] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the servers, and return once the API server is ready."""
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            self._write_credentials()
            self._launch("etcd", self._etcd_flags())
            self.start_apiserver()
            if self._controllers:
                self._launch("kube-controller-manager", self._controller_manager_flags())
                self._launch("kube-scheduler", self._component_flags())
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        while self._processes:
            self._processes.popitem()[1].kill()
        if self._temporary:
            shutil.rmtree(self.directory, ignore_errors=True)

    def stop_apiserver(self) -> None:
        """Kill the API server alone, to test an outage. `start_apiserver` ends the outage."""
        if process := self._processes.pop("kube-apiserver", None):
            process.kill()

    def start_apiserver(self) -> None:
        self._launch("kube-apiserver", [*self._apiserver_flags(), *self._flags])
        self._processes["kube-apiserver"].wait_until(self._ready)

    def check(self) -> None:
        """Raise, with its last output, if a server has exited."""
        for process in self._processes.values():
            process.check()

    def discover_kinds(self) -> None:
        """Have the garbage collector see new CRDs now. By itself it looks every 30 seconds."""
        if process := self._processes.pop("kube-controller-manager", None):
            process.kill()
            self._launch("kube-controller-manager", self._controller_manager_flags())

    def kubeconfig_for(self, user: str, *, groups: Sequence[str] = ()) -> Path:
        """Write a kubeconfig for `user`, who may do only what RBAC grants.

        A service account's user is `system:serviceaccount:<namespace>:<name>`.
        """
        pair = pki.issue(self._authority, user, groups=groups)
        encoded = base64.urlsafe_b64encode(" ".join([user, *groups]).encode()).decode()
        return self._write(f"users/{encoded}", self._kubeconfig_of(pair))

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        """Run kubectl as the administrator and return its output."""
        cache = self.directory / "kubectl-cache"
        # kubectl would not see the categories of a CRD that is newer than its cache.
        shutil.rmtree(cache / "discovery", ignore_errors=True)
        command = [binary("kubectl"), "--kubeconfig", self.kubeconfig, "--cache-dir", cache]
        done = subprocess.run(
            [*map(str, command), *arguments], input=stdin or "", capture_output=True, text=True
        )
        if done.returncode:
            raise TrimtabError(f"kubectl {' '.join(map(str, arguments))}: {done.stderr.strip()}")
        return done.stdout

    def requests(self, user: str | None = None) -> list[RecordedRequest]:
        """The resource requests received so far, from the audit log. Needs `audit=True`."""
        if not self._audit:
            raise TrimtabError("requests are recorded only by ControlPlane(audit=True)")
        requests = []
        # The part after the last newline is an entry still being written.
        for line in (self.directory / "audit.log").read_text().split("\n")[:-1]:
            if user is not None and json.dumps(user) not in line:
                continue
            entry = json.loads(line)
            sender, target = entry["user"].get("username", ""), entry.get("objectRef")
            if target and user in (None, sender):
                parts = [target.get("resource"), target.get("subresource")]
                resource = "/".join(filter(None, parts))
                namespace, name = target.get("namespace", ""), target.get("name", "")
                requests.append(RecordedRequest(sender, entry["verb"], resource, namespace, name))
        return requests

    def _launch(self, name: str, flags: Sequence[str]) -> None:
        log = self.directory / f"{name}.log"
        # NO_PROXY keeps the API server from calling nodes and webhooks through the user's proxy.
        self._processes[name] = Process([binary(name), *flags], log, variables={"NO_PROXY": "*"})

    def _write(self, name: str, content: bytes) -> Path:
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(content)
        return path

    def _write_credentials(self) -> None:
        hosts = ["127.0.0.1", "localhost", "10.96.0.1", "kubernetes", "kubernetes.default"]
        hosts += ["kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
        server = pki.issue(self._authority, "kube-apiserver", hosts=hosts)
        admin = pki.issue(self._authority, "admin", groups=["system:masters"])
        self._write("pki/ca.crt", self._authority.certificate)
        self._write("pki/server.crt", server.certificate)
        self._write("pki/server.key", server.key)
        self._write("pki/admin.pem", admin.certificate + admin.key)
        # The tokens in the Secrets of an earlier run in this directory stay valid.
        if not (self.directory / "pki/service-account.key").exists():
            self._write("pki/service-account.key", pki.new_authority("service-accounts").key)
        self._write("kubeconfig", self._kubeconfig_of(admin))

    def _kubeconfig_of(self, pair: pki.KeyPair) -> bytes:
        pems = self._authority.certificate, pair.certificate, pair.key
        authority, certificate, key = (base64.b64encode(pem).decode() for pem in pems)
        cluster = {"server": self.url, "certificate-authority-data": authority}
        user = {"client-certificate-data": certificate, "client-key-data": key}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "trimtab",
            "clusters": [{"name": "trimtab", "cluster": cluster}],
            "users": [{"name": "trimtab", "user": user}],
            "contexts": [{"name": "trimtab", "context": {"cluster": "trimtab", "user": "trimtab"}}],
        }
        return json.dumps(config, indent=2).encode()

    def _etcd_flags(self) -> list[str]:
        clients = f"http://127.0.0.1:{self._etcd_port}"
        return [
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls=http://127.0.0.1:{self._peer_port}",
            "--unsafe-no-fsync",
        ]

    def _apiserver_flags(self) -> list[str]:
        keys = self.directory / "pki"
        flags = [
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._port}",
            # Without the next two flags the server looks for a default route, and refuses loopback.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={keys / 'server.crt'}",
            f"--tls-private-key-file={keys / 'server.key'}",
            f"--client-ca-file={keys / 'ca.crt'}",
            f"--service-account-key-file={keys / 'service-account.key'}",
            f"--service-account-signing-key-file={keys / 'service-account.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        ]
        if not self._controllers:
            # Nothing makes the default service account that this plugin would wait for.
            flags.append("--disable-admission-plugins=ServiceAccount")
        if self._audit:
            policy = self._write("audit-policy.json", json.dumps(_AUDIT_POLICY).encode())
            log = self.directory / "audit.log"
            flags += [f"--audit-policy-file={policy}", f"--audit-log-path={log}"]
            flags += ["--audit-log-maxsize=10000"]
        return flags

    def _component_flags(self) -> list[str]:
        return [
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]

    def _controller_manager_flags(self) -> list[str]:
        return [
            *self._component_flags(),
            f"--root-ca-file={self.directory / 'pki/ca.crt'}",
            f"--service-account-private-key-file={self.directory / 'pki/service-account.key'}",
            # No kubelet sends heartbeats or attaches disks.
            "--controllers=*,-node-lifecycle-controller,-persistentvolume-attach-detach-controller",
            # The default directory lies under /usr, and the program would create it there.
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
        ]

    def _ready(self) -> bool:
        self.check()
        tls = ssl.create_default_context(cafile=self.directory / "pki/ca.crt")
        tls.load_cert_chain(self.directory / "pki/admin.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=tls, timeout=5)
        try:
            for path in ("/readyz", "/api/v1/namespaces/default"):
                connection.request("GET", path)
                response = connection.getresponse()
                response.read()
                if response.status != 200:
                    return False
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
        return True
