"""Finds copies of upstream's own manifests, which are not part of this repository."""

import os
from pathlib import Path

import pytest


def upstream_files(pattern):
    """The files under TRIMTAB_UPSTREAM that match. Skips the test if there are none."""
    directory = os.environ.get("TRIMTAB_UPSTREAM")
    files = sorted(Path(directory).glob(pattern)) if directory else []
    if not files:
        pytest.skip("set TRIMTAB_UPSTREAM to a directory with upstream's manifests")
    return files
