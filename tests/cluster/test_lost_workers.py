import os
import signal
import time

import dask.array as da
import distributed
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

import nearline as nl
from tests.cluster.rows import problem

X, Y, LABELS, _ = problem()


def fatal_once(marker):
    """Partitions of which a late one kills the first worker that reads it."""

    def read(block, block_id):
        if block_id[0] == 4 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    return da.from_array(X, (100, 4)).map_blocks(read, meta=X[:0])


@pytest.mark.parametrize("model", [nl.LinearRegression(), nl.KNeighborsClassifier()], ids=repr)
def test_killing_a_worker_during_a_fit_changes_no_bit(client, tmp_path, model):
    y = da.from_array(LABELS if is_classifier(model) else Y, 100)
    expected = clone(model).fit(da.from_array(X, (100, 4)), y).predict(X)
    before = set(client.run(os.getpid).values())
    assert_array_equal(model.fit(fatal_once(tmp_path / "killed"), y).predict(X), expected)
    assert len(before & set(client.run(os.getpid).values())) == 1


def test_killing_a_worker_between_queries_changes_no_bit(client):
    model = nl.NearestNeighbors().fit(da.from_array(X, (100, 4)))
    expected = nl.NearestNeighbors().fit(X).kneighbors(X)
    assert_array_equal(model.kneighbors(X), expected)
    holdings = client.has_what()
    fullest = max(holdings, key=lambda worker: len(holdings[worker]))
    assert len(holdings[fullest]) >= 3
    os.kill(client.run(os.getpid)[fullest], signal.SIGKILL)
    assert_array_equal(model.kneighbors(X), expected)


def test_rows_that_are_lost_for_good_are_named_as_the_cause(client):
    keeper, pid = next(iter(client.run(os.getpid).items()))
    scattered = client.scatter(X, workers=[keeper])
    rows = da.from_delayed(scattered, X.shape, X.dtype)
    model = nl.KNeighborsRegressor().fit(rows, Y)
    made_before = model.predict(da.from_array(X, (100, 4))).sum()
    os.kill(pid, signal.SIGKILL)
    while not scattered.cancelled():
        time.sleep(0.01)
    client.submit(int, pure=False).result()  # by its end, the scheduler has told of all that is lost
    for use in (
        made_before.compute,
        lambda: model.predict(X),
        lambda: model.kneighbors(),
        lambda: nl.LinearRegression().fit(rows, Y),
    ):
        with pytest.raises(ValueError, match=r"lost with a worker.*again"):
            use()


def test_a_lazy_result_says_that_its_client_has_closed(cluster):
    with distributed.Client(cluster):
        rows = da.from_array(X, (100, 4))
        distances, _ = nl.NearestNeighbors().fit(rows).kneighbors(rows)
    with pytest.raises(ValueError, match="client has closed"):
        distances.compute()
