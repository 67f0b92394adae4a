"""The manual's example for notebooks, with real pandas."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.engines.support import install
from tests.training import train_job
from trimtab.apis.trainer.v1alpha1 import TrainJobStatus
from trimtab.ops.status.tree import nodes_of, summarized, summarizers
from trimtab.plugins.history import extended

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]


def test_pandas_reads_a_jobs_history(tmp_path):
    job, curves = train_job(), {"loss": [(500, 2), (1500, 1)], "accuracy": [(1500, 0.5)]}
    job.metadata.uid = "1"
    job.status = TrainJobStatus(
        trainer_status={"lastUpdatedTime": "2026-01-01T00:00:00Z"}, history=extended(None, curves)
    )
    items = [each.to_dict() for each in nodes_of([summarized(job, summarizers())])]
    (tmp_path / "job.json").write_text(json.dumps({"items": items}))
    page = (Path(__file__).parents[2] / "docs/history.md").read_text()
    [code] = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    install(tmp_path / "env", "pandas")
    command = [tmp_path / "env/bin/python", "-c", f"{code}print(curves.to_csv())"]
    table = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert table.split() == ["second,accuracy,loss", "0.5,,2.0", "1.5,0.5,1.0"]
