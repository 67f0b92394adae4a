"""Tells Kubeflow's SDK which version of Trainer it talks to. Without this, each client warns."""

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import ConfigMap, Namespace
from trimtab.apis.rbac.v1 import PolicyRule, Subject
from trimtab.controller.manifests.installation import bound_role

_NAMESPACE, _NAME = "kubeflow-system", "kubeflow-trainer-public"


def version_objects() -> list[Resource]:
    metadata = ObjectMeta(name=_NAME, namespace=_NAMESPACE)
    read = PolicyRule(
        api_groups=[""], resources=["configmaps"], resource_names=[_NAME], verbs=["get"]
    )
    anyone = Subject(kind="Group", name="system:authenticated")
    return [
        Namespace(metadata=ObjectMeta(name=_NAMESPACE)),
        ConfigMap(metadata=metadata, data={"kubeflow_trainer_version": "v2.2.1"}),
        *bound_role(metadata.model_copy(), [read], anyone),
    ]
