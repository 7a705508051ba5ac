"""What must not change a least-squares fit: units, chunks, threads, layout and repeated rows."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from nearline import BasisRegression, GaussianBasis, LinearRegression, NearlineWarning, PolynomialBasis, Ridge
from nearline.linear.design import design

MODELS = [LinearRegression, lambda: BasisRegression(PolynomialBasis(3))]


def problem(seed, rows=80, columns=3):
    rng = np.random.default_rng(seed)
    X = rng.integers(-99, 99, (rows, columns)) / 32
    return rng, X, X @ rng.normal(size=columns) + rng.normal(size=rows)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("make", MODELS)
def test_shifting_and_rescaling_columns_changes_no_prediction(make, seed):
    rng, X, y = problem(seed)
    reach = 900 if make is LinearRegression else 200
    moved = (X + rng.integers(-(10**12), 10**12, 3)) * 2.0 ** rng.integers(-reach, reach, 3)  # exactly
    # An interval's width is measured from the rounded mean of the rows, which near 1e12 is off by up to 6e-5. That
    # moves a limit by t·σ·6e-5·|x| / Σx² for each of three columns, which is at most 2 · 1.3 · 6e-5 · 3 / 200 each.
    np.testing.assert_allclose(
        make().fit(moved, y).predict_interval(moved), make().fit(X, y).predict_interval(X), atol=1e-5
    )
    np.testing.assert_allclose(make().fit(moved, y).predict(moved), make().fit(X, y).predict(X), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_the_target_do_not_matter(unit):
    _, X, y = problem(0)
    scaled = LinearRegression().fit(X, y * unit).summary()
    plain = LinearRegression().fit(X, y).summary()
    np.testing.assert_allclose(scaled.coef / unit, plain.coef, rtol=1e-13)
    np.testing.assert_allclose(scaled.t, plain.t, rtol=1e-13)


@pytest.mark.filterwarnings("ignore:rank deficient")
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "make", [LinearRegression, Ridge, lambda: Ridge(fit_intercept=False), lambda: Ridge(positive=True)]
)
def test_chunks_give_the_batch_answer(make, seed):
    rng, X, y = problem(seed, 300)
    X = np.add(X, [0, 1e6, 0])
    y = np.column_stack([y, y**2])
    weights = rng.integers(0, 3, 300)
    weights[0] += 1  # the first chunk is this row alone
    model = make()
    for rows in np.split(np.arange(300), np.unique([1, 2, *rng.integers(3, 299, 5)])):
        model.partial_fit(X[rows], y[rows], weights[rows])
    batch = make().fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, batch.coef_, rtol=1e-10)
    np.testing.assert_allclose(model.predict(X), batch.predict(X), atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("make", [*MODELS, Ridge, lambda: BasisRegression(GaussianBasis(5), 0.1)])
def test_integer_weights_are_repeated_rows(make, seed):
    rng, X, y = problem(seed)
    weights = rng.integers(0, 4, 80)
    repeated = make().fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(make().fit(X, y, weights).coef_, repeated.coef_, rtol=1e-11)


def test_threads_layout_and_sparsity_change_no_digit(monkeypatch):
    monkeypatch.setattr(design, "_CHUNK_VALUES", 500)
    _, X, y = problem(0, 3000, 9)
    expected = LinearRegression(n_jobs=1).fit(X, y).coef_
    for form in (np.asarray, np.asfortranarray, np.float32, sparse.csc_matrix):
        np.testing.assert_array_equal(LinearRegression().fit(form(X), y).coef_, expected)


@pytest.mark.parametrize("positive", [False, True])
def test_wide_sparse_input_is_solved_iteratively(positive):
    rng = np.random.default_rng(0)
    X = sparse.random(60, 1100, 0.05, "csr", random_state=0)
    y = rng.normal(size=60)
    weights = rng.random(60)
    model = Ridge(positive=positive).fit(X, y, weights)
    dense = Ridge(positive=positive).fit(X.toarray(), y, weights)
    np.testing.assert_allclose(model.predict(X), dense.predict(X), atol=1e-6)
    with pytest.raises(ValueError, match="too wide"):
        model.partial_fit(X, y)
    with (
        pytest.warns(NearlineWarning, match="minimum norm"),
        pytest.raises(ValueError, match="no standard errors"),
    ):
        LinearRegression().fit(X, y).summary()


@pytest.mark.parametrize(("make", "columns"), [(LinearRegression, 60), (MODELS[1], 6)])
def test_neither_the_data_nor_its_expansion_is_copied(make, columns):
    _, X, y = problem(0, 200_000, columns)
    X = np.asfortranarray(X)
    make().fit(X[:999], y[:999])
    tracemalloc.start()
    make().set_params(n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.12 * 200_000 * 60 * 8


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_cell_that_is_not_finite_is_named(make, bad):
    _, X, y = problem(0)
    model = make().fit(X, y)
    X[71, 2] = bad
    for call in (model.predict, lambda X: make().fit(X, y), lambda X: make().fit(X, y, np.arange(80) < 70)):
        with pytest.raises(ValueError, match="row 71, column 2"):
            call(X)
