import pytest

from trimtab.local import LocalCluster


@pytest.fixture(scope="session")
def local_cluster(tmp_path_factory):
    """A running local cluster with neither trimtab's CRDs nor its manager."""
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
