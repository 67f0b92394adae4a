"""The agent is root and workers are not, so it checks what they can read, and lets them write."""

import os
import stat

import structlog

from trimtab.edge.agent.site import Progress, Site
from trimtab.edge.protocol import WORKER_ID, Location, PrepareFolder, Report
from trimtab.edge.worker.federated_files import CHECKPOINTS, model_file
from trimtab.jobtools.storage import access, is_remote, urls

log = structlog.get_logger()


def why_unreadable(file: Location, site: Site) -> str | None:
    if is_remote(file.url) or site.is_same_user:
        return None
    place = site.host.place(file.url)
    # Workers mount the file's directory, so the directories above it do not matter.
    with place.parent.directory() as directory, place.open() as opened:
        for path, descriptor, right, verb in (
            (place.parent.url, directory, access.ENTER, "enter"),
            (place.url, opened.fileno(), access.READ, "read"),
        ):
            if not access.may(descriptor, WORKER_ID, right):
                found = os.fstat(descriptor)
                mode = stat.S_IMODE(found.st_mode)
                has = f"mode {mode:o} and owner {found.st_uid}:{found.st_gid}"
                return f"workers, as user and group {WORKER_ID}, cannot {verb} {path}: it has {has}"
    return None


def let_workers_write(directory: str, site: Site) -> None:
    """The directory is created if it is missing."""
    if is_remote(directory) or site.is_same_user:
        return
    with site.host.place(directory).directory(create=True) as opened:
        try:
            access.let_write(opened, WORKER_ID)
        except OSError as error:
            # A network file system may refuse this yet let workers write. If not, the worker fails.
            log.warning("cannot let workers write", directory=directory, error=error.strerror)


def prepare_folder(duty: PrepareFolder, site: Site) -> Progress:
    directories = [duty.path]
    if duty.is_model:
        directory = model_file(site.host.place(duty.path)).parent.url
        directories = [directory, urls.join(directory, CHECKPOINTS)]
    for each in directories:
        let_workers_write(each, site)
    return Progress(Report(outcome="completed", reason="Prepared"))
