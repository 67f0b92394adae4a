"""The ways to get trimtab, each with its dependencies from the package index."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository with what git knows of the checkout, and nothing that was built in it."""
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=ROOT)
    copy = tmp_path / "source"
    for name in (each for each in listed.split("\0") if (ROOT / each).is_file()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init",), ("add", "."), (*who, "commit", "-m", "All")):
        run("git", *step, cwd=copy)
    return copy


@pytest.mark.parametrize("form", ["wheel", "git URL"])
def test_the_demo_runs_from_a_clean_environment(form, source, tmp_path):
    url = f"git+file://localhost{source}"
    if form == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=tmp_path)
        url = next(tmp_path.glob("*.whl")).as_uri()
    venv.create(home := tmp_path / "venv", with_pip=True)
    run(home / "bin/pip", "install", f"trimtab[all] @ {url}")
    shutil.rmtree(source)
    output = run(home / "bin/trimtab", "demo", cwd=home)
    for job in ("digits", "incremental", "federated", "joint-inference"):
        assert re.search(rf"^{job}: .*accuracy", output, re.MULTILINE)


def test_the_dockerfiles_install_and_entry_commands_work(source, tmp_path):
    """With no container engine: a bare environment stands for the base image."""
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    steps = dict(line.split(" ", 1) for line in lines if line)
    for pattern in (ROOT / ".dockerignore").read_text().split():
        for ignored in list(source.glob(pattern)):
            shutil.rmtree(ignored)
    venv.create(base := tmp_path / "base", with_pip=True)
    install = steps["RUN"].replace("/src", str(source)).replace("/installed", f"{tmp_path}/layer")
    run(*shlex.split(install), env=os.environ | {"PATH": f"{base}/bin:{os.defpath}"})
    shutil.copytree(tmp_path / "layer", base, dirs_exist_ok=True)
    shutil.rmtree(source)

    entry, env = json.loads(steps["ENTRYPOINT"]), {"PATH": f"{base}/bin", "HOME": str(tmp_path)}
    started = subprocess.run(entry + json.loads(steps["CMD"]), env=env, capture_output=True)
    assert started.stderr.startswith(b"error: no kubeconfig")
    assert "kind: DaemonSet" in run(*entry, "manifests", env=env)
    run("python", "-c", "import huggingface_hub, s3fs, sklearn, trimtab.edge.agent.main", env=env)
    assert int(steps["USER"].partition(":")[0]) != 0
