"""`ray`: a job on a Ray cluster of its own."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from trimtab.apis import yaml_text
from trimtab.apis.flyte.ray import RayCluster, RayTask
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import PRIMARY, Plan, TaskPlugin, needs_a_container
from trimtab.plugins.tasks.ray import groups, kuberay, standalone
from trimtab.runtimes.sizes import ONE_OBJECT


def _runtime_env(task: RayTask) -> dict[str, Any]:
    """Raises `ValueError`, which starts with the field's name."""
    field = "runtimeEnvYaml" if task.runtime_env_yaml.strip() else "runtimeEnv"
    try:
        if field == "runtimeEnvYaml":
            documents = yaml_text.load(task.runtime_env_yaml, most_mib=ONE_OBJECT.mib)
            value = next((each for _, each in documents), None)
        else:
            value = json.loads(base64.b64decode(task.runtime_env) or "null")
    except yaml_text.YamlError as error:
        raise ValueError(f"{field}: {error}") from None
    except (ValueError, RecursionError):
        raise ValueError(f"{field}: must be JSON in base64") from None
    if not isinstance(value, dict | None):
        raise ValueError(f"{field}: must hold a mapping")
    return value or {}


def _check(task: RayTask, attempt: Attempt) -> Iterator[str]:
    yield from needs_a_container(task, attempt)
    if attempt.primary.image and not (attempt.primary.command or attempt.primary.args):
        yield f"{PRIMARY}.command: it or args is required, as Ray's entrypoint"
    yield from groups.problems(task.ray_cluster or RayCluster())
    try:
        _runtime_env(task)
    except ValueError as error:
        yield f"spec.custom.{error}"


def _build(task: RayTask, attempt: Attempt) -> Plan:
    build = kuberay.ray_job if "ray" in attempt.operators else standalone.jobset
    return Plan(build(task, _runtime_env(task), attempt))


plugin = TaskPlugin(RayTask, _build, _check)
