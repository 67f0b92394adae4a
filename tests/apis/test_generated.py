import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif("KUBEBUILDER_ASSETS" in os.environ, reason="it may be another version")
def test_the_generated_groups_are_what_the_generator_makes(tmp_path):
    subprocess.run([sys.executable, ROOT / "hack/generate_apis.py", tmp_path], check=True)
    made = {file.relative_to(tmp_path): file.read_text() for file in tmp_path.rglob("*.py")}
    assert Path("core/v1.py") in made
    stale = [str(name) for name, text in made.items() if (ROOT / "apis" / name).read_text() != text]
    assert stale == [], "run `make generate`"
