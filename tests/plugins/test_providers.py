import pytest

from tests.kubeflow_jobs import kubeflow_job, role
from tests.plugins.test_task_states import conditions
from tests.tasks import task, workload
from tests.training import build, env_of, jobset, pod_of, runtime, train_job
from tests.trials import (
    algorithm,
    experiment,
    file_collector,
    job_spec,
    parameter,
    run_spec,
    trial,
)
from tests.upstream import upstream_files
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import ConfigError, TerminalError
from trimtab.controller.documents import ManifestError
from trimtab.ops.render import render
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.plugins.providers import ProviderRegistry, UnknownKind
from trimtab.plugins.providers.provider import pod_templates
from trimtab.plugins.trials.experiment import check
from trimtab.plugins.trials.job import TrialJob

REGISTRY = ProviderRegistry.installed()
JOBS = {
    "Job": (job_spec(), "Complete"),
    "JobSet": (run_spec(jobset()), "Completed"),
    "MPIJob": (run_spec(kubeflow_job(MPIJob, {"Launcher": role()})), "Succeeded"),
    "MPIJob.v2beta1": (run_spec(kubeflow_job(v2beta1.MPIJob, {"Launcher": role()})), "Succeeded"),
    "PyTorchJob": (
        run_spec(kubeflow_job(PyTorchJob, {"Master": role(), "Worker": role()})),
        "Succeeded",
    ),
    "TFJob": (run_spec(kubeflow_job(TFJob, {"Worker": role(2, name="tensorflow")})), "Succeeded"),
    "Task": (run_spec(task()), "Succeeded"),
    "TrainJob": (run_spec(train_job()), "Complete"),
}
WORKFLOW = job_spec() | {"apiVersion": "example.com/v1", "kind": "Workflow"}


def job_of(run=None, registry=REGISTRY, **spec):
    return TrialJob.of(trial(run, **spec), registry)


def test_the_registry_lists_its_kinds_and_names_them_for_an_unknown_one():
    assert [kind.resource_type.kind for kind in REGISTRY.kinds] == [
        e["kind"] for e, _ in JOBS.values()
    ]
    assert REGISTRY.role_labels["TFJob.v1.kubeflow.org"] == [
        {"training.kubeflow.org/job-role": "master"}
    ]
    with pytest.raises(
        UnknownKind, match=r"JobSet\S+ is not among the allowed kinds: Job.v1.batch$"
    ):
        ProviderRegistry.installed(["Job.v1.batch"]).get("jobset.x-k8s.io/v1alpha2", "JobSet")
    with pytest.raises(ConfigError, match=r"not Kind\.version\.group"):
        ProviderRegistry.installed(["jobs.batch"])


@pytest.mark.parametrize("kind", JOBS)
def test_each_provider_reads_its_kinds_status(kind):
    body, success = JOBS[kind]
    provider = job_of(body).provider
    statuses = [
        conditions("!Failed"),
        conditions(success, "!Running"),
        conditions(success, "Failed"),
    ]
    assert [provider.status({"status": each}).type for each in statuses] == [
        "Running",
        "Succeeded",
        "Failed",
    ]
    assert provider.status(body) is None
    with pytest.raises(ValueError, match="no list of conditions"):
        provider.status({"status": {"conditions": "a"}})


@pytest.mark.parametrize("kind", JOBS)
def test_pods_get_labels_the_name_and_for_a_file_a_sidecar_but_keep_their_command(kind):
    """Pitfalls 4 and 8."""
    job = job_of(JOBS[kind][0], labels={"a": "b"}, metricsCollector=file_collector("/out/log"))
    made = job.build("ours").to_dict()
    if kind == "TrainJob":
        made = build(TrainJob.from_dict(made), runtime()).to_dict()
    before = list(pod_templates(JOBS[kind][0])) or [{"spec": {"containers": [{}]}}]
    for old, new in zip(before, pod_templates(made), strict=True):
        [main], [sidecar] = new["spec"]["containers"], new["spec"]["initContainers"]
        assert (
            new["metadata"]["labels"].items()
            >= {"a": "b", "katib.kubeflow.org/trial": "trial"}.items()
        )
        assert {"name": "KATIB_TRIAL_NAME", "value": "trial"} in main["env"]
        assert all(
            main.get(key) == old["spec"]["containers"][0].get(key) for key in ("command", "args")
        )
        assert (sidecar["restartPolicy"], sidecar["image"]) == ("Always", "ours")
        assert (
            sidecar["volumeMounts"]
            == main["volumeMounts"]
            == [{"name": "metrics-volume", "mountPath": "/out"}]
        )


@pytest.mark.parametrize(
    "type", ["pytorch", "tensorflow", "mpi", "ray", "dask", "spark", "clustered-task"]
)
def test_one_role_of_a_task_is_the_master(type):
    job = job_of(run_spec(task(type)))
    made = workload(Task.from_dict(job.build("").to_dict()))
    made = made if made.kind == "JobSet" else new_objects(made)[1]
    pods = [each.template.spec.template for each in made.spec.replicated_jobs]
    first = {"batch.kubernetes.io/job-completion-index": "0"}
    [index] = [i for i, pod in enumerate(pods) if job.is_master(pod.metadata.labels | first)]
    assert env_of(made, index)["KATIB_TRIAL_NAME"] == "trial"
    assert job.provider.training_container(job.trial, pod_of(made, index).to_dict()["containers"])


def test_a_kind_with_no_provider_needs_only_its_conditions():
    registry = ProviderRegistry.installed(["Workflow.v1.example.com"])
    with pytest.raises(
        TerminalError, match="successCondition: required, as Workflow has no provider"
    ):
        job_of(WORKFLOW, registry)
    ends = {
        f"{end}Condition": f'status.[@this].#(phase%"*{end}*")#' for end in ("success", "failure")
    }
    job = job_of(WORKFLOW, registry, **ends)
    states = [
        job.state({"status": {"phase": e, "reason": "r"}})
        for e in ("", "success", "success failure")
    ]
    assert [(each.type, each.reason) for each in states] == [
        ("Running", ""),
        ("Succeeded", "r"),
        ("Failed", "r"),
    ]


def test_a_parameter_becomes_a_number_where_the_kind_has_one():
    assert job_of(job_spec(parallelism="2")).build("")["spec"]["parallelism"] == 2


def declared(*pairs):
    return {
        "trialParameters": [{"name": name, "reference": reference} for name, reference in pairs]
    }


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (experiment(algorithm=algorithm("pbt")), "algorithmName: trimtab lacks 'pbt'"),
        (experiment(algorithm=algorithm("tpe", gamma=1)), "trimtab's tpe lacks 'gamma'"),
        (experiment(algorithm=algorithm("tpe", random_state="a")), "must be a whole number"),
        (experiment(earlyStopping=algorithm("asha")), "earlyStopping.algorithmName: trimtab lacks"),
        (experiment(nasConfig={}), "lacks neural architecture search"),
        (experiment(algorithm=algorithm("grid")), "parameters[0].feasibleSpace.step: a grid needs"),
        (experiment(parameter(min="2", max="1")), "feasibleSpace.min: must not be above max"),
        (experiment(parameter(min="nan", max="1")), "feasibleSpace.min: must be a number"),
        (experiment(parameter(min="0", max="1", distribution="logUniform")), "must be above 0"),
        (experiment(parameter("x", "int", min="0", max="1.5")), "max: must be a whole number"),
        (experiment(parameter("x", "discrete", min="0")), "feasibleSpace.list"),
        (experiment(maxTrialCount=1, maxFailedTrialCount=2), "spec.maxFailedTrialCount"),
        (experiment(name="a" * 41), "metadata.name"),
        *(
            (
                experiment(metricsCollectorSpec={"collector": {"kind": kind}}),
                f"trimtab lacks '{kind}'",
            )
            for kind in ("Custom", "PrometheusMetric")
        ),
        (experiment(metricsCollectorSpec=file_collector("/log")), "fileSystemPath.path"),
        (
            experiment(metricsCollectorSpec=file_collector("/a/b", filters=["("])),
            "no RE2 expression",
        ),
        (experiment(template=declared(("x", "x"), ("y", "z"))), "does not use 'y'"),
        (experiment(template=declared(("y", "x"))), "uses 'x', which is not declared"),
        (experiment(template=declared(("x", "${trialSpec.Labels[a]}"))), "[0].reference"),
        (experiment(run=job_spec() | {"${trialParameters.x}": 1}), "in a field's name"),
        (experiment(run=job_spec() | {"kind": "${trialParameters.x}"}), "trialSpec.kind"),
        (
            experiment(template={"successCondition": "a.@keys"}),
            "trialTemplate.successCondition: at",
        ),
        # Pitfall 7.
        (
            experiment(template={"primaryContainerName": "other"}),
            "primaryContainerName: the job has no",
        ),
        (experiment(template={"trialSpec": None}), "needs either trialSpec or configMap"),
    ],
)
def test_what_an_experiment_gets_wrong_or_trimtab_lacks_is_named(given, words):
    with pytest.raises(TerminalError) as raised:
        check(given, given.spec.trial_template.trial_spec, REGISTRY)
    assert words in str(raised.value)


def test_each_of_katibs_examples_is_accepted_or_refused_by_name():
    refused = {}
    for file in upstream_files("katib/examples/*.yaml"):
        try:
            assert len(render([file])) == 2 * (file.stem != "trial-configmap-source")
        except ManifestError as error:
            refused[file.stem] = str(error).split("trimtab lacks ")[1].split(";")[0]
    assert refused == {"custom-metrics-collector": "'Custom'"}
