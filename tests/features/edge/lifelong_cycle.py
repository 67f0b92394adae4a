"""A lifelong job, and ways to take it through its stages: in any `World`, or as real pods."""

import contextlib
import json

from tests.controller.support import eventually
from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.world import Cycle
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.sedna.v1alpha1 import LifelongLearningJob
from trimtab.controller import ApiError
from trimtab.features.edge.names import ROLE

# A sample is a task and a value. A model is the sum of its task's values, and so is its score.
SUMS = """
import os
from trimtab.edge import worker
from trimtab.edge.worker import lifelong
def load(path):
    return int(path.read_text())
def fit(model, dataset):
    return (model or 0) + sum(int(value) for _, value in dataset)
def save(model, path):
    path.write_text(str(model))
if "TRAIN_DATASET_URL" in os.environ:
    lifelong.train(fit, task_of=lambda fields: fields[0], load=load, save=save)
elif "TEST_DATASET_URL" in os.environ:
    lifelong.evaluate(lambda model, _: model, task_of=lambda fields: fields[0], load=load)
else:
    models = lifelong.served(load)
    worker.serve(lambda _: models)
"""


def lifelong(name="job", **changes):
    """Its only input is `objects.dataset()`."""
    enough = {"metric": "num_of_samples", "operator": ">=", "threshold": 8}
    spec = {
        "dataset": {"name": "set", "trainProb": 0.8},
        "outputDir": "/data/out",
        "trainSpec": objects.worker() | {"trigger": {"checkPeriodSeconds": 1, "condition": enough}},
        "evalSpec": objects.worker(),
        "deploySpec": objects.worker(),
    }
    return objects.make(LifelongLearningJob, name, spec, changes)


class LifelongCycle(Cycle):
    """As `Cycle`. Each round's samples are a new task, whose model is the list of them."""

    def __init__(self, world):
        self.world, self.kind, self.lines = world, LifelongLearningJob, 0

    async def given(self, role):
        job = await self.world.until(Job, f"job-{role}")
        return objects.variables(job.spec.template.spec.containers[0])

    async def train(self, round):
        given = await self.given(f"train-{round}")
        data = self.world.file(given["TRAIN_DATASET_URL"].removeprefix("/home/data"))
        new = {f"task-{round}": [int(each) for each in data.read_text().split()]}
        await self._complete("train", round, self._knowledge(given.get("KNOWLEDGE_URL")) | new)

    async def evaluate(self, round, *, is_better=True):
        given = await self.given(f"eval-{round}")
        tasks = self._knowledge(given["KNOWLEDGE_URL" if is_better else "SERVED_KNOWLEDGE_URL"])
        described = [{"name": n, "samples": len(seen), "score": 0.5} for n, seen in tasks.items()]
        await self._complete("eval", round, tasks, tasks=described, isChanged=is_better)

    def served(self):
        return self._knowledge("/data/out/deploy")

    def deployed(self):
        return [number for seen in self.served().values() for number in seen]

    def _knowledge(self, url):
        index = url and self.world.file(f"{url.removeprefix('/home/data')}/index.json")
        return json.loads(index.read_text()) if index and index.exists() else {}

    async def _complete(self, stage, round, knowledge, **info):
        index = self.world.file(f"/data/out/{stage}/{round}/index.json")
        index.unlink(missing_ok=True)
        append(index, json.dumps(knowledge))
        result = {"url": f"/trimtab/{stage}/index.json", "metrics": dict.fromkeys(knowledge, 0.5)}
        await self.world.report(Job, f"job-{stage}-{round}", results=[result], **info)


class LifelongPods:
    """The job `tasks` on a local cluster. All its workers run one script."""

    def __init__(self, scene):
        self.scene, self.client, self.root = scene, scene.client, f"{scene.root}/lifelong"
        self.dataset = scene.path("edge-0", "lifelong/set.txt")

    async def start(self, script=SUMS, variables=None, **changes):
        self.dataset.touch()
        env = [{"name": name, "value": value} for name, value in (variables or {}).items()]
        container = objects.container(command=["python", "-c", script], env=env, workingDir="/cwd")
        worker = objects.worker("edge-0", containers=[container])
        spec = dict.fromkeys(("trainSpec", "evalSpec", "deploySpec"), worker)
        spec |= {"dataset": {"name": "tasks"}, "outputDir": f"{self.root}/out"}
        await self.client.create(objects.dataset("tasks", url=f"{self.root}/set.txt"))
        await self.client.create(lifelong("tasks", **spec | changes))

    async def learn(self, round, samples):
        def has_ended(job):
            return job.status and job.status.last_round and job.status.last_round.round == round

        append(self.dataset, samples)
        return (
            await self.scene.wait_for(LifelongLearningJob, "tasks", has_ended)
        ).status.last_round

    async def ask(self, data=None):
        pods = await self.client.list(Pod, labels={ROLE: "inference"})
        [pod] = [p for p in pods if p.has_condition("Ready") and not p.metadata.deletion_timestamp]
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}:5000/proxy/"

        async def answer():
            # With Sedna's library, a pod can be ready before its script listens.
            with contextlib.suppress(ApiError):
                return await self.client.request("POST", path, body={"data": data})

        return (await eventually(answer))["result"]
