"""Writes a new operator project."""

import json
import re
from importlib import metadata, resources
from pathlib import Path
from string import Template

from trimtab.apis import Resource
from trimtab.apis.kinds import BUILT_IN_VERSIONS, built_in_kinds
from trimtab.controller import ConfigError

# Each template, and the file that it becomes.
_FILES = {
    "README.md": "README.md",
    "pyproject.toml": "pyproject.toml",
    "Dockerfile": "Dockerfile",
    "gitignore": ".gitignore",
    "init.py": "$package/__init__.py",
    "main.py": "$package/__main__.py",
    "api.py": "$package/api.py",
    "controller.py": "$package/controller.py",
    "test_controller.py": "tests/test_controller.py",
}
# A kind must be short enough for `<kind>-operator-system` to be a namespace.
_KIND = re.compile("[A-Z][A-Za-z0-9]{0,46}")
_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_GROUP = re.compile(rf"{_LABEL}(\.{_LABEL})+")
# A kind may not be named as something that the templates import, or as a keyword of Python.
_TAKEN = re.compile(
    "Column|Condition|Context|Controller|FakeCluster|Field|Invalid|Manager|ObjectMeta|Resource"
    "|Schema|True|False|None"
)


def write_project(directory: Path, *, kind: str, group: str) -> list[Path]:
    """Return the files written. If any of the files exists already, nothing is written."""
    values = _values(kind, group)
    files = {
        directory / Template(name).substitute(values): _template(source).substitute(values)
        for source, name in _FILES.items()
    }
    try:
        if existing := [str(file) for file in files if file.exists() or file.is_symlink()]:
            raise ConfigError(f"nothing was written, as it would replace {', '.join(existing)}")
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename}: {error.strerror}") from None
    return list(files)


def _template(name: str) -> Template:
    return Template(resources.files(__name__).joinpath(f"{name}.template").read_text("utf-8"))


def _values(kind: str, group: str) -> dict[str, str]:
    if not _KIND.fullmatch(kind):
        raise ConfigError(f"{kind!r} is no kind: use up to 47 letters and digits, as in CronTab")
    if _TAKEN.fullmatch(kind) or any(kind in built_in_kinds(each) for each in BUILT_IN_VERSIONS):
        raise ConfigError(f"the name {kind} is taken: choose another kind, such as My{kind}")
    if not _GROUP.fullmatch(group) or len(group) > 190:
        raise ConfigError(f"{group!r} is no API group: use a domain of yours, as in example.com")
    if f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        raise ConfigError(f"the API group {group} belongs to Kubernetes: use a domain of yours")

    class Model(Resource, group=group, version="v1alpha1", kind=kind): ...

    return {
        "Kind": kind,
        "group": group,
        "plural": Model.resource_type.plural,
        "project": f"{kind.lower()}-operator",
        "package": f"{kind.lower()}_operator",
        "source": json.dumps(_source(), ensure_ascii=False)[1:-1],
    }


def _source() -> str:
    """What follows `trimtab` in a requirement, so that pip finds it where this copy came from."""
    distribution = metadata.distribution("trimtab")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if checkout := origin.get("vcs_info"):
        return f" @ {checkout['vcs']}+{origin['url']}@{checkout['commit_id']}"
    return f" @ {origin['url']}" if origin else f">={distribution.version}"
