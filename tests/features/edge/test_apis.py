import json
import re
from collections import Counter

import pytest

from tests.features.edge import objects
from tests.upstream import upstream_files
from trimtab.apis import Unstructured, crd, yaml_text
from trimtab.apis.edge.v1alpha1 import StageCondition
from trimtab.apis.sedna.v1alpha1 import IncrementalLearningJob
from trimtab.controller import Invalid, TerminalError
from trimtab.controller.documents import read_documents
from trimtab.features import Rendering
from trimtab.features.edge.groups import GROUPS, group_of
from trimtab.features.registry import load_features


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"trainSpec": {"trigger": {"condition": {"operator": "=>"}}}}, 'Unsupported value: "=>"'),
        ({"trainSpec": {"trigger": {"timer": {"start": "25:00", "end": "2:00"}}}}, "timer.start"),
        ({"trainSpec": {"trigger": {"timer": {"start": "2:00", "end": 4}}}}, "timer.end"),
        ({"deploySpec": {"trigger": {"condition": {"metric": "p[-1]"}}}}, "condition.metric"),
        ({"dataset": {"trainProb": 1}}, "trainProb"),
        ({"evalSpec": {"template": None}}, "set template or workerSpec"),
        (
            {"evalSpec": {"workerSpec": objects.script()["workerSpec"]}},
            "set template or workerSpec",
        ),
    ],
)
async def test_the_server_refuses_a_wrong_job(client, changes, problem):
    wrong = objects.merge_patch(objects.incremental().to_dict(), {"spec": changes})
    with pytest.raises(Invalid, match=problem):
        await client.create(Unstructured.from_dict(wrong))


async def test_template_metadata_and_pyyamls_times_are_stored(client):
    trigger = {"timer": {"start": "02:00", "end": 1440}}
    train = {"template": {"metadata": {"labels": {"a": "b"}}}, "trigger": trigger}
    stored = (await client.create(objects.incremental(trainSpec=train))).spec.train_spec
    assert (stored.template.metadata.labels, stored.trigger.timer.end) == ({"a": "b"}, 1440)


def test_the_largest_definition_fits_kubectl_apply():
    assert len(json.dumps(crd(IncrementalLearningJob).to_dict(), separators=(",", ":"))) < 2**18


def test_kubectl_shows_stage_and_round(control_plane, client):
    job = yaml_text.dump([objects.incremental().to_dict()])
    control_plane.kubectl("apply", "-n", client.namespace, "-f", "-", stdin=job)
    header = control_plane.kubectl("get", "il", "-n", client.namespace).split()
    assert header[:4] == ["NAME", "ROUND", "STAGE", "STATE"]


def test_a_conditions_data_is_typed():
    text = """{"input": {"model": {"url": "/a"}, "models": [{"url": "/b"}], "dataURL": "/d"},
               "output": {"models": [{"url": "/c", "classes": null, "metrics": {"p": [1]}}]}}"""
    data = StageCondition(type="Completed", data=text).stage_data
    assert (data.input_model_urls, data.output_model_urls) == (["/a"], ["/c"])
    condition = StageCondition.new("Eval", "Ready", data=data)
    assert (condition.status, condition.stage_data.input.data_url) == ("True", "/d")
    assert StageCondition.new("Train", "Waiting").stage_data.input_model_urls == []
    assert not objects.incremental().is_finished and not objects.federated().is_finished


@pytest.mark.parametrize("group", [each.name for each in GROUPS])
def test_upstreams_manifests_apply_unchanged_in_either_group(control_plane, client, group):
    files = upstream_files("*/build/crd-samples/*/*.yaml")
    # Neptune never had lifelong learning.
    for file in (each for each in files if group == "sedna" or "lifelong" not in each.name):
        text = (
            file.read_text()
            .replace("sedna.io/", f"{group}.io/")
            .replace("neptune.io/", f"{group}.io/")
        )
        arguments = ("apply", "--dry-run=server", "--validate=strict", "-f", "-")
        assert "(server dry run)" in control_plane.kubectl(*arguments, stdin=text)


def inputs_for(job):
    """Upstream's samples come without their Datasets and Models. In S3, any placement works."""
    group, text = group_of(job), json.dumps(job.to_dict())
    found = [objects.s3_secret("mysecret")]
    for name in set(re.findall(r'"(?:dataset|\w*[mM]odel)": \{"name": "([^"]+)"', text)):
        spec = {"url": f"s3://bucket/{name}", "format": "txt"}
        found.append(objects.make(group.dataset, name, spec, {"nodeName": "edge-node"}))
        found.append(objects.make(group.model, name, spec, {}))
    return found


async def test_the_server_takes_what_upstreams_jobs_become(client):
    features = {k.resource_type: (k, each) for each in load_features() for k in each.kinds}
    made = []
    for document in read_documents(upstream_files("*/build/crd-samples/*/[fij]*.yaml")):
        kind, feature = features[Unstructured.from_dict(document.body).resource_type]
        job = kind.from_dict(document.body, strict=True)
        job.metadata.namespace = None
        if job.api_version.startswith("neptune") and job.kind.startswith("Incremental"):
            # It trains on one node and serves on another, from one host path.
            with pytest.raises(TerminalError, match="but outputDir is a host path"):
                feature.render(job, Rendering(objects=inputs_for(job)))
            job.spec.output_dir = "s3://bucket/output"
        made += [
            await client.create(c, dry_run=True)
            for c in feature.render(job, Rendering(objects=inputs_for(job)))
        ]
    assert Counter(each.kind for each in made) == {"Job": 8, "Deployment": 6, "Service": 8}
