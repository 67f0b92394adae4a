"""The objects that put trimtab into a cluster, in the parts that can be chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from trimtab.apis import LabelSelector, ObjectMeta, Resource
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import (
    EmptyDirVolumeSource,
    Namespace,
    ResourceRequirements,
    Service,
    TopologySpreadConstraint,
    Volume,
)
from trimtab.apis.policy.v1 import PodDisruptionBudget
from trimtab.apis.rbac.v1 import PolicyRule, Subject
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Controller, Converter, Manager, Mutator, Validator
from trimtab.controller.manager.settings import Part
from trimtab.controller.manifests.installation import bound_role
from trimtab.controller.manifests.rbac import permissions
from trimtab.features import Feature, Shared
from trimtab.features.edge import agents
from trimtab.features.edge.settings import DEFAULT_NAMESPACE, EdgeSettings
from trimtab.features.ownership import signed_definition
from trimtab.features.registry import feature_names, load_features
from trimtab.features.report import REPORT, Lack, is_unserved
from trimtab.features.shared import MANAGER
from trimtab.features.trainjob.trainer_version import version_objects
from trimtab.ops.manager import edge_flags
from trimtab.ops.settings import trial_kinds
from trimtab.runtimes.containers import DEFAULT_IMAGE, mount, set_env

# What `uninstall` deletes, so no label that users might give to objects of their own. CRDs and
# namespaces lack it, as they hold what users made.
INSTALLED = {"trimtab.dev/installed": "true"}
PODS = {"app.kubernetes.io/name": MANAGER}
METRICS = f"{MANAGER}-metrics"


@dataclass(frozen=True, kw_only=True)
class Installation:
    """A Deployment in `namespace` runs `trimtab manager` from `image`, with the named `features`
    or all. It works in the namespaces `serves`, or in all. Of `edge`, the roots and the image hub
    are used. `flags` are further ones for the manager.
    """

    features: Sequence[str] = ()
    image: str = DEFAULT_IMAGE
    namespace: str = DEFAULT_NAMESPACE
    serves: Sequence[str] = ()
    shards: int = 0
    webhook_url: str | None = None
    webhook_port: int = 9443
    trainjob_progress: bool = False
    stock_runtimes: bool = True
    edge: EdgeSettings = field(default_factory=EdgeSettings)
    flags: Sequence[str] = ()

    @cached_property
    def chosen(self) -> dict[str, Feature]:
        return dict(zip(feature_names(self.features), load_features(self.features), strict=True))

    @property
    def has_agents(self) -> bool:
        return self._made[0].uses_agents

    @property
    def has_trainjobs(self) -> bool:
        return any(TrainJob in each.kinds for each in self.chosen.values())

    def serving(self, lacks: Sequence[Lack]) -> list[str]:
        """The features that serve at least one of their kinds."""
        return [
            name
            for name, feature in self.chosen.items()
            if not any(each.feature == name and not each.kinds for each in lacks)
            and not (feature.kinds and all(is_unserved(kind, lacks) for kind in feature.kinds))
        ]

    def definitions(self) -> list[CustomResourceDefinition]:
        signed = [signed_definition(kind) for each in self.chosen.values() for kind in each.kinds]
        objects = self._webhook_manager(signed).manifests(namespace=self.namespace, crds_only=True)
        return [each for each in objects if isinstance(each, CustomResourceDefinition)]

    def objects(self) -> list[Resource]:
        """All but the CRDs, in an order in which they can be applied."""
        objects = self.manager_objects()
        [deployment] = [each for each in objects if isinstance(each, Deployment)]
        flags = [flag for name in self.chosen for flag in self.feature_flags(name)]
        deployment.spec.template.spec.containers[0].args += [
            *flags,
            *self.agent_flags(),
            *self.flags,
        ]
        objects += [each for name in self.chosen for each in self.feature_objects(name)]
        objects += self.agent_objects()
        # Pods start with their rights, and webhooks are called once something may answer.
        late = ["Deployment", "DaemonSet"]
        late += ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
        return sorted(objects, key=lambda each: late.index(each.kind) if each.kind in late else -1)

    def manager_objects(self) -> list[Resource]:
        """What any choice of features needs. The Deployment names no feature yet."""
        objects = self._webhook_manager([]).manifests(
            image=self.image, namespace=self.namespace, command=["trimtab", "manager"]
        )
        for each in objects:
            if isinstance(each, Deployment):
                self._harden(each)
            elif isinstance(each, Service):
                # By name, so that old and new replicas both answer while the port is being changed.
                each.spec.ports[0].target_port = "webhooks"
            elif isinstance(each, Namespace) and self.has_agents:
                # The agents need host paths and a host port.
                each.metadata.labels["pod-security.kubernetes.io/enforce"] = "privileged"
        objects += self._report_rights()
        return _labelled([*objects, self._disruption_budget(), self._metrics_service()])

    def feature_objects(self, name: str) -> list[Resource]:
        controllers = [each for each in self._made[1][name] if isinstance(each, Controller)]
        account = Subject(kind="ServiceAccount", name=MANAGER, namespace=self.namespace)
        objects = version_objects() if TrainJob in self.chosen[name].kinds else []
        for namespace, rules in permissions(controllers, self.serves).items():
            metadata = ObjectMeta(name=f"{MANAGER}-{name}", namespace=namespace or None)
            objects += bound_role(metadata, rules, account)
        return _labelled(objects)

    def feature_flags(self, name: str) -> list[str]:
        flags = [f"--features={name}"]
        if TrainJob in self.chosen[name].kinds:
            flags += ["--stock-runtimes"] * self.stock_runtimes
            flags += ["--trainjob-progress"] * self.trainjob_progress
        return flags

    def agent_objects(self) -> list[Resource]:
        if not self.has_agents:
            return []
        rights = agents.gateway_rights(self.namespace, MANAGER)
        service = agents.gateway_service(self.namespace, PODS)
        return _labelled([*rights, service, *agents.agent_objects(self._edge)])

    def agent_flags(self) -> list[str]:
        return edge_flags(self._edge) if self.has_agents else []

    @property
    def _edge(self) -> EdgeSettings:
        address = f":{agents.PORT}"
        return replace(self.edge, agent_address=address, namespace=self.namespace, image=self.image)

    @cached_property
    def _made(self) -> tuple[Shared, dict[str, Sequence[Part]]]:
        shared = Shared(
            namespaces=self.serves,
            trial_kinds=trial_kinds(self.flags),
            trainjob_progress=self.trainjob_progress,
            stock_runtimes=self.stock_runtimes,
        )
        return shared, {name: feature.factory(shared) for name, feature in self.chosen.items()}

    def _webhook_manager(self, crds: Sequence[Resource]) -> Manager:
        """With no controller, so that its own roles hold only the Lease and the certificate."""
        parts = [part for made in self._made[1].values() for part in made]
        hooks = [part for part in parts if isinstance(part, Validator | Mutator | Converter)]
        return Manager(
            *hooks,
            name=MANAGER,
            namespaces=self.serves,
            shards=self.shards,
            webhook_url=self.webhook_url,
            webhook_address=f":{self.webhook_port}",
            crds=crds,
        )

    def _harden(self, deployment: Deployment) -> None:
        deployment.spec.replicas = 2
        pod = deployment.spec.template.spec
        [container] = pod.containers
        # A variable and not a flag, so that kustomize's `images` can change it.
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
        # Their names would start with TRIMTAB_, as the manager's settings do.
        pod.enable_service_links = False
        spread = TopologySpreadConstraint(
            max_skew=1,
            topology_key="kubernetes.io/hostname",
            when_unsatisfiable="ScheduleAnyway",
            label_selector=LabelSelector(match_labels=PODS),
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
            "selector": {"matchLabels": PODS},
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }
        metadata = {"name": MANAGER, "namespace": self.namespace}
        return PodDisruptionBudget.from_dict({"metadata": metadata, "spec": spec})

    def _metrics_service(self) -> Service:
        port = {"name": "metrics", "port": 8080, "targetPort": "metrics"}
        metadata = {"name": METRICS, "namespace": self.namespace, "labels": PODS}
        return Service.from_dict(
            {"metadata": metadata, "spec": {"selector": PODS, "ports": [port]}}
        )


def _labelled(objects: list[Resource]) -> list[Resource]:
    for each in objects:
        if not isinstance(each, Namespace):
            each.metadata.labels = each.metadata.labels | INSTALLED
    return objects
