"""examples/feature, installed as a package of its own, under the real commands."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from examples.feature.warmup import Warmup, WarmupSpec
from tests.cli.support import output_of, refusal_of
from tests.local.support import trimtab_command
from trimtab.apis import ObjectMeta
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.scheduling.v1 import PriorityClass
from trimtab.controller import Client
from trimtab.local import LocalCluster

EXAMPLE = Path(__file__).parents[2] / "examples/feature"
FEATURES = "--features=warmup,jobset"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where the package is installed. Its `bin/trimtab` stands for an image that has it."""
    source = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("source") / "warmup")
    site = tmp_path_factory.mktemp("site")
    install = ["pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", *install, "--target", site, source], check=True)
    (site / "bin").mkdir()
    command = shlex.join(["env", f"PYTHONPATH={site}", *trimtab_command()])
    (site / "bin/trimtab").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (site / "bin/trimtab").chmod(0o755)
    return site


@pytest.fixture
def env(site):
    return os.environ | {"PYTHONPATH": str(site)}


@pytest.fixture(scope="module")
def cluster(site, tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), path=[site / "bin"]) as cluster:
        yield cluster


async def pods_that_pull(client, name):
    await client.create(Warmup(metadata=ObjectMeta(name=name), spec=WarmupSpec(image="big:1")))
    return (await client.wait_for(JobSet, name)).spec.replicated_jobs[0].replicas


def test_its_setting_is_shown_and_checked(env):
    shown = " ".join(output_of("manager", "--help", env=env).split())
    assert "--warmup-pods VALUE How many pods pull each image. [default: 1]" in shown
    assert "warmup" not in output_of("manager", "--help")
    problem = refusal_of("manifests", "--set", "warmup-pods=0", env=env)
    assert problem == "error: --warmup-pods: Input should be greater than or equal to 1"


async def test_it_is_installed_set_shown_and_removed(cluster, env, tmp_path):
    def trimtab(*arguments, **options):
        return output_of(*arguments, "--kubeconfig", cluster.kubeconfig, **{"env": env} | options)

    async with Client(cluster.kubeconfig) as client:
        told = trimtab("install", FEATURES, "--set", "warmup-pods=2")
        assert told.endswith("trimtab is ready, with jobset, warmup.\n")
        assert (await client.get(PriorityClass, "warmup")).value == -100
        assert await pods_that_pull(client, "set") == 2
        await client.wait_for(Warmup, "set", "Completed")
        [job] = json.loads(trimtab("status", "-o", "json"))["items"]
        assert (job["kind"], job["state"]) == ("Warmup", "Completed")
        assert [each["kind"] for each in job["children"]] == ["JobSet"]

        # Even by a command that lacks the package.
        assert "deleted PriorityClass warmup" in trimtab("uninstall", env=os.environ)
        assert await client.find(PriorityClass, "warmup") is None

        file = tmp_path / "settings.yaml"
        file.write_text("apiVersion: trimtab.dev/v1alpha1\nkind: ManagerSettings\nwarmup-pods: 3\n")
        for name, variables, pods in (
            ("key", {}, 3),
            ("variable", {"TRIMTAB_WARMUP_PODS": "4"}, 4),
        ):
            where = ["--kubeconfig", cluster.kubeconfig, "--config", file]
            with subprocess.Popen(
                trimtab_command("manager", FEATURES, *where), env=env | variables
            ) as manager:
                try:
                    assert await pods_that_pull(client, name) == pods
                finally:
                    manager.terminate()

        assert "deleted CustomResourceDefinition warmups.example.com" in trimtab(
            "uninstall", "--crds"
        )
