"""The part of the Prometheus operator's PrometheusRule that the operator writes.

`trimtab models --from-cluster prometheusrules.monitoring.coreos.com` writes the whole model.
"""

from trimtab.apis import Resource, Schema


class Alert(Schema):
    alert: str
    expr: str
    labels: dict[str, str] = {}


class Group(Schema):
    name: str
    rules: list[Alert] = []


class PrometheusRuleSpec(Schema):
    groups: list[Group] = []


class PrometheusRule(Resource, group="monitoring.coreos.com", version="v1", external=True):
    spec: PrometheusRuleSpec
