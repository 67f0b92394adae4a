"""Drives a local cluster with kubectl and the official client, as its users do."""

import json
import subprocess
import sys
import time
from pathlib import Path

import kubernetes

from trimtab.controller.controlplane.binaries import binary

IDLE = "import signal; print('up'); signal.pause()"
SERVER = """
import http.server, socket
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/" else 500)
        self.end_headers()
        self.wfile.write(socket.gethostname().encode())
http.server.ThreadingHTTPServer(("", 80), Handler).serve_forever()
"""
# For scripts in pods: names and routes follow a pod's readiness by a moment.
PATIENCE = """
import os, socket, time, urllib.request
def patiently(function, *arguments):
    while True:
        try:
            return function(*arguments)
        except OSError:
            time.sleep(0.05)
def get(host):
    return patiently(urllib.request.urlopen, f"http://{host}/").read().decode()
"""


def eventually(observe, timeout=90):
    """Return what `observe` returns once that is true."""
    deadline = time.monotonic() + timeout
    while not (seen := observe()):
        assert time.monotonic() < deadline, f"still {seen!r}"
        time.sleep(0.05)
    return seen


def python(script, name="main", **fields):
    return {"name": name, "image": "ignored", "command": ["python", "-c", script], **fields}


def shell(script, name="main", **fields):
    return {"name": name, "image": "ignored", "command": ["sh", "-c", script], **fields}


def mount(name, path, **fields):
    return {"name": name, "mountPath": path, **fields}


def processes_naming(text):
    """The command lines on this machine that contain `text`."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            line = file.read_bytes().replace(b"\0", b" ").decode(errors="replace")
        except OSError:
            continue
        if str(text) in line:
            found[int(file.parent.name)] = line
    return found


def trimtab_command(*arguments):
    return [sys.executable, "-m", "trimtab.cli", *map(str, arguments)]


class Namespace:
    def __init__(self, kubeconfig, name):
        self.name = name
        self._kubeconfig = kubeconfig
        self.connect()
        self._api.create_namespace({"metadata": {"name": name}})
        eventually(lambda: self._api.list_namespaced_service_account(name).items)

    def connect(self):
        """Read the kubeconfig, which is new after each start."""
        configuration = kubernetes.client.Configuration()
        kubernetes.config.load_kube_config(
            str(self._kubeconfig), client_configuration=configuration
        )
        # Unlike kubectl, this client would use HTTPS_PROXY even for loopback.
        configuration.proxy = None
        self._api = kubernetes.client.CoreV1Api(kubernetes.client.ApiClient(configuration))

    def command(self, *arguments):
        cache = self._kubeconfig.parent / "kubectl-cache"
        options = ["--kubeconfig", self._kubeconfig, "--cache-dir", cache, "-n", self.name]
        return [binary("kubectl"), *options, *arguments]

    def kubectl(self, *arguments, stdin="", fails=False):
        done = subprocess.run(self.command(*arguments), input=stdin, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    def apply(self, kind, name, api_version="v1", **fields):
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))

    def start(self, name, *containers, labels=None, **spec):
        spec = {"restartPolicy": "Never", "containers": list(containers), **spec}
        metadata = {"name": name, "labels": labels}
        self._api.create_namespaced_pod(self.name, {"metadata": metadata, "spec": spec})

    def pods(self):
        answer = self._api.list_namespaced_pod(self.name, _preload_content=False)
        return {pod["metadata"]["name"]: pod for pod in json.loads(answer.data)["items"]}

    def status(self, name, condition=bool):
        """The pod's status, once `condition` holds for it."""
        seen = {}

        def holds():
            seen["status"] = self.pods()[name]["status"]
            try:
                return condition(seen["status"])
            except KeyError:
                return False

        try:
            eventually(holds)
        except AssertionError:
            raise AssertionError(json.dumps(seen["status"], indent=1)) from None
        return seen["status"]

    def container(self, name, condition):
        """The status of the pod's first container, once `condition` holds for it."""
        status = self.status(name, lambda status: condition(status["containerStatuses"][0]))
        return status["containerStatuses"][0]

    def ended(self, name):
        return self.status(name, lambda status: status["phase"] in ("Succeeded", "Failed"))

    def ready(self, name):
        return self.status(name, is_ready)

    def output(self, name):
        """What a pod printed, once it has succeeded."""
        status, logs = self.ended(name), self.logs(name)
        assert status["phase"] == "Succeeded", (status, logs)
        return logs

    def logs(self, name, *options):
        return self.kubectl("logs", name, *options)

    def printed(self, name, text, *options):
        self.container(name, lambda container: "waiting" not in container["state"])
        eventually(lambda: text in self.logs(name, *options))

    def events(self):
        return {(e.reason, e.message) for e in self._api.list_namespaced_event(self.name).items}

    def close(self):
        self._api.delete_namespace(self.name)
        self._api.api_client.close()


def is_ready(status):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in status["conditions"])
