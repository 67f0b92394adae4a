"""The directory of a local cluster: what lies where, and who is using it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from trimtab.controller.errors import ConfigError
from trimtab.local.filesystem import remove_tree


class ClusterDirectory:
    """`nodes` holds the user's files and is kept. `state` is emptied at each start."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.nodes = self.path / "nodes"
        self.state = self.path / "state"
        self.pods = self.state / "pods"
        self.claims = self.state / "claims"
        self.pki = self.state / "pki"
        self.caller = self.state / "node-caller.pem"
        self.caller_authority = self.state / "node-caller-ca.crt"
        self.nodes_ready = self.state / "nodes.ready"
        self._lock = self.path / "cluster.pid"

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Take the directory for this process, and clear what an earlier cluster left."""
        if not self._lock.exists():
            for path in (self.state, self.kubeconfig):
                if os.path.lexists(path):
                    raise ConfigError(f"{path} is not a local cluster's: choose another directory")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._lock.open("a")
        except OSError as error:
            raise ConfigError(f"cannot keep a cluster in {self.path}: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(
                    f"a cluster is already running in {self.path}: "
                    f"stop it with `trimtab down --dir {self.path}`"
                ) from None
            lock.truncate(0)
            print(os.getpid(), file=lock, flush=True)
            self.kubeconfig.unlink(missing_ok=True)
            remove_tree(self.state)
            self.state.mkdir(mode=0o700)
            try:
                yield
            finally:
                self.kubeconfig.unlink(missing_ok=True)
                lock.truncate(0)

    def holder(self) -> int | None:
        """The PID that runs a cluster here. It counts only under the lock, as PIDs are reused."""
        if not self._lock.is_file():
            return None
        with self._lock.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read() or 0) or None
        return None

    @contextlib.contextmanager
    def tunnel_socket(self) -> Iterator[str]:
        """A path to the tunnel's socket that fits in 108 bytes, however deep the directory is."""
        descriptor = os.open(self.state, os.O_RDONLY)
        try:
            yield f"/proc/{Path('/proc/self').readlink()}/fd/{descriptor}/tunnel.sock"
        finally:
            os.close(descriptor)
