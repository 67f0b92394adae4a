"""`kubectl port-forward`, and the client's call that does the same."""

import asyncio
import contextlib
import os
import random
import re
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.local.support import Namespace, python
from trimtab.controller import Client

# Port 7 repeats what it gets, and says when that has ended. Port 13 speaks first and closes.
SERVERS = """
import socketserver, threading
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"the end")
class Greet(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello" * 200_000)
for port, handler in {7: Echo, 13: Greet}.items():
    server = socketserver.ThreadingTCPServer(("127.0.0.1", port), handler)
    threading.Thread(target=server.serve_forever).start()
print("up")
"""


@pytest.fixture(scope="module")
def serving(local_cluster):
    ns = Namespace(local_cluster.kubeconfig, f"forward-{os.getpid()}")
    ns.start("pod", python(SERVERS), labels={"app": "echo"})
    ns.printed("pod", "up")
    yield ns
    ns.close()


@contextlib.contextmanager
def forwarded(ns, target, *ports):
    """Yield kubectl's process, and then the local port for each of `ports`."""
    command = ns.command("port-forward", "--address=127.0.0.1", target, *(f":{p}" for p in ports))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as kubectl:
        try:
            lines = [kubectl.stdout.readline() for _ in ports]
            assert all(lines), kubectl.stderr.read()
            yield kubectl, *(int(re.search(r":(\d+) ->", line)[1]) for line in lines)
        finally:
            kubectl.kill()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=90)


def rest_of(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def assert_echoes_side_by_side(port):
    """Each connection carries its own bytes, while all are open."""
    connections = [connect(port) for _ in range(4)]

    def talk(index):
        sent = random.Random(index).randbytes(500_000)
        sending = threads.submit(connections[index].sendall, sent)
        with connections[index].makefile("rb") as file:
            assert file.read(len(sent)) == sent
        sending.result()

    with ThreadPoolExecutor(2 * len(connections)) as threads:
        list(threads.map(talk, range(len(connections))))
    return connections


def test_kubectl_forwards_many_connections_to_several_ports(serving):
    with forwarded(serving, "pod/pod", 7, 13) as (_, echo, greet):
        dropped, *others = assert_echoes_side_by_side(echo)
        dropped.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        dropped.close()
        connect(greet).close()
        assert rest_of(connect(greet)) == b"hello" * 200_000
        for connection in others:
            connection.shutdown(socket.SHUT_WR)
            assert rest_of(connection) == b"the end"


def test_kubectl_forwards_to_a_service_and_names_a_port_that_is_closed(serving):
    ports = [{"name": "a", "port": 80, "targetPort": 13}, {"name": "b", "port": 81}]
    serving.apply("Service", "web", spec={"selector": {"app": "echo"}, "ports": ports})
    with forwarded(serving, "service/web", 80, 81) as (kubectl, greet, closed):
        assert rest_of(connect(greet)).startswith(b"hello")
        assert rest_of(connect(closed)) == b""
        assert "port 81 of the pod: Connection refused" in kubectl.stderr.read()


async def test_the_client_forwards_many_connections(local_cluster, serving):
    async with Client(local_cluster.kubeconfig, namespace=serving.name) as client:
        async with client.port_forward("pod", 7) as echo, client.port_forward("pod", 13) as greet:
            for connection in await asyncio.to_thread(assert_echoes_side_by_side, echo):
                connection.close()
            assert await asyncio.to_thread(rest_of, connect(greet)) == b"hello" * 200_000
        with pytest.raises(EOFError, match="port 81 of the pod: Connection refused"):
            async with client.port_forward("pod", 81) as closed:
                with contextlib.suppress(ConnectionError):
                    await asyncio.to_thread(rest_of, connect(closed))
                raise EOFError
