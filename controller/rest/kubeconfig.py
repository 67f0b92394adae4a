"""Finds the cluster to talk to, as kubectl and client-go do."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trimtab.controller.errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_FLAG_FIELDS = ("insecure-skip-tls-verify", "provideClusterInfo")


@dataclass(frozen=True)
class Target:
    """One context of a kubeconfig. `cluster` and `user` are its entries, with absolute paths."""

    cluster: Mapping[str, Any]
    user: Mapping[str, Any] = field(repr=False)
    namespace: str
    # Empty for a pod's service account.
    context: str = ""
    files: Sequence[Path] = ()

    @property
    def server(self) -> str:
        server: str = self.cluster["server"]
        return server if "://" in server else f"https://{server}"


class _NoContext(ConfigError):
    """No kubeconfig exists, or none chooses a context."""


def find_target(kubeconfig: str | Path | None, context: str | None) -> Target:
    """In controller-runtime's order: the given file, KUBECONFIG, the pod, then ~/.kube/config."""
    if "KUBERNETES_SERVICE_HOST" in os.environ and not _is_named(kubeconfig, context):
        return _in_cluster()
    return _from_files(_files(kubeconfig), context)


def find_target_as_kubectl(kubeconfig: str | Path | None, context: str | None) -> Target:
    """In kubectl's order: the given file, KUBECONFIG or else ~/.kube/config, then the pod."""
    variables = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
    # Unlike `Path`, `os.path` does not raise for a folder that this user may not enter.
    has_token = os.path.isfile(SERVICE_ACCOUNT / "token")  # noqa: PTH113
    if not (has_token and all(map(os.environ.get, variables))):
        return _from_files(_files(kubeconfig), context)
    # In a pod, kubectl uses the pod's namespace for any context that names none.
    namespace = os.environ.get("POD_NAMESPACE") or _pod_namespace()
    try:
        return _from_files(_files(kubeconfig), context, namespace)
    except _NoContext:
        # Unlike in kubectl, a mistyped path must not lead a command to the hosting cluster.
        if _is_named(kubeconfig, context):
            raise
        return replace(_in_cluster(), namespace=namespace)


def _is_named(kubeconfig: str | Path | None, context: str | None) -> bool:
    return bool(kubeconfig or context or os.environ.get("KUBECONFIG"))


def _files(kubeconfig: str | Path | None) -> list[Path]:
    if kubeconfig:
        return [Path(kubeconfig).expanduser()]
    if listed := os.environ.get("KUBECONFIG"):
        paths = [Path(path) for path in listed.split(os.pathsep) if path]
        if not (existing := [path for path in paths if path.exists()]):
            raise ConfigError(f"KUBECONFIG names no file that exists: {listed}")
        return existing
    default = Path.home() / ".kube" / "config"
    if not default.exists():
        raise _NoContext(f"no kubeconfig: pass --kubeconfig, set KUBECONFIG or write {default}")
    return [default]


def _in_cluster() -> Target:
    if not (SERVICE_ACCOUNT / "token").exists():
        raise ConfigError(f"this pod has no service account token in {SERVICE_ACCOUNT}")
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    return Target(cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")}, _pod_namespace())


def _pod_namespace() -> str:
    file = SERVICE_ACCOUNT / "namespace"
    return (file.read_text().strip() if file.exists() else "") or "default"


def _from_files(paths: Sequence[Path], context: str | None, namespace: str = "default") -> Target:
    """`namespace` is used if the context names no namespace."""
    where = f"kubeconfig {', '.join(map(str, paths))}"
    named: dict[str, dict[str, dict[str, Any]]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        document = _read(path)
        # The first file to set a value wins.
        context = context or str(document.get("current-context") or "")
        for section, entries in named.items():
            for name, entry in _entries(document, section, path).items():
                entries.setdefault(name, entry)

    def look_up(section: str, name: object) -> dict[str, Any]:
        if str(name) not in named[section]:
            known = ", ".join(named[section]) or "none"
            raise ConfigError(f"{where} has no {section} {name!r} (it has: {known})")
        return named[section][str(name)]

    if not context:
        raise _NoContext(f"{where} has no current-context: choose one with --context")
    chosen = look_up("context", context)
    cluster = look_up("cluster", chosen.get("cluster", ""))
    if not isinstance(cluster.get("server"), str):
        raise ConfigError(f"{where}: cluster {chosen['cluster']!r} has no server")
    user = look_up("user", chosen["user"]) if chosen.get("user") else {}
    return Target(cluster, user, chosen.get("namespace", namespace), context, paths)


def _read(path: Path) -> dict[str, Any]:
    # Imported on use, because a pod reads no kubeconfig and so needs no YAML parser.
    import yaml

    try:
        content = path.read_bytes()
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            # JSON may be indented with tabs, and YAML may not.
            content = content.replace(b"\t", b" ")
        # This loader leaves every scalar as text, so a context may be called `no` or `007`.
        document = _typed(next(yaml.load_all(content, yaml.BaseLoader), None) or {})
    except OSError as error:
        raise ConfigError(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        # The parser's own text is not used, because it quotes a line that may hold a credential.
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}," if mark else ""
        raise ConfigError(f"kubeconfig {path}{line} is not valid YAML") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} is not a kubeconfig: it holds no mapping")
    return document


def _typed(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        absent = ("", "~", "null")
        return {name: _typed(e, name) for name, e in _merged(value).items() if e not in absent}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return value.lower() in ("true", "yes", "on") if key in _FLAG_FIELDS else value


def _merged(mapping: Any) -> dict[str, Any]:
    """Resolve YAML's `<<`. As in kubectl, the merged keys replace keys written before it."""
    if not isinstance(mapping, dict):
        raise ValueError("<< takes a mapping or a list of mappings")
    merged: dict[str, Any] = {}
    for name, item in mapping.items():
        if name != "<<":
            merged[name] = item
            continue
        for each in reversed(item) if isinstance(item, list) else [item]:
            merged |= _merged(each)
    return merged


def _entries(document: Mapping[str, Any], section: str, path: Path) -> dict[str, dict[str, Any]]:
    try:
        listed = document.get(f"{section}s", ())
        entries = {each["name"]: dict(each.get(section, {})) for each in listed}
        for entry in entries.values():
            _resolve_paths(entry, path.absolute().parent)
    except (AttributeError, KeyError, TypeError, ValueError):
        shape = f"a list of entries, each with a name and a {section}"
        raise ConfigError(f"kubeconfig {path}: {section}s must be {shape}") from None
    return entries


def _resolve_paths(entry: dict[str, Any], folder: Path) -> None:
    for name in entry.keys() & _FILE_FIELDS:
        entry[name] = str(folder / entry[name])
    # A bare command is looked up in PATH.
    if os.sep in entry.get("exec", {}).get("command", ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])
