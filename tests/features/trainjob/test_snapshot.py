import pytest

from tests.training import jobset, train_job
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
    spec = stored.spec
    [node] = spec.template.spec.replicated_jobs
    assert spec.ml_policy.num_nodes == 2
    assert spec.ml_policy.torch is not None
    assert node.template.spec.template.spec.containers[0].image == "trainer"
    snapshot.store(again := jobset(), train_job(), stored)
    assert snapshot.load(again).spec == spec


def test_version_1_may_hold_the_annotations_that_shaped_the_job():
    text = VERSION_1.replace('{"spec"', '{"annotations":{"trimtab.dev/min-nodes":"1"},"spec"', 1)
    assert snapshot.load(annotated(text)).metadata.annotations == {"trimtab.dev/min-nodes": "1"}


def test_another_controller_s_jobset_has_none():
    assert snapshot.load(jobset()) is None


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (VERSION_1.replace('"version":1', '"version":2'), "not of version 1"),
        (VERSION_1.replace('"numNodes":2', '"numNodes":"many"'), "numNodes"),
        (VERSION_1[:-1], "Expecting"),
    ],
)
def test_what_cannot_be_read_is_named(text, why):
    with pytest.raises(TerminalError, match=f"(?s)trimtab.dev/runtime of JobSet .*{why}"):
        snapshot.load(annotated(text))
