"""Saves the files of docs/first-model.md, and runs its commands in one shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from trimtab.controller.controlplane.binaries import binary

PAGE = (Path(__file__).parents[1] / "docs/first-model.md").read_text()
BLOCKS = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_tutorial_ends_with_the_best_trials_model_on_the_disk(tmp_path):
    for _, name, text in BLOCKS:
        if name:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
    programs = [Path(sys.executable).parent, binary("kubectl").parent, os.environ["PATH"]]
    env = {k: v for k, v in os.environ.items() if k not in ("KUBECONFIG", "XDG_STATE_HOME")}
    env.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    env |= {"HOME": str(tmp_path / "home"), "PATH": os.pathsep.join(map(str, programs))}
    script = "".join(text for language, _, text in BLOCKS if language == "sh")
    options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
    try:
        done = subprocess.run(["bash", "-ec", script], timeout=840, **options)
    finally:
        subprocess.run(["trimtab", "down"], **options)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    [shown] = [text for language, _, text in BLOCKS if language == "text"]
    assert shown in done.stdout
    gamma, accuracy = re.search(r" 1\. Trial/.* gamma=(\S+) +accuracy (\S+)", done.stdout).groups()
    assert float(accuracy) > 0.98
    assert done.stdout.endswith(f"gamma={gamma} reads [0 1 2 3 4 5 6 7 8 9]\n")
