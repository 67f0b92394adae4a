"""A control plane and two real nodes, on a bridge that leads nowhere else."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.cluster import machine, systems
from tests.cluster.machine import run
from trimtab.controller import TrimtabError
from trimtab.controller.controlplane.binaries import binary, cache_directory
from trimtab.controller.testing import ControlPlane
from trimtab.controller.webhooks import pki

HERE = Path(__file__).parent
# Outside the tier's mount namespace it is an empty directory.
WORK = cache_directory() / "cluster"
ADDRESS = "10.200.0.1"


def until(condition, what, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TrimtabError(f"waited {seconds} s for {what}")
        time.sleep(0.25)
    return value


class Node:
    """With `read_only`, only /var, /run, /tmp and /data can be written, as on GKE or Talos."""

    def __init__(self, number, *, read_only=False):
        self.number, self.read_only = number, read_only
        self.name = f"node-{number}"
        self.root = WORK / self.name

    def path(self, path):
        return self.root / path.lstrip("/")

    def start(self, plane):
        run("cp", "-al", WORK / "node", self.root)
        run("cp", "-r", "--remove-destination", HERE / "node/etc", self.root)
        for name in ("kubelet", "kube-proxy"):
            shutil.copy(systems.node_programs() / name, self.path("/usr/local/bin"))
        own = plane.kubeconfig_for(f"system:node:{self.name}", groups=["system:nodes"])
        shutil.copy(own, self.path("/etc/kubelet.kubeconfig"))
        shutil.copy(plane.kubeconfig_for("system:kube-proxy"), self.path("/etc/proxy.kubeconfig"))
        shutil.copy(plane.directory / "pki/ca.crt", self.path("/etc/ca.crt"))
        command = ["unshare", "--mount", "--net", "--pid", "--uts", "--ipc", "--fork"]
        command += ["bash", HERE / "node/init.sh", self.root, WORK / "images", str(self.number)]
        with (WORK / f"{self.name}.log").open("w") as log:
            variables = {"PATH": os.environ["PATH"], "READ_ONLY": "yes" * self.read_only}
            process = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        pid = until(children.read_text, f"{self.name} to start").strip()
        (WORK / f"{self.name}.pid").write_text(pid)
        run("ip", "link", "add", self.name, "type", "veth", "peer", "name", "eth0", "netns", pid)
        run("ip", "link", "set", self.name, "master", "nodes", "up")
        run("ip", "route", "add", f"10.244.{self.number}.0/24", "via", f"{ADDRESS}{self.number}")
        return process

    def run(self, *command):
        pid = (WORK / f"{self.name}.pid").read_text()
        inside = ["nsenter", "--target", pid, "--all", "--root", "--wd"]
        return run(*inside, "env", "-i", "PATH=/usr/sbin:/usr/bin", *command)

    def stop_kubelet(self):
        self.run("sh", "-c", "touch /run/kubelet.stopped && pkill -KILL -x kubelet")

    def start_kubelet(self):
        self.run("rm", "-f", "/run/kubelet.stopped")


class Cluster:
    """The launcher starts it. The tests, in another process, find it in `WORK`."""

    kubeconfig = WORK / "control-plane/kubeconfig"
    nodes = (Node(1), Node(2, read_only=True))

    @property
    def environment(self):
        return os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(WORK / "kubectl"),
            "PATH": f"{binary('kubectl').parent}:{os.environ['PATH']}",
            "NO_PROXY": "*",
        }

    def kubectl(self, *arguments, stdin=""):
        command = [binary("kubectl"), "--kubeconfig", self.kubeconfig, *arguments]
        return run(*command, input=stdin, env=self.environment)

    def start(self):
        machine.allow_network_settings()
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "nodes", "type", "bridge")
        run("ip", "address", "add", f"{ADDRESS}/24", "dev", "nodes")
        run("ip", "link", "set", "nodes", "up")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self._plane = _ControlPlane(self.kubeconfig.parent)
        self._plane.start()
        processes = {node: node.start(self._plane) for node in self.nodes}
        self.kubectl("apply", "-f", HERE / "coredns.yaml")

        def has_nodes():
            for node, process in processes.items():
                if process.poll() is not None:
                    log = (WORK / f"{node.name}.log").read_text()
                    raise TrimtabError(f"{node.name} has stopped:\n{log[-2000:]}")
            return len(self.kubectl("get", "nodes", "-o", "name").split()) == len(self.nodes)

        until(has_nodes, "the kubelets to register", 300)
        self.kubectl("wait", "--for=condition=Ready", "node", "--all", "--timeout=180s")
        self.kubectl("-n", "kube-system", "rollout", "status", "deploy/coredns", "--timeout=180s")


class _ControlPlane(ControlPlane):
    def __init__(self, directory):
        admin = directory / "pki/admin.pem"
        flags = [
            "--bind-address=0.0.0.0",
            f"--advertise-address={ADDRESS}",
            "--endpoint-reconciler-type=lease",
            "--authorization-mode=Node",
            "--enable-admission-plugins=NodeRestriction",
            # A privileged pod could write the machine's sysctls.
            "--allow-privileged=false",
            f"--kubelet-client-certificate={admin}",
            f"--kubelet-client-key={admin}",
            "--kubelet-preferred-address-types=InternalIP",
            # No kube-proxy runs here to take it to a webhook's Service.
            "--enable-aggregator-routing",
            # With these a test assigns uids, as OpenShift does.
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ]
        super().__init__(directory, apiserver_flags=flags, controllers=True)
        self.url = self.url.replace("127.0.0.1", ADDRESS)

    def _write_credentials(self):
        super()._write_credentials()
        hosts = [ADDRESS, "127.0.0.1", "10.96.0.1", "kubernetes.default.svc"]
        server = pki.issue(self._authority, "kube-apiserver", hosts=hosts)
        self._write("pki/server.crt", server.certificate)
        self._write("pki/server.key", server.key)

    def _controller_manager_flags(self):
        flags = [e for e in super()._controller_manager_flags() if "--controllers=" not in e]
        # So that a test soon sees a node without a kubelet as not ready.
        return [*flags, "--node-monitor-grace-period=25s", "--node-monitor-period=2s"]
