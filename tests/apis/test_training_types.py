import json

import pytest

from tests.training import jobset, replicated
from tests.upstream import upstream_files
from trimtab.apis import crd
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.jobset.validation import problems
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller.documents import read_documents

TRAINER = (TrainJob, TrainingRuntime, ClusterTrainingRuntime)
KINDS = {k.__name__: k for k in (JobSet, *TRAINER, PyTorchJob, TFJob, MPIJob)}


@pytest.mark.parametrize("kind", KINDS.values())
def test_a_definition_fits_the_annotation_that_kubectl_apply_writes(kind):
    assert len(json.dumps(crd(kind).to_dict())) < 256 * 1024


def test_upstream_manifests_read_strictly_and_come_back_unchanged():
    patterns = ("trainer/runtimes", "trainer/examples", "jobset/examples")
    files = [file for each in patterns for file in upstream_files(f"{each}/**/*.yaml")]
    for document in read_documents(files):
        model = KINDS[document.body["kind"]].from_dict(document.body, strict=True)
        body = json.loads(json.dumps(document.body).replace('/gpu": 2', '/gpu": "2"'))
        assert model.to_dict() == body, document


def test_a_runtime_may_name_only_one_framework():
    with pytest.raises(ValueError, match="at most one of"):
        TrainingRuntime.from_dict({"spec": {"mlPolicy": {"torch": {}, "xgboost": {}}}})


def claims(**metadata):
    return {"volumeClaimPolicies": [{"templates": [{"metadata": {"name": "data", **metadata}}]}]}


def rules(*names):
    return {"failurePolicy": {"rules": [{"action": "FailJobSet", "name": name} for name in names]}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"managedBy": "no-domain"}, "spec.managedBy: must be like"),
        ({"startupPolicy": {"startupPolicyOrder": "InOrder"}}, "cannot be combined with dependsOn"),
        (rules("1st"), "rules[0].name: must be a letter"),
        (rules("failurePolicyRule1", None), "rules[1].name: 'failurePolicyRule1' is used twice"),
        (claims(namespace="other"), "'data' must have no namespace"),
        (claims(name="d" * 60), "must fit 63 characters"),
    ],
)
def test_a_jobset_is_checked_beyond_its_schema(spec, message):
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    later = replicated("b", container=mounts, dependsOn=[{"name": "a", "status": "Ready"}])
    assert list(problems(jobset(replicated("a"), later, **claims()))) == []
    assert message in "; ".join(problems(jobset(replicated("a"), later, **spec)))
