import warnings

import dask
import distributed
import pytest

from nearline.cluster.connection import local_cluster


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes on loopback."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Creating scratch directories")  # Dask warns of a busy disk
        cluster = local_cluster(2)
    with cluster:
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
