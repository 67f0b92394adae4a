"""scheduling.x-k8s.io/v1alpha1, as far as trimtab writes it."""

from trimtab.apis import Quantity, Resource, Schema

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"


class PodGroupSpec(Schema):
    min_member: int | None = None
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: int | None = None


class PodGroup(Resource, group="scheduling.x-k8s.io", version="v1alpha1"):
    spec: PodGroupSpec | None = None
