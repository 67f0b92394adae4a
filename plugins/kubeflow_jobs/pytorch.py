"""What training-operator gives the pods of a PyTorchJob."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.autoscaling.v2 import (
    CrossVersionObjectReference,
    HorizontalPodAutoscaler,
    HorizontalPodAutoscalerSpec,
)
from trimtab.apis.kubeflow.v1 import ElasticPolicy, PyTorchJob
from trimtab.plugins.kubeflow_jobs.roles import WORKER, Replica, Roles
from trimtab.runtimes.annotations import number
from trimtab.runtimes.containers import fixed_env, set_env, set_missing_env, wait_for_host

CONTAINER = "pytorch"
_MASTER = "Master"
PORT_NAME, _PORT = "pytorchjob-port", 23456
_RANKS = ("RANK", "PET_NODE_RANK")
# The pods meet only if all of them have the same values of these.
_AGREED = ("MASTER_PORT", "PET_MASTER_PORT", "WORLD_SIZE", "PET_NNODES")
_MEETING = (*_RANKS, *_AGREED, "MASTER_ADDR", "PET_MASTER_ADDR")
_OWN_HOST = ("localhost", "127.0.0.1", "0.0.0.0", "::1")


class PyTorchRoles(Roles[PyTorchJob]):
    field = "pytorchReplicaSpecs"
    names = (_MASTER, WORKER)
    leaders = (_MASTER,)
    container = CONTAINER
    restart_policy = "OnFailure"

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if (elastic := self.job.spec.elastic_policy) is None:
            return
        least, most = self._bounds(elastic)
        if not self.counts.get(WORKER):
            yield f"spec.{self.field}.{WORKER}: an elasticPolicy needs workers"
        elif not 1 <= least <= most:
            yield "spec.elasticPolicy.minReplicas: must be from 1 to maxReplicas"
        if elastic.n_proc_per_node is not None and self.job.spec.nproc_per_node is not None:
            yield "spec.elasticPolicy.nProcPerNode: must not be set with spec.nprocPerNode"

    def conflicts(self) -> Iterator[str]:
        roles = [role for role, count in self.counts.items() if count]
        ports = self.main(roles[0])[1].ports
        port = next((each.container_port for each in ports if each.name == PORT_NAME), _PORT)
        ours = {name: str(value) for name, value in self._shared_env(port, port).items()}
        fixed = {role: fixed_env(self.main(role)[1]) for role in roles}
        values = {role: ours | fixed[role] for role in roles}
        for role in roles:
            path, main = self.main(role)
            for name in (each.name for each in main.env):
                is_shared = name in ours and name in fixed[role]
                if name in _RANKS and self.leader:
                    why = self._rank_conflict(role, values[role].get(name))
                else:
                    why = self._shared_conflict(role, name, values) if is_shared else None
                if why:
                    yield f"{path}.env: {name} {why}"

    def _rank_conflict(self, role: str, own: str | None) -> str | None:
        if self.counts[role] > 1:
            return "must differ from pod to pod"
        rank = int(role == WORKER)
        return f"must be {rank}" if own != str(rank) and self.counts.get(WORKER) else None

    def _shared_conflict(
        self, role: str, name: str, values: dict[str, dict[str, str]]
    ) -> str | None:
        """`values` has the variables that each role would get."""
        own, nodes = values[role][name], sum(self.counts.values())
        if name in _AGREED and any(each[name] != own for each in values.values()):
            return "must be the same for the Master and the Workers"
        if name.endswith("MASTER_ADDR") and role == WORKER and own in _OWN_HOST:
            return "names the worker itself, and not the Master"
        if (size := number(own)) is None or self.job.spec.elastic_policy:
            return None
        if (name == "PET_NNODES" and size != nodes) or (name == "WORLD_SIZE" and size % nodes):
            return f"is {size}, which does not fit the job's {nodes} pods"
        return None

    def copies(self) -> Iterator[tuple[Any, int]]:
        yield from super().copies()
        variables = [{"name": k, "value": v} for k, v in self._shared_env(_PORT, _PORT).items()]
        for role, count in self.counts.items():
            yield variables, count * len(self.specs[role].template.spec.containers)

    def set_up(self, replicas: Sequence[Replica]) -> list[Resource]:
        elastic = self.job.spec.elastic_policy
        ports = [each.named_port(CONTAINER, PORT_NAME, _PORT) for each in replicas]
        shared = self._shared_env(ports[0], ports[-1])
        for rank, replica in enumerate(replicas):
            env = shared | dict.fromkeys(_RANKS if self.leader else (), rank)
            for container in replica.pod.containers:
                set_missing_env(container, env)
                if self.has_conflicts:
                    # These are replaced together, since each must fit the others.
                    set_env(container, {name: env[name] for name in _MEETING if name in env})
            if self.leader and rank:
                main = replica.container(CONTAINER)
                wait_for_host(replica.pod, main, "init-pytorch", replicas[0].host)
        return [self._autoscaler(elastic)] if elastic and elastic.metrics else []

    def has_succeeded(self, succeeded: Collection[str]) -> bool:
        if self.job.spec.elastic_policy and not self.leader:
            return bool(succeeded)
        return super().has_succeeded(succeeded)

    def _shared_env(self, masters_port: int, workers_port: int) -> dict[str, str | int]:
        elastic, nodes = self.job.spec.elastic_policy, sum(self.counts.values())
        processes = str(self.job.spec.nproc_per_node or (elastic and elastic.n_proc_per_node) or "")
        shared: dict[str, str | int] = {
            "PYTHONUNBUFFERED": 1,
            "PET_NPROC_PER_NODE": processes or "auto",
            "PET_NNODES": nodes,
        }
        if self.leader:
            for prefix in ("", "PET_"):
                shared |= {f"{prefix}MASTER_ADDR": self.host(_MASTER, 0)}
                shared |= {f"{prefix}MASTER_PORT": masters_port}
            is_number = processes.isascii() and processes.isdecimal() and len(processes) < 10
            shared["WORLD_SIZE"] = nodes * (int(processes) if is_number else 1)
        return shared | (self._elastic_env(elastic, workers_port) if elastic else {})

    def _bounds(self, elastic: ElasticPolicy) -> tuple[int, int]:
        either = elastic.max_replicas or elastic.min_replicas or self.counts.get(WORKER, 0)
        return elastic.min_replicas or either, either

    def _elastic_env(self, elastic: ElasticPolicy, port: int) -> dict[str, str | int]:
        host = elastic.rdzv_host or self.host(WORKER, 0)
        settings = {
            "PET_NNODES": "{}:{}".format(*self._bounds(elastic)),
            "PET_RDZV_ENDPOINT": f"{host}:{elastic.rdzv_port or port}",
            "PET_RDZV_BACKEND": elastic.rdzv_backend or "c10d",
            "PET_MAX_RESTARTS": elastic.max_restarts,
            "PET_RDZV_ID": elastic.rdzv_id,
            "PET_RDZV_CONF": ",".join(f"{e.key}={e.value}" for e in elastic.rdzv_conf) or None,
            "PET_STANDALONE": 1 if elastic.standalone else None,
        }
        return {name: value for name, value in settings.items() if value is not None}

    def _autoscaler(self, elastic: ElasticPolicy) -> HorizontalPodAutoscaler:
        job, (least, most) = self.job, self._bounds(elastic)
        own = CrossVersionObjectReference(api_version=job.api_version, kind=job.kind, name=job.name)
        spec = HorizontalPodAutoscalerSpec(
            scale_target_ref=own, min_replicas=least, max_replicas=most, metrics=elastic.metrics
        )
        metadata = ObjectMeta(name=job.name, namespace=job.metadata.namespace)
        return HorizontalPodAutoscaler(metadata=metadata, spec=spec)
