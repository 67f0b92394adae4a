"""The Grafana dashboard of the manager."""

from typing import Any

_OURS = 'job="trimtab-metrics"'
_SOURCE = {"type": "prometheus", "uid": "${source}"}


def _rate(metric: str, by: str) -> str:
    return f"sum by ({by}) (rate({metric}{{{_OURS}}}[$__rate_interval]))"


def _p99(histogram: str, by: str) -> str:
    return f"histogram_quantile(0.99, {_rate(f'{histogram}_bucket', f'le, {by}')})"


def _sum(metric: str, by: str) -> str:
    return f"sum by ({by}) ({metric}{{{_OURS}}})"


# The title, how the metric is summed up, the metric, the label that splits it, and the unit.
PANELS = [
    ("Leader", _sum, "leader_election_master_status", "pod", "none"),
    ("Features that stand aside", _sum, "trimtab_feature_standing_aside", "feature", "none"),
    ("Reconciles", _rate, "controller_runtime_reconcile_total", "controller", "ops"),
    ("Failed reconciles", _rate, "controller_runtime_reconcile_errors_total", "controller", "ops"),
    ("Reconcile time, p99", _p99, "controller_runtime_reconcile_time_seconds", "controller", "s"),
    ("Queue depth", _sum, "workqueue_depth", "controller", "none"),
    ("Wait in the queue, p99", _p99, "workqueue_queue_duration_seconds", "controller", "s"),
    ("API requests", _rate, "rest_client_requests_total", "code", "reqps"),
    ("Webhook time, p99", _p99, "controller_runtime_webhook_latency_seconds", "webhook", "s"),
    ("CPU", _rate, "process_cpu_seconds_total", "pod", "none"),
    ("Memory", _sum, "process_resident_memory_bytes", "pod", "bytes"),
]


def dashboard() -> dict[str, Any]:
    panels = [
        {
            "id": number + 1,
            "type": "timeseries",
            "title": title,
            "datasource": _SOURCE,
            "gridPos": {"x": number % 2 * 12, "y": number // 2 * 8, "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit}},
            "targets": [{"refId": "A", "expr": query(metric, by), "legendFormat": f"{{{{{by}}}}}"}],
        }
        for number, (title, query, metric, by, unit) in enumerate(PANELS)
    ]
    return {
        "uid": "trimtab",
        "title": "trimtab",
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": [{"name": "source", "type": "datasource", "query": "prometheus"}]},
        "panels": panels,
    }
