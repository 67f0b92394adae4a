import os
import subprocess

import pytest

from tests.training import build, env_of, node, pod_of, runtime, train_job
from trimtab.runtimes import InvalidTrainJob

TORCH = {"torch": {}}


def nodes(**bounds):
    return {f"trimtab.dev/{end}-nodes": count for end, count in bounds.items()}


def test_an_elastic_job_meets_at_its_first_pod_and_ends_with_it():
    template = runtime(node(job={"backoffLimit": 0}), policy=TORCH)
    built = build(train_job(annotations=nodes(min="2", max="4")), template)
    assert env_of(built) == {
        "PET_NNODES": "2:4",
        "PET_NPROC_PER_NODE": "1",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": "job-node-0-0.job:29500",
        "PET_RDZV_ID": "job",
        "PET_MAX_RESTARTS": "3",
    }
    job = built.spec.replicated_jobs[0].template.spec
    assert (job.parallelism, job.backoff_limit) == (4, None)
    assert job.success_policy.to_dict() == {"rules": [{"succeededIndexes": "0"}]}


@pytest.mark.parametrize(("index", "lookups"), [("0", 3), ("1", 2), ("10", 2)])
def test_only_pod_0_waits_until_its_name_has_its_own_address(tmp_path, index, lookups):
    """DNS first knows no such name, then gives a stale address, and then the right one."""
    answers = "1) exit 2;; 2) echo 10.0.0.1 name;; *) echo 10.0.0.12 name;;"
    programs = {"getent": f"echo >>asked; case $(wc -l <asked) in {answers} esac", "sleep": ""}
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    built = build(train_job(annotations=nodes(max="2")), runtime(policy=TORCH))
    env = {"PATH": f"{tmp_path}:{os.defpath}", "JOB_COMPLETION_INDEX": index}
    env["POD_IPS"] = "10.0.0.12,fd00::12"
    subprocess.run(pod_of(built).init_containers[0].command, env=env, cwd=tmp_path, check=True)
    assert (tmp_path / "asked").read_text().count("\n") == lookups


def test_the_job_overrides_its_runtimes_bounds():
    template = runtime(policy=TORCH, annotations=nodes(min="1"))
    trainer = {"numNodes": 3, "env": [{"name": "PET_MAX_RESTARTS", "value": "9"}]}
    assert env_of(build(train_job(trainer=trainer), template))["PET_NNODES"] == "1:3"
    env = env_of(build(train_job(trainer=trainer, annotations=nodes(min="2")), template))
    assert (env["PET_NNODES"], env["PET_MAX_RESTARTS"]) == ("2:3", "9")


@pytest.mark.parametrize(
    ("bounds", "trainer", "policy", "message"),
    [
        (nodes(min="two"), {}, TORCH, r"\[trimtab.dev/min-nodes\]: must be a whole number from 1"),
        (nodes(max="0"), {}, TORCH, "max-nodes.: must be a whole number"),
        (nodes(max="9" * 5000), {}, TORCH, "max-nodes.: must be a whole number"),
        (nodes(max="2000000"), {}, TORCH, "at most 100000 pods"),
        (nodes(min="3", max="2"), {}, TORCH, "3 is more than the job's 2 nodes"),
        (nodes(min="1", max="2"), {"numNodes": 3}, TORCH, "numNodes: must be from 1 to 2"),
        (nodes(min="1"), {}, {"jax": {}}, "only torchrun"),
        (nodes(min="1"), {"env": [{"name": "PET_RDZV_ID"}]}, TORCH, "PET_RDZV_ID is reserved"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bounds_that_cannot_hold_are_refused(bounds, trainer, policy, message):
    with pytest.raises(InvalidTrainJob, match=message):
        build(train_job(annotations=bounds, trainer=trainer), runtime(policy=policy))
