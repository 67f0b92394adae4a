"""Gives each Job of a JobSet a rack, node pool or other domain of its own."""

from typing import Any

from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Affinity, PodAffinity, PodAffinityTerm, PodAntiAffinity, Toleration
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX

_PREFIX = f"alpha.{LABEL_PREFIX}"
# The value is the key of the nodes' label that names their domain.
_TOPOLOGY = f"{_PREFIX}exclusive-topology"
# With this annotation too, the user has labelled and tainted the nodes for each Job.
_BY_SELECTOR = f"{_PREFIX}node-selector"
_JOB_KEY = f"{LABEL_PREFIX}job-key"


def place_exclusively(jobset: ObjectMeta, job: Job) -> None:
    """Do what the annotations ask for. Those of the Job's template win over the JobSet's."""
    asked = jobset.annotations | job.metadata.annotations
    if _TOPOLOGY not in asked:
        return
    template, pod = job.spec.template, job.spec.template.spec
    for each in (job.metadata, template.metadata):
        each.annotations.update({k: asked[k] for k in (_TOPOLOGY, _BY_SELECTOR) if k in asked})
    if _BY_SELECTOR in asked:
        pod.node_selector[f"{_PREFIX}namespaced-job"] = f"{job.namespace or 'default'}_{job.name}"
        taint = f"{_PREFIX}no-schedule"
        pod.tolerations.append(Toleration(key=taint, operator="Exists", effect="NoSchedule"))
        return
    own, topology = [template.metadata.labels[_JOB_KEY]], asked[_TOPOLOGY]
    # Every pod gets both terms, so that no webhook has to hold pods back until the first is placed.
    # The scheduler lets the first pod of a group pass an affinity that the pod itself meets.
    affinity = pod.affinity = pod.affinity or Affinity()
    near = affinity.pod_affinity = affinity.pod_affinity or PodAffinity()
    apart = affinity.pod_anti_affinity = affinity.pod_anti_affinity or PodAntiAffinity()
    near.required_during_scheduling_ignored_during_execution.append(
        _term(topology, {"operator": "In", "values": own})
    )
    apart.required_during_scheduling_ignored_during_execution.append(
        _term(topology, {"operator": "Exists"}, {"operator": "NotIn", "values": own})
    )


def _term(topology: str, *tests: dict[str, Any]) -> PodAffinityTerm:
    """The pods of any namespace whose Job's key passes the tests."""
    selector = {"matchExpressions": [{"key": _JOB_KEY, **each} for each in tests]}
    return PodAffinityTerm.from_dict(
        {"topologyKey": topology, "labelSelector": selector, "namespaceSelector": {}}
    )
