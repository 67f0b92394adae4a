"""`trimtab download`, with the hub's real client. tests/features/edge/test_s3.py has S3."""

import asyncio

import pytest

from tests.cli.support import trimtab
from tests.edge.support import downloaded
from tests.jobtools.hub import serving_hub

TOKEN = "hf_dummy"
REPOSITORIES = {
    "models/lab/tiny": {"config.json": b"{}", "model.safetensors": b"new", "model.bin": b"old"},
    "datasets/lab/rows": {"data/a b.csv": b"1,2", "README.md": b"#"},
}


@pytest.fixture
async def download(tmp_path):
    async with serving_hub(REPOSITORIES, TOKEN) as port:
        usual = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_DISABLE_TELEMETRY": "1"}
        usual |= {"HOME": str(tmp_path), "ACCESS_TOKEN": f"{TOKEN}\n"}

        def run(what, uri, **env):
            env = usual | env | {"STORAGE_URI": uri}
            return asyncio.to_thread(trimtab, "download", what, "--to", tmp_path / "to", env=env)

        yield run


@pytest.mark.parametrize(
    ("what", "uri", "env", "expected"),
    [
        ("model", "hf://lab/tiny@v1", {}, {"config.json": b"{}", "model.safetensors": b"new"}),
        ("model", "hf://lab/tiny", {"ALLOW_PATTERNS": "*.bin"}, {"model.bin": b"old"}),
        ("dataset", "hf://lab/rows/data", {"IGNORE_PATTERNS": "x, *.md"}, {"data/a b.csv": b"1,2"}),
        ("dataset", "", {}, {}),
    ],
)
async def test_the_wanted_files_arrive(download, tmp_path, what, uri, env, expected):
    done = await download(what, uri, **env)
    assert done.returncode == 0, done.stderr
    assert downloaded(tmp_path / "to") == expected


async def test_a_file_in_xet_arrives_with_a_home_that_cannot_be_written(download, tmp_path):
    done = await download("model", "hf://lab/tiny", HOME="/dev/null")
    assert (done.returncode, "Ignored error" in done.stderr) == (0, False), done.stderr
    assert downloaded(tmp_path / "to") == {"config.json": b"{}", "model.safetensors": b"new"}


@pytest.mark.parametrize(
    ("uri", "env", "message"),
    [
        ("hf://lab/tiny", {"ACCESS_TOKEN": "hf_wrong"}, "or needs another ACCESS_TOKEN"),
        ("hf://lab/tiny@v2", {}, "has no revision v2"),
        ("hf://lab/tiny", {"IGNORE_PATTERNS": "*"}, "no file that the patterns let through"),
        ("cache://a/b", {}, "must be hf://OWNER/NAME or s3://BUCKET/PATH"),
        ("s3://bucket", {"ACCESS_KEY_ID": "dummy"}, "set both"),
    ],
)
async def test_what_no_retry_would_mend_exits_with_2(download, uri, env, message):
    done = await download("model", uri, **env)
    assert (done.returncode, "hf_" in done.stderr) == (2, False)
    assert message in done.stderr.splitlines()[-1]
