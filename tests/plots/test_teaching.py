"""The pictures of diagnostics, of Fisher's direction in the plane, of the tree as a tree, and of a cycle."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import nearline as nl
from nearline import plots
from tests.plots.looking import blobs, dots_of, drawn_texts, legend_of, lines_of, new_axes, render, texts_of

SIX = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]


def test_diagnostics_show_the_figures_and_name_the_rows_that_stand_out(data):
    hills = pd.read_csv(data / "tables" / "hills.csv", index_col=0).rename(index={"Knock Hill": "$Knock$"})
    X, y = hills[["dist", "climb"]], hills["time"]
    model = nl.LinearRegression().fit(X, y)
    found = model.diagnostics(X, y)
    influence, curvature, _, quantiles = plots.diagnostics(model, X, y, ax=Figure().subplots(2, 2))
    assert_allclose(dots_of(influence)[0].T, [found.leverage, found.cooks_distance])
    assert_allclose(dots_of(curvature)[0].T, [found.fitted, found.residuals])
    assert_allclose(dots_of(quantiles)[0][:, 1], found.studentized_residuals)
    assert influence.get_title() == "Largest Cook's distance: 1.89"
    assert drawn_texts(influence) >= {"Bens of Jura", "$Knock$"}


def test_diagnostics_of_an_exact_fit_are_refused():
    X = np.arange(9.0)[:, None]
    with pytest.raises(nl.NearlineError, match="it is exact"):
        plots.diagnostics(nl.LinearRegression().fit(X, X[:, 0]), X, X[:, 0], ax=new_axes())


@pytest.mark.parametrize("classes", [2, 3])
def test_the_rows_are_projected_at_right_angles_on_one_line(classes):
    X, y = blobs(classes)
    model = nl.LinearDiscriminantAnalysis().fit(X, y)
    ax = plots.fisher_direction(model, X, y, ax=new_axes())
    render(ax)
    direction = model.directions_[0]
    feet = dots_of(ax)[-1]
    assert_allclose(feet @ direction, X @ direction, atol=1e-12)
    assert np.ptp(feet @ [direction[1], -direction[0]]) < 1e-12
    assert ax.get_aspect() == 1
    boundaries = lines_of(ax, "boundary")
    assert len(boundaries) == (classes == 2)
    for ends in boundaries:
        assert_allclose(model.decision_function(ends), 0, atol=1e-9)


def test_a_basis_has_no_direction_in_the_plane():
    X, y = blobs()
    with pytest.raises(nl.NearlineError, match="fisher_projection"):
        plots.fisher_direction(nl.LinearDiscriminantAnalysis(basis=nl.PolynomialBasis()).fit(X, y), X, y)


def test_the_tree_has_the_textbooks_nodes_and_search():
    ax = plots.kd_tree_diagram(SIX, (3, 4.5), ax=new_axes())
    render(ax)
    assert texts_of(ax) == ["4th\n(7, 2)", "2nd\n(5, 4)", "3rd\n(2, 3)", "1st\n(4, 7)", "(9, 6)", "(8, 1)"]
    assert [text.xy for text in ax.texts] == [
        (0.5, 0),
        (0.25, 1),
        (0.125, 2),
        (0.375, 2),
        (0.75, 1),
        (0.625, 2),
    ]
    assert len(lines_of(ax, "branch")) == 5
    assert texts_of(plots.kd_tree_diagram([(1, 2)], ax=new_axes())) == ["(1, 2)"]
    with pytest.raises(nl.NearlineError, match="at most 31 points"):
        plots.kd_tree_diagram(np.zeros((32, 2)))


def test_the_picture_of_xor_shows_one_round_of_its_cycle():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]
    with pytest.warns(ConvergenceWarning):
        model = nl.Perceptron(shuffle=False, trace=True).fit(X, y)
    ax = plots.perceptron_updates(model, X, y, ax=new_axes())
    render(ax)
    assert ax.get_title() == "A cycle: updates 1 to 4 repeat for ever"
    assert legend_of(ax)[-5:] == [
        "1: w = (0, 0), b = −1, no line",
        "2: w = (0, 1), b = 0",
        "3: w = (1, 1), b = 1",
        "4: w = (0, 0), b = 0, no line",
        "then as 1 again",
    ]


def test_diagnostics_leave_out_no_row_without_a_word():
    x = np.append(np.ones(9), 5)[:, None]
    y = np.column_stack([np.zeros(10), np.arange(10) % 3])
    ax = plots.diagnostics(nl.LinearRegression().fit(x, y), x, y, target=1, ax=new_axes())
    assert ax.get_title().endswith("with leverage 1: row 9")
    x = np.arange(10.0)[:, None]
    y = x[:, 0] + 4 * (x[:, 0] == 9)  # the other rows lie on a line
    assert "row 9" in texts_of(plots.diagnostics(nl.LinearRegression().fit(x, y), x, y, ax=new_axes()))
