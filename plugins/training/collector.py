"""Gives a Trial's TrainJob the sidecar that reads its metrics, which no runtime patch can add."""

from collections.abc import Iterator

from pydantic import ValidationError

from trimtab.apis import Schema
from trimtab.apis.core.v1 import PodSpec
from trimtab.apis.schema import describe
from trimtab.plugins.metrics.collectors import Source, add_sidecar
from trimtab.runtimes import Info
from trimtab.runtimes.annotations import PREFIX, path

ANNOTATION = f"{PREFIX}metrics-collector"


class Request(Schema):
    source: Source
    image: str
    container: str


class Collector:
    policies = ()

    def validate(self, info: Info) -> Iterator[str]:
        try:
            _request(info)
        except ValidationError as error:
            yield f"{path(ANNOTATION)}: {describe(error)}"

    def enforce_ml_policy(self, info: Info) -> None:
        if (request := _request(info)) is None:
            return
        for pods in info.pod_sets:
            pod = pods.template.spec.to_dict()
            for main in (each for each in pod["containers"] if each["name"] == request.container):
                add_sidecar(pod, main, request.source, request.image)
                pods.template.spec = PodSpec.from_dict(pod)


def _request(info: Info) -> Request | None:
    text = info.job.metadata.annotations.get(ANNOTATION)
    return Request.from_json(text) if text else None
