"""Starts and stops the local cluster's processes."""

import json
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn, Self

from trimtab.controller.controlplane.control_plane import ControlPlane
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.errors import ConfigError, TrimtabError
from trimtab.controller.webhooks import pki
from trimtab.local.directory import ClusterDirectory
from trimtab.local.network.outside import check_outside
from trimtab.local.requirements import check_platform


class LocalCluster:
    """A cluster whose pods really run: `with LocalCluster(directory) as cluster:`.

    Containers are processes of this machine, and find programs first in the directories of `path`,
    then in this Python environment. No process outlives the one that started the cluster.

    With `network`, pods reach what the host can. With `resume`, the cluster has the objects and
    claims of the last one in `directory`; otherwise those claims' files are set aside.
    """

    def __init__(
        self,
        directory: str | Path,
        *,
        path: Sequence[str | Path] = (),
        network: bool = False,
        resume: bool = False,
    ) -> None:
        self._layout = ClusterDirectory(directory)
        self.directory = self._layout.path
        self.kubeconfig = self._layout.kubeconfig
        self._path = [Path(each).absolute() for each in path]
        self._network, self._resume = network, resume
        self._running = ExitStack()
        self._plane: ControlPlane | None = None
        self._processes: dict[str, Process] = {}
        self._launched: dict[str, Sequence[str | Path]] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def control_plane(self) -> ControlPlane:
        if self._plane is None:
            raise TrimtabError(f"the cluster in {self.directory} is not running")
        return self._plane

    def start(self) -> None:
        """Return once pods can be created."""
        check_platform()
        for directory in self._path:
            if not directory.is_dir():
                raise ConfigError(f"cannot put {directory} on the pods' PATH: no such directory")
        if self._network:
            check_outside()
        self._running.enter_context(self._layout.held(resume=self._resume))
        try:
            tunnel = self._running.enter_context(self._layout.tunnel_socket())
            self._write_caller()
            flags = self._apiserver_flags(tunnel)
            plane = ControlPlane(self._layout.state, apiserver_flags=flags, controllers=True)
            self._plane = self._running.enter_context(plane)
            self._running.callback(self._kill_processes)
            self.kubeconfig.touch(mode=0o600)
            self.kubeconfig.write_bytes(plane.kubeconfig.read_bytes())
            self._start_nodes()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._plane = None
        self._launched.clear()
        self._running.close()

    def launch(self, name: str, command: Sequence[str | Path]) -> Process:
        """Run a program on the host until the cluster stops. It logs to `state/<name>.log`.

        A program that was launched earlier under the same name is killed.
        """
        self.control_plane.check()
        if earlier := self._processes.get(name):
            earlier.kill()
        self._launched[name] = command
        self._processes[name] = Process(command, self._layout.state / f"{name}.log")
        return self._processes[name]

    def supervise(self, on_restart: Callable[[Process], None]) -> NoReturn:
        """Restart launched programs that exit, as Deployments would. Raise if another part does."""
        while True:
            time.sleep(1)
            self.control_plane.check()
            for name, process in self._processes.items():
                if name not in self._launched:
                    process.check()
                elif not process.running:
                    on_restart(self.launch(name, self._launched[name]))

    def check(self) -> None:
        """Raise, with its last output, if a part of the cluster has exited."""
        self.control_plane.check()
        for process in self._processes.values():
            process.check()

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        """Run kubectl as the administrator and return its output."""
        return self.control_plane.kubectl(*arguments, stdin=stdin)

    def _kill_processes(self) -> None:
        while self._processes:
            self._processes.popitem()[1].kill()

    def _start_nodes(self) -> None:
        command: list[str | Path] = [sys.executable, "-P", "-m", "trimtab.local"]
        command += [self.directory, self.control_plane.url, *self._path]
        command += ["--network"] if self._network else []
        nodes = Process(command, self._layout.state / "nodes.log", stop_signal=signal.SIGTERM)
        self._processes["nodes"] = nodes
        nodes.wait_until(self._nodes_are_ready)

    def _nodes_are_ready(self) -> bool:
        self.control_plane.check()
        return self._layout.nodes_ready.exists()

    def _write_caller(self) -> None:
        """Make the API server's certificate for calls to the nodes, which accept no other."""
        # The cluster's own authority would also let in users whom RBAC forbids to run commands.
        authority = pki.new_authority("trimtab-node-callers")
        caller = pki.issue(authority, "kube-apiserver")
        self._layout.caller_authority.write_bytes(authority.certificate)
        self._layout.caller.touch(mode=0o600)
        self._layout.caller.write_bytes(caller.certificate + caller.key)

    def _apiserver_flags(self, tunnel: str) -> list[str]:
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": tunnel}}}
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        egress_file = self._layout.state / "egress.json"
        egress_file.write_text(json.dumps(egress))
        return [
            f"--egress-selector-config-file={egress_file}",
            f"--kubelet-client-certificate={self._layout.caller}",
            f"--kubelet-client-key={self._layout.caller}",
            "--kubelet-preferred-address-types=InternalIP",
            # The API server then hands WebSockets on to the nodes, and does not turn them to SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
            "--feature-gates=PortForwardWebsockets=false",
            # This plugin taints new nodes, and the controller that would lift the taint is off.
            "--disable-admission-plugins=TaintNodesByCondition",
        ]
