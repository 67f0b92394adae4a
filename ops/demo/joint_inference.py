"""Has a small and a big model classify the test images together."""

import joblib
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.neptune.v1alpha1 import JointInferenceService
from trimtab.ops.demo.digits import Digits
from trimtab.ops.demo.scene import Stage
from trimtab.ops.demo.scripts.edge import shrunk

NAME = "joint-inference"
FEATURES = ["joint-inference"]


def prepare(scene: Digits) -> tuple[float, float]:
    """Train and store the small and the big model, and return their accuracies."""
    small = LogisticRegression(C=10, max_iter=1000).fit(shrunk(scene.images), scene.digits)
    big = SVC().fit(scene.images, scene.digits)
    joblib.dump(small, scene.path("edge-1", f"{NAME}/small.joblib"))
    joblib.dump(big, scene.path("cloud-0", f"{NAME}/big.joblib"))
    answers = small.predict(shrunk(scene.test_images)), big.predict(scene.test_images)
    return scene.accuracy(answers[0]), scene.accuracy(answers[1])


async def running(scene: Stage) -> JointInferenceService:
    """Wait until the cloud worker can be reached, which is a moment after it is ready."""
    service = await scene.wait_for(JointInferenceService, NAME, "Running")
    labels = {"kubernetes.io/service-name": f"{NAME}-cloud"}
    [routes] = await scene.client.list(EndpointSlice, labels=labels)
    await scene.client.wait_for(
        EndpointSlice, routes.name, lambda live: any(e.conditions.ready for e in live.endpoints)
    )
    return service


async def counted(scene: Stage, inferences: int) -> dict[str, float]:
    """The service's metrics, once they count at least `inferences` inputs."""

    def metrics(service: JointInferenceService) -> dict[str, float]:
        reported = service.status.metrics if service.status else []
        return {each.key: float(each.value) for each in reported}

    def is_counted(service: JointInferenceService) -> bool:
        return metrics(service).get("inferenceNumber", 0) >= inferences

    return metrics(await scene.client.wait_for(JointInferenceService, NAME, is_counted))


async def run(scene: Stage) -> str:
    small, big = await scene.on(["edge-1", "cloud-0"], prepare)
    await scene.apply(scene.manifests(NAME))
    service = await running(scene)
    scene.report(NAME, f"both workers run; asking the edge about {len(scene.test_images)} images")
    accuracy = scene.accuracy(await scene.ask(service, "edge"))
    share = (await counted(scene, len(scene.test_images)))["uploadCloudRatio"]
    alone = f"the small model alone {small:.4f}, the big one {big:.4f}"
    return f"accuracy {accuracy:.4f} with {share:.1%} of inputs sent to the cloud; {alone}"
