"""What an agent keeps across restarts. It holds no credential, and of tokens only their hashes."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trimtab.edge.protocol import Assignment, Owner, Report, Upward, encode

FORMAT = 1
# Reports on one topic replace each other, so only a runaway worker comes near it.
_MOST_REPORTS = 10_000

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


class Database:
    """Each method is one transaction, and may be called from any thread."""

    def __init__(self, file: Path) -> None:
        self._lock = threading.Lock()
        self._sqlite = sqlite3.connect(file, check_same_thread=False)
        # Held until the process ends, so that two agents never work on one node.
        self._sqlite.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._sqlite.execute("PRAGMA foreign_keys = ON")
        self._sqlite.executescript("BEGIN EXCLUSIVE; COMMIT;")
        [format] = self._sqlite.execute("PRAGMA user_version").fetchone()
        if format == 0:
            self._sqlite.executescript(_TABLES)
        elif format != FORMAT:
            self.close()
            raise sqlite3.DatabaseError(f"its format is {format}, and this agent reads {FORMAT}")

    def close(self) -> None:
        with self._lock:
            self._sqlite.close()

    def owners(self) -> list[Owner]:
        return [Owner.from_json(owner) for [owner] in self._rows("SELECT owner FROM owners")]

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
        found = self._rows(query, token_hash)
        return (Owner.from_json(found[0][0]), found[0][1]) if found else None

    def is_finished(self, uid: str, duty: str) -> bool:
        return bool(self._rows("SELECT 1 FROM finished_duties WHERE uid = ? AND id = ?", uid, duty))

    def recall(self, uid: str, key: str) -> Any:
        found = self._rows("SELECT value FROM notes WHERE uid = ? AND key = ?", uid, key)
        return json.loads(found[0][0]) if found else None

    def note(self, uid: str, key: str, value: Any) -> None:
        self._rows("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", uid, key, json.dumps(value))

    def post(self, uid: str, topic: str, report: Report, *, finishes_duty: bool = False) -> None:
        """Queue a report, in place of any on the same topic that still waits."""
        with self._transaction() as sql:
            sql.execute("DELETE FROM outbox WHERE uid = ? AND topic = ?", (uid, topic))
            [waiting] = sql.execute("SELECT count(*) FROM outbox WHERE uid = ?", (uid,)).fetchone()
            if report.worker and waiting >= _MOST_REPORTS:
                raise OutboxFull(f"{waiting} reports of this job wait for the manager")
            sql.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (uid, topic, encode(report)))
            if finishes_duty:
                sql.execute(
                    "INSERT OR IGNORE INTO finished_duties VALUES (?, ?)", (uid, report.source)
                )

    def oldest_reports(self) -> list[Upward]:
        """One for each owner."""
        query = "SELECT min(number), owner, report FROM outbox JOIN owners USING (uid) GROUP BY uid"
        return [
            Upward(number=number, owner=Owner.from_json(owner), report=Report.from_json(report))
            for number, owner, report in self._rows(query)
        ]

    def delivered(self, number: int) -> None:
        self._rows("DELETE FROM outbox WHERE number = ?", number)

    def _rows(self, statement: str, *values: str | int) -> list[Any]:
        with self._transaction() as sql:
            return sql.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._sqlite:
            yield self._sqlite
