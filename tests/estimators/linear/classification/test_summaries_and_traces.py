"""Fisher's tests, and the perceptrons' tables of updates and their cycles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.multivariate.manova import MANOVA

import nearline as nl

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]
COLUMNS = ["mb", "bh", "bl", "nh"]


@pytest.fixture
def skulls(data):
    return pd.read_csv(data / "tables" / "skulls.csv")


@pytest.mark.parametrize(("rows", "columns"), [(150, COLUMNS), (50, COLUMNS), (80, COLUMNS[:2])])
def test_wilks_lambda_agrees_with_statsmodels(rows, columns, skulls):
    skulls = skulls[:rows]
    summary = nl.LinearDiscriminantAnalysis().fit(skulls[columns], skulls["epoch"]).summary()
    tests = MANOVA.from_formula(f"{' + '.join(columns)} ~ epoch", skulls).mv_test().results["epoch"]["stat"]
    assert_allclose([summary.wilks_lambda, *summary.df, summary.f, summary.p], tests.iloc[0].astype(float))
    indicators = pd.get_dummies(skulls["epoch"], drop_first=True, dtype=float)
    assert_allclose(
        summary.canonical_correlations, CanCorr(skulls[columns].astype(float), indicators).cancorr
    )


def test_the_figures_are_those_of_the_rows_whatever_the_options(skulls):
    X, y = skulls[COLUMNS].to_numpy(), skulls["epoch"]
    plain = nl.LinearDiscriminantAnalysis().fit(X, y).summary()
    assert round(plain.wilks_lambda, 4) == 0.6636
    assert_allclose(plain.chi2[0], -(150 - 1 - (4 + 5) / 2) * np.log(plain.wilks_lambda))
    assert plain.chi2_df.tolist() == [16, 9, 4, 1]
    steadied = nl.LinearDiscriminantAnalysis("lsqr", 0.5, priors=[0.6, 0.1, 0.1, 0.1, 0.1], n_components=1)
    steadied.fit(np.column_stack([X + 1e9, X[:, 0] + X[:, 1]]), y)
    assert_allclose(pd.DataFrame(steadied.summary().to_table()), pd.DataFrame(plain.to_table()), 1e-6)


@pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
def test_a_perfect_direction_and_too_few_rows():
    perfect = nl.LinearDiscriminantAnalysis().fit([[3]] * 4 + [[8]] * 4, [0] * 4 + [1] * 4).summary()
    assert (perfect.wilks_lambda, perfect.p, *perfect.canonical_correlations) == (0, 0, 1)
    wide = (
        nl.LinearDiscriminantAnalysis()
        .fit(np.random.default_rng(0).normal(size=(6, 9)), [0, 1] * 3)
        .summary()
    )
    assert np.isnan(wide.p)
    assert "no test" in repr(wide)


def test_both_traces_give_the_textbooks_tables():
    primal = pd.DataFrame(nl.Perceptron(shuffle=False, trace=True).fit(*THREE).trace_table())
    model = nl.KernelPerceptron("linear", shuffle=False, trace=True).fit(*THREE)
    nl.save(model, "model")
    dual = pd.DataFrame(nl.load("model").trace_table())
    assert primal["w_x0"].tolist() == [3, 2, 1, 0, 3, 2, 1]
    assert primal["intercept"].tolist() == [1, 0, -1, -2, -1, -2, -3]
    assert dual["n_2"].tolist() == [0, 1, 2, 3, 3, 4, 5]
    shared = ["update", "class", "epoch", "row", "intercept"]
    assert primal[shared].equals(dual[shared])
    assert_allclose(dual[["n_0", "n_1", "n_2"]] * THREE[1] @ np.array(THREE[0]), primal[["w_x0", "w_x1"]])


@pytest.mark.parametrize("model", [nl.Perceptron(), nl.KernelPerceptron()])
def test_a_table_needs_a_trace(model):
    with pytest.raises(nl.NearlineError, match="trace=True"):
        model.fit(*THREE).trace_table()


@pytest.mark.parametrize(
    "model",
    [
        nl.Perceptron(shuffle=False),
        nl.Perceptron(shuffle=False, eta0=0.1, max_iter=5, average=True),
        nl.KernelPerceptron("linear", shuffle=False),
    ],
)
def test_xor_enters_a_cycle(model):
    with pytest.warns(ConvergenceWarning, match="entered a cycle of 4 updates"):
        model.fit(*XOR)
    nl.save(model, "model")
    assert nl.load("model").cycle_length_ == 4


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_cycle_is_claimed_only_where_the_updates_repeat():
    assert nl.Perceptron().fit(*XOR).cycle_length_ == 0  # the rows are shuffled
    slow = nl.Perceptron(shuffle=False, max_iter=50).fit(np.arange(101, 109)[:, None], [0] * 4 + [1] * 4)
    assert (slow.converged_, slow.cycle_length_) == (False, 0)
    random = np.random.default_rng(0)
    lengths = set()
    for _ in range(30):
        X = random.integers(-3, 4, (7, 2))
        model = nl.Perceptron(shuffle=False, max_iter=400, tol=None, trace=True).fit(X, [0, 1, 0, 1, 0, 1, 1])
        states = pd.DataFrame(model.trace_table()).drop(columns=["update", "epoch"]).to_numpy()
        periods = [] if model.converged_ else np.flatnonzero((states[-2::-1] == states[-1]).all(axis=1)) + 1
        assert model.cycle_length_ in (0, *periods[:1])
        lengths.add(model.cycle_length_)
    assert len(lengths) > 5
