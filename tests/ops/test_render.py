import json

import pytest

from tests.tasks import task
from tests.training import env_of, jobset, node, replicated, runtime, train_job
from tests.upstream import upstream_files
from trimtab.controller.documents import ManifestError
from trimtab.ops.render import render

JOB = """apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: job
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    env:
      - name: START
        value: 02:00
"""


@pytest.fixture
def rendered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def render_file(*parts):
        texts = [each if isinstance(each, str) else json.dumps(each.to_dict()) for each in parts]
        (tmp_path / "in.yaml").write_text("\n---\n".join(texts))
        return render(["in.yaml"])

    return render_file


def test_a_job_finds_a_stock_runtime(rendered):
    [built] = rendered(JOB, "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}")
    assert env_of(built).items() >= {"START": "02:00", "PET_NNODES": "2"}.items()


def test_a_pod_may_have_what_a_custom_resource_may_not(rendered):
    container = "{name: a, resources: {limits: {cpu: 0.5}}, env: [{name: A}, {name: A}]}"
    pod = (
        f"{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{container}]}}}}"
    )
    assert rendered(pod) == []


def test_a_job_finds_a_runtime_that_comes_after_it(rendered):
    [built] = rendered(train_job(), runtime(node(container={"env": [{"name": "OWN"}]})))
    assert list(env_of(built)) == ["OWN"]


def test_a_runtime_of_another_namespace_is_not_found(rendered):
    job, template = train_job(), runtime()
    job.metadata.namespace, template.metadata.namespace = "a", "b"
    with pytest.raises(ManifestError, match="no TrainingRuntime 'runtime'"):
        rendered(job, template)


def test_a_jobset_becomes_a_service_and_jobs(rendered):
    built = [(each.kind, each.name) for each in rendered(jobset(replicated("a", replicas=2)))]
    assert built == [("Service", "set"), ("Job", "set-a-0"), ("Job", "set-a-1")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  trainer:", "\ttrainer:", "line 8: invalid YAML"),
        ("TrainJob", "Trainjob", "Trainjob job: kind: .* did you mean TrainJob?"),
        ("TrainJob", "'TRAINJOB '", "'TRAINJOB ' job: kind: .* did you mean TrainJob?"),
        ("name: job", r'name: "a\nb"', r"TrainJob 'a\\nb': metadata.name: must be"),
        ("v1alpha1", "v1", "TrainJob job: apiVersion: .* in trainer.kubeflow.org/v1alpha1, not"),
        ("TrainJob", "Deployment", "Deployment job: apiVersion: .* in apps/v1, not"),
        ("numNodes", "num_nodes", "TrainJob job: spec.trainer.num_nodes: unknown field"),
        ("numNodes: 2", "numNodes: 0", "TrainJob job: spec.trainer.numNodes: .* 1"),
        ("numNodes: 2", "numNodes: '2'", "TrainJob job: spec.trainer.numNodes: .* integer"),
        ("02:00", "on", r"TrainJob job: spec.trainer.env\[0\].value: .* string"),
        ("name: START", "valueFrom: {}", r"job: spec.trainer.env\[0\].name: Field required"),
        ("env:", "env:\n      - name: START", r"env\[1\]: an earlier item has the name 'START'"),
        ("numNodes: 2", "resourcesPerNode: {limits: {cpu: 0.5}}", 'limits.cpu: .* as "0.5"'),
        ("START", "PET_NNODES", r"TrainJob job: spec.trainer.env\[0\]: PET_NNODES is reserved"),
        ("name: job", "name: My_Job", "TrainJob My_Job: metadata.name: must be"),
        ("name: job", "name: job\n  namespace: My_Team", "job: metadata.namespace: 'My_Team' is"),
        ("name: job", "name: job\n  labels: {by: Ann Lee}", "job: metadata.labels: 'Ann Lee' is"),
        ("name: job", "name: job\n  annotations: {a b: c}", "job: metadata.annotations: 'a b' is"),
        ("name: job", "labels: {}", "TrainJob: metadata.name: Field required"),
        ("torch-distributed", "torch", "job: spec.runtimeRef: no ClusterTrainingRuntime 'torch'"),
        (JOB, "# nothing", "holds no objects"),
    ],
)
def test_a_mistake_is_named_by_file_object_and_field(rendered, old, new, message):
    with pytest.raises(ManifestError, match=rf"^in\.yaml: .*{message}"):
        rendered(JOB.replace(old, new))


def test_upstream_examples_render():
    for file in upstream_files("jobset/examples/**/*.yaml"):
        assert "Job" in [each.kind for each in render([file])], file
    [template] = upstream_files("trainer/runtimes/torch_distributed.yaml")
    for file in upstream_files("trainer/examples/v2.3/*.yaml"):
        assert [each.kind for each in render([template, file])] == ["JobSet"], file


def test_a_name_that_the_server_would_refuse_is_refused(rendered):
    with pytest.raises(ManifestError, match=r"metadata\.name: must be at most 253 lower-case"):
        rendered(task(metadata={"name": "My Task"}))
