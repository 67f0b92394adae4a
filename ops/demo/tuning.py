"""Searches for a model's hyperparameters, and shows the best Trial beside its pod's log."""

import asyncio
from contextlib import aclosing

from trimtab.apis.core.v1 import Pod
from trimtab.apis.katib.v1beta1 import TRIAL_LABEL, Experiment, Trial
from trimtab.controller.errors import TrimtabError
from trimtab.ops.demo.scene import PATIENCE_SECONDS, Stage
from trimtab.plugins.trials.observation import result_of

NAME = "tuning"
FEATURES = ["experiment", "trial"]


async def run(scene: Stage) -> str:
    await scene.apply(scene.manifests(NAME))
    told: set[str] = set()
    async with (
        asyncio.timeout(PATIENCE_SECONDS),
        aclosing(scene.client.watch(Experiment)) as changes,
    ):
        async for change in changes:
            status, end = change.object.status, change.object.end
            succeeded = status.succeeded_trial_list if status else ()
            for name in (each for each in succeeded if each not in told):
                told.add(name)
                scene.report(NAME, _described(await scene.client.get(Trial, name)))
            if end:
                break
    if not (end and end.type == "Succeeded" and status and status.current_optimal_trial):
        raise TrimtabError(f"Experiment {NAME} failed: {end and end.message}")
    best = await scene.client.get(Trial, status.current_optimal_trial.best_trial_name or "")
    [pod] = await scene.client.list(Pod, labels={TRIAL_LABEL: best.name})
    log = " ".join([line async for line in scene.client.logs(pod.name)])
    return f"the best of {len(told)} Trials has {_described(best)}; its pod printed {log}"


def _described(trial: Trial) -> str:
    point = (f"{each.name} {float(each.value):.3g}" for each in trial.spec.parameter_assignments)
    return f"accuracy {result_of(trial)} with {' and '.join(point)}"
