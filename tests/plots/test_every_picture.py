"""What all pictures promise: literal text, many classes and rows, clear errors, and no global state."""

import importlib
import re
import string
import sys

import matplotlib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import nearline as nl
from nearline import LinearDiscriminantAnalysis as Fisher
from nearline import plots
from tests.plots.looking import blobs, dots_of, drawn_texts, legend_of, new_axes, render, texts_of

X, y = blobs(apart=9)


@pytest.mark.parametrize(
    ("draw", "model"),
    [
        (plots.decision_regions, Fisher()),
        (plots.perceptron_updates, nl.Perceptron(trace=True)),
        (plots.fisher_projection, Fisher()),
        (plots.separability_witness, None),
    ],
)
def test_names_and_labels_stay_text(draw, model):
    names = ["$x$", "<script>"]
    labels = ["_hidden", r"$\nosuch$ \$"]
    frame = pd.DataFrame(X, columns=names)
    words = np.array(labels)[y]
    if model is None:
        ax = draw(frame, words, ax=new_axes())
    else:
        ax = draw(model.fit(frame, words), frame, words, ax=new_axes())
    texts = drawn_texts(ax)
    assert texts >= set(labels)
    if draw is not plots.fisher_projection:  # its axes are not the columns
        assert texts >= set(names)


def test_names_come_from_an_arrow_table_or_from_the_model():
    assert plots.kd_tree(pa.table({"a": [1, 2], "b": [3, 4]}), ax=new_axes()).get_ylabel() == "b"
    model = nl.LinearRegression().fit(pd.DataFrame({"dose": X[:, 0]}), X[:, 1])
    assert plots.fitted_curve(model, X[:, :1], X[:, 1], ax=new_axes()).get_xlabel() == "dose"


def test_long_and_unprintable_labels_leave_room_for_the_picture():
    labels = np.array(["two\nlines", "a" * 300 + "z"])[y]
    ax = plots.separability_witness(X, labels, ax=new_axes())
    render(ax)
    assert legend_of(ax)[:2] == ["a" * 13 + "…" + "a" * 12 + "z", r"two\nlines"]


def test_an_installed_font_supplies_chinese_and_the_settings_are_untouched(tmp_path, monkeypatch):
    builder = FontBuilder(unitsPerEm=1000)
    glyphs = [".notdef", "mass"]
    builder.setupGlyphOrder(glyphs)
    builder.setupCharacterMap({ord("重"): "mass"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in glyphs})
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "SimHei", "styleName": "Regular", "psName": "SimHei"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(tmp_path / "font.ttf")
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    font_manager.fontManager.addfont(tmp_path / "font.ttf")
    before = matplotlib.rcParams.copy()
    ax = plots.separability_witness(
        pd.DataFrame(X, columns=["重", "g"]), np.array(["重", "x"])[y], ax=new_axes()
    )
    render(ax)
    assert "SimHei" in ax.xaxis.label.get_fontfamily()
    assert dict.__eq__(matplotlib.rcParams, before)


def test_26_classes_differ_in_style_and_are_named_in_the_picture():
    X, y = blobs(classes=26, rows=260)
    letters = np.array(list(string.ascii_uppercase))
    ax = plots.fisher_projection(Fisher().fit(X, letters[y]), X, letters[y], ax=new_axes())
    render(ax)
    assert legend_of(ax) == letters.tolist()
    assert texts_of(ax) == letters.tolist()
    assert len({(key.get_color(), key.get_marker()) for key in ax.get_legend().legend_handles}) == 26
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 < box.x0
    assert box.x1 <= ax.figure.bbox.x1
    assert box.y0 >= 0


def test_many_long_names_are_numbered_and_too_many_are_counted():
    X, y = blobs(classes=40, rows=120)
    names = np.array([f"kind {number:02}" for number in range(40)])[y]
    ax = plots.fisher_projection(Fisher().fit(X[y < 9], names[y < 9]), X[y < 9], names[y < 9], ax=new_axes())
    assert legend_of(ax)[8] == "9: kind 08"
    assert texts_of(ax)[8] == "9"
    ax = plots.fisher_projection(Fisher().fit(X, names), X, names, ax=new_axes())
    assert legend_of(ax)[30:] == ["kind 30", "and 9 more"]
    assert len(dots_of(ax)) == 40


def test_a_million_rows_are_sampled_but_a_rare_class_and_the_histograms_are_whole():
    X = np.random.default_rng(0).normal(size=(1_000_000, 2))
    y = np.zeros(1_000_000, int)
    X[[5, 77]] = [[8, 8], [9, 8]]
    y[[5, 77]] = 1
    ax = plots.fisher_projection(Fisher().fit(X, y), X, y, ax=new_axes())
    assert [len(dots) for dots in dots_of(ax)] == [3000, 2]
    assert [patch.get_data().values.sum() for patch in ax.patches] == [999_998, 2]
    assert texts_of(ax) == ["marks: a sample of 3,002 of 1,000,000 rows"]


def test_a_sample_never_hides_the_worst_residual():
    truth = np.random.default_rng(0).normal(size=100_000)
    truth[12_345] = -50
    (dots,) = dots_of(plots.residuals(truth, np.zeros(len(truth)), ax=new_axes()))
    assert len(dots) < 3100
    assert dots[:, 1].min() == -50


def with_nan(values):
    values = np.array(values, float)
    values[3] = np.nan
    return values


def fitted_fisher(columns=2, classes=2):
    return Fisher().fit(*blobs(classes, columns=columns))


def fitted_line():
    return nl.LinearRegression().fit(X[:, :1], y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.decision_regions(Fisher(), X, y), "not fitted"),
        (
            lambda: plots.decision_regions(fitted_line(), X, y),
            "must be a classifier of one target; got LinearRegression",
        ),
        (
            lambda: plots.decision_regions(fitted_fisher(columns=3), *blobs(columns=3)),
            "needs 2 columns, and X has 3",
        ),
        (lambda: plots.decision_regions(fitted_fisher(columns=3), X, y), "fitted on 3 columns, and X has 2"),
        (
            lambda: plots.decision_regions(fitted_fisher(), with_nan(X), y),
            "X contains NaN at row 3, column 0",
        ),
        (lambda: plots.decision_regions(fitted_fisher(), X, with_nan(y)), 'y holds "nan" at row 3'),
        (lambda: plots.decision_regions(fitted_fisher(), X, y[1:]), "each of the 60 rows; it has 59"),
        (
            lambda: plots.decision_regions(
                Fisher().fit(pd.DataFrame(X, columns=["a", "b"]), y), pd.DataFrame(X, columns=["b", "a"]), y
            ),
            'fitted on the columns "a", "b", and X has "b", "a"',
        ),
        (lambda: plots.error_against_k(nl.KNeighborsClassifier()), "must be a KNeighborsClassifierCV"),
        (lambda: plots.error_against_k(nl.KNeighborsRegressorCV()), "not fitted"),
        (lambda: plots.kd_tree(np.zeros((101, 2))), "at most 100 points"),
        (lambda: plots.kd_tree(X, [1, 2, 3]), "query must be one point of 2 coordinates"),
        (lambda: plots.kd_tree(X, [1, np.nan]), "query contains NaN"),
        (lambda: plots.kd_tree([]), "at least one row"),
        (lambda: plots.kd_tree(X, ax="left"), "ax must be one matplotlib Axes"),
        (lambda: plots.perceptron_updates(nl.Perceptron().fit(X, y), X, y), "fit Perceptron(trace=True)"),
        (
            lambda: plots.perceptron_updates(nl.Perceptron(trace=True).fit(np.eye(3, 2), [0, 1, 2]), X, y),
            "needs two classes, and the model has 3",
        ),
        (
            lambda: plots.fisher_projection(fitted_line(), X, y),
            "LinearDiscriminantAnalysis; got LinearRegression",
        ),
        (
            lambda: plots.fisher_projection(Fisher().fit([[0], [2], [0], [2]], [0, 0, 1, 1]), [[0]], [0]),
            "classes have the same mean",
        ),
        (lambda: plots.fisher_projection(Fisher(priors=[1, 0]).fit(X, y), X, y), "a prior of 0"),
        (lambda: plots.fitted_curve(fitted_fisher(columns=1), X[:, :1], y), "must be a regressor"),
        (lambda: plots.fitted_curve(fitted_line(), X, y), "needs 1 column, and X has 2"),
        (lambda: plots.fitted_curve(fitted_line(), X[:, 0], y, level=95), "level must be a number in (0, 1)"),
        (lambda: plots.fitted_curve(nl.LinearRegression().fit(X[:, :1], X), X[:, 0], y), "predicts 2"),
        (lambda: plots.residuals(y, with_nan(y)), "y_pred contains NaN at row 3"),
        (lambda: plots.residuals(X, X), "y_true must be one column"),
        (lambda: plots.loss_curve(fitted_line()), "must be a Perceptron"),
        (lambda: plots.loss_curve(nl.Perceptron()), "not fitted"),
        (lambda: plots.separability_witness(*blobs(classes=3)), "needs two classes, and y has 3"),
        (lambda: plots.separability_witness(X, y, verdict=True), "verdict must be check_separability's"),
        (lambda: plots.separability_witness(X, 1 - y, nl.check_separability(X, y)), "not about these rows"),
        (
            lambda: plots.separability_witness(X, y, nl.check_separability(*blobs(apart=0))),
            "not about these rows",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause_before_a_figure_is_opened(call, message, without_pyplot):
    expected = NotFittedError if message == "not fitted" else nl.NearlineError
    with pytest.raises(expected, match=re.escape(message)):
        call()


def test_importing_and_drawing_on_given_axes_need_no_pyplot(without_pyplot, monkeypatch):
    monkeypatch.delattr(nl, "plots")
    for name in [name for name in sys.modules if name.startswith("nearline.plots")]:
        monkeypatch.delitem(sys.modules, name)
    ax = Figure().subplots()
    assert importlib.import_module("nearline.plots").kd_tree([[0, 1], [2, 3]], [1, 1], ax=ax) is ax
    render(ax)
    assert ax.bbox.contains(*ax.get_legend().get_window_extent().max)  # this figure makes no room beside them


def test_without_axes_a_new_figure_is_opened():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figures = [plots.residuals([1], [2]).figure for _ in range(2)]
    assert figures[0] is not figures[1]
    assert figures[1] is pyplot.gcf()
    for figure in figures:
        pyplot.close(figure)
