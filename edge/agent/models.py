"""The duties that move models: deploying, restoring, and offering one to a running server."""

import errno
import json

from trimtab.edge.agent.site import Progress, Site
from trimtab.edge.agent.triggers import UnusableMetric, judge, seconds_until_open, window_of
from trimtab.edge.protocol import DeployModel, FindFile, PublishModel, Report, RestoreModel
from trimtab.edge.worker.served_model import CONFIG_FILE, HOT_UPDATE_MOUNT
from trimtab.jobtools.storage import Place, urls

_PREVIOUS = ".previous"
# The key of the note that holds the round whose model a server is offered.
PUBLISHED = "published"


def deploy_model(duty: DeployModel, site: Site) -> Progress:
    trigger, why = duty.trigger, "the trigger has no condition"
    # The targets that this round has backed up. After the first backup, the swap must be finished.
    noted = site.recall("backups") or {}
    backed_up: list[str] = noted.get(str(duty.round), [])
    try:
        holds = True
        if trigger.condition:
            holds, why = judge(trigger.condition, duty.new_metrics, duty.old_metrics)
    except UnusableMetric as error:
        if not backed_up:
            return Progress(Report(outcome="failed", reason="UnusableMetrics", message=str(error)))
    if not backed_up:
        if not holds:
            return Progress(Report(outcome="completed", reason="NotDeployed", message=why))
        if trigger.timer and (closed := seconds_until_open(trigger.timer, site.now())):
            message = f"{why}; deploying waits for {window_of(trigger.timer)}"
            report = Report(outcome="waiting", reason="WindowClosed", message=message)
            return Progress(report, min(closed, trigger.check_period_seconds))
    for swap in duty.swaps:
        if not site.place(swap.source).exists():
            message = f"the worker reported {urls.shown(swap.source.url)}, which does not exist"
            return Progress(Report(outcome="failed", reason="ModelMissing", message=message))
    for swap in duty.swaps:
        target = site.place(swap.target)
        if target.url not in backed_up:
            if target.exists():
                _previous(target).take(target)
            backed_up = [*backed_up, target.url]
            site.note("backups", {str(duty.round): backed_up})
        target.take(site.place(swap.source))
    return Progress(Report(outcome="completed", reason="Swapped", message=why))


def restore_model(duty: RestoreModel, site: Site) -> Progress:
    for target in map(site.place, duty.targets):
        if _previous(target).exists():
            target.take(_previous(target))
    return Progress(Report(outcome="completed", reason="Restored"))


def publish_model(duty: PublishModel, site: Site) -> Progress:
    directory, version = site.hot_updates, str(duty.round)
    if duty.round:
        path = f"{version}/{urls.name_of(duty.model.url)}"
        (directory / path).take(site.place(duty.model))
        site.note(PUBLISHED, duty.round)
        config = {"model_path": f"{HOT_UPDATE_MOUNT}/{path}", "model_update_time": version}
        with (directory / CONFIG_FILE).write() as file:
            file.write(json.dumps({"model_config": config}).encode())
    else:
        site.note(PUBLISHED, 0)
        (directory / CONFIG_FILE).remove()
    entries = {name.partition("/")[0] for name in directory.files()} if directory.exists() else ()
    # The server may still be reading the previous round's model, so that one is kept.
    others = sorted(int(each) for each in entries if each.isdigit() and each != version)
    for other in others[:-1]:
        (directory / str(other)).remove()
    return Progress(Report(outcome="completed", reason="Published"))


def find_file(duty: FindFile, site: Site) -> Progress:
    if not site.place(duty.file).files():
        raise FileNotFoundError(errno.ENOENT, "the directory is empty", duty.file.url)
    return Progress(Report(outcome="completed", reason="Found"))


def _previous(target: Place) -> Place:
    return target.at(target.url + _PREVIOUS)
