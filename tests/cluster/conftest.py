import dask
import distributed
import pytest

from nearline.cluster.connection import local_cluster


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes on loopback."""
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, 120)
        yield client


@pytest.fixture(autouse=True)
def _leaves_dasks_scheduler_as_it_was():
    yield
    assert dask.config.get("scheduler", None) is None
