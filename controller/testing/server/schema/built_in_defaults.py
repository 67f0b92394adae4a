"""The defaults of the built-in kinds that controllers commonly make, by Go struct."""

import base64
import copy

from trimtab.controller.testing.server.documents import Json

_FILE_MODE = {"defaultMode": 0o644}
_ROLLOUT = {"replicas": 1, "revisionHistoryLimit": 10}
_CONSTANTS: dict[str, Json] = {
    "Container": {
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    },
    "PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    "Probe": {
        "timeoutSeconds": 1,
        "periodSeconds": 10,
        "successThreshold": 1,
        "failureThreshold": 3,
    },
    "HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "ObjectFieldSelector": {"apiVersion": "v1"},
    "ConfigMapVolumeSource": _FILE_MODE,
    "SecretVolumeSource": _FILE_MODE,
    "DownwardAPIVolumeSource": _FILE_MODE,
    "ProjectedVolumeSource": _FILE_MODE,
    "HostPathVolumeSource": {"type": ""},
    "Secret": {"type": "Opaque"},
    "ServiceSpec": {"type": "ClusterIP", "sessionAffinity": "None"},
    "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "PersistentVolumeClaimStatus": {"phase": "Pending"},
    "NamespaceStatus": {"phase": "Active"},
    "DeploymentSpec": _ROLLOUT | {"progressDeadlineSeconds": 600},
    "DeploymentStrategy": {"type": "RollingUpdate"},
    "ReplicaSetSpec": {"replicas": 1},
    "DaemonSetSpec": {"revisionHistoryLimit": 10},
    "StatefulSetSpec": _ROLLOUT
    | {
        "podManagementPolicy": "OrderedReady",
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
    },
    "StatefulSetStatus": {"availableReplicas": 0},
    "CronJobSpec": {
        "concurrencyPolicy": "Allow",
        "suspend": False,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 1,
    },
    "CustomResourceDefinitionSpec": {"conversion": {"strategy": "None"}},
}


def fill_defaults(struct: str, value: Json) -> None:
    """Add the defaults of `struct` to `value`, whose nested structs have theirs already."""
    _fill(value, _CONSTANTS.get(struct, {}))
    match struct:
        case "Container":
            image = value.get("image", "")
            tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
            floats = tag == "latest" or (image and not tag and "@" not in image)
            value.setdefault("imagePullPolicy", "Always" if floats else "IfNotPresent")
        case "Volume" if value.keys() == {"name"}:
            value["emptyDir"] = {}
        case "Pod":
            _pod(value["spec"])
        case "Secret" if "stringData" in value:
            texts = value.pop("stringData").items()
            encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts}
            value["data"] = value.get("data", {}) | encoded
        case "ServicePort":
            value["targetPort"] = value.get("targetPort") or value["port"]
        case "ServiceSpec" if value["type"] != "ExternalName":
            value.setdefault("internalTrafficPolicy", "Cluster")
            if value["type"] != "ClusterIP":
                value.setdefault("externalTrafficPolicy", "Cluster")
        case "Namespace" if name := value["metadata"].get("name"):
            value["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = name
        case "DeploymentStrategy" if value["type"] == "RollingUpdate":
            limits = value.setdefault("rollingUpdate", {})
            _fill(limits, {"maxSurge": "25%", "maxUnavailable": "25%"})
        case "StatefulSetUpdateStrategy" if "type" not in value:
            _fill(value, {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}})
        case "StatefulSetSpec":
            for claim in value.get("volumeClaimTemplates", ()):
                claim.update(apiVersion="v1", kind="PersistentVolumeClaim")
        case "Job":
            _job(value)
        case "RoleRef":
            value["apiGroup"] = value["apiGroup"] or "rbac.authorization.k8s.io"
        case "Subject" if value["kind"] in ("User", "Group"):
            value.setdefault("apiGroup", "rbac.authorization.k8s.io")
        case "CustomResourceDefinitionNames" if kind := value["kind"]:
            _fill(value, {"singular": kind.lower(), "listKind": f"{kind}List"})


def _fill(value: Json, defaults: Json) -> None:
    for name, default in defaults.items():
        if name not in value:
            value[name] = copy.deepcopy(default)


def _pod(spec: Json) -> None:
    spec.setdefault("enableServiceLinks", True)
    for container in [*(spec["containers"] or ()), *spec.get("initContainers", ())]:
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})


def _job(job: Json) -> None:
    spec = job["spec"]
    if "parallelism" not in spec:
        spec.setdefault("completions", 1)
    replaced = "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed"
    defaults = {
        "parallelism": 1,
        "backoffLimit": 2**31 - 1 if "backoffLimitPerIndex" in spec else 6,
        "completionMode": "NonIndexed",
        "suspend": False,
        "manualSelector": False,
        "podReplacementPolicy": replaced,
    }
    _fill(spec, defaults)
    if labels := spec["template"]["metadata"].get("labels"):
        job["metadata"].setdefault("labels", dict(labels))
