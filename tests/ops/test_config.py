"""The kustomize tree. tests/ops/test_deployed.py applies it."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from hack.generate_config import CONFIG, generated, is_generated
from trimtab.controller.controlplane.binaries import binary
from trimtab.ops.installation import Installation

EDGE = ["dataset", "federated", "incremental", "joint-inference", "lifelong"]


def built(directory):
    text = subprocess.check_output([binary("kubectl"), "kustomize", directory])
    # To PyYAML, a bare = is no text.
    return list(yaml.load_all(text.replace(b"- =\n", b"- '='\n"), yaml.CSafeLoader))


def comparable(objects):
    """Without the CRDs' schemas, and the orders that do not matter."""
    found = {}
    for each in objects:
        if each["kind"] == "Deployment":
            each["spec"]["template"]["spec"]["containers"][0]["args"].sort()
        if "webhooks" in each and not each["webhooks"]:
            continue
        each.get("webhooks", []).sort(key=lambda hook: hook["name"])
        key = (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"])
        found[key] = each["kind"] in ("CustomResourceDefinition", "Namespace") or each
    return found


def test_the_generated_files_are_up_to_date():
    stored = {str(each.relative_to(CONFIG)): each for each in CONFIG.rglob("*.*")}
    texts = {name: file.read_text() for name, file in stored.items()}
    marked = {name for name, text in texts.items() if is_generated(text)}
    wanted = generated()
    stale = [name for name in marked | set(wanted) if texts.get(name) != wanted.get(name)]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize(
    ("directory", "options"),
    [
        ("default", {}),
        ("overlays/training", {"features": ["trainjob", "jobset", "kubeflow-jobs"]}),
        ("overlays/one-namespace", {"serves": ["ml"]}),
    ],
)
def test_kustomize_builds_what_install_applies(directory, options):
    installation = Installation(**options)
    names = {k.resource_type.crd_name for f in installation.chosen.values() for k in f.kinds}
    crds = [{"kind": "CustomResourceDefinition", "metadata": {"name": name}} for name in names]
    wanted = [*crds, *(each.to_dict() for each in installation.objects())]
    assert comparable(built(CONFIG / directory)) == comparable(wanted)


def test_an_overlay_changes_the_image_everywhere(tmp_path):
    images = [{"name": "trimtab", "newName": "example.com/ours", "newTag": "2"}]
    edge = str(Path("../" * len(tmp_path.parts)) / (CONFIG / "overlays/edge").relative_to("/"))
    (tmp_path / "kustomization.yaml").write_text(
        json.dumps({"resources": [edge], "images": images})
    )
    text = json.dumps(objects := built(tmp_path))
    assert (text.count("example.com/ours:2"), text.count("trimtab:latest")) == (3, 0)
    [manager] = [each for each in objects if each["kind"] == "Deployment"]
    flags = manager["spec"]["template"]["spec"]["containers"][0]["args"]
    assert [each[11:] for each in flags if each.startswith("--features=")] == EDGE


def test_no_role_has_more_than_it_needs():
    roles = [each for each in Installation().objects() if each.kind.endswith("Role")]
    rules = [(role.name, rule) for role in roles for rule in role.rules]
    for name, rule in rules:
        assert "*" not in (*rule.verbs, *rule.resources, *rule.api_groups), name
        assert not {"serviceaccounts", "pods/exec", "roles", "nodes"} & set(rule.resources), name
        # The edge features ask by a dry run what a namespace's pods may mount.
        dry_run = {"create"} if name.removeprefix("trimtab-") in EDGE else set()
        on_pods = {"get", "list", "watch"} | dry_run
        assert "pods" not in rule.resources or set(rule.verbs) <= on_pods, name
    assert all("secrets" not in rule.resources for name, rule in rules if name == "trimtab-jobset")


def test_the_service_monitor_finds_the_metrics():
    monitor, dashboard = sorted(built(CONFIG / "monitoring"), key=lambda e: e["kind"], reverse=True)
    [endpoint], labels = monitor["spec"]["endpoints"], monitor["spec"]["selector"]["matchLabels"]
    [service] = [
        each
        for each in Installation(features=["jobset"]).objects()
        if each.kind == "Service" and each.spec.ports[0].name == endpoint["port"]
    ]
    assert labels.items() <= service.metadata.labels.items()
    assert f'job=\\"{service.name}\\"' in dashboard["data"]["dashboard.json"]
