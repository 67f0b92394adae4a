"""TLS between a job's workers, seen from the wire."""

import contextlib
import json
import socket
import socketserver
import ssl
import threading

import pytest

from tests.edge.support import running
from trimtab.edge.worker import WorkerError, http, peers
from trimtab.features.edge.workers.tokens import _certificates

OURS, THEIRS = _certificates(), _certificates()


class Echo(http.Handler):
    def do_POST(self):
        self.reply(200, self.read_body(100).decode())


@pytest.fixture
def holding(tmp_path_factory, monkeypatch):
    """Makes a server or a peer in a pod that has the job's authority and `identity`, or neither."""

    def make(build, name=None, identity=None, **variables):
        with monkeypatch.context() as environment:
            if name:
                directory = tmp_path_factory.mktemp("tls")
                (directory / peers.AUTHORITY).write_bytes(OURS[peers.AUTHORITY])
                (directory / name).write_bytes(identity or OURS[name])
                environment.setenv("TLS_DIRECTORY", str(directory))
            for key, value in variables.items():
                environment.setenv(key, value)
            return build()

    return make


@pytest.fixture
def serving(holding):
    def serving(name=peers.SERVER, identity=None, port=0, **variables):
        return running(
            holding(lambda: peers.Server("127.0.0.1", port, Echo), name, identity, **variables)
        )

    return serving


@pytest.fixture
def peer(holding):
    def peer(port, name=peers.CLIENT, identity=None, **variables):
        return holding(lambda: peers.Peer("127.0.0.1", port), name, identity, **variables)

    return peer


def ask(peer):
    with peer.request("POST", "/", b"the input", token="the token", timeout=60) as reply:
        return reply.status, json.load(reply)


@contextlib.contextmanager
def tapped(port):
    """Yields a port that leads to `port`, and all the bytes that pass."""
    seen = bytearray()

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                seen.extend(data)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Tap(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                (back := threading.Thread(target=copy, args=[server, self.request])).start()
                copy(self.request, server)
                back.join()

    with running(http.Server("127.0.0.1", 0, Tap)) as tap:
        yield tap, seen


@pytest.mark.parametrize(
    ("server", "client", "is_hidden"),
    [(peers.SERVER, peers.CLIENT, True), (None, peers.CLIENT, False), (peers.SERVER, None, False)],
)
def test_nothing_can_be_read_unless_one_side_has_no_tls(serving, peer, server, client, is_hidden):
    with serving(server) as port, tapped(port) as (tap, seen):
        assert ask(peer(tap, client)) == (200, "the input")
    assert [each not in seen for each in (b"the input", b"the token")] == [is_hidden] * 2


@pytest.mark.parametrize(
    "identity", [THEIRS[peers.SERVER], OURS[peers.CLIENT]], ids=["job", "role"]
)
def test_a_server_of_another_job_or_role_is_refused(serving, peer, identity):
    with serving(identity=identity) as port, pytest.raises(ssl.SSLCertVerificationError):
        ask(peer(port))


def test_a_client_of_another_job_is_refused(serving, peer):
    with serving() as port:
        with pytest.raises(OSError):
            ask(peer(port, identity=THEIRS[peers.CLIENT]))
        assert ask(peer(port))[0] == 200


def test_a_client_that_has_seen_tls_never_goes_back(serving, peer):
    with serving() as port:
        client = peer(port)
        assert ask(client)[0] == 200
    with serving(None, port=port), pytest.raises(OSError):
        ask(client)


def test_a_server_that_gains_tls_is_noticed(serving, peer, monkeypatch, capsys):
    monkeypatch.setattr(peers, "_ASK_AGAIN_SECONDS", 0)
    with serving(None) as port:
        client = peer(port)
        assert ask(client) == ask(client)
    assert capsys.readouterr().err.count("has no TLS") == 1
    with serving(port=port, REQUIRE_TLS="true"):
        assert ask(client)[0] == 200


def test_either_side_can_rule_out_plain_http(serving, peer):
    with serving(REQUIRE_TLS="true") as port:
        assert (ask(peer(port, None))[0], ask(peer(port))[0]) == (426, 200)
    with serving(None) as port, pytest.raises(OSError):
        ask(peer(port, REQUIRE_TLS="true"))
    with pytest.raises(WorkerError, match="this worker has no certificate"):
        peer(port, None, REQUIRE_TLS="true")


def test_an_edge_worker_still_serves_its_own_clients(serving, peer):
    with serving(peers.CLIENT, REQUIRE_TLS="true") as port:
        assert ask(peer(port, None))[0] == 200
