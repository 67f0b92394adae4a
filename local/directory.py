"""The directory of a local cluster: what lies where, and who is using it."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from trimtab.controller.errors import ConfigError
from trimtab.local.earlier_claims import set_aside
from trimtab.local.filesystem import remove_tree


class ClusterDirectory:
    """`nodes` holds the user's files and is kept. `state` is emptied unless it is resumed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.nodes = self.path / "nodes"
        self.earlier_claims = self.path / "earlier-claims"
        self.state = self.path / "state"
        self.pods = self.state / "pods"
        self.claims = self.state / "claims"
        self.etcd = self.state / "etcd"
        self.pki = self.state / "pki"
        self.caller = self.state / "node-caller.pem"
        self.caller_authority = self.state / "node-caller-ca.crt"
        self.nodes_ready = self.state / "nodes.ready"
        self._lock = self.path / "cluster.pid"

    @contextlib.contextmanager
    def held(self, *, resume: bool = False) -> Iterator[None]:
        """Take the directory for this process. Unless `resume`, clear what a cluster left in it."""
        if resume and not os.path.lexists(self.etcd):
            raise ConfigError(
                f"there is nothing to resume in {self.path}: start a cluster without --resume"
            )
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
            self.nodes_ready.unlink(missing_ok=True)
            if not resume:
                self._clear()
            try:
                yield
            finally:
                self.kubeconfig.unlink(missing_ok=True)
                lock.truncate(0)

    def _clear(self) -> None:
        try:
            folder = set_aside(self.claims, self.etcd, self.earlier_claims)
        except OSError as error:
            raise ConfigError(
                f"cannot move the last run's claims from {self.claims} to {self.earlier_claims}, "
                f"so nothing was erased: {error}"
            ) from None
        if folder:
            # This is said at once, because the start may yet fail.
            print(f"The files of the last run's claims are now in {folder}", file=sys.stderr)
        remove_tree(self.state)
        self.state.mkdir(mode=0o700)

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
