"""Fisher's discriminant, against its definition and scikit-learn, and where the scatter is singular."""

import numpy as np
import pytest
from sklearn import covariance, datasets, discriminant_analysis

import nearline as nl
from nearline import LinearDiscriminantAnalysis as Fisher
from tests.peers import needs_the_scikit_learn_we_follow


def classes(seed, count=2, rows=200, columns=5):
    rng = np.random.default_rng(seed)
    y = rng.choice(count, rows, p=np.arange(2, count + 2) / np.arange(2, count + 2).sum())
    round_classes = rng.normal(size=(rows, columns)) + rng.normal(size=(count, columns))[y]
    return round_classes @ rng.normal(size=(columns, columns)), y


def test_a_perfect_feature_decides():
    y = np.arange(40) % 2
    X = np.column_stack([y, np.random.default_rng(0).normal(size=40)])
    with pytest.warns(nl.NearlineWarning, match='"x0" tell classes apart'):
        model = Fisher().fit(X, y)
    np.testing.assert_allclose(model.directions_, [[1, 0]], atol=1e-12)
    assert model.score(X, y) == 1
    assert model.criterion_[0] == np.inf


@pytest.mark.parametrize("shrinkage", [None, 0.5, "auto"])
def test_no_spread_at_all(shrinkage):
    X = [[3]] * 4 + [[8]] * 4
    y = [0] * 4 + [1] * 4
    with pytest.warns(nl.NearlineWarning, match="no spread"):
        model = Fisher(shrinkage=shrinkage).fit(X, y)
    assert model.score(X, y) == 1
    assert model.threshold_ == pytest.approx(5.5)


def test_a_constant_column_gets_no_weight():
    X, y = classes(0)
    wider = np.column_stack([X, np.full(len(X), 0.1)])
    with pytest.warns(nl.NearlineWarning, match='"x5" are constant'):
        model = Fisher().fit(wider, y)
    np.testing.assert_allclose(model.coef_[:, :-1], Fisher().fit(X, y).coef_)
    assert model.coef_[0, -1] == 0
    assert Fisher(shrinkage=0.3).fit(wider, y).coef_[0, -1] == 0


def test_dependent_columns_share_their_weight():
    X, y = classes(0, 3)
    with pytest.warns(nl.NearlineWarning, match='"x0", "x5"'):
        model = Fisher().fit(np.column_stack([X, 2 * X[:, 0]]), y)
    np.testing.assert_allclose(model.coef_[:, [0, 5]], np.outer(Fisher().fit(X, y).coef_[:, 0], [0.2, 0.4]))


def test_signal_in_a_small_difference():
    t = np.array([0, 3, 1, 2, 1, 2, 0, 3]) * 1e5
    y = [0] * 4 + [1] * 4
    X = np.column_stack([t, np.add(t, [0, 1, 1, 0, 5, 6, 6, 5])])
    model = Fisher().fit(X, y)
    np.testing.assert_allclose(model.directions_ * np.sqrt(2), [[-1, 1]], rtol=1e-5)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_a_large_offset(solver):
    X = 1.8e9 + np.array([0, 1, 2, 3, 6, 7, 8, 9])[:, None]
    y = [0] * 4 + [1] * 4
    np.testing.assert_allclose(Fisher(solver).fit(X, y).decision_function(X), (X[:, 0] - 1.8e9 - 4.5) * 4.8)


@pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
@pytest.mark.parametrize("noise", [0, 1e-10])
def test_a_column_that_sets_one_class_apart_leaves_the_others_their_fit(noise):
    X, y = classes(1, 3)
    flag = (y == 2) + noise * np.random.default_rng(0).normal(size=len(y))
    wider = np.column_stack([X, flag])
    model = Fisher().fit(wider, y)
    pair = y < 2
    assert (model.predict(wider)[~pair] == 2).all()
    odds = np.diff(model.predict_log_proba(wider[pair])[:, :2])[:, 0]
    if not noise:
        plain = Fisher().fit(X, y)
        np.testing.assert_allclose(odds, np.diff(plain.decision_function(X[pair])[:, :2])[:, 0], atol=1e-6)
    else:
        wider[~pair, -1] += 1e-9 - 1  # the same scatter, with the third class nearby
        near = np.diff(Fisher().fit(wider, y).decision_function(wider[pair])[:, :2])[:, 0]
        np.testing.assert_allclose(odds, near, atol=1e-3)


def test_more_columns_than_rows_asks_for_shrinkage():
    X, y = classes(0, 3, 20, 60)
    with pytest.warns(nl.NearlineWarning, match="shrinkage"):
        assert Fisher().fit(X, y).score(X, y) == 1
    theirs = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", "auto").fit(X, y)
    np.testing.assert_allclose(
        Fisher(shrinkage="auto").fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-9
    )


@pytest.mark.parametrize("seed", range(12))
def test_directions_solve_their_equation_and_none_scores_higher(seed):
    count = 2 + seed % 3
    X, y = classes(seed, count)
    model = Fisher().fit(X, y)
    means = np.array([X[y == c].mean(axis=0) for c in range(count)])
    within = (X - means[y]).T @ (X - means[y])
    gaps = means[y] - X.mean(axis=0)
    between = np.outer(means[1] - means[0], means[1] - means[0]) if count == 2 else gaps.T @ gaps
    np.testing.assert_allclose(model.means_, means, atol=1e-9)
    np.testing.assert_allclose(model.within_scatter_, within, atol=1e-9)
    np.testing.assert_allclose(model.between_scatter_, between, atol=1e-9)
    w = model.directions_.T
    np.testing.assert_allclose(between @ w, within @ w * model.criterion_, atol=1e-9)
    others = w[:, :1] + np.random.default_rng(seed).normal(size=(5, 300)) * np.logspace(-4, 2, 300)
    assert (
        (others * (between @ others)).sum(0) / (others * (within @ others)).sum(0) <= model.criterion_[0]
    ).all()


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("uneven", [False, True])
@needs_the_scikit_learn_we_follow
def test_predicts_as_scikit_learn_on_ordinary_data(count, uneven):
    X, y = classes(3, count)
    priors = np.arange(count, 0, -1) / (count * (count + 1) / 2) if uneven else None
    ours = Fisher(priors=priors).fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis(priors=priors).fit(X, y)
    for name in ("coef_", "intercept_", "means_", "xbar_", "priors_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, err_msg=name)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=1e-8)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.parametrize(
    "options", [{"shrinkage": s} for s in (0, 0.3, 1, "auto")] + [{"covariance_estimator": covariance.OAS()}]
)
def test_shrinks_as_scikit_learn(options):
    X, y = datasets.load_wine(return_X_y=True)
    ours = Fisher("lsqr", **options).fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", **options).fit(X, y)
    np.testing.assert_allclose(ours.covariance_, theirs.covariance_, rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert ours.transform(X).shape == (len(X), 2)


@pytest.mark.parametrize("seed", range(6))
def test_units_do_not_matter(seed):
    X, y = classes(seed, 2 + seed % 2)
    X = np.round(X * 64)
    moved = (X + 2.0**40) * 2.0 ** np.random.default_rng(seed).integers(-400, 400, 5)
    np.testing.assert_allclose(
        Fisher().fit(moved, y).decision_function(moved), Fisher().fit(X, y).decision_function(X), atol=1e-8
    )


@pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")  # of the first few rows
@pytest.mark.parametrize(
    "options", [{}, {"shrinkage": 0.2}, {"basis": nl.PolynomialBasis()}, {"priors": [0.5, 0.3, 0.2]}]
)
def test_chunks_and_weights_equal_the_batch(options):
    X, y = classes(4, 3, 400)
    order = np.argsort(y)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weights[order[0]] = 1
    model = Fisher(**options)
    for rows in np.split(order, [1, 30, 200]):
        model.partial_fit(X[rows], y[rows], [0, 1, 2], weights[rows])
        assert set(model.predict(X)) <= set(y[order[: np.flatnonzero(order == rows[-1])[0] + 1]])
    batch = Fisher(**options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(model.decision_function(X), batch.decision_function(X), atol=1e-7)
    np.testing.assert_allclose(model.transform(X), batch.transform(X), atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"shrinkage": "auto"}, {"threshold": "least_error"}, {"basis": nl.GaussianBasis()}]
)
def test_partial_fit_refuses_what_needs_the_rows(options):
    with pytest.raises(ValueError, match="needs all the rows"):
        Fisher(**options).partial_fit(*classes(0), classes=[0, 1])


@pytest.mark.parametrize("basis", [None, nl.PolynomialBasis()])
def test_thresholds(basis):
    X, y = classes(7, 2, 300, 2)
    fits = {
        t: Fisher(threshold=t, basis=basis).fit(X, y) for t in ("priors", "midpoint", "least_error", 0.25)
    }
    w = fits["priors"].directions_[0]
    places = (X if basis is None else basis.fit_transform(X)) @ w
    for model in fits.values():
        np.testing.assert_allclose(model.signed_distance(X), places - model.threshold_, atol=1e-9)
    assert fits[0.25].threshold_ == pytest.approx(0.25)
    assert fits["midpoint"].threshold_ == pytest.approx((places[y == 0].mean() + places[y == 1].mean()) / 2)
    assert fits["least_error"].score(X, y) == max(np.mean((places >= cut) == y) for cut in places)
    assert (
        fits["midpoint"].predict_or_reject(X, 0.2).mask.tolist()
        == (abs(places - fits["midpoint"].threshold_) <= 0.2).tolist()
    )


def test_a_basis_equals_its_features_and_survives_an_offset():
    X, y = datasets.make_circles(200, noise=0.05, factor=0.5, random_state=0)
    model = Fisher(basis=nl.PolynomialBasis(), store_covariance=True).fit(X, y)
    plain = Fisher(store_covariance=True).fit(nl.PolynomialBasis().fit_transform(X), y)
    for name in (
        "coef_",
        "intercept_",
        "means_",
        "within_scatter_",
        "scalings_",
        "criterion_",
        "covariance_",
    ):
        np.testing.assert_allclose(getattr(model, name), getattr(plain, name), atol=1e-9, err_msg=name)
    assert Fisher(basis=nl.PolynomialBasis()).fit(X + 1e9, y).score(X + 1e9, y) == 1
