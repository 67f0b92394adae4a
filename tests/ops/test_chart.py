"""trimtab's own Helm chart, against what `install` applies."""

import pytest

from hack.generate_config import CONFIG
from tests.cli.support import output_of
from tests.controller.manifests.test_shipping import comparable
from tests.helm import helm, kustomized, objects_in
from trimtab.apis import yaml_text
from trimtab.ops.installation import Installation
from trimtab.ops.settings import feature_flags

CHART = CONFIG / "chart"
SETTINGS = {
    "stock-runtimes": False,
    "trainjob-progress": True,
    "allowed-root": ["/var/data", "/teams/{namespace}"],
    "image-hub": {"sklearn": "a:1"},
    "presto-endpoint": ["http://trino:8080"],
    "hive-endpoint": ["hive://hive:10000"],
    "databricks-host": ["a.cloud.databricks.com"],
    "interconnect-resource": {"efa": "example.com/efa"},
    "gpu-node-label": {"device": "example.com/gpu"},
}


def templated(**values):
    return objects_in(helm("template", "a", CHART, "--namespace=ml-system", values=values))


def test_it_has_a_value_for_each_setting_and_passes_lint():
    [(_, values)] = yaml_text.load((CHART / "values.yaml").read_text())
    assert set(values["settings"]) == {each.name for each in feature_flags()}
    helm("lint", "--strict", CHART)


@pytest.mark.parametrize(
    ("features", "settings"),
    [((), SETTINGS), (["jobset", "trainjob"], {"trainjob-progress": None})],
)
def test_it_gives_what_install_applies(features, settings):
    given = {
        name: [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        for name, value in settings.items()
        if value is not None
    }
    installation = Installation(
        features=features, image="b:1", namespace="ml-system", settings=given
    )
    chosen = {name: name in installation.chosen for name in Installation().chosen}
    found = comparable(templated(image="b:1", features=chosen, settings=settings))
    objects = [*installation.definitions(), *installation.objects()]
    wanted = comparable({(e.kind, e.name): e.to_dict() for e in objects if e.name != "ml-system"})
    # The chart also hands on the settings of features that are off, and switches at their default.
    [ours], [theirs] = (
        each["Deployment", "trimtab"]["spec"]["template"]["spec"]["containers"]
        for each in (found, wanted)
    )
    spare = set(ours.pop("args")) ^ set(theirs.pop("args"))
    assert all(e.startswith(("--no-", *["--agent-", "--allowed-"] * bool(features))) for e in spare)
    assert found == wanted


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"features": {"trainjobs": False}}, "trainjobs"),
        ({"features": dict.fromkeys(Installation().chosen, False)}, "turn on at least one"),
        ({"settings": {"agent-bind-address": ":9001"}}, "agent-bind-address"),
    ],
)
def test_values_that_would_not_work_are_refused(values, problem):
    with pytest.raises(AssertionError, match=problem):
        templated(**values)


def test_the_command_writes_a_chart_and_a_base_with_its_options(tmp_path):
    options = ["--features=dataset", "--namespace=a", "--metrics-secure", "--replicas=3"]
    options += ["--image-pull-secret=pull", "--allowed-root=/var/data"]
    for form in ("helm", "kustomize"):
        assert output_of("manifests", f"--{form}", tmp_path / form, *options) == ""
    charted = objects_in(helm("template", "a", tmp_path / "helm", "--namespace=trimtab-system"))
    built = objects_in(kustomized(tmp_path / "overlay", tmp_path / "kustomize"))
    del built["Namespace", "trimtab-system"]
    assert comparable(charted) == comparable(built)
    agents = built["DaemonSet", "trimtab-agent"]["spec"]["template"]["spec"]
    assert (agents["imagePullSecrets"], built["Deployment", "trimtab"]["spec"]["replicas"]) == (
        [{"name": "pull"}],
        3,
    )
    assert {("Role", "trimtab-dataset"), ("ClusterRole", "trimtab-metrics-reader")} <= built.keys()
