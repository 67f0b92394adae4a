"""The checks of built-in kinds that controllers most often run into. A real server has more."""

import re
from collections.abc import Iterator, Sequence

from trimtab.apis import LabelSelector, Selector
from trimtab.controller.testing.server import refusals
from trimtab.controller.testing.server.documents import Json, dig, without
from trimtab.controller.testing.server.refusals import Problem, bad_value, forbidden, required
from trimtab.controller.testing.server.validation import metadata

_IMMUTABLE = {
    "Secret": ("type",),
    "Job": ("spec.selector", "spec.completionMode", "spec.podFailurePolicy", "spec.managedBy"),
    "Deployment": ("spec.selector",),
    "ReplicaSet": ("spec.selector",),
    "DaemonSet": ("spec.selector",),
    "RoleBinding": ("roleRef",),
    "ClusterRoleBinding": ("roleRef",),
    "CustomResourceDefinition": ("spec.scope", "spec.names.kind"),
}
# The only fields of these kinds' specs that an update may change.
_MUTABLE = {
    "StatefulSet": (
        *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
        *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
    ),
    "PersistentVolumeClaim": ("resources", "volumeName", "volumeAttributesClassName"),
    "Pod": (
        *("activeDeadlineSeconds", "tolerations", "terminationGracePeriodSeconds"),
        "schedulingGates",
    ),
}
_SCHEDULING = ("nodeSelector", "affinity", "tolerations", "schedulingGates")
_MAX_DATA = 1024 * 1024


def built_in_problems(kind: str, new: Json, old: Json | None) -> Iterator[Problem]:
    spec = new.get("spec", {})
    match kind:
        case "ConfigMap" | "Secret":
            yield from _data_problems(kind, new, old)
        case "Pod":
            yield from _pod_problems("spec", spec)
        case "Job":
            yield from _template_problems(spec, ("OnFailure", "Never"))
            yield from _job_problems(spec, old)
        case "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet":
            yield from _template_problems(spec, ("Always",))
            yield from _selector_problems(spec)
        case "Service":
            yield from _service_problems(spec, old)
        case "PersistentVolumeClaim":
            if not spec.get("accessModes"):
                yield required("spec.accessModes")
            if not dig(spec, "resources.requests.storage"):
                yield required("spec.resources[storage]")
        case "CustomResourceDefinition":
            yield from _definition_problems(new)
    if old:
        for path in _IMMUTABLE.get(kind, ()):
            if dig(new, path) != dig(old, path):
                yield bad_value(path, dig(new, path), "field is immutable")
        if kind in _MUTABLE and _fixed_part(kind, spec) != _fixed_part(kind, old["spec"]):
            yield forbidden("spec", f"an update may change only {', '.join(_MUTABLE[kind])}")


def _fixed_part(kind: str, spec: Json) -> Json:
    fixed = without(spec, *_MUTABLE[kind])
    if kind == "Pod":
        for name in ("containers", "initContainers"):
            fixed[name] = [without(container, "image") for container in spec.get(name) or ()]
        if "nodeName" not in spec:
            return without(fixed, "nodeSelector", "affinity")
    return fixed


def _data_problems(kind: str, new: Json, old: Json | None) -> Iterator[Problem]:
    data = new.get("data", {})
    for key in data:
        if not re.fullmatch(r"[-._a-zA-Z0-9]{1,253}", key):
            yield bad_value(f"data[{key}]", key, "a key has only letters, digits, '-', '_' and '.'")
    if sum(map(len, data.values())) * (0.75 if kind == "Secret" else 1) > _MAX_DATA:
        message = f"Too long: may not be more than {_MAX_DATA} bytes"
        yield Problem("data" if kind == "Secret" else "[]", message, "FieldValueTooLong")
    if old and old.get("immutable"):
        for name in ("immutable", "data", "binaryData"):
            if new.get(name) != old.get(name):
                yield forbidden(name, "field is immutable when `immutable` is set")


def _pod_problems(path: str, spec: Json, claims: Sequence[str] = ()) -> Iterator[Problem]:
    """`claims` are the names of the volumes that a StatefulSet adds to its pods."""
    if not spec["containers"]:
        yield required(f"{path}.containers")
    volumes = [volume["name"] for volume in spec.get("volumes", ())]
    for index, name in enumerate(volumes):
        if name in volumes[:index]:
            yield refusals.duplicate(f"{path}.volumes[{index}].name", name)
    names = set()
    for group in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(group) or ()):
            here = f"{path}.{group}[{index}]"
            yield from metadata.name_problems(f"{here}.name", container["name"], metadata.LABEL)
            if container["name"] in names:
                yield refusals.duplicate(f"{here}.name", container["name"])
            names.add(container["name"])
            if not container.get("image"):
                yield required(f"{here}.image")
            for place, mount in enumerate(container.get("volumeMounts", ())):
                if mount["name"] not in (*volumes, *claims):
                    field, message = f"{here}.volumeMounts[{place}].name", "Not found"
                    yield Problem(field, f'{message}: "{mount["name"]}"', "FieldValueNotFound")
    for name in ("hostname", "subdomain"):
        if name in spec:
            yield from metadata.name_problems(f"{path}.{name}", spec[name], metadata.LABEL)


def _template_problems(spec: Json, restart_policies: Sequence[str]) -> Iterator[Problem]:
    template = spec["template"]
    labels = template["metadata"].get("labels", {})
    yield from metadata.label_problems("spec.template.labels", labels)
    claims = [dig(each, "metadata.name") for each in spec.get("volumeClaimTemplates") or ()]
    yield from _pod_problems("spec.template.spec", template["spec"], claims)
    if (policy := template["spec"]["restartPolicy"]) not in restart_policies:
        yield refusals.unsupported("spec.template.spec.restartPolicy", policy, restart_policies)
    for name in ("replicas", "parallelism", "completions", "backoffLimit"):
        if spec.get(name, 0) < 0:
            yield bad_value(f"spec.{name}", spec[name], "must be greater than or equal to 0")


def _selector_problems(spec: Json) -> Iterator[Problem]:
    labels = spec["template"]["metadata"].get("labels", {})
    try:
        selector = Selector(LabelSelector.from_dict(spec.get("selector") or {}))
    except ValueError as error:
        yield bad_value("spec.selector", spec["selector"], str(error))
        return
    if not selector:
        yield required("spec.selector")
    if not (selector and selector.matches(labels)):
        why = "`selector` does not match template `labels`"
        yield bad_value("spec.template.metadata.labels", labels, why)


def _job_problems(spec: Json, old: Json | None) -> Iterator[Problem]:
    is_indexed = spec["completionMode"] == "Indexed"
    if is_indexed and "completions" not in spec:
        yield required("spec.completions")
    if old is None:
        return
    completions = spec.get("completions")
    is_elastic = is_indexed and completions == spec["parallelism"]
    if completions != old["spec"].get("completions") and not is_elastic:
        yield bad_value("spec.completions", completions, "field is immutable")
    new_pod, old_pod = spec["template"], old["spec"]["template"]
    if old["spec"]["suspend"] and not old["status"].get("startTime"):
        new_pod, old_pod = (without(each["spec"], *_SCHEDULING) for each in (new_pod, old_pod))
    if new_pod != old_pod:
        yield bad_value("spec.template", new_pod, "field is immutable")


def _service_problems(spec: Json, old: Json | None) -> Iterator[Problem]:
    ports, address = spec.get("ports", ()), spec.get("clusterIP")
    if not ports and address != "None" and spec["type"] != "ExternalName":
        yield required("spec.ports")
    for index, port in enumerate(ports):
        if len(ports) > 1 and "name" not in port:
            yield required(f"spec.ports[{index}].name")
        if not 0 < port["port"] < 65536:
            yield bad_value(f"spec.ports[{index}].port", port["port"], "must be from 1 to 65535")
    if old and address and old["spec"].get("clusterIP", address) != address:
        yield bad_value("spec.clusterIPs[0]", address, "may not change once set")


def _definition_problems(definition: Json) -> Iterator[Problem]:
    spec, name = definition["spec"], definition["metadata"].get("name")
    if name != f"{spec['names']['plural']}.{spec['group']}":
        yield bad_value("metadata.name", name, 'must be spec.names.plural+"."+spec.group')
    if sum(version["storage"] for version in spec["versions"] or ()) != 1:
        yield bad_value("spec.versions", [], "exactly one version must be the storage version")
