import pickle

import dask
import distributed
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import nearline as nl
from tests.cluster.rows import cut, frame, problem, unknown

pytestmark = pytest.mark.usefixtures("client")
X, Y, LABELS, WEIGHTS = problem()
X, QUERIES = X.round(), problem(1)[0][:60].round()  # full of ties
LABELS[-5:] = "only at the end"


def assert_same(ours, theirs):
    if isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == np.dtype(object):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    elif sparse.issparse(theirs):
        assert_same(*((graph.indptr, graph.indices, graph.data) for graph in (ours, theirs)))
    else:
        assert_array_equal(ours, theirs)


def both(method, here, there, **options):
    expected, lazy = (
        getattr(here, method)(QUERIES, **options),
        getattr(there, method)(cut(QUERIES, (1, 0, 59)), **options),
    )
    assert dask.is_dask_collection(lazy[0] if isinstance(lazy, tuple | list) else lazy)
    assert_same(dask.compute(lazy)[0], expected)
    assert_same(getattr(there, method)(QUERIES, **options), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours_have_the_same_bits_as_on_one_machine(metric):
    model = nl.NearestNeighbors(metric=metric)
    here, there = clone(model).fit(X), clone(model).fit(unknown(X))
    both("kneighbors", here, there, n_neighbors=150)  # more than a partition has
    both("kneighbors_graph", here, there, mode="distance")
    both("radius_neighbors", here, there, radius=1 if metric == "euclidean" else 0.02)
    assert_same(dask.compute(*there.kneighbors()), here.kneighbors())
    assert_same(dask.compute(*here.kneighbors(cut(QUERIES, (0, 60)))), here.kneighbors(QUERIES))


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (nl.KNeighborsClassifier(7), None),
        (
            nl.KNeighborsClassifier(4, include_ties=True, class_weight="balanced", tie_break="nearest"),
            WEIGHTS,
        ),
        (nl.KNeighborsClassifier(weights="distance", class_weight={"high": 0}), None),
        (nl.RadiusNeighborsClassifier(1, outlier_label="most_frequent"), WEIGHTS),
        (nl.KNeighborsRegressor(6, weights="gaussian", include_ties=True), WEIGHTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_votes_have_the_same_bits_as_on_one_machine(model, weights):
    y = LABELS if is_classifier(model) else np.column_stack([Y, -Y])
    here, there = clone(model).fit(X, y, weights), clone(model).fit(cut(X), cut(y), weights)
    both("predict", here, there)
    both("predict_proba" if is_classifier(model) else "predict_quantiles", here, there)
    for ours, theirs in zip(there.explain(QUERIES[:3]), here.explain(QUERIES[:3]), strict=True):
        assert_same(list(ours.values()), list(theirs.values()))


def test_data_frames_keep_their_names():
    rows, y = frame(X, LABELS)
    model = nl.KNeighborsClassifier().fit(rows, y)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(model.predict(rows).compute(), nl.KNeighborsClassifier().fit(X, LABELS).predict(X))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(rows[list("dcba")])


def test_each_partition_is_read_once_however_many_queries_follow(tmp_path):
    def logged(block):
        with (tmp_path / "reads").open("a") as log:
            log.write("x")
        return block

    model = nl.NearestNeighbors().fit(dask.array.from_array(X, (200, 4)).map_blocks(logged, meta=X[:0]))
    for _ in range(3):
        model.kneighbors(QUERIES)
    assert (tmp_path / "reads").read_text() == "xxx"


def test_a_model_on_the_workers_refuses_what_it_cannot_do(tmp_path):
    model = nl.KNeighborsRegressor().fit(cut(X), cut(Y))
    with pytest.raises(ValueError, match="its rows are on the workers"):
        nl.save(model, "model")
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(model)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="n_samples_fit = 600"):
        model.kneighbors(cut(X), 601)
    with pytest.raises(ValueError, match="partial_fit cannot add"):
        model.partial_fit(X, Y)
    with pytest.raises(ValueError, match="X cannot be None"):
        model.predict(None)
    nl.save(model.fit(X, Y), "model")


def test_a_model_says_when_its_cluster_is_gone(cluster):
    with distributed.Client(cluster):
        model = nl.NearestNeighbors().fit(cut(X))
    with pytest.raises(ValueError, match="client has closed"):
        model.kneighbors(X)
