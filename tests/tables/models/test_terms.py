"""A table's chosen terms, and the errors and tests of its least squares, against statsmodels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import nearline as nl
from nearline.estimators.linear.regression import terms as terms_regression
from nearline.tables.reading import budget
from nearline.tables.selection import inference

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def simulated(rows=120, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": random.uniform(1, 9, rows).round(3),
            "z": random.normal(5, 2, rows).round(3),
            "a": random.choice(["P", "Q", "R"], rows, p=[0.25, 0.3, 0.45]),
            "b": random.choice(["no", "yes"], rows),
            "site": random.integers(0, 30, rows),
            "w": random.uniform(0.5, 4, rows).round(2),
        }
    )
    return frame.assign(y=(frame.x * (1 + (frame.a == "Q")) + frame.z + random.normal(size=rows)).round(3))


FRAME = simulated()


def fit(terms, table=FRAME, memory=None, target="y", **arguments):
    return nl.TableModel(target, terms=terms, **arguments).fit(table, memory=memory)


def assert_agrees(model, theirs, robust=None):
    """Coefficients and tests are matched by their sizes, since the two name and order them differently."""
    ours = pd.DataFrame(model.coefficients_).sort_values("coef")
    expected = np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()])
    assert_allclose(ours.drop(columns="term"), expected[np.argsort(expected[:, 0])], 1e-7, 1e-12)
    tests = anova_lm(theirs, typ=2, robust=robust).drop(index="Residual").sort_values("F")
    assert_allclose(
        pd.DataFrame(model.anova_).sort_values("f")[["df", "f", "p"]], tests[["df", "F", "PR(>F)"]], 1e-6
    )


@pytest.mark.parametrize(
    ("name", "target", "terms", "formula"),
    [
        ("Duncan", "prestige", "income * type + education", None),
        (
            "Duncan",
            "prestige",
            "log(income) + C(type, ref='wc')",
            "np.log(income) + C(type, Treatment('wc'))",
        ),
        ("ToothGrowth", "len", "len ~ C(dose) * supp", "C(dose) * supp"),
        ("ToothGrowth", "len", "dose * supp", None),
        ("hills", "time", "dist + poly(climb, 2)", "dist + np.power.outer(climb.to_numpy() * 1.0, [1, 2])"),
        ("skulls", "mb", "epoch + bh:bl - 1", None),
    ],
)
@pytest.mark.parametrize("errors", [None, "hc3"])
def test_public_tables_agree_with_statsmodels(name, target, terms, formula, errors, data):
    path = data / "tables" / f"{name}.csv"
    model = fit(terms, path, target=target, errors=errors)
    theirs = smf.ols(f"{target} ~ {formula or terms}", pd.read_csv(path))
    theirs = theirs.fit(cov_type="HC3", use_t=True) if errors else theirs.fit()
    assert_agrees(model, theirs, errors)
    assert_allclose(model.predict(path), theirs.fittedvalues)
    total = theirs.uncentered_tss if "- 1" in terms else theirs.centered_tss  # as in R
    assert_allclose([model.inference_[name] for name in ("r2", "aic")], [1 - theirs.ssr / total, theirs.aic])


@pytest.mark.parametrize(
    ("terms", "formula"),
    [
        ("a:x", None),
        ("a + a:x", None),
        ("a:b", None),
        ("0 + a:b", None),
        ("a + a:b", None),
        ("a * b * x", None),
        ("a:b:x + z", None),
        ("(x + z + b)^2 - x:z", "(x + z + b)**2 - x:z"),
        ("-1 + a + b + I(x^2) + sqrt(x)", "-1 + a + b + I(x**2) + np.sqrt(x)"),
    ],
)
def test_the_design_spans_what_statsmodels_does_with_no_column_to_spare(terms, formula):
    model = fit(terms)
    theirs = smf.ols(f"y ~ {formula or terms}", FRAME).fit()
    assert_allclose(model.predict(FRAME), theirs.fittedvalues)
    assert len(model.coefficients_) == len(FRAME) - theirs.df_resid


def test_names_are_the_tables_own():
    model = fit(
        "A * log(`Dose (mg)`) + body mass", FRAME.rename(columns={"x": "dose (mg)", "z": "Body mass"})
    )
    assert [row["term"] for row in model.coefficients_] == [
        "intercept", "a=Q", "a=R", "log(dose (mg))", "Body mass", "a=Q:log(dose (mg))", "a=R:log(dose (mg))"
    ]  # fmt: skip
    assert [row["term"] for row in model.anova_] == ["a", "log(dose (mg))", "Body mass", "a:log(dose (mg))"]


@pytest.mark.parametrize(
    "term",
    [
        "C(a, 'q')",
        'relevel(a, ref="Q")',
        "C(a, Treatment(reference='Q'))",
        "factor(a, contr.treatment(base=Q))",
    ],
)
def test_spellings_of_a_reference(term):
    model = fit(term)
    assert [row["term"] for row in model.coefficients_] == ["intercept", "a=P", "a=R"]
    assert "The reference level is a=Q." in model.inference_["notes"]


def test_levels_that_are_numbers_go_by_size():
    assert [row["term"] for row in fit("C(site)", FRAME[FRAME.site.isin([2, 9, 10])]).coefficients_][1:] == [
        "site=9",
        "site=10",
    ]


@pytest.mark.parametrize("memory", [None, "60KB"])
@pytest.mark.parametrize("terms", [None, "x + z + a"])
def test_weights_and_clusters_in_memory_and_on_a_stream(terms, memory):
    frame = simulated(3000)[["x", "z", "a", "site", "w", "y"]]
    frame = pd.concat([frame, frame[:20].assign(site=99)])  # copies of rows in another group join no clusters
    frame.to_csv("table.csv", index=False)
    model = fit(terms, "table.csv", memory, model="linear", group="site", row_weights="w")
    assert any("streamed" in note for note in model.notes_) == bool(memory)
    reference = "P" if terms else "R"
    theirs = smf.wls(f"y ~ x + z + C(a, Treatment('{reference}'))", frame, weights=frame.w)
    assert_agrees(model, theirs.fit(cov_type="cluster", cov_kwds={"groups": frame.site}, use_t=True))
    plain = fit(terms, "table.csv", memory, model="linear", group="site", row_weights="w", errors="plain")
    assert_agrees(plain, theirs.fit())


def test_clusters_that_are_too_many_to_hold_are_pooled(monkeypatch):
    monkeypatch.setattr(inference, "_FEWEST_POOLS", 200)
    monkeypatch.setattr(budget, "_FEWEST_VALUES", 1024)
    frame = simulated(6000).assign(site=np.arange(6000) // 2)
    frame.to_csv("table.csv", index=False)
    pooled = fit("x + a", "table.csv", "60KB", group="site")
    whole = fit("x + a", "table.csv", group="site")
    assert "The errors are clustered in 3,000 groups." in whole.inference_["notes"]
    assert "The errors are clustered in 3,000 groups." not in pooled.inference_["notes"]
    assert_allclose(*([row["stderr"] for row in each.coefficients_] for each in (pooled, whole)), 0.15)


def test_a_design_that_is_too_large_to_hold_gives_the_same(monkeypatch):
    monkeypatch.setattr(terms_regression, "_VALUES_AT_ONCE", 100)
    assert_agrees(fit("a * x"), smf.ols("y ~ a * x", FRAME).fit())


def test_a_polynomial_leaves_indicators_alone(data):
    path = data / "tables" / "ToothGrowth.csv"
    model = fit(
        None, path, target="len", model="polynomial", categorical=["dose"], settings={"degree": 2, "alpha": 0}
    )
    assert_agrees(model, smf.ols("len ~ supp * C(dose)", pd.read_csv(path)).fit())
    assert_allclose(model.summary()["equations"][0]["terms"]["supp=vc"], -5.25)
    assert not [warning for warning in model.warnings_ if "rank" in warning]


def test_a_polynomial_has_its_errors_in_the_tables_units():
    frame = FRAME[["x", "y"]].assign(flag=(FRAME.b == "yes") * 3 + 1)
    model = fit(None, frame, model="polynomial", settings={"degree": 2, "alpha": 0})
    theirs = smf.ols("y ~ x * flag + I(x**2)", frame).fit()
    ours = (
        pd.DataFrame(model.coefficients_).set_index("term").loc[["intercept", "x", "flag", "x * flag", "x^2"]]
    )
    assert len(model.coefficients_) == 5
    assert_allclose(ours[["coef", "stderr"]], np.column_stack([theirs.params, theirs.bse]))
    straight = smf.ols("y ~ x + flag", frame).fit()
    by_name = {row["term"]: row["f"] for row in model.anova_}
    assert_allclose(by_name["x"], straight.tvalues["x"] ** 2 * straight.scale / theirs.scale)


def test_a_choice_from_the_same_rows_is_named_and_a_penalty_has_no_errors():
    frame = FRAME[["x", "z", "y"]]
    assert not fit(None, frame, model="linear").inference_["notes"]
    assert (
        "degree was chosen"
        in fit(None, frame, model="polynomial", settings={"alpha": 0}).inference_["notes"][0]
    )
    ridge = fit(None, frame, model="linear", settings={"alpha": 1}, errors="hc3")
    assert (ridge.coefficients_, ridge.anova_, ridge.inference_) == ([], [], None)
    assert "errors had no effect" in ridge.warnings_[-1]


WITH_EMPTY_CELL = FRAME[(FRAME.a != "Q") | (FRAME.b != "yes")]


def nested_test(frame, smaller, added, whole):
    """The degrees of freedom and F of adding a term, by the ranks and residuals of three fits."""

    def fitted(formula):
        design = smf.ols(f"y ~ {formula}", frame).exog
        weights, _, rank, _ = np.linalg.lstsq(design, frame.y, rcond=1e-11)
        return rank, np.sum((frame.y - design @ weights) ** 2)

    (less, before), (more, after), (rank, left) = map(fitted, (smaller, f"{smaller} + {added}", whole))
    return [more - less, (before - after) / (more - less) / (left / (len(frame) - rank))]


@pytest.mark.parametrize("memory", [None, "8KB"])
@pytest.mark.parametrize("empty", [("Q", "yes"), ("P", "no"), ("P", "yes")])
def test_with_an_empty_cell_each_term_is_tested_as_far_as_it_is_determined(empty, memory):
    frame = FRAME[(FRAME.a != empty[0]) | (FRAME.b != empty[1])]
    frame.assign(x=frame.x * 1e7).to_csv("table.csv", index=False)
    model = fit("a * b + x", "table.csv", memory)
    given = {"a": "b + x", "b": "a + x", "x": "a * b", "a:b": "a + b + x"}
    expected = [nested_test(frame, others, term, "a * b + x") for term, others in given.items()]
    assert [row["term"] for row in model.anova_] == list(given)
    assert_allclose([[row["df"], row["f"]] for row in model.anova_], expected, 1e-8)


def test_an_empty_cell_is_named_and_leaves_only_its_own_coefficient_undetermined():
    model = fit("a * b + x", WITH_EMPTY_CELL)
    assert any('"a=q:b=yes" are constant' in warning for warning in model.warnings_)
    assert [row["term"] for row in model.coefficients_ if np.isnan(row["stderr"])] == ["a=Q:b=yes"]
    settings = {"degree": 2, "alpha": 0}
    curved = fit(None, WITH_EMPTY_CELL, model="polynomial", features=["a", "b", "x"], settings=settings)
    assert [row["term"] for row in curved.coefficients_ if np.isnan(row["stderr"])] == ["a=Q * b=yes"]
    [crossed] = [[row["df"], row["f"]] for row in curved.anova_ if row["term"] == "a * b"]
    others = "x * (a + b) + I(x**2)"
    assert_allclose(crossed, nested_test(WITH_EMPTY_CELL, others, "a:b", f"{others} + a:b"))


def test_a_column_that_repeats_another_has_no_test():
    model = fit("x + twice + z", FRAME.assign(twice=FRAME.x * 2e6))
    assert [row["df"] for row in model.anova_] == [0, 0, 1]
    assert_allclose(model.anova_[2]["f"], smf.ols("y ~ x + z", FRAME).fit().tvalues["z"] ** 2)


def test_names_that_differ_in_case_are_two_columns_if_the_table_has_both():
    assert_agrees(fit("T * t", FRAME.rename(columns={"x": "T", "z": "t"})), smf.ols("y ~ x * z", FRAME).fit())
    assert [row["term"] for row in fit("X + x + x:X + z:X + x:Z").anova_] == ["x", "x:z"]


def test_a_column_of_two_terms_belongs_to_the_first():
    model = fit("x + poly(x, 2)")
    assert_agrees(model, smf.ols("y ~ x + I(x**2)", FRAME).fit())
    assert [row["term"] for row in model.coefficients_] == ["intercept", "x", "x^2"]


@pytest.mark.parametrize(
    ("terms", "note"),
    [
        ("a - 1", None),
        ("a:x", None),
        ("a + b - 1", "The reference level is b=no."),
        ("a + a:x", "The reference level is a=P."),
    ],
)
def test_a_reference_is_named_only_where_others_are_compared_with_it(terms, note):
    assert [each for each in fit(terms).inference_["notes"] if "reference" in each] == (
        [note] if note else []
    )


@pytest.mark.parametrize("far", [1e4, 1234567, 1e9, 1e14])
def test_a_row_is_named_however_far_it_is(far):
    x = np.append(np.arange(1.5, 20), far)
    y = np.arange(20) + np.random.default_rng(0).normal(size=20)
    assert any(warning.startswith("row 20 carries") for warning in fit("x", {"x": x, "y": y}).warnings_)


def test_the_only_row_of_a_category_is_not_said_to_carry_the_result():
    for level in ("A", "Z"):  # the first is the reference
        frame = FRAME.copy()
        frame.loc[7, "a"] = level
        assert not [warning for warning in fit("a + x + z", frame).warnings_ if "carries" in warning]


@pytest.mark.parametrize("size", [2, 3])
def test_the_residuals_of_small_groups_are_not_taken_for_unequal_variance(size):
    random = np.random.default_rng(0)
    design = {"subject": [f"s{i // size}" for i in range(60 * size)], "dose": list("PQR"[:size]) * 60}
    models = [fit("subject + dose", design | {"y": random.normal(size=60 * size)}) for _ in range(10)]
    assert not [warning for model in models for warning in model.warnings_ if "unequal" in warning]


def test_notes_tell_of_a_level_for_empty_cells_and_of_checks_on_a_sample():
    frame = simulated(3000)
    frame.loc[:5, "a"] = None
    frame.to_csv("table.csv", index=False)
    streamed, whole = (
        " ".join(fit("a + x", "table.csv", each).inference_["notes"]) for each in ("60KB", None)
    )
    assert "the level (missing)" in whole
    assert "checked in a sample" in streamed
    assert "checked in a sample" not in whole


@pytest.mark.parametrize("terms", [None, "dist + climb"])
def test_one_row_carries_the_hills(terms, data):
    warning, *_ = fit(terms, data / "tables" / "hills.csv", target="time", model="linear").warnings_
    assert warning.startswith('row 7 ("Bens of Jura") carries the result: its Cook\'s distance is 1.89')


def test_one_row_is_found_among_many():
    frame = simulated(60_000)[["x", "z", "y"]]
    frame.loc[41_234, "x"] = 3000.5
    assert any(
        warning.startswith("row 41235 carries") for warning in fit(None, frame, model="linear").warnings_
    )


@pytest.mark.parametrize(
    ("deviation", "least", "most"), [(np.ones_like, 0, 1), (np.exp, 18, 20), (np.abs, 18, 20)]
)
def test_unequal_variance_is_named_where_it_makes_the_errors_too_small(deviation, least, most):
    random = np.random.default_rng(0)
    count = 0
    for _ in range(20):
        x = random.normal(size=300)
        table = {"x": x, "y": x + deviation(x) * random.normal(size=300)}
        count += any("unequal variance" in warning for warning in fit(None, table, model="linear").warnings_)
    assert least <= count <= most
    assert not any(
        "unequal" in warning for warning in fit(None, table, model="linear", errors="hc3").warnings_
    )


def test_the_commands_show_the_errors_and_a_saved_model_answers(run):
    FRAME.rename(columns={"x": "<b>x"}).to_csv("table.csv", index=False)
    terms = "log(<b>x) * a"
    out, _ = run(
        "fit", "table.csv", "--target", "y", "--terms", terms, "-o", "model", "--report", "report.html"
    )
    assert "log(<b>x):a=Q" in out
    assert "std. error" in run("inspect", "model")[0]
    assert "<td>log(&lt;b&gt;x):a=Q</td>" in Path("report.html").read_text()
    assert list(json.loads(run("inspect", "model", "--json")[0])["anova"][0]) == ["term", "df", "f", "p"]
    model = nl.load("model")
    nl.warm_up(model)
    answers = model.predict_table("table.csv", explain=True, interval=0.9).to_pandas()
    assert_allclose(answers.filter(regex="^(base|contribution_)").sum(axis=1), answers["prediction"])
    assert_allclose(answers.filter(like="contribution_").mean(), 0, atol=1e-9)
    new = model.predict_table({"<b>x": [2.0, 2.0, None], "a": ["P", "unheard of", "P"]}).to_pydict()
    assert new["prediction"][0] == new["prediction"][1]
    assert new["flags"] == ["", "unseen category: a", "filled in: <b>x"]
    with pytest.raises(nl.NearlineError, match=r'row 2.*"0" has no value under the term log\(<b>x\)'):
        model.predict({"<b>x": [1, 0], "a": ["P", "Q"]})
    skipping = model.predict_table({"<b>x": [2.0, -1.0], "a": ["P", "Q"]}, skip_bad_rows=True).to_pydict()
    assert skipping["prediction"] == [new["prediction"][0], None]
    assert skipping["flags"] == ["", "skipped as bad"]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("", "malformed at its end: expected the name of a column"),
        ("x +", "malformed at its end"),
        ("x * * z", r'malformed at "\* z"'),
        ("log(x", r'expected "\)"'),
        ("x)", r'malformed at "\)"'),
        ("x / z", 'malformed at "/ z"'),
        ("log(y) ~ x", "only the name of the target"),
        ("log(x + 1)", "is log1p"),
        ("site + C(site)", "both as a number and as a category"),
        ("x^2", r"write poly\(x, 2\)"),
        ("poly(x)", 'expected ","'),
        ("poly(x, 0)", "a whole number from 1 to 50"),
        ("x + 2", "goes between backticks"),
        ("x-z", "takes out an earlier term"),
        ("__import__('os').getcwd()", "the functions are log"),
        ("(" * 500 + "x", "nested too deeply"),
        ("1", "leaves no column"),
        ("*".join("abcdefghijklm"), "at most 8 factors"),
        ("x + sight", 'has no column "sight"; did you mean "site"'),
        ("z ~ x", 'begins with "z", and the target is "y"'),
        ("x + y", "cannot also be a feature"),
        ("log(a)", 'log.a. needs numbers, and "a" holds categories'),
        ("log(site)", 'has no value at 0, which column "site" holds'),
        ("C(a, 'S')", 'no category "S" to be the reference'),
        ("C(x):C(z)", "over 4,000 coefficients"),
        (["x"], "must be a text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_terms_get_their_cause(terms, cause):
    with pytest.raises(nl.NearlineError, match=cause):
        fit(terms)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": "knn"}, 'goes with model="linear"'),
        ({"settings": {"alpha": 1}}, "takes no alpha"),
        ({"features": ["x"]}, "leave out features"),
        ({"drop": ["z"]}, '"z", which has been left out'),
        ({"errors": "hc9"}, "errors must be one of"),
    ],
)
def test_options_that_do_not_go_with_terms(arguments, cause):
    with pytest.raises(nl.NearlineError, match=cause):
        fit("x + z", **arguments)
