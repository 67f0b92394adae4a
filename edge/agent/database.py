"""What an agent keeps across restarts. It holds no credential, and of tokens only their hashes."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from trimtab.edge.protocol import Assignment, Owner, Report, Upward, encode

T = TypeVar("T")

FORMAT = 1
# Reports on one topic replace each other, so only a runaway worker comes near this limit.
_MOST_REPORTS = 10_000
# Opening tries a write of this size, so that an agent on a full disk does not fail again at once.
_SPARE_BYTES = 2**19
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

_TABLES = f"""
BEGIN;
CREATE TABLE owners (uid TEXT PRIMARY KEY, owner TEXT NOT NULL);
CREATE TABLE workers (
    token_hash TEXT PRIMARY KEY, uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE,
    role TEXT NOT NULL);
CREATE TABLE finished_duties (
    uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE, id TEXT NOT NULL, PRIMARY KEY (uid, id));
CREATE TABLE notes (
    uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (uid, key));
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE,
    topic TEXT NOT NULL, report TEXT NOT NULL, UNIQUE (uid, topic));
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class OutboxFull(Exception):
    pass


class NotOurs(sqlite3.DatabaseError):
    """Another agent holds the file, or a later version of the agent wrote it."""


class Database:
    """Each method is one transaction, and may be called from any thread.

    Opening reads the whole file and tries a write. A damaged file is renamed before the error is
    raised, so the next try starts with an empty database.
    """

    def __init__(self, file: Path) -> None:
        self.on_failure: Callable[[sqlite3.Error], object] = lambda _: None
        """Called, in any thread, when the file or its disk has failed."""
        self._lock = threading.Lock()
        self._sqlite = sqlite3.connect(file, check_same_thread=False)
        try:
            self._prepare()
            self._check()
        except sqlite3.Error as error:
            self.close()
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise NotOurs(str(error)) from None
            if code not in _DAMAGE or isinstance(error, NotOurs):
                raise
            problem = f"it was damaged ({error}), and is kept as {_set_aside(file).name}"
            raise sqlite3.DatabaseError(problem) from None

    def _prepare(self) -> None:
        # The lock is held until the process ends, so that two agents never work on one node.
        self._sqlite.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._sqlite.execute("PRAGMA foreign_keys = ON")
        self._sqlite.executescript("BEGIN EXCLUSIVE; COMMIT;")
        [format] = self._sqlite.execute("PRAGMA user_version").fetchone()
        if format == 0:
            self._sqlite.executescript(_TABLES)
        elif format != FORMAT:
            raise NotOurs(f"its format is {format}, and this agent reads {FORMAT}")

    def _check(self) -> None:
        if (verdict := self._rows("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split())[:200])
        self.owners()
        self._read("SELECT value FROM notes", json.loads)
        self._read("SELECT report FROM outbox", Report.from_json)
        self._rows("SELECT (SELECT max(role) FROM workers), max(id) FROM finished_duties")
        spare = f"CREATE TABLE spare AS SELECT zeroblob({_SPARE_BYTES}); DROP TABLE spare"
        self._sqlite.executescript(f"BEGIN; {spare}; COMMIT")

    def close(self) -> None:
        with self._lock:
            self._sqlite.close()

    def owners(self) -> list[Owner]:
        return self._read("SELECT owner FROM owners", Owner.from_json)

    def assign(self, owner: Owner, assignment: Assignment) -> None:
        duties = json.dumps([duty.id for duty in assignment.duties])
        workers = [(hashed, owner.uid, role) for role, hashed in assignment.workers.items()]
        with self._transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO owners VALUES (?, ?)", (owner.uid, encode(owner)))
            sql.execute("DELETE FROM workers WHERE uid = ?", (owner.uid,))
            sql.executemany("INSERT OR REPLACE INTO workers VALUES (?, ?, ?)", workers)
            sql.execute(
                "DELETE FROM finished_duties"
                " WHERE uid = ? AND id NOT IN (SELECT value FROM json_each(?))",
                (owner.uid, duties),
            )

    def forget(self, uid: str) -> None:
        self._rows("DELETE FROM owners WHERE uid = ?", uid)

    def worker(self, token_hash: str) -> tuple[Owner, str] | None:
        """The owner and role of the worker that holds a token."""
        query = "SELECT owner, role FROM workers JOIN owners USING (uid) WHERE token_hash = ?"
        found = self._read(query, lambda owner, role: (Owner.from_json(owner), role), token_hash)
        return found[0] if found else None

    def is_finished(self, uid: str, duty: str) -> bool:
        return bool(self._rows("SELECT 1 FROM finished_duties WHERE uid = ? AND id = ?", uid, duty))

    def recall(self, uid: str, key: str) -> Any:
        query = "SELECT value FROM notes WHERE uid = ? AND key = ?"
        found = self._read(query, json.loads, uid, key)
        return found[0] if found else None

    def note(self, uid: str, key: str, value: Any) -> None:
        self._rows("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", uid, key, json.dumps(value))

    def post(self, uid: str, topic: str, report: Report, *, finishes_duty: bool = False) -> None:
        """Queue a report, in place of any waiting report on the same topic."""
        with self._transaction() as sql:
            sql.execute("DELETE FROM outbox WHERE uid = ? AND topic = ?", (uid, topic))
            [waiting] = sql.execute("SELECT count(*) FROM outbox WHERE uid = ?", (uid,)).fetchone()
            if report.worker and waiting >= _MOST_REPORTS:
                raise OutboxFull(f"{waiting} reports of this job wait for the manager")
            sql.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (uid, topic, encode(report)))
            if finishes_duty:
                duty = report.source
                sql.execute("INSERT OR IGNORE INTO finished_duties VALUES (?, ?)", (uid, duty))

    def waiting(self, uid: str, topic: str) -> Report | None:
        query = "SELECT report FROM outbox WHERE uid = ? AND topic = ?"
        return next(iter(self._read(query, Report.from_json, uid, topic)), None)

    def oldest_reports(self) -> list[Upward]:
        """The oldest waiting report of each owner."""
        query = "SELECT min(number), owner, report FROM outbox JOIN owners USING (uid) GROUP BY uid"
        return self._read(query, _upward)

    def delivered(self, number: int) -> None:
        self._rows("DELETE FROM outbox WHERE number = ?", number)

    def _rows(self, statement: str, *values: str | int) -> list[Any]:
        with self._transaction() as sql:
            return sql.execute(statement, values).fetchall()

    def _read(self, statement: str, decode: Callable[..., T], *values: str) -> list[T]:
        with self._transaction() as sql:
            try:
                return [decode(*row) for row in sql.execute(statement, values)]
            except (ValueError, TypeError):
                # SQLite has no checksums, so it does not notice damage inside a value.
                raise sqlite3.DatabaseError("a row cannot be read") from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._sqlite:
                yield self._sqlite
        except sqlite3.DatabaseError as error:
            # These two errors mean only that an owner was just forgotten, or the database closed.
            if not isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
                self.on_failure(error)
            raise


def _upward(number: int, owner: str, report: str) -> Upward:
    return Upward(number=number, owner=Owner.from_json(owner), report=Report.from_json(report))


def _set_aside(file: Path) -> Path:
    kept = file.with_name(f"{file.name}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
    # The journal is moved first, or SQLite would replay it into the next database.
    if (journal := Path(f"{file}-journal")).exists():
        journal.rename(f"{kept}-journal")
    return file.rename(kept)
