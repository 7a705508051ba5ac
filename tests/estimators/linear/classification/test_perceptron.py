"""Both perceptrons, against the textbook's updates and scikit-learn."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from nearline import GaussianBasis, KernelPerceptron, Perceptron, PolynomialBasis
from nearline.linear.perceptron import sources, state, training

TEXTBOOK = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def noisy(seed, classes=2, rows=120, columns=19):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, (X @ rng.normal(size=(columns, classes)) + rng.normal(0, 4, (rows, classes))).argmax(axis=1)


def planes_by_definition(X, y, epochs):
    """The plane after every step."""
    w = np.zeros(X.shape[1] + 1)
    planes = []
    for _ in range(epochs):
        for x, sign in zip(np.column_stack([X, np.ones(len(X))]), 2 * y - 1, strict=True):
            if sign * (w @ x) <= 0:
                w = w + sign * x
            planes.append(w)
    return np.array(planes)


def plane(model):
    return np.column_stack([model.coef_, model.intercept_])


def test_the_textbook_example_update_by_update():
    model = Perceptron(shuffle=False, trace=True).fit(*TEXTBOOK)
    assert plane(model).tolist() == [[1, 1, -3]]
    assert model.n_updates_ == 7
    assert model.converged_ is True
    assert model.trace_["row"].tolist() == [0, 2, 2, 2, 0, 2, 2]
    assert model.trace_["epoch"].tolist() == [1, 1, 2, 3, 4, 4, 5]
    assert model.trace_["intercept"].tolist() == [1, 0, -1, -2, -1, -2, -3]
    assert model.mistakes_.tolist() == [2, 1, 1, 2, 1, 0]
    assert model.loss_curve_.tolist() == [7, 4, 1, 7, 2, 0]
    assert KernelPerceptron("linear", shuffle=False).fit(*TEXTBOOK).dual_counts_.tolist() == [2, 0, 5]


@pytest.mark.parametrize("model", [Perceptron(shuffle=False), KernelPerceptron("linear", shuffle=False)])
def test_a_point_on_the_plane_is_positive_but_rejected(model):
    points = [[1, 2], [3, 3], [0, 0]]
    assert model.fit(*TEXTBOOK).predict(points).tolist() == [1, 1, -1]
    np.testing.assert_allclose(model.signed_distance(points), np.array([0, 3, -3]) / np.sqrt(2))
    assert model.predict_or_reject(points).tolist() == [None, 1, -1]
    assert model.predict_or_reject(points, 2.2).mask.all()


@unconverged
@pytest.mark.parametrize("model", [Perceptron(), KernelPerceptron("linear")])
def test_rejection_among_many_classes_measures_to_the_nearest_boundary(model):
    X, y = noisy(0, 4)
    scores = model.fit(X, y).decision_function(X)
    w = model.coef_
    room = [
        min((s.max() - s[j]) / np.linalg.norm(w[s.argmax()] - w[j]) for j in range(4) if j != s.argmax())
        for s in scores
    ]
    np.testing.assert_array_equal(model.predict_or_reject(X, 0.4).mask, np.array(room) <= 0.4)


@pytest.mark.parametrize("shuffle", [True, False, "mistakes"])
def test_small_separable_sets_are_separated_within_the_mistake_bound(shuffle):
    for seed in range(100):
        X = np.random.default_rng(seed).integers(-9, 10, (40, 2))
        y = X @ [2, 3] > 0.5
        model = Perceptron(shuffle=shuffle).fit(X, y)
        assert model.score(X, y) == 1
        assert model.n_updates_ <= ((X**2).sum(axis=1).max() + 1) * (4 + 9 + 0.25) / 0.5**2


def test_sonar_takes_the_known_number_of_updates(data):
    table = np.loadtxt(data / "sonar.all-data", delimiter=",", dtype=str)
    model = Perceptron(shuffle=False, max_iter=300_000, tol=None).fit(
        table[:, :-1].astype(float), table[:, -1] == "M"
    )
    assert model.n_updates_ == 2_729_231
    assert model.n_iter_ == 275_227
    assert model.converged_ is True


def test_mistakes_left_are_explained_and_a_curve_removes_them():
    with pytest.warns(ConvergenceWarning, match="no longer improving.*check_separability"):
        assert not Perceptron().fit(SQUARE, [0, 1, 1, 0]).converged_
    with pytest.warns(ConvergenceWarning, match="after 2 epochs .* reached max_iter"):
        Perceptron(max_iter=2).fit(SQUARE, [0, 1, 1, 0])
    curved = (
        Perceptron(basis=PolynomialBasis()),
        Perceptron(basis=GaussianBasis()),
        KernelPerceptron(),
        KernelPerceptron("poly"),
    )
    for model in curved:
        assert model.fit(SQUARE, list("abba")).predict(SQUARE).tolist() == list("abba")


def test_the_last_epoch_allowed_may_finish_the_job():
    assert Perceptron(shuffle=False, max_iter=5).fit(*TEXTBOOK).converged_


@unconverged
def test_large_inseparable_data_gets_no_extra_epochs():
    X, y = noisy(0, rows=60_000)
    epochs = Perceptron().fit(X, y).n_iter_
    assert epochs == Perceptron(tol=1e-3).fit(X, y).n_iter_
    assert epochs < 30


@unconverged
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"tol": 1e-3, "max_iter": 1000},
        {"fit_intercept": False, "eta0": 0.3},
        {"class_weight": {0: 3, 1: 0.5}},
        {"penalty": "l2", "alpha": 0.05},
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.5},
    ],
)
def test_in_order_it_is_scikit_learns_perceptron(settings, classes):
    X, y = noisy(1, classes)
    weights = np.random.default_rng(0).random(120)
    settings = {"shuffle": False, "max_iter": 4, "tol": None} | settings
    ours = Perceptron(**settings).fit(X, y, sample_weight=weights)
    theirs = linear_model.Perceptron(**settings).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(plane(ours), plane(theirs), atol=1e-9)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.t_ == theirs.t_


@unconverged
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"penalty": "elasticnet", "average": True},
        {"pocket": True},
        {"shuffle": "mistakes"},
        {"early_stopping": True},
    ],
)
def test_sparsity_type_layout_threads_and_batches_change_nothing(settings, monkeypatch):
    X, y = noisy(2, 3)
    X = np.float32(X * (np.abs(X) > 0.7)).astype(float)
    expected = Perceptron(max_iter=9, n_jobs=1, **settings).fit(X, y)
    monkeypatch.setattr(training, "_LEAST_THREADED_WORK", 900)
    monkeypatch.setattr(training, "_WORK_PER_CALL", 900)
    monkeypatch.setattr(sources, "_GRACE_WORK", 900)
    monkeypatch.setattr(sources, "_RESIDENT_VALUES", 900)
    monkeypatch.setattr(state, "_LOG_VALUES", 900)
    for form in (np.asarray, np.float32, np.asfortranarray, sparse.csr_matrix):
        model = Perceptron(max_iter=9, **settings).fit(form(X), y)
        np.testing.assert_array_equal(plane(model), plane(expected))
        np.testing.assert_array_equal(model.mistakes_, expected.mistakes_)


def test_the_and_gate_as_a_sparse_matrix():
    assert Perceptron().fit(sparse.csr_matrix(SQUARE), [0, 0, 0, 1]).score(SQUARE, [0, 0, 0, 1]) == 1


@unconverged
def test_average_and_pocket_follow_their_definitions():
    X, y = noisy(3)
    planes = planes_by_definition(X, y, 6)
    settings = {"shuffle": False, "max_iter": 6, "tol": None}
    np.testing.assert_allclose(plane(Perceptron(average=True, **settings).fit(X, y))[0], planes.mean(axis=0))
    errors = ((planes[:, :-1] @ X.T + planes[:, -1:]) * (2 * y - 1) <= 0).sum(axis=1)
    np.testing.assert_allclose(
        plane(Perceptron(pocket=True, **settings).fit(X, y))[0], planes[errors.argmin()]
    )


@unconverged
@pytest.mark.parametrize("settings", [{}, {"average": True, "penalty": "l2", "alpha": 0.1}])
def test_chunks_and_restarts_continue_the_same_path(settings):
    X, y = noisy(4, 3)
    model = Perceptron(shuffle=False, **settings)
    settings = settings | {"shuffle": False, "tol": None}
    for rows in np.split(np.arange(120), [1, 50]) * 2:
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    np.testing.assert_allclose(plane(model), plane(Perceptron(max_iter=2, **settings).fit(X, y)))
    once = Perceptron(shuffle=False, max_iter=1, warm_start=True).fit(X, y)
    started = Perceptron(shuffle=False, max_iter=1).fit(X, y, once.coef_, once.intercept_)
    for resumed in (started, once.fit(X, y)):
        np.testing.assert_array_equal(plane(resumed), plane(Perceptron(shuffle=False, max_iter=2).fit(X, y)))


@unconverged
@pytest.mark.parametrize("seed", range(10))
def test_dual_equals_primal(seed):
    X, y = noisy(seed, 2 + seed % 3)
    dual = KernelPerceptron("linear", max_iter=20).fit(X, y)
    primal = Perceptron(max_iter=20).fit(X, y)
    np.testing.assert_allclose(plane(dual), plane(primal), atol=1e-11)
    assert dual.dual_counts_.sum() == primal.n_updates_


@pytest.mark.parametrize("kernel", ["polynomial", "gaussian"])
def test_kernel_scores_follow_the_definition(kernel):
    X, y = noisy(0, 3, columns=4, rows=30)
    model = KernelPerceptron(kernel, gamma=0.8, coef0=2, degree=4).fit(X, y)
    matrix = (
        (0.8 * X @ X.T + 2) ** 4
        if kernel == "polynomial"
        else np.exp(-0.8 * ((X[:, None] - X) ** 2).sum(axis=2))
    )
    signed = model.dual_counts_.T * np.where(y[:, None] == [0, 1, 2], 1, -1)
    expected = (matrix @ signed + signed.sum(axis=0)) / np.sqrt((signed.T @ matrix @ signed).diagonal())
    np.testing.assert_allclose(model.signed_distance(X), expected, atol=1e-10)


def test_a_random_mistake_is_chosen_evenly():
    with warnings.catch_warnings(action="ignore"):
        models = [Perceptron(shuffle="mistakes", trace=True, max_iter=9, random_state=s) for s in range(300)]
        firsts = [m.fit([[1], [2], [3], [9]], [0, 0, 0, 1], [1], [0]).trace_["row"][0] for m in models]
    np.testing.assert_allclose(np.bincount(firsts), [100, 100, 100], atol=30)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("model", [Perceptron(), Perceptron(pocket=True), KernelPerceptron()])
def test_a_cell_that_is_not_finite_is_named(model, bad):
    X, y = noisy(0)
    X[77, 18] = bad
    with pytest.raises(ValueError, match="row 77, column 18"):
        model.fit(X, y)
