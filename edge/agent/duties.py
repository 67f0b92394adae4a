"""Carries out the duties that the manager assigns.

Duties are not stored: after a restart the agent waits for the manager to assign them again.
"""

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from trimtab.apis.json_text import printable
from trimtab.edge.agent import datasets, knowledge, models, permissions
from trimtab.edge.agent.database import Database
from trimtab.edge.agent.lanes import Lanes
from trimtab.edge.agent.site import Progress, Site
from trimtab.edge.protocol import Assignment, Duty, Expire, Owner, Report
from trimtab.jobtools.storage import explain

_LONGEST_MESSAGE = 2000

log = structlog.get_logger()


def _expire(duty: Expire, site: Site) -> Progress:
    now, noted = site.now().timestamp(), site.recall("expiring") or {}
    site.note("expiring", {duty.id: (since := noted.get(duty.id, now))})
    if (left := since + duty.seconds - now) > 0:
        return Progress(None, left)
    return Progress(Report(outcome="failed", reason="NoReport"))


_BY_TYPE: dict[str, Callable[[Any, Site], Progress]] = {
    "count": datasets.count_samples,
    "prepare": datasets.prepare_round,
    "deploy": models.deploy_model,
    "restore": models.restore_model,
    "publish": models.publish_model,
    "find": models.find_file,
    "folder": permissions.prepare_folder,
    "knowledge": knowledge.keep_knowledge,
    "expire": _expire,
}


def perform(duty: Duty, site: Site) -> Progress:
    """Run a duty once, blocking. An error becomes a `waiting` report, so the duty is retried."""
    try:
        return _BY_TYPE[duty.type](duty, site)
    except sqlite3.Error:
        raise
    except Exception as error:
        if not isinstance(error, OSError | ValueError):
            log.exception("a duty failed", duty=duty.id)
        reason = "FileNotFound" if isinstance(error, FileNotFoundError) else "FileError"
        return Progress(Report(outcome="waiting", reason=reason, message=printable(explain(error))))


def post_progress(database: Database, uid: str, duty: Duty, report: Report) -> None:
    message = printable(report.message[:_LONGEST_MESSAGE])
    signed = report.model_copy(update={"source": duty.id, "message": message})
    database.post(uid, duty.type, signed, finishes_duty=report.outcome in ("completed", "failed"))


class Duties:
    """Runs each object's duties one at a time, so that two of them never write at once."""

    def __init__(
        self,
        database: Database,
        site_of: Callable[[Owner], Site],
        lanes: Lanes,
        tasks: asyncio.TaskGroup,
        on_report: Callable[[], None],
    ) -> None:
        self._database, self._site_of, self._lanes = database, site_of, lanes
        self._tasks, self._on_report = tasks, on_report
        self._assignments: dict[str, Assignment | None] = {}
        self._changed: dict[str, asyncio.Event] = {}

    def assign(self, owner: Owner, assignment: Assignment | None) -> None:
        """An assignment of `None` withdraws the object, and deletes all that is kept for it."""
        if assignment:
            self._database.assign(owner, assignment)
        self._assignments[owner.uid] = assignment
        if owner.uid not in self._changed:
            self._changed[owner.uid] = asyncio.Event()
            self._tasks.create_task(self._serve(owner))
        self._changed[owner.uid].set()

    def assigned(self, uid: str) -> Assignment | None:
        return self._assignments.get(uid)

    async def _serve(self, owner: Owner) -> None:
        uid, site, changed = owner.uid, self._site_of(owner), self._changed[owner.uid]
        # For each duty's id: when the duty is due, and what it last reported.
        states: dict[str, tuple[float, Report | None]] = {}
        while assignment := self._assignments[uid]:
            changed.clear()
            duties = [d for d in assignment.duties if not self._database.is_finished(uid, d.id)]
            states = {duty.id: states.get(duty.id, (0, None)) for duty in duties}
            duty = min(duties, key=lambda each: states[each.id][0], default=None)
            due, last = states[duty.id] if duty else (math.inf, None)
            if duty and due <= time.monotonic():
                report, again_in = await self._lanes.run(owner, duty, partial(perform, duty, site))
                states[duty.id] = time.monotonic() + again_in, report
                if report and report != last:
                    post_progress(self._database, uid, duty, report)
                    self._on_report()
                continue
            # Python 3.11's `wait_for` loses a cancellation that comes together with its result.
            with suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic() if duty else None):
                    await changed.wait()
        try:
            site.hot_updates.remove()
        except OSError as error:
            log.warning("cannot remove a job's hot updates", error=explain(error))
        self._database.forget(uid)
        del self._assignments[uid], self._changed[uid]
