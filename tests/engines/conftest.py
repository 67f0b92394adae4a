import pytest

from tests.engines.support import environment
from tests.features.support import new_namespace
from trimtab.ops.cluster import running_cluster

SETTINGS = {
    "presto-endpoint": ["http://trino.default.svc:8080", "nowhere=http://trino.default.svc:1"],
    "hive-endpoint": ["hive://hive.default.svc:10000"],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its pods find the engine that a link leads to."""
    link = tmp_path_factory.mktemp("engine") / "bin"
    link.mkdir()
    with running_cluster(
        tmp_path_factory.mktemp("cluster"), path=[link], settings=SETTINGS
    ) as cluster:
        link.rmdir()
        cluster.engine = link
        yield cluster


@pytest.fixture
def use(cluster):
    def use(name):
        cluster.engine.unlink(missing_ok=True)
        cluster.engine.symlink_to(environment(name) / "bin")

    return use


@pytest.fixture
async def client(cluster):
    async with new_namespace(cluster) as client:
        yield client
