"""scheduling.volcano.sh/v1beta1, as far as trimtab writes it."""

from typing import Literal

from trimtab.apis import Quantity, Resource, Schema

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"


class NetworkTopology(Schema):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: int = 1


class PodGroupSpec(Schema):
    min_member: int | None = None
    min_resources: dict[str, Quantity] = {}
    network_topology: NetworkTopology | None = None
    priority_class_name: str | None = None
    queue: str | None = None


class PodGroup(Resource, group="scheduling.volcano.sh", version="v1beta1"):
    spec: PodGroupSpec | None = None
