"""The objects that put trimtab into a cluster, in the parts that can be chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from trimtab.apis import LabelSelector, ObjectMeta, Resource
from trimtab.apis.admissionregistration.v1 import (
    MutatingWebhookConfiguration,
    ValidatingWebhookConfiguration,
)
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.apps.v1 import DaemonSet, Deployment
from trimtab.apis.core.v1 import (
    ConfigMap,
    EmptyDirVolumeSource,
    Namespace,
    ResourceRequirements,
    Service,
    ServiceAccount,
    TopologySpreadConstraint,
    Volume,
)
from trimtab.apis.policy.v1 import PodDisruptionBudget
from trimtab.apis.rbac.v1 import (
    ClusterRole,
    ClusterRoleBinding,
    PolicyRule,
    Role,
    RoleBinding,
    Subject,
)
from trimtab.apis.scalars import literal
from trimtab.controller import ConfigError, Controller, Converter, Manager, Mutator, Validator
from trimtab.controller.flags import Given, as_arguments
from trimtab.controller.manager.settings import Part
from trimtab.controller.manifests.deployment import DeploymentFlags, pod_of
from trimtab.controller.manifests.installation import HOLD_USERS_DATA, bound_role
from trimtab.controller.manifests.rbac import permissions
from trimtab.controller.webhooks.settings import Webhook
from trimtab.features import Feature, Shared, registry
from trimtab.features.ownership import by_definition, signed_definition
from trimtab.features.report import REPORT, Lack, is_unserved
from trimtab.features.shared import DEFAULT_NAMESPACE, MANAGER, MANAGER_PODS
from trimtab.runtimes.containers import DEFAULT_IMAGE, mount, set_env

# `uninstall` deletes whatever has this label, so it must not be a label that users might give to
# objects of their own. Objects that hold users' data do not get the label.
INSTALLED = {"trimtab.dev/installed": "true"}
METRICS = f"{MANAGER}-metrics"
# This annotation of the manager's account lists, as `apiVersion/Kind` words, the features' kinds of
# object that are not in `PARTS`. So `uninstall` finds the objects even if a feature has changed.
FURTHER_KINDS = "trimtab.dev/further-kinds-v1"

# Kinds are removed in this order. A webhook must not outlive its server, nor a pod its rights.
WEBHOOKS = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
WORKLOADS = (DaemonSet, Deployment)
_RIGHTS = (RoleBinding, Role, ClusterRoleBinding, ClusterRole)
FIRST_PARTS = (*WEBHOOKS, *WORKLOADS)
LAST_PARTS = (PodDisruptionBudget, Service, ConfigMap, ServiceAccount, *_RIGHTS)
PARTS = (*FIRST_PARTS, *LAST_PARTS)


@dataclass(frozen=True, kw_only=True)
class Installation:
    """A Deployment in `namespace` runs `trimtab manager` from `image`, with the named `features`
    or all. It works in the namespaces `serves`, or in all. `settings` are the features' flags.
    """

    features: Sequence[str] = ()
    image: str = DEFAULT_IMAGE
    namespace: str = DEFAULT_NAMESPACE
    serves: Sequence[str] = ()
    shards: int = 0
    webhook_url: str | None = None
    webhook_port: int = 9443
    settings: Given = field(default_factory=dict)
    is_local: bool = False
    metrics_secure: bool = False
    deployment: DeploymentFlags = field(default_factory=DeploymentFlags)

    @cached_property
    def chosen(self) -> dict[str, Feature]:
        names = registry.feature_names(self.features)
        return dict(zip(names, registry.load_features(names), strict=True))

    @cached_property
    def included(self) -> dict[str, Feature]:
        """The chosen features, and then the shared parts that they use."""
        usable = registry.usable_features()
        return {name: usable[name] for name in self.parts}

    @cached_property
    def shared(self) -> Shared:
        new = partial(
            Shared,
            namespaces=self.serves,
            image=self.image,
            install_namespace=self.namespace,
            is_local=self.is_local,
        )
        unchosen = set(registry.feature_names()) - set(self.chosen)
        presets: Given = {}
        for name, feature in registry.usable_features().items():
            if name not in unchosen:
                presets = {**presets, **feature.presets(new())}
        return new(flags={**presets, **self.settings})

    @property
    def hooks(self) -> list[Webhook]:
        parts = [part for made in self.parts.values() for part in made]
        return [part for part in parts if isinstance(part, Validator | Mutator | Converter)]

    def serving(self, lacks: Sequence[Lack]) -> list[str]:
        """The features that serve at least one of their kinds."""
        return [
            name
            for name, feature in self.chosen.items()
            if not any(each.feature == name and not each.kinds for each in lacks)
            and not (feature.kinds and all(is_unserved(kind, lacks) for kind in feature.kinds))
        ]

    def definitions(self) -> list[CustomResourceDefinition]:
        kinds = [kind for each in self.chosen.values() for kind in each.kinds]
        own = by_definition(kind for kind in kinds if not kind.resource_type.external)
        signed = [signed_definition(*versions) for versions in own]
        objects = self._webhook_manager(signed).manifests(namespace=self.namespace, crds_only=True)
        return [each for each in objects if isinstance(each, CustomResourceDefinition)]

    def objects(self) -> list[Resource]:
        """Every object but the CRDs, in an order in which they can be applied."""
        objects = self.manager_objects()
        [deployment] = [each for each in objects if isinstance(each, Deployment)]
        for name in self.included:
            deployment.spec.template.spec.containers[0].args += map(
                literal, self.feature_flags(name)
            )
            objects += self.feature_objects(name)
        # Pods start with their rights, and webhooks are called once something may answer.
        late: list[type[Resource]] = [Deployment, DaemonSet, *WEBHOOKS]
        objects.sort(key=lambda each: late.index(type(each)) if type(each) in late else -1)
        return objects

    def manager_objects(self) -> list[Resource]:
        """The objects that every choice of features needs. The Deployment names no feature yet."""
        further = self.further_objects(*self.included)
        if (port := self.webhook_port) in (
            8080,
            8081,
            *filter(None, map(port_of_manager, further)),
        ):
            raise ConfigError(f"--webhook-port: the manager serves something else on {port}")
        objects = self._webhook_manager([]).manifests(
            image=self.image, namespace=self.namespace, command=["trimtab", "manager"]
        )
        for each in objects:
            if isinstance(each, Deployment):
                self._harden(each)
                self.deployment.apply(each)
            elif isinstance(each, Service):
                # A named port lets old and new replicas both answer while its number changes.
                each.spec.ports[0].target_port = "webhooks"
            elif isinstance(each, Namespace):
                for wanted in filter(self._is_home, further):
                    each.metadata.labels |= wanted.metadata.labels
            elif isinstance(each, ServiceAccount) and (kinds := _further_kinds(further)):
                each.metadata.annotations[FURTHER_KINDS] = kinds
        objects += self._report_rights()
        return _labelled([*objects, self._disruption_budget(), self._metrics_service()])

    def feature_objects(self, name: str) -> list[Resource]:
        """A feature's further manifests, and the rights that its controllers need."""
        controllers = [each for each in self.parts[name] if isinstance(each, Controller)]
        account = Subject(kind="ServiceAccount", name=MANAGER, namespace=self.namespace)
        objects = [each for each in self.further_objects(name) if not self._is_home(each)]
        for pod in filter(None, map(pod_of, objects)):
            self.deployment.add_pull_secrets(pod)
        for namespace, rules in permissions(controllers, self.serves).items():
            metadata = ObjectMeta(name=f"{MANAGER}-{name}", namespace=namespace or None)
            objects += bound_role(metadata, rules, account)
        return _labelled(objects)

    def further_objects(self, *names: str) -> list[Resource]:
        declared = (each for name in names for each in self.included[name].manifests(self.shared))
        objects = [each.model_copy(deep=True) for each in declared]
        for each in objects:
            if each.resource_type.namespaced and not each.namespace:
                each.metadata.namespace = self.namespace
        return objects

    def feature_flags(self, name: str) -> list[str]:
        flags = [f"--features={name}"] * (name in self.chosen)
        for model, owner in registry.settings_models(self.included).items():
            flags += as_arguments(model, self.shared.flags) if owner == name else ()
        return flags

    @cached_property
    def parts(self) -> dict[str, Sequence[Part]]:
        parts = {name: feature.factory(self.shared) for name, feature in self.chosen.items()}
        helpers = registry.shared_parts(self.chosen.values(), self.shared)
        return parts | {name: helper.factory(self.shared) for name, helper in helpers.items()}

    def _is_home(self, obj: Resource) -> bool:
        return (obj.kind, obj.name) == ("Namespace", self.namespace)

    def _webhook_manager(self, crds: Sequence[Resource]) -> Manager:
        """A manager with no controllers, whose roles cover only the Lease and the certificate."""
        return Manager(
            *self.hooks,
            name=MANAGER,
            namespaces=self.serves,
            shards=self.shards,
            webhook_url=self.webhook_url,
            webhook_address=f":{self.webhook_port}",
            metrics_secure=self.metrics_secure,
            crds=crds,
        )

    def _harden(self, deployment: Deployment) -> None:
        deployment.spec.replicas = 2
        pod = deployment.spec.template.spec
        [container] = pod.containers
        # The image is given in a variable, as kustomize's `images` cannot change a flag.
        set_env(container, {"TRIMTAB_IMAGE": self.image})
        assert container.security_context and pod.security_context
        # The image names a user. OpenShift assigns another, and refuses a pod that names its own.
        pod.security_context.run_as_user = None
        container.termination_message_policy = "FallbackToLogsOnError"
        container.security_context.read_only_root_filesystem = True
        # Python's ssl takes keys only from files.
        scratch = Volume(name="tmp", empty_dir=EmptyDirVolumeSource(medium="Memory"))
        mount(pod, container, scratch, "/tmp")
        requests = {"requests": {"cpu": "100m", "memory": "256Mi"}}
        container.resources = ResourceRequirements.from_dict(requests)
        # The variables for Services would start with TRIMTAB_, as the manager's settings do.
        pod.enable_service_links = False
        spread = TopologySpreadConstraint(
            max_skew=1,
            topology_key="kubernetes.io/hostname",
            when_unsatisfiable="ScheduleAnyway",
            label_selector=LabelSelector(match_labels=MANAGER_PODS),
        )
        pod.topology_spread_constraints = [spread]

    def _report_rights(self) -> list[Resource]:
        """The manager writes what its features lack, and anyone's `trimtab status` reads it."""
        account = Subject(kind="ServiceAccount", name=MANAGER, namespace=self.namespace)
        anyone = Subject(kind="Group", name="system:authenticated")
        objects: list[Resource] = []
        for role, subject, verbs in (
            ("writer", account, ["create", "get", "patch"]),
            ("reader", anyone, ["get"]),
        ):
            rule = PolicyRule(
                api_groups=[""], resources=["configmaps"], resource_names=[REPORT], verbs=verbs
            )
            metadata = ObjectMeta(name=f"{REPORT}-{role}", namespace=self.namespace)
            objects += bound_role(metadata, [rule], subject)
        return objects

    def _disruption_budget(self) -> PodDisruptionBudget:
        spec = {
            "maxUnavailable": 1,
            "selector": {"matchLabels": MANAGER_PODS},
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }
        metadata = {"name": MANAGER, "namespace": self.namespace}
        return PodDisruptionBudget.from_dict({"metadata": metadata, "spec": spec})

    def _metrics_service(self) -> Service:
        port = {"name": "metrics", "port": 8080, "targetPort": "metrics"}
        metadata = {"name": METRICS, "namespace": self.namespace, "labels": MANAGER_PODS}
        spec = {"selector": MANAGER_PODS, "ports": [port]}
        return Service.from_dict({"metadata": metadata, "spec": spec})


def port_of_manager(obj: Resource) -> int | None:
    """If `obj` is a Service that selects the manager's pods, the port that it leads to."""
    if not (isinstance(obj, Service) and obj.spec.selector == MANAGER_PODS):
        return None
    port = obj.spec.ports[0]
    return port.target_port if isinstance(port.target_port, int) else port.port


def _further_kinds(objects: Sequence[Resource]) -> str:
    known = (*HOLD_USERS_DATA, *(each.resource_type.kind for each in PARTS))
    return " ".join(sorted({f"{e.api_version}/{e.kind}" for e in objects if e.kind not in known}))


def _labelled(objects: list[Resource]) -> list[Resource]:
    for each in objects:
        if each.kind not in HOLD_USERS_DATA:
            each.metadata.labels = each.metadata.labels | INSTALLED
    return objects
