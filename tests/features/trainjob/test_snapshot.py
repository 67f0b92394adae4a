import pytest

from tests.training import build, jobset, node, pod_of, runtime, train_job
from trimtab.controller import TerminalError
from trimtab.features.trainjob import snapshot

# As users' clusters hold it. Never edit this: a new format gets a new sample.
VERSION_1 = (
    '{"spec":{"mlPolicy":{"numNodes":2,"torch":{}},"template":{"spec":{"replicatedJobs":'
    '[{"name":"node","template":{"spec":{"template":{"spec":{"containers":'
    '[{"image":"trainer","name":"node"}]}}}}}]}}},"version":1}'
)


def annotated(text):
    made = jobset()
    made.metadata.annotations["trimtab.dev/runtime"] = text
    return made


def test_version_1_opens_whole_and_can_be_stored_again():
    stored = snapshot.load(annotated(VERSION_1))
    spec = stored.runtime.spec
    [trainer] = spec.template.spec.replicated_jobs
    assert spec.ml_policy.num_nodes == 2
    assert spec.ml_policy.torch is not None
    assert trainer.template.spec.template.spec.containers[0].image == "trainer"
    snapshot.store(again := jobset(), train_job(), stored)
    assert snapshot.load(again).runtime.spec == spec


def test_version_1_may_hold_the_annotations_that_shaped_the_job():
    text = VERSION_1.replace('{"spec"', '{"annotations":{"trimtab.dev/min-nodes":"1"},"spec"', 1)
    stored = snapshot.load(annotated(text)).runtime
    assert stored.metadata.annotations["trimtab.dev/min-nodes"] == "1"


@pytest.mark.parametrize(("version", "limits"), [(1, {"cpu"}), (2, {"cpu", "memory"})])
def test_a_job_resumes_with_its_resources_merged_only_if_it_began_so(version, limits):
    job = train_job(trainer={"resourcesPerNode": {"limits": {"cpu": 1}}})
    given = runtime(node(container={"resources": {"limits": {"memory": 1}}}))
    snapshot.store(first := jobset(), job, snapshot.Snapshot(given))
    text = first.metadata.annotations[snapshot.ANNOTATION]
    text = text.replace('"version":2', f'"version":{version}')
    stored = snapshot.load(annotated(text))
    built = build(job, stored.runtime, has_first_rules=stored.has_first_rules)
    assert pod_of(built).containers[0].resources.limits.keys() == limits
    snapshot.store(again := jobset(), job, stored)
    assert again.metadata.annotations[snapshot.ANNOTATION] == text


def test_another_controller_s_jobset_has_none():
    assert snapshot.load(jobset()) is None


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (VERSION_1.replace('"version":1', '"version":3'), "not of version 1 or 2"),
        (VERSION_1.replace('"numNodes":2', '"numNodes":"many"'), "numNodes"),
        (VERSION_1[:-1], "Expecting"),
    ],
)
def test_what_cannot_be_read_is_named(text, why):
    with pytest.raises(TerminalError, match=f"(?s)trimtab.dev/runtime of JobSet .*{why}"):
        snapshot.load(annotated(text))
