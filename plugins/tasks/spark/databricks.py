"""A Spark task as a run of Databricks' Jobs API."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from trimtab.apis.flyte.spark import SparkTask
from trimtab.controller.errors import ConfigError
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import Plan, Submission
from trimtab.plugins.tasks.settings import workspace
from trimtab.plugins.tasks.spark.roles import application_type, hadoop_conf, own_conf

DEFAULT_SECRET, SECRET_KEY = "databricks-token", "token"
_CONF = "spec.custom.databricksConf"


def secret_name(task: SparkTask) -> str:
    return task.secrets.get("databricks_token") or DEFAULT_SECRET


def check(task: SparkTask, attempt: Attempt) -> Iterator[str]:
    conf, allowed = task.databricks_conf or {}, attempt.settings.databricks
    if not allowed:
        advice = attempt.settings.needs("databricks")
        yield f"spec.custom.databricksInstance: the manager allows none; {advice}"
    elif _host(task, attempt) is None:
        yield f"spec.custom.databricksInstance: the manager allows only {', '.join(allowed)}"
    if not {"existing_cluster_id", "new_cluster", "tasks"} & set(conf):
        yield f"{_CONF}: needs existing_cluster_id, new_cluster or tasks"
    if not isinstance(conf.get("new_cluster", {}), dict):
        yield f"{_CONF}.new_cluster: must be an object"
    if conf and not _says_what_to_run(conf):
        if application_type(task) == "R":
            yield "spec.custom.applicationType: Databricks runs R only in a notebook_task"
        elif application_type(task) != "PYTHON" and not task.main_class:
            field = "mainClass" if task.main_application_file else "mainApplicationFile"
            yield f"spec.custom.{field}: Field required"


def build(task: SparkTask, attempt: Attempt) -> Plan:
    body, host = copy.deepcopy(task.databricks_conf or {}), _host(task, attempt)
    assert host
    if task.databricks_token:
        problem = "all who can read this Task can use it; prefer a Secret"
        attempt.warnings.append(f"spec.custom.databricksToken: {problem}")
    conf = hadoop_conf(task) | own_conf(task)
    if "new_cluster" in body:
        image = attempt.primary.image
        defaults = {"docker_image": image and {"url": image}, "spark_conf": conf}
        body["new_cluster"] = {k: v for k, v in defaults.items() if v} | body["new_cluster"]
    if conf and body.get("new_cluster", {}).get("spark_conf") != conf:
        attempt.warnings.append("spec.custom.sparkConf: ignored, as the cluster has its own")
    if task.driver_pod or task.executor_pod:
        problem = "it and executorPod mean nothing to Databricks"
        attempt.warnings.append(f"spec.custom.driverPod: {problem}")
    if not _says_what_to_run(body):
        _add_application(body, task, attempt.arguments())
    body.setdefault("run_name", f"{attempt.task.namespace or 'default'}/{attempt.name}")
    if timeout := attempt.task.spec.timeout_seconds:
        # Databricks gets the timeout too, so that the run ends even while no manager can cancel it.
        body.setdefault("timeout_seconds", timeout)
    body["idempotency_token"] = f"{attempt.task.metadata.uid or attempt.name}-{attempt.number}"
    return Plan(Submission(host, body))


def _host(task: SparkTask, attempt: Attempt) -> str | None:
    """The workspace's URL. It always comes from the settings, never from the Task's own text."""
    allowed = attempt.settings.databricks
    if not task.databricks_instance:
        return next(iter(allowed), None)
    with suppress(ConfigError):
        wanted = workspace(task.databricks_instance).partition("://")[2]
        return next((each for each in allowed if each.partition("://")[2] == wanted), None)
    return None


def _says_what_to_run(conf: dict[str, Any]) -> bool:
    return any(key == "tasks" or key.endswith("_task") for key in conf)


def _add_application(body: dict[str, Any], task: SparkTask, arguments: list[str]) -> None:
    file = task.main_application_file
    file = file.replace("local://", "file://", 1) if file.startswith("local://") else file
    if application_type(task) == "PYTHON":
        body["spark_python_task"] = {"python_file": file, "parameters": arguments}
        return
    body["spark_jar_task"] = {"main_class_name": task.main_class, "parameters": arguments}
    if file and isinstance(libraries := body.setdefault("libraries", []), list):
        libraries.append({"jar": file})
