import json
from contextlib import contextmanager

from tests.cli.support import output_of
from tests.cluster.cluster import Cluster
from tests.cluster.images import FULL, SLIM
from tests.controller.support import eventually
from tests.features.edge import objects
from tests.features.edge.test_real_pods import LEDGER, PAUSING
from trimtab.apis.core.v1 import Pod, ServiceAccount
from trimtab.apis.sedna.v1alpha1 import IncrementalLearningJob
from trimtab.ops.demo import federated
from trimtab.ops.demo.digits import Digits

HOME = "trimtab-system"
ON_CLUSTER = ("--kubeconfig", Cluster.kubeconfig)


def install(*arguments, image=FULL):
    return output_of("install", "--image", image, *arguments, *ON_CLUSTER)


async def running_pod(client, name, *command, annotations=None, says=None, **container):
    """A pod of the slim image, once it runs and its log has the text `says`."""
    container |= {"name": "main", "image": SLIM, "command": command or ["sleep", "600"]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
    metadata = {"name": name, "annotations": annotations}
    await client.wait_for(ServiceAccount, "default")
    await client.create(Pod.from_dict({"metadata": metadata, "spec": spec}))
    pod = await client.wait_for(Pod, name, "Ready", timeout=120)

    async def has_said():
        return not says or says in "".join(await log_of(client, pod))

    await eventually(has_said)
    return pod


async def log_of(client, pod, **options):
    return [line async for line in client.logs(pod.name, namespace=pod.namespace, **options)]


@contextmanager
def kubelet_stopped(cluster, node):
    """For so long that the cluster knows."""
    node.stop_kubelet()
    try:
        cluster.kubectl("wait", "--for=condition=Ready=Unknown", "node", node.name, "--timeout=90s")
        yield
    finally:
        node.start_kubelet()
        cluster.kubectl("wait", "--for=condition=Ready", "node", node.name, "--timeout=90s")


class EdgeJobs:
    """An incremental and a federated job whose workers wait in mid-round until they are told.

    Their files are root's, in directories of mode 755, as when an administrator has put them there.
    """

    def __init__(self, cluster, client, image=FULL):
        self.client, self.image, self.root = client, image, f"/data/{client.namespace}"
        self.first, self.second = cluster.nodes
        self.code = self.file("code/main.py", LEDGER).parent

    def path(self, name, node=None):
        return (node or self.second).path(f"{self.root}/{name}")

    def file(self, name, text="", *, mode=0o644, node=None):
        path = self.path(name, node)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)
        path.chmod(mode)
        return path

    def arrivals(self):
        return (self.code / "arrivals").read_text().split()

    async def create(self, *manifests):
        for each in manifests:
            text = json.dumps(each.to_dict()).replace('"/data', f'"{self.root}')
            text = text.replace("edge-0", self.second.name).replace("edge-1", self.first.name)
            await self.client.create(each.from_json(text.replace("cloud-0", self.second.name)))

    def worker(self, *command, user=None, **fields):
        container = objects.container(image=self.image, command=command, **fields)
        container["volumeMounts"] = [{"name": "own", "mountPath": "/pause"}]
        if user:
            container["securityContext"] = {"runAsUser": user, "runAsGroup": user}
        volumes = [{"name": "own", "hostPath": {"path": "/data/code", "type": "DirectoryOrCreate"}}]
        return {"template": {"spec": {"containers": [container], "volumes": volumes}}}

    async def start_incremental(self, *, trainer=None, server=None):
        """`trainer` is the uid that trains, if not the image's."""
        for name in ("code/job-inference-0", "initial/m.pb", "served/m.pb"):
            self.file(name)
        self.file("code/arrivals", mode=0o666)
        script = objects.script(frameworkType="sklearn")
        train = self.worker("python", "/pause/main.py", user=trainer) if trainer else script
        job = objects.incremental(trainSpec=train, evalSpec=script, deploySpec=server or script)
        await self.create(*objects.incremental_inputs(), job)

    async def incremental_when(self, condition):
        def holds(job):
            return job.status and condition(job.status)

        return await self.client.wait_for(IncrementalLearningJob, "job", holds, timeout=180)

    async def start_federated(self, *, aggregator=None):
        """Its trainer on the second node waits in round 5. `aggregator` is the uid of that."""
        digits, nodes = Digits(None), {"a": self.second, "b": self.first}
        for (name, node), own in zip(
            nodes.items(), (digits.digits < 5, digits.digits >= 5), strict=True
        ):
            file = self.file(f"{name}.txt", node=node)
            digits.append(file, digits.images[own], digits.digits[own])
        self.file("code/wanted")
        self.file("code/paused", "not yet", mode=0o666)
        rounds = [{"name": "exit_round", "value": "30"}]
        program = "trimtab.ops.demo.scripts.aggregate"
        aggregate = self.worker("python", "-m", program, user=aggregator, env=rounds)
        pausing = PAUSING.replace('"paused").touch()', '"paused").write_text("")')
        train = self.worker("python", "-c", pausing)
        *datasets, _ = objects.federated_inputs()
        model = objects.model(
            "shared", url="/data/federated/model.safetensors", format="safetensors"
        )
        trainers = [train | {"dataset": {"name": each}} for each in nodes]
        job = objects.federated("sites", aggregationWorker=aggregate, trainingWorkers=trainers)
        await self.create(*datasets, model, job)

    async def federated_has_paused(self):
        await eventually(lambda: not (self.code / "paused").read_text(), timeout=180)

    def let_go(self):
        """Let both jobs go on, the incremental one for two rounds."""
        for gate in (f"job-{role}-{n}" for role in ("train", "eval", "inference") for n in (1, 2)):
            self.file(f"code/{gate}")
        (self.code / "wanted").unlink()

    def federated_accuracy(self):
        return federated.accuracy(Digits(lambda _: self.path("")))
