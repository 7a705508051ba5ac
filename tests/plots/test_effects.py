"""The picture of an additive model's terms."""

import re
import string
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import nearline as nl
from nearline import plots
from nearline.estimators.linear.additive.effect import Effect
from tests.plots.looking import band_at, drawn_texts, legend_of, lines_of, new_axes, render

KNOTS = np.array([0.0, 1, 2, 4, 7, 10])


def effect_of(values, classes=None, half_band=0.5, **grids):
    """An effect on the columns that the keywords name. A list is a column of categories."""
    values = np.array(values, float)
    return Effect(
        name=" × ".join(grids),
        columns=tuple(grids),
        grid=tuple(np.array(grid, object) if isinstance(grid, list) else grid for grid in grids.values()),
        is_categorical=tuple(isinstance(grid, list) for grid in grids.values()),
        values=values,
        lower=values - half_band,
        upper=values + half_band,
        importance=1.5,
        unit="log-odds",
        classes=classes,
    )


ONE = effect_of(KNOTS, age=KNOTS)


def drawn(effect):
    ax = plots.effects(effect, ax=new_axes())
    render(ax)
    return ax


def labels_on(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def mesh_of(ax):
    (mesh,) = [each for each in ax.collections if isinstance(each, QuadMesh)]
    return mesh


def test_a_number_is_a_curve_in_its_band_and_missing_stands_apart():
    values = np.array([3, -1, 0, 2, 2, 1, -4])
    ax = drawn(effect_of(values, age=np.append(KNOTS, np.nan)))
    ((x, y),) = [line.T for line in lines_of(ax, "curve")]
    assert_allclose(y, np.interp(x, KNOTS, values[:-1]), atol=1e-14)
    assert set(KNOTS) <= set(x)
    assert band_at(ax.collections[0], 4) == (1.5, 2.5)
    ((place, height),) = lines_of(ax, "missing")[0]
    assert height == -4
    assert max(*x, *ax.get_xticks()) < place < ax.get_xlim()[1]
    assert drawn_texts(ax) >= {"age", "missing", "effect on log-odds", "importance 1.5"}


def test_a_long_tail_is_compressed_and_the_curve_stays_true():
    knots = np.array([0.0, 10, 20, 40, 80, 300, 100_000])
    ax = drawn(effect_of(np.arange(7), gain=knots))
    assert ax.get_xlabel() == "gain (compressed)"
    assert ax.transLimits.transform(ax.transScale.transform([300, 0]))[0] > 0.3
    x, y = lines_of(ax, "curve")[0].T
    assert_allclose(y, np.interp(x, knots, np.arange(7)))
    assert {"0", "100", "10,000"} <= set(labels_on(ax.xaxis))


def test_dates_are_written_as_dates():
    days = np.array(["1961-01-01", "1964-06-01", "1968-01-01", "NaT"], "datetime64[ms]")
    ax = drawn(effect_of([1, 2, 0, 3], day=days))
    assert ax.get_xlim()[0] == dates.date2num(days[0])
    assert "1964" in labels_on(ax.xaxis)
    assert lines_of(ax, "missing")[0][0, 1] == 3


def test_missing_finds_room_after_the_last_day_of_the_calendar():
    ax = drawn(effect_of([1, 2, 3], until=np.array(["2011-01-01", "9999-12-31", "NaT"], "datetime64[ms]")))
    assert dates.date2num(np.datetime64("9999-12-31")) < lines_of(ax, "missing")[0][0, 0] < ax.get_xlim()[1]


def test_few_categories_keep_their_order_and_numbered_ones_are_counted_up():
    ax = drawn(effect_of([1, 3, 2, -1], day=["Monday", "Tuesday", "Friday", None]))
    assert labels_on(ax.xaxis) == ["Monday", "Tuesday", "Friday", "missing"]
    assert_array_equal(lines_of(ax, "categories")[0], [[0, 1], [1, 3], [2, 2]])
    bars = next(each for each in ax.collections if isinstance(each, LineCollection))
    assert_array_equal(bars.get_segments()[1], [[1, 2.5], [1, 3.5]])
    ax = drawn(effect_of([1, 3, 2], hour=["1", "10", "2"]))
    assert labels_on(ax.xaxis) == ["1", "2", "10"]
    assert_array_equal(lines_of(ax, "categories")[0][:, 1], [1, 2, 3])


def test_of_many_categories_the_largest_effects_are_shown_in_order():
    values = np.random.default_rng(0).normal(size=1000)
    ax = drawn(effect_of(values, town=[f"t{code}" for code in range(1000)]))
    codes = [int(label[1:]) for label in labels_on(ax.xaxis)]
    assert set(codes) == set(np.argsort(-np.abs(values))[: len(codes)])
    assert_array_equal(lines_of(ax, "categories")[0][:, 1], np.sort(values[codes])[::-1])
    assert ax.get_title().endswith(f"{len(codes)} largest of 1,000")


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_pair_with_a_short_column_is_a_family_of_curves(is_swapped):
    values = np.outer(KNOTS, [1, -2])
    grids = {"age": KNOTS, "sex": ["f", "m"]}
    ax = drawn(
        effect_of(values.T, **dict(reversed(grids.items()))) if is_swapped else effect_of(values, **grids)
    )
    assert legend_of(ax) == ["f", "m"]
    assert ax.get_legend().get_title().get_text() == "sex"
    for curve, slope in zip(lines_of(ax, "curve"), [1, -2], strict=True):
        assert_allclose(curve[:, 1], slope * curve[:, 0])


def test_a_pair_of_numbers_is_a_heat_map_with_a_strip_for_missing():
    values = np.vstack([np.outer(KNOTS, KNOTS - 8), KNOTS])
    ax = drawn(effect_of(values, a=np.append(KNOTS, np.nan), b=KNOTS))
    mesh = mesh_of(ax)
    corners = mesh.get_coordinates()
    a, b = np.moveaxis(corners[1:, 1:] + corners[:-1, :-1], -1, 0) / 2
    colours = mesh.get_array()
    assert_allclose(colours[:, :-2], (a * (b - 8))[:, :-2], atol=1e-12)
    assert colours.mask[:, -2].all()
    assert_allclose(colours[:, -1], b[:, -1])
    assert mesh.get_clim() == (-80, 80)
    assert drawn_texts(ax) >= {"a", "b", "missing", "effect on log-odds"}


def test_a_heat_map_has_categories_as_rows_and_shows_the_class_that_varies_most():
    values = np.zeros((6, 6, 3))
    values[..., 1] = np.arange(6)[:, None]
    ax = drawn(effect_of(values, classes=["x", "y", "z"], kind=list("abcdef"), age=KNOTS))
    assert labels_on(ax.yaxis) == list("abcdef")
    assert_allclose(mesh_of(ax).get_array()[:, 7], np.arange(6))
    assert ax.get_title().endswith("class y")


def test_few_classes_each_have_a_curve_and_of_26_three_are_in_colour():
    ax = drawn(effect_of(np.outer(KNOTS, [1, 2, -3]), classes=["a", "b", "c"], age=KNOTS))
    assert legend_of(ax) == ["a", "b", "c"]
    assert [curve[-1, 1] for curve in lines_of(ax, "curve")] == [10, 20, -30]
    slopes = np.ones(26)
    slopes[[2, 7, 25]] = [5, -6, 4]
    ax = drawn(effect_of(np.outer(KNOTS, slopes), classes=list(string.ascii_uppercase), age=KNOTS))
    assert legend_of(ax) == ["C", "H", "Z", "23 others"]
    assert [curve[-1, 1] for curve in lines_of(ax, "curve")] == [50, -60, 40]


def test_panels_share_their_scales_and_a_wide_band_does_not_flatten_them():
    effects = [
        effect_of(KNOTS, a=KNOTS),
        effect_of([-2, 0], half_band=1e6, b=["x", "y"]),
        effect_of(np.eye(6), a=KNOTS, c=KNOTS),
        effect_of(-3 * np.eye(6), a=KNOTS, d=KNOTS),
    ]
    axes = Figure().subplots(2, 3)
    used = plots.effects(effects, ax=axes)
    assert used.tolist() == axes.ravel()[:4].tolist()
    assert [ax.get_visible() for ax in axes.ravel()] == [True] * 4 + [False] * 2
    assert used[0].get_ylim() == used[1].get_ylim()
    low, high = used[0].get_ylim()
    assert -8 < low < -2
    assert 10.5 < high < 16
    assert [mesh_of(ax).get_clim() for ax in used[2:]] == [(-3, 3)] * 2


@pytest.mark.parametrize(
    "grids",
    [
        {"a": np.array([3.0])},
        {"a": np.array([np.nan])},
        {"a": np.array([1e15, 1e15 + 1])},
        {"a": KNOTS, "b": KNOTS},
    ],
)
def test_a_term_without_effect_is_drawn_around_zero(grids):
    ax = drawn(effect_of(np.zeros([len(grid) for grid in grids.values()]), half_band=0, **grids))
    low, high = ax.get_ylim() if len(grids) == 1 else mesh_of(ax).get_clim()
    assert low == -high < 0


def test_names_labels_and_the_unit_stay_text():
    odd = ["_hidden", r"$\nosuch$ \$", "<b>"]
    many = [*odd, "d", "e", "f"]
    for effect in (
        effect_of(np.eye(6, 3), **{"$x$": KNOTS, "$y$": odd}),
        effect_of(np.eye(6), **{"$x$": many, "$y$": many}),
    ):
        assert drawn_texts(drawn(effect._replace(unit="$u$"))) >= {"$x$", "$y$", "effect on $u$", *odd}
    ax = drawn(effect_of([1, 2], town=["two\nlines", "a" * 300 + "z"]))
    assert labels_on(ax.xaxis) == [r"two\nlines", "a" * 10 + "…" + "a" * 9 + "z"]


def test_a_model_gives_its_most_important_term_or_those_that_are_named():
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 6, (300, 10)), columns=list("abcdefghij"))
    model = nl.AdditiveRegressor().fit(X, 3 * np.sin(X["c"]) + X["a"] / 2)
    ax = new_axes()
    assert plots.effects(model, ax=ax) is ax
    assert ax.get_xlabel() == "c"
    x, y = lines_of(ax, "curve")[0].T
    effect = model.effect("c")
    assert_allclose(y, np.interp(x, effect.grid[0], effect.values), atol=1e-12)
    axes = plots.effects(model, ["j", "a"], ax=Figure().subplots(2))
    assert [ax.get_xlabel() for ax in axes] == ["j", "a"]


@pytest.mark.parametrize(("importances", "panels"), [([1] * 12, 9), ([2, 1, 0], 2), ([0, 0], 1)])
def test_a_new_figure_has_up_to_nine_of_a_models_terms_that_have_an_effect(importances, panels):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    terms = [ONE._replace(importance=importance) for importance in importances]
    axes = plots.effects(SimpleNamespace(effects=lambda: terms))
    one = plots.effects(terms, "age")
    assert axes.tolist() == axes[0].figure.axes
    assert len(axes) == panels
    assert one.figure.axes == [one]
    for ax in (axes[0], one):
        pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.effects(nl.AdditiveRegressor()), "not fitted"),
        (lambda: plots.effects(nl.LinearRegression()), "or effects of one; got LinearRegression"),
        (lambda: plots.effects([ONE, 3]), "or effects of one; got list"),
        (lambda: plots.effects([]), "no term to draw"),
        (lambda: plots.effects([ONE], "agee"), 'no term "agee"; the terms are "age"'),
        (lambda: plots.effects([ONE], 0), "terms must be the name of a term"),
        (lambda: plots.effects([ONE], []), "terms must be the name of a term"),
        (
            lambda: plots.effects([ONE], ["age", "age"], ax=new_axes()),
            "2 terms need as many axes, and ax has 1",
        ),
        (lambda: plots.effects(ONE, ax="left"), "ax must be one matplotlib Axes, several, or None"),
        (lambda: plots.effects([ONE] * 61), "at most 60 terms"),
    ],
)
@pytest.mark.usefixtures("without_pyplot")
def test_bad_input_is_refused_with_its_cause_before_a_figure_is_opened(call, message):
    expected = NotFittedError if message == "not fitted" else nl.NearlineError
    with pytest.raises(expected, match=re.escape(message)):
        call()
