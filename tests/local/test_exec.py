"""`kubectl exec` and `kubectl cp`, and the client's calls that do the same."""

import fcntl
import os
import random
import signal
import socket
import ssl
import struct
import subprocess
import termios

import kubernetes.stream
import pytest

from tests.local.support import IDLE, Namespace, mount, python, shell
from trimtab.controller import Client
from trimtab.controller.errors import TrimtabError
from trimtab.local.addresses import NODE_PORT, NODES
from trimtab.local.directory import ClusterDirectory
from trimtab.local.filesystem import HOME

NOISE = random.Random(0).randbytes(3 << 20)
SURROUNDINGS = """
id; pwd; hostname; echo $GREETING; cat ~/note
grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status
for kind in ipc mnt net pid user uts; do readlink /proc/self/ns/$kind; done
touch /usr/new 2>&1; echo done
"""


@pytest.fixture(scope="module")
def running(local_cluster):
    """A namespace with the idle pod `pod`, which this module's tests share."""
    ns = Namespace(local_cluster.kubeconfig, f"exec-{os.getpid()}")
    ns.start("pod", python(IDLE), nodeName="edge-0")
    ns.ready("pod")
    yield ns
    ns.close()


@pytest.fixture
async def client(local_cluster, running):
    async with Client(local_cluster.kubeconfig, namespace=running.name) as client:
        yield client


def execute(ns, *command, stdin=None):
    words = ns.command("exec", *([] if stdin is None else ["-i"]), "pod", "--", *command)
    return subprocess.run(words, input=stdin or b"", capture_output=True)


def test_a_command_has_the_surroundings_of_its_container(ns):
    script = f"echo $GREETING > ~/note; {SURROUNDINGS} exec sleep 600"
    users = {"root": {}, "user": {"runAsUser": 7, "runAsGroup": 8}, "group": {"runAsGroup": 8}}
    containers = [
        shell(
            script,
            name,
            env=[{"name": "GREETING", "value": f"hello {name}"}],
            workingDir="/scratch/here",
            volumeMounts=[mount("scratch", "/scratch")],
            securityContext=user,
        )
        for name, user in users.items()
    ]
    ns.start("pod", *containers, volumes=[{"name": "scratch", "emptyDir": {}}])
    for name in users:
        ns.printed("pod", "done", "-c", name)
        seen = ns.kubectl("exec", "pod", "-c", name, "--", "sh", "-c", SURROUNDINGS)
        assert seen == ns.logs("pod", "-c", name)
        assert f"/scratch/here\npod\nhello {name}\nhello {name}\n" in seen
        assert "Read-only file system" in seen


def test_input_output_and_the_exit_code_come_through(running):
    done = execute(running, "sh", "-c", "cat; echo trouble > /dev/stderr; exit 3", stdin=NOISE)
    assert (done.returncode, done.stdout == NOISE) == (3, True)
    assert done.stderr == b"trouble\ncommand terminated with exit code 3\n"


async def test_odd_commands_end_as_they_should(client):
    async def outcome(*command, stdin=None):
        done = await client.exec("pod", command, stdin=stdin, check=False)
        return done.returncode, done.stdout

    long = "ü $(x) &=" * 5000
    assert await outcome("printf", "%s|", "", long) == (0, f"|{long}|".encode())
    assert await outcome("cat") == (0, b"")
    assert await outcome("head", "-c", "2", stdin=NOISE) == (0, NOISE[:2])
    assert await outcome("sh", "-c", "kill -9 $$") == (137, b"")
    assert await outcome("sh", "-c", "sleep 600 & echo left") == (0, b"left\n")
    with pytest.raises(TrimtabError, match=r'cannot run "absent": .*No such file'):
        await outcome("absent")


def test_a_terminal_has_a_size_that_follows_the_users_and_passes_ctrl_c_on(running):
    ours, theirs = os.openpty()
    seen = bytearray()

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def expect(text):
        while text not in seen:
            seen.extend(os.read(ours, 1024))

    resize(24, 80)
    script = "tty; read word; echo got $word in $TERM; while sleep 0.05; do stty size; done"
    command = running.command("exec", "-it", "pod", "--", "sh", "-c", script)
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as kubectl:
        os.close(theirs)
        try:
            expect(b"/dev/pts/")
            os.write(ours, b"this\r")
            expect(b"got this in xterm")
            expect(b"24 80")
            resize(50, 132)
            kubectl.send_signal(signal.SIGWINCH)
            expect(b"50 132")
            os.write(ours, b"\x03")
            assert kubectl.wait() == 128 + signal.SIGINT
        finally:
            kubectl.kill()
            os.close(ours)


async def test_a_terminal_hangs_up_when_its_user_leaves(client):
    script = "trap 'echo hung up > ~/fate; exit' HUP; echo up; while sleep 0.05; do :; done"
    async with client.spawn("pod", ["sh", "-c", script], stdin=True, tty=True) as process:
        await anext(aiter(process))
    wait = "until test -s ~/fate; do sleep 0.05; done; cat ~/fate"
    assert (await client.exec("pod", ["sh", "-c", wait])).stdout == b"hung up\n"


async def test_files_are_copied_both_ways(running, client, tmp_path):
    (tmp_path / "model/deep").mkdir(parents=True)
    (tmp_path / "model/deep/the weights").write_bytes(NOISE)
    running.kubectl("cp", tmp_path / "model", f"pod:{HOME}/by-kubectl")
    await client.copy_from("pod", f"{HOME}/by-kubectl", tmp_path / "between")
    await client.copy_to("pod", tmp_path / "between", f"{HOME}/by-client")
    running.kubectl("cp", f"pod:{HOME}/by-client", tmp_path / "back")
    assert (tmp_path / "back/deep/the weights").read_bytes() == NOISE


def test_the_official_client_runs_a_command(running):
    output = kubernetes.stream.stream(
        running._api.connect_get_namespaced_pod_exec,
        *("pod", running.name),
        command=["hostname"],
        stdout=True,
    )
    assert output == "pod\n"


async def test_a_command_ends_with_its_container_and_an_ended_container_takes_none(ns, client):
    waiter = shell("until test -e ~/go; do sleep 0.05; done", "brief")
    ns.start("pod", waiter, python(IDLE))
    ns.ready("pod")
    where = {"namespace": ns.name, "container": "brief"}
    # Nobody reads this output, which must not keep the container from ending.
    async with client.spawn("pod", ["sh", "-c", "touch ~/go; yes"], **where) as process:
        ns.container("pod", lambda container: "terminated" in container["state"])
        assert await process.wait() == 137
    refusal = ns.kubectl("exec", "pod", "-c", "brief", "--", "true", fails=True)
    assert 'container "brief" in pod "pod" is not running' in refusal


def test_a_hook_sees_the_containers_processes(ns):
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "kill -USR1 $(cat ~/pid); sleep 600"]}}}
    script = "trap 'exit 5' USR1; echo $$$$ > ~/pid; echo up; while sleep 0.05; do :; done"
    ns.start("pod", shell(script, lifecycle=hook))
    ns.printed("pod", "up")
    ns.kubectl("patch", "pod", "pod", "-p", '{"spec": {"activeDeadlineSeconds": 1}}')
    assert ns.ended("pod")["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 5


def test_what_the_nodes_do_not_serve_is_refused_with_the_reason(running, monkeypatch):
    assert "only logs, exec and port-forward" in running.kubectl("attach", "pod", fails=True)
    monkeypatch.setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "false")
    assert "need a WebSocket" in running.kubectl("exec", "pod", "--", "true", fails=True)


def test_the_nodes_answer_only_the_api_server(local_cluster, running):
    directory = ClusterDirectory(local_cluster.directory)

    def answer_to(certificate):
        tls = ssl.create_default_context(cafile=directory.pki / "ca.crt")
        if certificate:
            tls.load_cert_chain(certificate)
        with directory.tunnel_socket() as name, socket.socket(socket.AF_UNIX) as tunnel:
            tunnel.connect(name)
            tunnel.sendall(f"CONNECT {NODES['edge-0']}:{NODE_PORT} HTTP/1.1\r\n\r\n".encode())
            assert tunnel.recv(100).startswith(b"HTTP/1.1 200")
            try:
                with tls.wrap_socket(tunnel, server_hostname="localhost") as node:
                    path = f"/containerLogs/{running.name}/pod/main"
                    node.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
                    return node.recv(12)
            except OSError:
                return b""

    assert answer_to(directory.caller).endswith(b" 200")
    assert answer_to(directory.pki / "admin.pem") == answer_to(None) == b""
