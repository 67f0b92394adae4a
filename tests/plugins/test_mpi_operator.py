"""What an MPIJob of v2beta1 becomes."""

import pytest

from tests.apis.test_upstream_definitions import schema_of, upstream_definition
from tests.kubeflow_jobs import kubeflow_job, role
from tests.upstream import upstream_files
from trimtab.apis import crd, yaml_text
from trimtab.apis.kubeflow import v1
from trimtab.apis.kubeflow.v2beta1 import MPIJob
from trimtab.controller import TerminalError
from trimtab.ops.render import render
from trimtab.plugins.kubeflow_jobs.objects import check, new_objects

ROLES = {"Launcher": role(), "Worker": role(2)}
WORKERS = ["job-worker-0.job.default.svc", "job-worker-1.job.default.svc"]


def built(roles=ROLES, **spec):
    """The components by kind and name, and the spec of each pod's Job."""
    components, jobset = new_objects(kubeflow_job(MPIJob, roles, **spec))
    jobs = [each.template.spec for each in jobset.spec.replicated_jobs]
    return {f"{each.kind}/{each.name}": each for each in components}, jobs


def env_of(job):
    return {each.name: each.value for each in job.template.spec.containers[0].env}


def labels_of(jobs, name):
    return [each.template.metadata.labels.get(f"training.kubeflow.org/{name}") for each in jobs]


def test_a_job_with_no_settings_has_mpi_operators_defaults():
    theirs = upstream_definition(MPIJob)
    fields = schema_of(theirs)["properties"]["spec"]["properties"]
    defaults = {name: each["default"] for name, each in fields.items() if "default" in each}
    (plain, plain_jobs), (explicit, explicit_jobs) = built(), built(**defaults)
    del plain["Secret/job-ssh"], explicit["Secret/job-ssh"]
    assert (plain, plain_jobs) == (explicit, explicit_jobs)


def test_the_samples_of_mpi_operator_render():
    files = upstream_files("mpi-operator/examples/**/*.yaml")
    assert [each.kind for each in render(files)].count("JobSet") == len(files)


def test_the_versions_differ_only_in_the_default_that_tells_them_apart():
    old, new = (each["schema"] for each in crd(v1.MPIJob, MPIJob).to_dict()["spec"]["versions"])
    specs = [each["openAPIV3Schema"]["properties"]["spec"] for each in (old, new)]
    assert [each["properties"]["writtenAs"].pop("default") for each in specs] == ["v1", "v2beta1"]
    for each in specs:
        each.pop("description", None)
    assert old == new


def test_pods_have_the_operators_names_labels_and_key():
    components, jobs = built()
    launcher, *workers = (each.template.spec for each in jobs)
    assert list(components) == [
        "Secret/job-ssh",
        "ConfigMap/job-config",
        "Service/job",
        "Service/job-launcher",
    ]
    assert [f"{each.hostname}.{each.subdomain}.default.svc" for each in workers] == WORKERS
    assert [e.dns_config.searches for e in workers] == [["job.default.svc.cluster.local"]] * 2
    assert labels_of(jobs, "operator-name") == ["mpi-operator"] * 3
    assert labels_of(jobs, "replica-index") == [None, "0", "1"]
    assert labels_of(jobs, "job-role") == [env_of(each)["K_MPI_JOB_ROLE"] for each in jobs]
    assert labels_of(jobs, "job-role") == ["launcher", "worker", "worker"]
    assert workers[0].containers[0].command == ["/usr/sbin/sshd", "-De"]
    mounts = {each.name: each.mount_path for each in launcher.containers[0].volume_mounts}
    assert mounts == {"ssh-auth": "/root/.ssh", "mpi-job-config": "/etc/mpi"}
    assert {each.mode for each in workers[0].volumes[0].secret.items} == {0o600}
    assert env_of(jobs[0])["NVIDIA_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize(
    ("implementation", "slots", "variables"),
    [
        ("OpenMPI", " slots=4", {"OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile"}),
        ("MPICH", ":4", {"HYDRA_HOST_FILE": "/etc/mpi/hostfile"}),
        ("Intel", ":4", {"I_MPI_HYDRA_HOST_FILE": "/etc/mpi/hostfile", "I_MPI_PERHOST": "4"}),
    ],
)
def test_each_mpi_gets_its_hostfile_and_variables(implementation, slots, variables):
    components, jobs = built(mpiImplementation=implementation, slotsPerWorker=4)
    data = components["ConfigMap/job-config"].data
    assert data["hostfile"].splitlines() == [host + slots for host in WORKERS]
    assert data["discover_hosts.sh"].splitlines()[1:] == [f"echo {host}" for host in WORKERS]
    assert env_of(jobs[0]).items() >= variables.items()


def test_a_launcher_that_works_is_the_first_host_and_keeps_its_gpus():
    components, jobs = built(runLauncherAsWorker=True)
    assert components["ConfigMap/job-config"].data["hostfile"].startswith("job-launcher.job.")
    assert components["Service/job"].spec.publish_not_ready_addresses
    assert labels_of(jobs, "replica-index") == ["0", "1", "2"]
    assert "NVIDIA_VISIBLE_DEVICES" not in env_of(jobs[0])


def test_what_a_pod_sets_itself_stays():
    own = {"args": ["sshd"], "env": [{"name": "HYDRA_HOST_FILE", "value": "mine"}]}
    pods = role(1, container=own, pod={"dnsConfig": {"searches": ["mine"]}})
    _, jobs = built({"Launcher": pods, "Worker": pods | {"replicas": 2}}, mpiImplementation="MPICH")
    assert env_of(jobs[0])["HYDRA_HOST_FILE"] == "mine"
    worker = jobs[2].template.spec
    assert (worker.containers[0].command, worker.containers[0].args) == ([], ["sshd"])
    assert worker.dns_config.searches == ["mine", "job.default.svc.cluster.local"]


@pytest.mark.parametrize(
    ("launcher", "policy", "expected"),
    [(None, {}, ("OnFailure", 6)), ("Never", {"backoffLimit": 2}, ("Never", 2))],
)
def test_the_backoff_limit_is_the_launchers(launcher, policy, expected):
    _, jobs = built(ROLES | {"Launcher": role(restartPolicy=launcher)}, runPolicy=policy)
    found = [(each.template.spec.restart_policy, each.backoff_limit) for each in jobs]
    assert found == [expected, ("Never", 0), ("Never", 0)]


@pytest.mark.parametrize(
    ("kind", "roles", "spec", "message"),
    [
        (MPIJob, {}, {"mainContainer": "a"}, "spec.mainContainer: is no field of .* v2beta1"),
        (MPIJob, {}, {"cleanPodPolicy": "All"}, "spec.cleanPodPolicy: is no field"),
        (v1.MPIJob, {}, {"mpiImplementation": "MPICH"}, "mpiImplementation: is no field of .* v1"),
        (MPIJob, {"Worker": role()}, {}, "Worker.replicas: must be at least 1"),
        (MPIJob, {"Worker": role(1, restartPolicy="Always")}, {}, "must be Never or OnFailure"),
        (MPIJob, {}, {"sshAuthMountPath": "/etc/mpi/"}, "sshAuthMountPath: /etc/mpi holds"),
        (MPIJob, {}, {"runPolicy": {"managedBy": v1.DEFAULT_CONTROLLER}}, "managedBy: must be"),
        (v1.MPIJob, {}, {"runPolicy": {"managedBy": v1.MPI_OPERATOR}}, "managedBy: must be"),
    ],
)
def test_a_wrong_field_is_refused_by_name(kind, roles, spec, message):
    with pytest.raises(TerminalError, match=message):
        check(kubeflow_job(kind, ROLES | roles, **spec))


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (None, [["launcher-0", "worker-0", "worker-1"]]),
        ("WaitForWorkersReady", [["worker-0", "worker-1"], ["launcher-0"]]),
    ],
)
def test_render_shows_the_jobsets_in_the_order_of_their_making(tmp_path, policy, expected):
    job = kubeflow_job(MPIJob, ROLES, slotsPerWorker=1, launcherCreationPolicy=policy)
    (tmp_path / "job.yaml").write_text(yaml_text.dump([job.to_dict()]))
    jobsets = [each for each in render([tmp_path / "job.yaml"]) if each.kind == "JobSet"]
    assert [[e.name for e in each.spec.replicated_jobs] for each in jobsets] == expected
