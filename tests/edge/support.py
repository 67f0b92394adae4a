import contextlib
import http.server
import re
import threading
from datetime import UTC, datetime

from trimtab.edge.agent.database import Database
from trimtab.edge.agent.site import Site
from trimtab.jobtools.storage import Host

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def site_in(directory, owner, assignment, now=lambda: NOON):
    """A node whose `/` is `directory`, and which allows `/data`."""
    (directory / "data").mkdir(parents=True, exist_ok=True)
    database = Database(directory / "agent.db")
    database.assign(owner, assignment)
    hot_updates = Host(directory).place("/hot")
    return Site(owner.uid, Host(directory, ["/data"]), hot_updates, database, now)


def append(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as opened:
        opened.write(text.encode() if isinstance(text, str) else text)


def numbered(start, stop):
    return "".join(f"{number}\n" for number in range(start, stop))


def numbers_in(file):
    return [int(line) for line in file.read_text().split()]


@contextlib.contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextlib.contextmanager
def web_server(directory, *, ranges=True, sent=None):
    """Yields its URL. `sent` is a list that gets the size of each body."""

    class Files(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = directory / self.path.partition("?")[0].lstrip("/")
            if not file.is_file():
                self.send_error(403 if file.name == "forbidden" else 404)
                return
            data = whole = file.read_bytes()
            part = ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            self.send_response(206 if part else 200)
            if part:
                data = whole[int(part[1]) : int(part[2]) + 1]
                self.send_header("Content-Range", f"bytes {part[1]}-{part[2]}/{len(whole)}")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if self.command == "GET":
                (sent if sent is not None else []).append(len(data))
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(data)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files)) as port:
        yield f"http://127.0.0.1:{port}"


def downloaded(directory):
    """The files under it, without a client's own notes."""
    files = [each for each in directory.rglob("*") if each.is_file() and ".cache" not in each.parts]
    return {str(each.relative_to(directory)): each.read_bytes() for each in files}
