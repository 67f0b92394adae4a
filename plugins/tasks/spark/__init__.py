"""`spark` and `databricks`: one Spark application."""

from collections.abc import Iterator

from trimtab.apis.flyte.spark import SparkTask
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import PRIMARY, Plan, TaskPlugin, needs_a_container
from trimtab.plugins.tasks.spark import application, databricks, roles, standalone


def _is_for_databricks(task: SparkTask, attempt: Attempt) -> bool:
    return attempt.task.spec.type == "databricks" or bool(task.databricks_conf)


def _check(task: SparkTask, attempt: Attempt) -> Iterator[str]:
    if _is_for_databricks(task, attempt):
        yield from databricks.check(task, attempt)
    else:
        yield from needs_a_container(task, attempt)
        yield from roles.problems(task)


def _build(task: SparkTask, attempt: Attempt) -> Plan:
    if attempt.primary.command:
        attempt.warnings.append(f"{PRIMARY}.command: not run; the application gets only the args")
    if _is_for_databricks(task, attempt):
        return databricks.build(task, attempt)
    build = application.application if "spark" in attempt.operators else standalone.jobset
    return Plan(build(task, attempt))


plugin = TaskPlugin(SparkTask, _build, _check)
