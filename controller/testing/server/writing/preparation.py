"""What the server itself sets on an object before it checks and stores it."""

import ipaddress
from collections.abc import Iterator

from trimtab.controller.testing.server.catalog import Kind
from trimtab.controller.testing.server.documents import Json, dig, with_metadata, without
from trimtab.controller.testing.server.schema.decoding import Decoder

_WITH_GENERATION = {
    *("Pod", "PodTemplate", "ReplicationController", "Job", "CronJob", "Deployment", "ReplicaSet"),
    *("StatefulSet", "DaemonSet", "CustomResourceDefinition", "PodDisruptionBudget", "Ingress"),
    *("IngressClass", "NetworkPolicy", "EndpointSlice", "PriorityClass"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
}
_ALLOCATED = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")


class Preparation:
    def __init__(self) -> None:
        network = ipaddress.ip_network("10.96.0.0/16")
        self._addresses: Iterator[str] = (str(network[i]) for i in range(10, 2**16))

    def for_create(self, kind: Kind, new: Json) -> Json:
        # A kubelet registers its Node with a status.
        if kind.has_status and kind.built_in != "Node":
            new = without(new, "status")
            if kind.built_in:
                new["status"] = Decoder().decode({}, kind.schema["properties"]["status"])
        if not kind.built_in or kind.built_in in _WITH_GENERATION:
            new = with_metadata(new, generation=1)
        match kind.built_in:
            case "Pod":
                new = new | {"status": {"phase": "Pending", "qosClass": _quality(new["spec"])}}
            case "Namespace":
                label = {"kubernetes.io/metadata.name": new["metadata"].get("name", "")}
                new = with_metadata(new, labels=new["metadata"].get("labels", {}) | label)
                return new | {"spec": {"finalizers": ["kubernetes"]}}
            case "Job" if not new["spec"]["manualSelector"]:
                return _with_selector(new)
        return self._complete(kind, new, None)

    def for_update(self, kind: Kind, subresource: str, new: Json, old: Json) -> Json:
        metadata = old["metadata"]
        kept = ("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
        new = with_metadata(
            new,
            uid=new["metadata"].get("uid", metadata["uid"]),
            generation=metadata.get("generation"),
            **{name: metadata[name] for name in kept if name in metadata},
        )
        if subresource == "status":
            # A built-in kind takes changes to its metadata through this subresource too.
            base = old | {"metadata": new["metadata"]} if kind.built_in else old
            if kind.built_in == "Deployment":
                base = with_metadata(base, labels=metadata.get("labels"))
            base = with_metadata(base, managedFields=new["metadata"].get("managedFields"))
            return _with_status_of(new, base)
        if kind.has_status:
            new = _with_status_of(old, new)
        if kind.built_in == "Namespace":
            new = new | {"spec": old["spec"]}
        new = self._complete(kind, new, old)
        if "generation" in metadata and _intent(kind, new) != _intent(kind, old):
            new = with_metadata(new, generation=metadata["generation"] + 1)
        return new

    def _complete(self, kind: Kind, new: Json, old: Json | None) -> Json:
        if kind.built_in == "Service" and new["spec"]["type"] != "ExternalName":
            before = old["spec"] if old else {}
            spec = {name: before[name] for name in _ALLOCATED if name in before} | new["spec"]
            address = spec.get("clusterIP") or next(self._addresses)
            families = {"ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack"}
            return new | {"spec": families | spec | {"clusterIP": address, "clusterIPs": [address]}}
        if kind.built_in == "Pod":
            return new | {"spec": _admitted(new["spec"])}
        if kind.built_in == "CustomResourceDefinition":
            return _established(new)
        return new


def _with_status_of(source: Json, obj: Json) -> Json:
    return without(obj, "status") | ({"status": source["status"]} if "status" in source else {})


def _intent(kind: Kind, obj: Json) -> object:
    """The part whose change raises the generation."""
    annotations = obj["metadata"].get("annotations") if kind.built_in == "Deployment" else None
    return without(obj, "metadata", *["status"] * kind.has_status), annotations


def _admitted(pod: Json) -> Json:
    """A pod's spec with the additions of the admission plugins that every cluster has."""
    tolerations = list(pod.get("tolerations", ()))
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if not any(
            each.get("key", key) == key and each.get("effect", "NoExecute") == "NoExecute"
            for each in tolerations
        ):
            how = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            tolerations.append({"key": key} | how)
    priority = {"priority": 0, "preemptionPolicy": "PreemptLowerPriority"}
    return priority | pod | {"tolerations": tolerations}


def _quality(pod: Json) -> str:
    amounts = [
        (dig(container, f"resources.requests.{name}"), dig(container, f"resources.limits.{name}"))
        for container in [*(pod["containers"] or ()), *pod.get("initContainers", ())]
        for name in ("cpu", "memory")
    ]
    if all(limit and request == limit for request, limit in amounts):
        return "Guaranteed"
    return "Burstable" if any(request for request, _ in amounts) else "BestEffort"


def _with_selector(job: Json) -> Json:
    metadata, template = job["metadata"], job["spec"]["template"]
    generated = {
        prefix + key: value
        for prefix in ("", "batch.kubernetes.io/")
        for key, value in (("controller-uid", metadata["uid"]), ("job-name", metadata.get("name")))
    }
    own = template["metadata"].get("labels", {})
    template = with_metadata(template, labels=generated | own)
    # A Job with no labels of its own shares those of its template.
    if not metadata.get("labels"):
        job = with_metadata(job, labels=generated | own)
    selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": metadata["uid"]}}
    return job | {"spec": job["spec"] | {"selector": selector, "template": template}}


def _established(definition: Json) -> Json:
    """Mark a CRD as established at once, which takes a real server a moment."""
    spec, since = definition["spec"], definition["metadata"]["creationTimestamp"]
    reasons = {"NamesAccepted": "NoConflicts", "Established": "InitialNamesAccepted"}
    conditions = [
        {"type": type, "status": "True", "reason": reason, "lastTransitionTime": since}
        for type, reason in reasons.items()
    ]
    stored = [version["name"] for version in spec["versions"] or () if version["storage"]]
    status = {"acceptedNames": spec["names"], "conditions": conditions, "storedVersions": stored}
    return definition | {"status": status}
