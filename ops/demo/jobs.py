"""Runs the demo's five jobs side by side."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from types import ModuleType
from typing import TYPE_CHECKING

from trimtab.controller import Client, TrimtabError
from trimtab.controller.tasks import cancel
from trimtab.features import report as features
from trimtab.features.shared import FULL_IMAGE
from trimtab.ops.demo import federated, incremental, joint_inference, training, tuning
from trimtab.ops.demo.digits import NODES, copy_scripts
from trimtab.ops.demo.remote import remote_scene
from trimtab.ops.demo.scene import PATIENCE_SECONDS, Report, Scene, Stage
from trimtab.ops.status.survey import Survey

if TYPE_CHECKING:
    from trimtab.local import LocalCluster

_JOBS = (training, incremental, federated, joint_inference, tuning)


async def run_locally(cluster: "LocalCluster", report: Report) -> dict[str, str]:
    async with Client(cluster.kubeconfig) as client:
        scene = Scene(cluster, client, report)
        runs = {job.NAME: asyncio.create_task(job.run(scene)) for job in _JOBS}
        try:
            # The cluster is polled, because no watch tells that a part of the cluster has died.
            while not all(run.done() for run in runs.values()):
                cluster.check()
                done, _ = await asyncio.wait(runs.values(), timeout=0.2)
                for run in done:
                    run.result()
        except TimeoutError as error:
            raise TrimtabError(str(error) or f"a job took over {PATIENCE_SECONDS} s") from None
        finally:
            await cancel(*(run for run in runs.values() if not run.done()))
    return {name: run.result() for name, run in runs.items()}


async def run_remotely(
    client: Client, report: Report, *, image: str | None, directory: str
) -> dict[str, str | Exception]:
    """Without an `image`, the jobs run the manager's."""
    if (manager := await features.read_report(client)) is None:
        raise TrimtabError("this cluster has no manager of this release: run `trimtab install`")
    unserved = {job: _why_unserved(job.FEATURES, manager) for job in _JOBS}
    if all(unserved.values()):
        raise TrimtabError(f"the manager serves none of the demo's jobs: {unserved[training]}")
    image = image or manager.image
    try:
        async with remote_scene(
            client, report, directory=directory, image=image, managers_image=manager.image
        ) as scene:
            if not all(unserved[job] for job in (incremental, federated, joint_inference)):
                await scene.on(NODES, copy_scripts)
            results = await asyncio.gather(*(_result(job, scene, unserved[job]) for job in _JOBS))
    except TimeoutError as error:
        raise TrimtabError(str(error)) from None
    return {job.NAME: result for job, result in zip(_JOBS, results, strict=True)}


def _why_unserved(needed: Sequence[str], manager: features.Report) -> str:
    if absent := [name for name in needed if name not in manager.features]:
        return f"the manager runs without the feature {absent[0]}"
    # A kind that is left to its own operator, as JobSets may be, is served all the same.
    lacks = [e for e in manager.lacks if e.feature in needed and e.reason != features.LEFT]
    return str(lacks[0]) if lacks else ""


async def _cause(job: ModuleType, scene: Stage) -> str:
    """What `trimtab status` would say, which nobody can ask once the namespace has gone."""
    async with aclosing(Survey(scene.client, scene.client.namespace, None).follow()) as views:
        found = [each for each in await anext(views) if each.obj.name == job.NAME]
    return "; ".join(each.cause or each.summary.state for each in found)


async def _result(job: ModuleType, scene: Stage, why_unserved: str) -> str | Exception:
    if why_unserved:
        return f"skipped: {why_unserved}"
    try:
        return str(await job.run(scene))
    except TimeoutError:
        cause = await _cause(job, scene)
        return TrimtabError(f"it did not get on in {PATIENCE_SECONDS} s: {cause}")
    except TrimtabError as error:
        # Tuning needs the full image. A manager in the slim image is valid, so the job is skipped.
        return f"skipped: {error}" if job is tuning and FULL_IMAGE in str(error) else error
