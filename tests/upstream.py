"""Finds copies of upstream's own manifests, which are not part of this repository."""

import os
from pathlib import Path

import pytest

_DEFAULT = Path(__file__).parents[2] / "shared" / "upstream"


def upstream_files(pattern):
    """The files under TRIMTAB_UPSTREAM that match. Skips the test if there are none."""
    files = sorted(Path(os.environ.get("TRIMTAB_UPSTREAM", _DEFAULT)).glob(pattern))
    if not files:
        pytest.skip("set TRIMTAB_UPSTREAM to a directory with upstream's manifests")
    return files
