"""Tells the trainer's pods where to report their progress, and gives them a token for it."""

from dataclasses import dataclass

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ConfigMap, Volume
from trimtab.apis.trainer.v1alpha1 import GROUP
from trimtab.runtimes import Info
from trimtab.runtimes.containers import mount, set_missing_env
from trimtab.runtimes.info import TRAINER

_DIRECTORY = "/var/run/secrets/kubeflow/trainer"
_SUFFIX = "tls-config"


def audience(namespace: str, name: str) -> str:
    """The audience of a token that may report on this job, and the URL's path after `/apis/`."""
    return f"{GROUP}/v1alpha1/namespaces/{namespace}/trainjobs/{name}/status"


@dataclass(frozen=True)
class Progress:
    """This plugin has no entry point: the manager adds it when it serves the reports."""

    server: str
    """The URL of the server that takes the reports, such as `https://host:443`."""
    authority: str
    """The CA certificates that verify the server, as PEM."""

    owns = (ConfigMap,)

    def build(self, info: Info) -> list[Resource]:
        if not (trainer := info.pod_set(TRAINER)):
            return []
        trusted = ConfigMap(metadata=info.child_metadata(_SUFFIX), data={"ca.crt": self.authority})
        own = audience(info.job.namespace, info.job.name)
        sources = [
            {"serviceAccountToken": {"audience": own, "expirationSeconds": 3600, "path": "token"}},
            {"configMap": {"name": trusted.name, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        ]
        projected = {"sources": sources}
        volume = Volume.from_dict({"name": "kubeflow-trainer-token", "projected": projected})
        pod = trainer.template.spec
        for container in pod.containers:
            mount(pod, container, volume, _DIRECTORY, read_only=True)
            env = {
                "KUBEFLOW_TRAINER_SERVER_URL": f"{self.server}/apis/{own}",
                "KUBEFLOW_TRAINER_SERVER_CA_CERT": f"{_DIRECTORY}/ca.crt",
                "KUBEFLOW_TRAINER_SERVER_TOKEN": f"{_DIRECTORY}/token",
            }
            set_missing_env(container, env)
        return [trusted]
