"""Where a Trial's metrics are read. Files and pushed reports go to a sidecar, which logs them."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal

from trimtab.apis import Schema
from trimtab.apis.core.v1 import PodSecurityContext, SecurityContext
from trimtab.apis.katib.v1beta1 import FileSystemPath, MetricsCollector, MetricsSource
from trimtab.apis.scalars import literal
from trimtab.plugins.metrics.lines import JsonLines, TextLines
from trimtab.runtimes.security import restricted

# Katib's clients look for a log under this name.
SIDECAR = "metrics-logger-and-collector"
# The sidecar creates this file once it can no longer miss the signal to finish.
READY_FILE = "/tmp/collecting"
# With the Push collector, it creates this file once it takes reports.
LISTENING_FILE = "/tmp/listening"
# Katib's SDK reports to this host and port. In a Trial's pod, the name leads to the sidecar.
_DB_MANAGER, _LOOPBACK, _DB_PORT = "katib-db-manager.kubeflow", "127.0.0.1", 6789
_PLACES = {
    "File": ("/var/log/katib/metrics.log", "File"),
    "TensorFlowEvent": ("/var/log/katib/tfevent/", "Directory"),
}
_KINDS = ("StdOut", *_PLACES, "Push")
_VOLUME = "metrics-volume"
_REFERENCE = re.compile(r"\$\(([^)]+)\)")
_RESOURCES = {
    "requests": {"cpu": "50m", "memory": "64Mi"},
    "limits": {"cpu": "500m", "memory": "256Mi"},
}


class Source(Schema):
    """What `trimtab collect` is given, as JSON."""

    version: Literal[1]
    format: Literal["TEXT", "JSON", "TensorFlowEvent", "Push"]
    names: list[str]
    path: str | None = None
    """None for standard output. For `Push`, the address on which the sidecar listens."""
    filters: list[str] = []

    def lines(self) -> TextLines | JsonLines:
        if self.format == "TEXT":
            return TextLines(self.names, self.filters)
        return JsonLines(self.names)


def source_of(spec: MetricsCollector | None, names: list[str]) -> Source:
    kind, place, filters = _parts(spec)
    if kind == "Push":
        return Source(version=1, format="Push", names=names, path=f"{_LOOPBACK}:{_DB_PORT}")
    path = (place.path or _PLACES[kind][0]) if kind in _PLACES else None
    format = kind if kind == "TensorFlowEvent" else place.format or "TEXT"
    fields = {"version": 1, "format": format, "names": names, "path": path, "filters": filters}
    return Source.from_dict(fields)


def problems(spec: MetricsCollector | None, field: str) -> Iterator[str]:
    (kind, place, filters), where = _parts(spec), f"{field}.source.fileSystemPath"
    if kind not in _KINDS:
        yield f"{field}.collector.kind: trimtab lacks {kind!r}; it has {', '.join(_KINDS)}"
        return
    if kind in _PLACES:
        path = PurePosixPath(place.path or _PLACES[kind][0])
        depth = len(path.parts) - (kind == "File")
        if not path.is_absolute() or depth < 2 or ".." in path.parts:
            yield f"{where}.path: must be absolute, and in a directory below /"
        if place.kind not in (None, "", _PLACES[kind][1]):
            yield f"{where}.kind: must be {_PLACES[kind][1]} for a {kind} collector"
    if place.format not in (None, "", "TEXT", "JSON"):
        yield f"{where}.format: trimtab lacks {place.format!r}; it has TEXT, JSON"
    try:
        if kind not in ("TensorFlowEvent", "Push") and place.format != "JSON":
            TextLines([], filters)
        elif filters:
            raise ValueError("only text has filters")
    except ValueError as error:
        yield f"{field}.source.filter.metricsFormat: {error}" if filters else f"{field}: {error}"


def _parts(spec: MetricsCollector | None) -> tuple[str, FileSystemPath, list[str]]:
    spec = spec or MetricsCollector()
    source, kind = spec.source or MetricsSource(), spec.collector.kind if spec.collector else None
    filters = source.filter.metrics_format if source.filter else []
    return kind or "StdOut", source.file_system_path or FileSystemPath(), filters


def add_sidecar(pod: dict[str, Any], main: dict[str, Any], source: Source, image: str) -> None:
    """Add the collector to a pod's wire form. Kubernetes stops it after the main containers."""
    if source.format == "Push":
        alias = {"ip": _LOOPBACK, "hostnames": [_DB_MANAGER]}
        pod["hostAliases"] = [*(pod.get("hostAliases") or ()), alias]
        ready, own = LISTENING_FILE, {}
    else:
        ready, own = READY_FILE, _share_directory(pod, main, source)
    started = {"exec": {"command": ["test", "-e", ready]}}
    patience = {"periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 300}
    sidecar = {
        "name": SIDECAR,
        "image": image,
        "command": ["trimtab", "collect", literal(json.dumps(source.to_dict()))],
        "restartPolicy": "Always",
        "startupProbe": started | patience,
        "resources": _RESOURCES,
        "securityContext": _security(pod, main),
        **own,
    }
    pod["initContainers"] = [*(pod.get("initContainers") or ()), sidecar]


def _share_directory(pod: dict[str, Any], main: dict[str, Any], source: Source) -> dict[str, Any]:
    """Put the files on a volume, and return the fields with which the sidecar mounts it."""
    path = PurePosixPath(source.path or "")
    directory = path if source.format == "TensorFlowEvent" else path.parent
    mounts = main["volumeMounts"] = main.get("volumeMounts") or []
    covering = [each for each in mounts if directory.is_relative_to(each.get("mountPath", "?"))]
    if not covering:
        pod["volumes"] = [*(pod.get("volumes") or ()), {"name": _VOLUME, "emptyDir": {}}]
        covering = [{"name": _VOLUME, "mountPath": str(directory)}]
        mounts += covering
    mount = max(covering, key=lambda each: len(each["mountPath"]))
    return {"volumeMounts": [mount], **_variables_for(mount.get("subPathExpr") or "", main)}


def _variables_for(expression: str, main: dict[str, Any]) -> dict[str, Any]:
    """Only those of `main` that `expression` needs. One such as PYTHONPATH could break trimtab."""
    needed, env = set(_REFERENCE.findall(expression)), list[dict[str, Any]]()
    for variable in reversed(main.get("env") or []):
        if variable.get("name") in needed:
            needed.remove(variable["name"])
            needed.update(_REFERENCE.findall(variable.get("value") or ""))
            env.insert(0, variable)
    given = {"env": env, "envFrom": needed and main.get("envFrom")}
    return {field: value for field, value in given.items() if value}


def _security(pod: dict[str, Any], main: dict[str, Any]) -> dict[str, Any]:
    """The sidecar runs as the user that `main` names, so that it can read what `main` writes."""
    shared = PodSecurityContext.from_dict(pod.get("securityContext") or {})
    security = restricted(shared, SecurityContext.from_dict(main.get("securityContext") or {}))
    # The sidecar has to write READY_FILE.
    security.read_only_root_filesystem = False
    return security.to_dict()
