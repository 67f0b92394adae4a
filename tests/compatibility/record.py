"""Writes what a release offers and stores: `pytest tests/compatibility/record.py`, in its checkout.

Then rename the folder `recorded` after the release's commit, and never change it again.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.compatibility import stored, surface
from tests.features.edge.fake_world import fake_world
from trimtab.apis.sedna.v1alpha1 import Model
from trimtab.controller.testing import FakeCluster
from trimtab.controller.webhooks.certificates import renew
from trimtab.features.ownership import signed_definition
from trimtab.ops.settings import API_VERSION, KIND


@pytest.fixture
def folder():
    (made := Path(__file__).with_name("recorded")).mkdir(exist_ok=True)
    return made


def write_objects(cluster, file):
    lines = [json.dumps(each, separators=(",", ":")) for each in stored.dump(cluster)]
    file.write_text("\n".join([*lines, ""]))


async def test_surface(folder, manager_kubeconfig, control_plane, tmp_path):
    served = await surface.served(control_plane, manager_kubeconfig, tmp_path)
    for name, found in (("names", surface.python_names() | surface.commands()), ("served", served)):
        (folder / f"{name}.txt").write_text(surface.as_text(found))


async def test_training(folder):
    parts, crds = stored.training_parts()
    async with FakeCluster(*parts, crds=crds) as cluster:
        await stored.start_training(cluster)
        write_objects(cluster, folder / "training.jsonl")


async def test_edge_jobs(folder, tmp_path):
    async with fake_world(stored.EDGE, tmp_path) as world:
        await stored.start_edge_jobs(world)
        write_objects(world.cluster, folder / "edge.jsonl")
        with closing(sqlite3.connect(folder / "agent.db")) as copy:
            world.nodes["edge-0"].database._sqlite.backup(copy)
    shutil.copytree(tmp_path / "edge-0/data", folder / "node", dirs_exist_ok=True)


def test_workers_files(folder, tmp_path, agent):
    stored.federate(tmp_path, rounds=2)
    shutil.copy(tmp_path / "model/checkpoints/uid.safetensors", folder / "checkpoint.safetensors")
    stored.train_once(tmp_path)
    shutil.copy(tmp_path / "out/.trained.json", folder / "trained.json")


def test_the_managers_own(folder):
    (folder / "crd.json").write_text(json.dumps(signed_definition(Model).to_dict()) + "\n")
    settings = f"apiVersion: {API_VERSION}\nkind: {KIND}\nfeatures: [jobset]\nnamespace: [a, b]\n"
    (folder / "settings.yaml").write_text(settings + "leader-elect: true\nshards: 4\n")
    # These keys guard nothing.
    files = renew({}, "example", ["example.invalid"], now := datetime.now(UTC))
    secret = {"issued": now.isoformat(), "files": {k: v.decode() for k, v in files.items()}}
    (folder / "certificates.json").write_text(json.dumps(secret) + "\n")
