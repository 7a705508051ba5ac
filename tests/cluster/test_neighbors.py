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
X = X.round()
QUERIES = problem(1)[0][:60].round()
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
    expected = getattr(here, method)(QUERIES, **options)
    lazy = getattr(there, method)(cut(QUERIES, (1, 0, 59)), **options)
    assert dask.is_dask_collection(lazy[0] if isinstance(lazy, tuple | list) else lazy)
    assert_same(dask.compute(lazy)[0], expected)
    assert_same(getattr(there, method)(QUERIES, **options), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours_have_the_same_bits_as_on_one_machine(metric):
    model = nl.NearestNeighbors(metric=metric)
    here = clone(model).fit(X)
    there = clone(model).fit(unknown(X))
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
    here = clone(model).fit(X, y, weights)
    there = clone(model).fit(cut(X), cut(y), weights)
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


def test_a_model_in_memory_takes_a_dask_frame_without_a_warning():
    rows, _ = frame(X, LABELS)
    table = rows.compute()
    model = nl.KNeighborsClassifier().fit(table, LABELS)
    assert_array_equal(model.predict(rows).compute(), model.predict(table))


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


def members(result):
    return result if isinstance(result, tuple | list) else [result]


def never(block):
    raise AssertionError("it was computed")


TWO_LABELS = np.column_stack([LABELS, LABELS[::-1]])
LAZY_CALLS = [
    (nl.NearestNeighbors(), None, "kneighbors", {}),
    (nl.NearestNeighbors(), None, "kneighbors", {"return_distance": False}),
    (nl.NearestNeighbors(), None, "radius_neighbors", {"sort_results": True}),
    (nl.RadiusNeighborsTransformer(), None, "transform", {}),
    (nl.KNeighborsClassifier(), TWO_LABELS, "predict_proba", {}),
    (nl.KNeighborsClassifier(weights="softmax"), TWO_LABELS, "predict_or_reject", {"threshold": 0.7}),
    (nl.RadiusNeighborsClassifier(99, outlier_label="longer than any other label"), LABELS, "predict", {}),
    (nl.KNeighborsRegressor(), Y[:, None], "predict", {"return_std": True}),
    (nl.RadiusNeighborsRegressor(99), Y, "predict_quantiles", {"quantiles": [[0.1], [0.9]]}),
]


@pytest.mark.parametrize(("model", "y", "method", "options"), LAZY_CALLS, ids=[c[2] for c in LAZY_CALLS])
def test_a_lazy_result_knows_its_type_and_shape(model, y, method, options):
    expected = getattr(clone(model).fit(X, y), method)(QUERIES, **options)
    there = clone(model).fit(cut(X, (250, 350)), y)
    unread = cut(QUERIES, (1, 59)).map_blocks(never, meta=X[:0])
    for ours, theirs in zip(
        members(getattr(there, method)(unread, **options)), members(expected), strict=True
    ):
        assert ours.shape == theirs.shape
        assert ours.dtype == theirs.dtype
    assert_same(dask.compute(getattr(there, method)(cut(QUERIES, (1, 59)), **options))[0], expected)


def test_a_weights_function_sees_only_true_distances():
    def weights(distances):
        np.testing.assert_allclose(distances**2, (distances**2).round(), rtol=1e-12)
        return 1 / (1 + distances)

    model = nl.KNeighborsRegressor(weights=weights)
    both("predict", clone(model).fit(X, Y), clone(model).fit(cut(X), Y))


def test_bad_arguments_are_refused_before_any_query_is_read():
    unread = cut(QUERIES, (1, 59)).map_blocks(never, meta=X[:0])
    model = nl.RadiusNeighborsClassifier().fit(cut(X), LABELS)
    for call, message in (
        (lambda: model.explain(unread), "cannot be a Bunch"),
        (lambda: model.predict(unread[:, :3]), "has 3 features"),
        (lambda: model.predict_or_reject(unread, 2), "threshold must be"),
        (lambda: model.radius_neighbors(unread, np.ones(60)), "radius must be one number"),
        (lambda: model.radius_neighbors_graph(unread, -1), "radius must be a number"),
        (lambda: model.set_params(tie_break="last").predict(unread), "tie_break must be"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(ValueError, match="disable Pandas output"):
        nl.KNeighborsTransformer().set_output(transform="pandas").fit(cut(X)).transform(unread)
