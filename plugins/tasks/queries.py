"""`presto` and `hive`: a Job in which `trimtab query` reads its request from a ConfigMap."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from trimtab.apis.batch.v1 import Job, JobSpec, PodFailurePolicy
from trimtab.apis.core.v1 import ConfigMap, ConfigMapVolumeSource, Volume
from trimtab.apis.flyte.queries import HiveTask, PrestoQuery
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import Plan, TaskPlugin
from trimtab.plugins.tasks.pods import repurpose
from trimtab.runtimes.containers import mount
from trimtab.runtimes.security import restricted

REQUEST_VERSION = 1
# The exit code for a server that could not be reached, and so was sent nothing: EX_TEMPFAIL.
UNREACHABLE = 75
_DIRECTORY, _FILE = "/etc/trimtab-query", "request.json"


def _check_presto(query: PrestoQuery, attempt: Attempt) -> Iterator[str]:
    endpoints, advice = attempt.settings.presto, attempt.settings.needs("presto")
    return _served("routingGroup", query.routing_group, endpoints, advice)


def _check_hive(task: HiveTask, attempt: Attempt) -> Iterator[str]:
    endpoints, advice = attempt.settings.hive, attempt.settings.needs("hive")
    return _served("clusterLabel", task.cluster_label, endpoints, advice)


def _served(field: str, name: str, endpoints: Mapping[str, str], advice: str) -> Iterator[str]:
    if not endpoints:
        yield f"spec.custom.{field}: the manager has no endpoint; {advice}"
    elif not {name, ""} & set(endpoints):
        yield f"spec.custom.{field}: must be one of {', '.join(sorted(endpoints))}"


def _presto(query: PrestoQuery, attempt: Attempt) -> Plan:
    fields = {
        "routingGroup": query.routing_group,
        "catalog": query.catalog,
        "schema": query.schema_name,
        "statement": query.statement,
    }
    request = {name: attempt.expand(text, f"spec.custom.{name}") for name, text in fields.items()}
    # A group with no endpoint of its own is for a gateway to route.
    endpoints = attempt.settings.presto
    return _job(attempt, "presto", endpoints.get(query.routing_group) or endpoints[""], request)


def _hive(task: HiveTask, attempt: Attempt) -> Plan:
    endpoints, collection = attempt.settings.hive, task.query_collection
    if task.cluster_label not in endpoints:
        attempt.warnings.append("spec.custom.clusterLabel: has no endpoint, so the default is used")
    queries = collection.queries if collection else []
    if task.query and queries:
        attempt.warnings.append("spec.custom.queryCollection: not run, as there is a query")
    listed = [
        {
            "query": attempt.expand(each.query, "spec.custom.query"),
            "timeoutSec": each.timeout_sec,
            "retryCount": each.retry_count,
        }
        for each in ([task.query] if task.query else queries)
    ]
    endpoint = endpoints.get(task.cluster_label) or endpoints[""]
    return _job(attempt, "hive", endpoint, {"queries": listed, "tags": task.tags})


def _job(attempt: Attempt, engine: str, endpoint: str, request: Mapping[str, Any]) -> Plan:
    user = attempt.task.namespace or "default"
    head = {"version": REQUEST_VERSION, "engine": engine, "endpoint": endpoint, "user": user}
    text = json.dumps(head | dict(request), ensure_ascii=False)
    pod = attempt.pod("query")
    main = repurpose(pod, "query", ["trimtab", "query", f"{_DIRECTORY}/{_FILE}"])
    main.image = attempt.settings.image
    main.security_context = restricted(pod.spec.security_context, main.security_context)
    volume = Volume(name="trimtab-query", config_map=ConfigMapVolumeSource(name=attempt.name))
    mount(pod.spec, main, volume, _DIRECTORY, read_only=True)
    # The rule only serves to give an unreachable server a failure reason of its own.
    codes = {"containerName": main.name, "operator": "In", "values": [UNREACHABLE]}
    policy = PodFailurePolicy.from_dict({"rules": [{"action": "FailJob", "onExitCodes": codes}]})
    spec = JobSpec(template=pod, backoff_limit=0, pod_failure_policy=policy)
    config = ConfigMap(metadata=attempt.metadata(), data={_FILE: text}, immutable=True)
    return Plan(Job(metadata=attempt.metadata(), spec=spec), components=[config])


presto = TaskPlugin(PrestoQuery, _presto, _check_presto)
hive = TaskPlugin(HiveTask, _hive, _check_hive)
