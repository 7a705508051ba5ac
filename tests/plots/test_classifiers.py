"""The pictures of classifiers: regions, the perceptron's updates, Fisher's projection and separability."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import nearline as nl
from nearline import plots
from nearline.estimators.linear.classification.separability import Separability
from tests.plots.looking import blobs, dots_of, legend_of, lines_of, new_axes, texts_of

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]


def class_at(ax, x, y):
    """The entry of the legend whose colour the plane has at this point, or None where it is white."""
    (image,) = ax.images
    pixels = np.asarray(image.get_array())
    left, right, bottom, top = image.get_extent()
    row = int((y - bottom) / (top - bottom) * len(pixels))
    column = int((x - left) / (right - left) * len(pixels))
    ink = 1 - pixels[row, column]
    if not ink.any():
        return None
    for handle, name in zip(ax.get_legend().legend_handles, legend_of(ax), strict=True):
        class_ink = 1 - np.array(to_rgb(handle.get_color()))
        if np.allclose(
            ink / ink.sum(), class_ink / class_ink.sum()
        ):  # a tint has less ink, in the same proportions
            return name
    pytest.fail(f"the colour at ({x}, {y}) is no class's")


def test_regions_have_the_colour_of_the_predicted_class():
    X = [[0, 0], [10, 0], [0, 100]]
    y = ["oak", "elm", "ash"]
    ax = plots.decision_regions(nl.KNeighborsClassifier(1).fit(X, y), X, y, ax=new_axes())
    places = [(4.9, 10), (5.1, 10), (1, 49), (1, 51)]
    assert [class_at(ax, *place) for place in places] == ["oak", "elm", "oak", "ash"]
    assert [dots.tolist() for dots in dots_of(ax)] == [[[0, 100]], [[10, 0]], [[0, 0]]]


def test_regions_are_white_beyond_a_radius():
    X = [[0, 0], [4, 4]]
    y = [False, True]
    ax = plots.decision_regions(nl.RadiusNeighborsClassifier(1).fit(X, y), X, y, ax=new_axes())
    assert [class_at(ax, v, v) for v in (0.5, 2, 3.5)] == ["False", None, "True"]


def test_regions_of_a_pipeline_that_picks_columns_by_name():
    X = pd.DataFrame({"mass": [0, 1, 2, 3], "age": [5, 5, 5, 5]})
    y = [7, 7, 9, 9]
    model = make_pipeline(make_column_transformer((StandardScaler(), ["mass"])), DecisionTreeClassifier())
    ax = plots.decision_regions(model.fit(X, y), X, y, ax=new_axes())
    assert ax.get_xlabel() == "mass"
    assert ax.get_ylabel() == "age"
    assert class_at(ax, 1.4, 5) == "7"
    assert class_at(ax, 1.6, 5) == "9"


def test_the_textbook_perceptron_is_drawn_update_by_update():
    X = [[3, 3], [4, 3], [1, 1]]
    y = [1, 1, -1]
    ax = plots.perceptron_updates(nl.Perceptron(shuffle=False, trace=True).fit(X, y), X, y, ax=new_axes())
    # (w, b) is (3, 3, 1), (2, 2, 0), (1, 1, −1), (0, 0, −2), (3, 3, −1), (2, 2, −2), (1, 1, −3).
    sums = {1: -1 / 3, 2: 0, 3: 1, 5: 1 / 3, 6: 1, 7: 3}
    for number, total in sums.items():
        np.testing.assert_allclose(lines_of(ax, f"update-{number}")[0].sum(axis=1), total, atol=1e-12)
    assert {int(text.get_text()): sum(text.xy) for text in ax.texts} == pytest.approx(sums)
    np.testing.assert_allclose(lines_of(ax, "fitted")[0].sum(axis=1), 3)
    assert "4: w = 0, no line" in legend_of(ax)


def test_many_updates_are_thinned_evenly_and_the_averaged_boundary_is_the_fitted_one():
    X, y = blobs(apart=0.5)
    with pytest.warns(ConvergenceWarning):
        model = nl.Perceptron(trace=True, average=True, max_iter=9, tol=None).fit(X, y)
    ax = plots.perceptron_updates(model, X, y, ax=new_axes())
    numbers = sorted(int(words.split(":")[0]) for words in texts_of(ax) + legend_of(ax)[4:])
    assert len(numbers) == 10
    assert numbers[0] == 1
    assert numbers[-1] == model.n_updates_
    assert np.ptp(np.diff(numbers)) <= 1
    assert ax.get_title() == f"Not converged after {model.n_updates_} updates; 10 are shown"
    np.testing.assert_allclose(model.decision_function(lines_of(ax, "fitted")[0]), 0, atol=1e-9)


def test_a_perceptron_with_a_basis_has_curved_boundaries():
    model = nl.Perceptron(trace=True, basis=nl.PolynomialBasis(2)).fit(SQUARE, [0, 1, 1, 0])
    (curve,) = lines_of(plots.perceptron_updates(model, SQUARE, [0, 1, 1, 0], ax=new_axes()), "fitted")
    curve = curve[np.isfinite(curve[:, 0])]
    assert len(curve) > 50
    assert np.abs(model.signed_distance(curve)).max() < 1e-3


@pytest.mark.parametrize("basis", [None, nl.PolynomialBasis(2)])
def test_two_classes_are_counted_along_fishers_direction(basis):
    X, y = blobs(rows=200, columns=3, apart=0.7)
    model = nl.LinearDiscriminantAnalysis(basis=basis, priors=[0.3, 0.7]).fit(X + 5, y)
    ax = plots.fisher_projection(model, X + 5, y, ax=new_axes())
    places = (X + 5 if basis is None else model.basis_.transform(X + 5)) @ model.directions_[0]
    for code in range(2):
        counts, edges, _ = ax.patches[code].get_data()
        assert counts.sum() == 100
        assert counts.tolist() == np.histogram(places[y == code], edges)[0].tolist()
        np.testing.assert_allclose(dots_of(ax)[code][:, 0], places[y == code], atol=1e-9)
    assert lines_of(ax, "threshold")[0][0, 0] == model.threshold_
    assert ax.get_title().endswith(f" {np.sum(model.predict(X + 5) != y)} of 200")


@pytest.mark.parametrize("columns", [1, 5])
def test_more_classes_are_scattered_on_the_first_directions(columns):
    X, y = blobs(classes=4, columns=columns)
    model = nl.LinearDiscriminantAnalysis().fit(X, y)
    ax = plots.fisher_projection(model, X, y, ax=new_axes())
    expected = model.transform(X)[:, :2]
    for code in range(4):
        np.testing.assert_allclose(dots_of(ax)[code][:, : expected.shape[1]], expected[y == code])
    assert f"{model.explained_variance_ratio_[0]:.1%}" in ax.get_xlabel()


def test_a_separating_plane_is_drawn_with_its_margin():
    verdict = nl.check_separability(SQUARE, [0, 0, 0, 1], max_margin=True)
    ax = plots.separability_witness(SQUARE, [0, 0, 0, 1], verdict, ax=new_axes())
    np.testing.assert_allclose(lines_of(ax, "plane")[0].sum(axis=1), 1.5)
    np.testing.assert_allclose(np.sort(ax.patches[0].get_xy()[:4].sum(axis=1)), [1, 1, 2, 2])
    assert ax.get_title() == "Separable, with a margin of 0.354"


@pytest.mark.parametrize("columns", [1, 4])
def test_other_widths_show_signed_distances(columns):
    X, y = blobs(columns=columns, apart=40)
    verdict = nl.check_separability(X, y)
    ax = plots.separability_witness(X, y, ax=new_axes())
    distances = (X @ verdict.coef + verdict.intercept) / np.linalg.norm(verdict.coef)
    for code in range(2):
        np.testing.assert_allclose(dots_of(ax)[code][:, 0], distances[y == code])


def test_xor_shows_its_weights_and_common_mean():
    ax = plots.separability_witness(SQUARE, ["even", "odd", "odd", "even"], ax=new_axes())
    assert lines_of(ax, "mean")[0].tolist() == [[0.5, 0.5]]
    assert texts_of(ax) == ["0.5"] * 4
    assert [dots.tolist() for dots in dots_of(ax)[2:]] == [[[0, 0], [1, 1]], [[0, 1], [1, 0]]]


@pytest.mark.parametrize(("columns", "rows"), [(1, 60), (5, 60), (3, 5000)])
def test_the_means_still_coincide_in_the_picture(columns, rows):
    X, y = blobs(columns=columns, rows=rows, apart=0.1)
    verdict = nl.check_separability(X, y)
    ax = plots.separability_witness(X, y, verdict, ax=new_axes())
    kept = min(columns, 2)
    for code in range(2):
        mean = verdict.weights[(y == code) & (verdict.weights > 0)] @ dots_of(ax)[2 + code]
        np.testing.assert_allclose(mean[:kept], lines_of(ax, "mean")[0][0, :kept], atol=1e-9)


def test_without_a_verdict_the_reason_is_given():
    verdict = Separability(separable=None, positive_class=1, reason="the gap is too thin")
    ax = plots.separability_witness(SQUARE, [0, 0, 0, 1], verdict, ax=new_axes())
    assert texts_of(ax) == ["No verdict: the gap is too thin"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_number_of_an_update_hides_a_row_of_xor():
    X = np.array(SQUARE)
    y = [0, 1, 1, 0]
    ax = plots.perceptron_updates(nl.Perceptron(trace=True, shuffle=False).fit(X, y), X, y, ax=new_axes())
    assert "fitted: w = 0, no line" in legend_of(ax)
    assert min(np.hypot(*(X - text.xy).T).min() for text in ax.texts) > 0.15
