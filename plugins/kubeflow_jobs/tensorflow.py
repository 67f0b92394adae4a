"""What training-operator gives the pods of a TFJob."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.kubeflow.v1 import TFJob
from trimtab.plugins.kubeflow_jobs.roles import WORKER, Replica, Roles, replica_name
from trimtab.runtimes.containers import set_env, set_missing_env

CONTAINER = "tensorflow"
_PORT_NAME, _PORT = "tfjob-port", 2222


class TensorFlowRoles(Roles[TFJob]):
    field = "tfReplicaSpecs"
    names = ("Chief", "Master", WORKER, "PS", "Evaluator")
    leaders = ("Chief", "Master")
    container = CONTAINER

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if all(role in self.specs for role in self.leaders):
            yield f"spec.{self.field}: must not have both a Chief and a Master"
        if not (self.leader or self.counts.get(WORKER)):
            yield f"spec.{self.field}: needs a Chief or a Worker, or it could never end"

    def conflicts(self) -> Iterator[str]:
        for role, count in self.counts.items() if sum(self.counts.values()) > 1 else ():
            path, main = self.main(role)
            own = next((each for each in main.env if each.name == "TF_CONFIG"), None)
            # A value that refers to other variables can be made to differ for each pod.
            if own is None or "$(" in (own.value or ""):
                continue
            if count > 1 or not (own.value or own.value_from):
                yield f"{path}.env: TF_CONFIG must tell each pod its own task"

    def copies(self) -> Iterator[tuple[Any, int]]:
        yield from super().copies()
        pods, is_sparse = sum(self.counts.values()), self.job.spec.enable_dynamic_worker
        # Each pod's TF_CONFIG has the addresses of the others.
        for role, count in self.counts.items():
            if role == "PS" or not is_sparse:
                yield self._address(self.host(role, count), _PORT), count * pods

    def set_up(self, replicas: Sequence[Replica]) -> list[Resource]:
        cluster: dict[str, list[str]] = {}
        for each in replicas:
            port = each.named_port(CONTAINER, _PORT_NAME, _PORT)
            cluster.setdefault(each.role.lower(), []).append(self._address(each.host, port))
        for each in replicas if len(replicas) > 1 else ():
            config = json.dumps(self._config(cluster, each), separators=(",", ":"))
            add = set_env if self.has_conflicts else set_missing_env
            add(each.container(CONTAINER), {"TF_CONFIG": config})
        return []

    def has_succeeded(self, succeeded: Collection[str]) -> bool:
        if self.leader or self.job.spec.success_policy == "AllWorkers":
            return super().has_succeeded(succeeded)
        return replica_name(WORKER, 0) in succeeded

    def _address(self, host: str, port: int) -> str:
        return f"{host}.{self.job.namespace or 'default'}.svc:{port}"

    def _config(self, cluster: dict[str, list[str]], replica: Replica) -> dict[str, Any]:
        role, index = replica.role.lower(), replica.index
        task = {"type": role, "index": index}
        if not self.job.spec.enable_dynamic_worker:
            return {"cluster": cluster, "task": task, "environment": "cloud"}
        # No worker is told of any other worker, so that workers can come and go.
        sparse: dict[str, Any] = {"worker": {}, "ps": []}
        if role == "worker":
            sparse = {"worker": {index: cluster[role][index]}, "ps": cluster.get("ps", [])}
        elif role == "ps":
            sparse["ps"] = [cluster[role][index]]
        return {"cluster": sparse, "task": task}
