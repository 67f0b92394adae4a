"""A lifelong job's knowledge, as the files that Sedna's library stores and reads.

The library's index and models are pickles, which are only ever copied here. All that the agent
knows of a task is that the library calls its model `<task>.model`.
"""

import hmac
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, BinaryIO
from urllib.parse import quote

from trimtab.edge.agent.permissions import let_workers_write
from trimtab.edge.agent.site import Progress, Site
from trimtab.edge.protocol import WORKER_ID, KeepKnowledge, Location, Report, Swap
from trimtab.jobtools.storage import Place, access, is_remote, urls

INDEX, TASKS = "index.pkl", "seen_task"
# What the workers of one round may upload in all.
MOST_BYTES, MOST_FILES = 2**34, 10_000
_KEY, _MODEL = "knowledge.key", ".model"


class TooMuch(ValueError):
    pass


def keep_knowledge(duty: KeepKnowledge, site: Site) -> Progress:
    """The routes do the work, for as long as the duty is assigned."""
    return Progress(Report(outcome="completed", reason="Serving"))


def seed(swap: Swap, site: Site) -> None:
    """Give a training its own copy of the earlier models, as the library trains them in place."""
    source = _inside(Location(url=urls.parent(swap.source.url)), site).at(swap.source.url)
    if source.exists() and (names := source.files()):
        let_workers_write(swap.target.url, site)
        for name in names:
            _copy(source / name, site.place(swap.target) / name, site)


@dataclass(frozen=True)
class Store:
    """The knowledge of each round lies in the directory of that round's training."""

    duty: KeepKnowledge
    site: Site

    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        """Store a file of this round. It appears whole or not at all."""
        place, round = self._round(self.duty.round) / name, self.duty.round
        noted = self.site.recall("uploads") or {}
        size, count = before = noted.get(str(round), (0, 0))
        try:
            with place.write() as file:
                for chunk in chunks:
                    if (size := size + len(chunk)) > MOST_BYTES or count >= MOST_FILES:
                        limits = f"{MOST_FILES} files and {MOST_BYTES} bytes"
                        raise TooMuch(f"a round may upload {limits}")
                    file.write(chunk)
                # When the library repeats a request, it sends the rest of a file that it has read.
                if size == before[0]:
                    raise ValueError("the file is empty")
        finally:
            self.site.note("uploads", {str(round): [size, count + 1]})
        _let_overwrite(place, self.site)

    def link(self, name: str, server: str) -> str:
        """The URL of a file of this round, which the library keeps in its index.

        It must outlast the job's tokens, so it holds a key that lies beside the knowledge.
        """
        if is_remote(self.duty.output.url):
            return (self._round(self.duty.round) / name).url
        if not (place := _inside(self.duty.output, self.site) / _KEY).exists():
            with place.write() as file:
                file.write(secrets.token_hex().encode())
        path = f"knowledge/{self.site.uid}/{self.duty.round}/{quote(name)}"
        return f"http://{server}/token{self._key()}/{path}"

    def open(self, key: str, round: int, name: str) -> BinaryIO:
        if is_remote(self.duty.output.url) or not hmac.compare_digest(key, self._key()):
            raise PermissionError("that is not the key of this knowledge")
        return (self._round(round) / name).open()

    def judge(self, rejected: Iterable[str]) -> list[dict[str, Any]]:
        """Put the served model of each rejected task in place of the new. Describes all tasks."""
        new, old = (self._round(e) / TASKS for e in (self.duty.round, self.duty.served_round))
        names = new.files() if new.exists() else []
        tasks = {each.removesuffix(_MODEL): "accepted" for each in names if each.endswith(_MODEL)}
        for task in rejected:
            if task in tasks and self.duty.served_round and (old / (task + _MODEL)).exists():
                _copy(old / (task + _MODEL), new / (task + _MODEL), self.site)
                tasks[task] = "kept, as the script rejected the new model"
            else:
                tasks[task] = "rejected by the script, but there is no earlier model to keep"
        return [{"name": name, "message": message} for name, message in tasks.items()]

    def _round(self, round: int) -> Place:
        output = self.duty.output
        url = urls.join(output.url, f"train/{round}")
        return _inside(Location(url=url, credential=output.credential), self.site)

    def _key(self) -> str:
        with (_inside(self.duty.output, self.site) / _KEY).open() as file:
            return file.read(64).decode()


def _inside(directory: Location, site: Site) -> Place:
    """The directory, from which no link that a worker has made leads out."""
    if is_remote(directory.url):
        return site.place(directory)
    real = "/" + "/".join(site.host.resolve(directory.url))
    return replace(site.host, roots=[real]).place(directory.url)


def _copy(source: Place, target: Place, site: Site) -> None:
    with source.open() as original, target.write() as copy:
        shutil.copyfileobj(original, copy, 8 * 2**20)
    _let_overwrite(target, site)


def _let_overwrite(place: Place, site: Site) -> None:
    if not (is_remote(place.url) or site.is_same_user):
        with place.open() as file:
            access.let_write(file.fileno(), WORKER_ID)
