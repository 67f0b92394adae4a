"""An API server with the edge features and their nodes, where the test plays kubelet and worker."""

from tests.controller.support import eventually
from tests.edge.support import append, numbered, numbers_in
from tests.features.edge import objects
from tests.features.support import fail, succeed
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod, Secret
from trimtab.apis.sedna.v1alpha1 import IncrementalLearningJob

BETTER, WORSE = [0.9, 0.9], [0.4, 0.4]


class World:
    """A subclass has `post`, which gives a worker's report to its node's agent."""

    def __init__(self, client, directory):
        self.client, self.directory = client, directory

    def file(self, path, node="edge-0"):
        return self.directory / node / path.lstrip("/")

    async def create(self, *wanted):
        return [await self.client.create(each) for each in wanted][-1]

    async def until(self, kind, name, condition=bool):
        return await self.client.wait_for(kind, name, condition)

    async def blocked(self, kind, name, reason):
        def is_so(obj):
            return (found := obj.condition("Blocked")) and found.reason == reason

        return (await self.until(kind, name, is_so)).condition("Blocked").message

    async def report(self, kind, name, status="completed", results=(), worker="pod", **info):
        """As a pod of the Job or Deployment `name` would."""
        template = (await self.until(kind, name)).spec.template
        given = objects.variables(template.spec.containers[0])
        source = given["WORKER_TOKEN"]["secretKeyRef"]
        token = (await self.client.get(Secret, source["name"])).data[source["key"]].decode()
        body = {"name": worker, "namespace": self.client.namespace, "status": status}
        body |= {"ownerName": given["OWNER_NAME"], "ownerKind": given["OWNER_KIND"]}
        body |= {"results": list(results), "ownerInfo": info}
        await self.post(template.spec.node_name or "edge-1", token, body)

    async def run_pod(self, kind, name, phase="Running", node=None, suffix="pod", **container):
        template = (await self.until(kind, name)).spec.template
        pod = Pod(metadata=template.metadata, spec=template.spec)
        pod.metadata.name, pod.spec.node_name = f"{name}-{suffix}", node or pod.spec.node_name
        pod = await self.client.create(pod)
        state = {"name": "main", "image": "", "imageID": "", "ready": False, "restartCount": 0}
        status = {"phase": phase, "containerStatuses": [state | container]}
        return await self.client.patch(pod, {"status": status}, subresource="status")

    async def crash_pod(self, kind, name, last_words, **container):
        end = {"exitCode": 1, "message": f"Traceback\n{last_words}\n"}
        return await self.run_pod(kind, name, "Failed", state={"terminated": end}, **container)

    async def set_available(self, name, count=1):
        live = await self.until(Deployment, name)
        status = dict.fromkeys(("readyReplicas", "availableReplicas"), count)
        status |= {"replicas": 1, "updatedReplicas": 1}
        status["observedGeneration"] = live.metadata.generation
        await self.client.patch(live, {"status": status}, subresource="status")

    async def succeed(self, name):
        await succeed(self.client, name)

    async def fail(self, name, **how):
        await fail(self.client, name, **how)

    async def has(self, kind, names):
        async def is_so():
            return [each.name for each in await self.client.list(kind)] == names

        await self.eventually(is_so)

    async def eventually(self, check):
        return await eventually(check)


class Cycle:
    """Takes the incremental job `job` through its stages. A model is the samples it has seen."""

    def __init__(self, world, kind=IncrementalLearningJob):
        self.world, self.kind, self.lines = world, kind, 0
        for name in ("initial", "served"):
            append(world.file(f"/data/{name}/m.pb"), "")

    def feed(self, count=10):
        append(self.world.file("/data/set.txt"), numbered(self.lines, self.lines + count))
        self.lines += count

    async def at(self, round, stage, state, reason=None):
        def is_there(job):
            last = job.status and job.status.conditions[-1]
            is_so = last and (last.round, last.stage, last.type) == (round, stage, state)
            return is_so and reason in (None, last.reason)

        return (await self.world.until(self.kind, "job", is_there)).status

    async def ended(self, round):
        def has_ended(job):
            return job.status and job.status.last_round and job.status.last_round.round == round

        return (await self.world.until(self.kind, "job", has_ended)).status.last_round

    async def train(self, round):
        job = await self.world.until(Job, f"job-train-{round}")
        given = objects.variables(job.spec.template.spec.containers[0])
        base, data, output = (
            given[name].removeprefix("/home/data")
            for name in ("BASE_MODEL_URL", "TRAIN_DATASET_URL", "MODEL_URL")
        )
        seen = [self.world.file(f).read_text() for f in (base, data)]
        append(self.world.file(f"{output}/m.pb"), "".join(seen))
        await self.world.report(Job, job.name, results=[{"url": f"{output}/m.pb", "format": "pb"}])

    async def evaluate(self, round, new=BETTER):
        results = [{"metrics": {"precision": each}} for each in (new, [0.5, 0.5])]
        await self.world.report(Job, f"job-eval-{round}", results=results)

    async def restart_server(self, round):
        def is_told(live):
            return live.spec.template.metadata.labels["trimtab.dev/model-round"] == str(round)

        await self.world.until(Deployment, "job-inference", is_told)
        await self.world.set_available("job-inference")

    async def whole_round(self, round):
        self.feed()
        await self.train(round)
        await self.evaluate(round)
        await self.restart_server(round)
        return await self.ended(round)

    def deployed(self):
        return numbers_in(self.world.file("/data/served/m.pb"))

    def held_out(self, round):
        return numbers_in(self.world.file(f"/data/out/data/eval/{round}/data.txt"))
