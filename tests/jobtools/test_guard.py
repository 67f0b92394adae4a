"""Nothing here dials a link-local address. A loopback address is made to pass for one."""

import http.server
import select
import socket

import pytest

from tests.edge.support import append, running, web_server
from trimtab.edge.agent.site import Site
from trimtab.edge.protocol import Location
from trimtab.jobtools.storage import Credential, explain, guard


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.169.254", "169.254.170.23", "169.254.0.1", "fe80::1", "fe80::1%eth0"),
        *("::ffff:169.254.169.254", "::ffff:a9fe:a9fe", "64:ff9b::a9fe:a9fe"),
        *("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16"),
    ],
)
def test_these_are_off_limits(host):
    assert guard.is_off_limits(host)


@pytest.mark.parametrize("host", ["10.0.0.1", "169.253.0.1", "127.0.0.1", "fd00::1", "minio", ""])
def test_these_are_not(host):
    assert not guard.is_off_limits(host)


@pytest.fixture
def forbidden(monkeypatch):
    """The port of a listener that must never be dialled."""
    monkeypatch.setattr(guard, "is_off_limits", lambda host: host in ("127.0.0.2", "::1"))
    resolve = socket.getaddrinfo
    names = {"hidden.test": "127.0.0.2"}
    monkeypatch.setattr(socket, "getaddrinfo", lambda h, *a, **k: resolve(names.get(h, h), *a, **k))
    with socket.create_server(("127.0.0.2", 0)) as listener:
        yield listener.getsockname()[1]
        assert select.select([listener], [], [], 0)[0] == []


def refusal(url, credential=None):
    place = Site("1", None, None, None, None).place(Location(url=url, credential=credential))
    with pytest.raises(OSError, match="is a link-local or metadata address") as raised:
        place.open()
    return explain(raised.value)


@pytest.mark.parametrize("host", ["127.0.0.2", "hidden.test", "0x7f000002"])
def test_no_url_or_endpoint_leads_there(forbidden, host):
    assert refusal(f"http://{host}:{forbidden}/a").startswith(f"http://{host}:{forbidden}/a: ")
    refusal("s3://bucket/a", Credential(f"http://{host}:{forbidden}", "dummy", "dummy"))


def test_no_redirect_leads_there(forbidden):
    class Redirect(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(307)
            self.send_header("Location", f"http://hidden.test:{forbidden}/a")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

    with running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Redirect)) as port:
        refusal(f"http://127.0.0.1:{port}/a")


def test_other_servers_are_read(forbidden, tmp_path):
    append(tmp_path / "a", "text")
    with web_server(tmp_path) as url:
        place = Site("1", None, None, None, None).place(Location(url=f"{url}/a"))
        with place.open() as file:
            assert file.read() == b"text"
