"""One use of every public class, method, function and command. Each step writes only to the folder it is given."""

import inspect
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone, is_classifier

import nearline as nl
from nearline import plots
from nearline.cli import main
from tests.store.specimens import LABELS, MAKERS, QUERIES, TABLE, X, Y
from tests.test_public import members

FRAME = pd.DataFrame(X, columns=["a", "密度"])
IS_HIGH = LABELS == "high"
# pandas and Dask swap the warning filters too, so the walk's own use of them comes before any thread starts.
SERIES = {True: pd.Series(LABELS), False: pd.Series(Y)}
TABLES = {is_labelled: pd.DataFrame(TABLE | {"y": y}) for is_labelled, y in SERIES.items()}
CSV = FRAME.assign(y=LABELS).to_csv(index=False)
PARTITIONS = da.from_array(X, chunks=(10, -1))


def _tree(make, folder):
    tree = make()
    arguments = {
        "query": [QUERIES],
        "query_ball_point": [QUERIES, 2],
        "query_ball_tree": [tree, 2],
        "query_pairs": [2],
        "count_neighbors": [tree, 2],
        "sparse_distance_matrix": [tree, 2],
    }
    _use_members(tree, lambda name: arguments[name], folder)


def _row_tree(make, folder):
    _use_members(make(), lambda name: [QUERIES, 2], folder)


def _vector_index(make, folder):
    index = make()
    key = index.ids[0]
    arguments = {
        "add": [index[key], [key]],
        "remove": [key],
        "search": [QUERIES > 2, 2],
        "within": [QUERIES > 2, 2],
    }
    _use_members(index, arguments.get, folder)


def _table_model(make, folder):
    model = make()
    table = TABLES[model.classes_ is not None]
    applies = {
        "predict_proba": model.classes_ is not None,
        "effects": bool(model.summary()["term_importances"]),
    }
    skipped = [name for name, does in applies.items() if not does]
    _use_members(model, lambda name: [] if name in ("summary", "effects") else [table], folder, skipped)
    if model.best_ in ("knn", "fisher", "linear"):
        nl.write_report(model, folder / "report.html")


def _estimator(make, folder):
    """Arrays skip scikit-learn's checks of input, and data frames go through them."""
    blank = clone(make())
    y = LABELS if is_classifier(blank) else Y
    _use_estimator(clone(blank), X, y, folder)
    _use_estimator(clone(blank), FRAME, SERIES[is_classifier(blank)], folder)


def _use_estimator(model, rows, y, folder):
    def arguments(name):
        if name in ("fit", "partial_fit", "score", "diagnostics"):
            return [rows, y]
        if name in ("summary", "effects", "get_feature_names_out", "sparsify", "densify", "trace_table"):
            return []
        if name == "effect":
            return [0]
        return [rows, 0.5] if name == "predict_or_reject" else [rows]

    _use_members(model.fit(rows, y), arguments, folder, skipped=("robust_summary", "predict_inverse"))


def _use_members(model, arguments, folder, skipped=()):
    for name, member in members(type(model)):
        if name in skipped:
            continue
        if inspect.isfunction(member):
            getattr(model, name)(*arguments(name))
        else:
            getattr(model, name, None)
    nl.save(model, folder / "model")
    nl.load(folder / "model")


def _picture(draw, *arguments):
    draw(*arguments, ax=Figure().subplots())


def _command(line, folder):
    (folder / "table.csv").write_text(CSV, "utf-8")
    if "model" in line:
        nl.save(nl.TableModel("y", model="fisher").fit(folder / "table.csv"), folder / "model")
    try:
        main(line.format(folder).split())
    except SystemExit as end:
        assert end.code == 0, line


def _large_search(folder):
    """Rows near a subspace, and enough queries that the scan projects them."""
    random = np.random.default_rng(0)
    rows = (random.normal(size=(10_000, 6)) @ random.normal(size=(6, 200))).astype(np.float32)
    nl.NearestNeighbors(algorithm="brute").fit(rows[:6000]).kneighbors(rows)


def _dask(folder):
    nl.LinearRegression().fit(PARTITIONS, Y).score(PARTITIONS, Y)
    nl.KNeighborsClassifier().fit(PARTITIONS, LABELS).predict(QUERIES)


def _other_routes(folder):
    wide = sparse.random_array((60, 1200), density=0.05, rng=0, format="csr")
    nl.Ridge().fit(wide, np.arange(60))
    nl.Ridge(positive=True).fit(wide, np.arange(60))
    nl.LinearRegression(positive=True).fit(X, Y)
    nl.LinearRegression().fit(FRAME, SERIES[False]).robust_summary(FRAME, SERIES[False], LABELS)
    nl.BasisRegression(nl.PolynomialBasis(1)).fit(X[:, 0], Y).predict_inverse(Y)
    nl.RidgeCV(cv=3, scoring="neg_max_error").fit(X, Y)
    nl.RidgeCV(scoring="r2").fit(X, Y)
    nl.BasisRegressionCV(degrees=[1, 2], cv=3).fit(X, Y)
    nl.KNeighborsClassifierCV([1, 3], cv=3, scoring="f1_macro").fit(X, LABELS)
    nl.KNeighborsRegressorCV([1, 3], cv=3).fit(X, Y, groups=np.arange(len(X)) % 5)
    nl.KNeighborsRegressor(metric="canberra").fit(X.tolist(), Y.tolist()).predict(QUERIES)
    nl.warm_up(nl.NearestNeighbors().fit(X))
    nl.Perceptron(early_stopping=True, class_weight={"low": 2}).fit(X, LABELS)


COMMANDS = [
    "fit {0}/table.csv --target y -o {0}/out --report {0}/report.html",
    "predict {0}/model {0}/table.csv --explain",
    "evaluate {0}/model {0}/table.csv",
    "inspect {0}/model",
    "neighbors {0}/table.csv --drop y",
    "warm-up {0}/model",
    "separable {0}/table.csv --target y",
]
PICTURES = {
    "decision_regions": lambda: (nl.KNeighborsClassifier().fit(FRAME, LABELS), X, LABELS),
    "diagnostics": lambda: (nl.LinearRegression().fit(X, Y), X, Y),
    "effects": lambda: (nl.AdditiveRegressor().fit(X, Y),),
    "error_against_k": lambda: (nl.KNeighborsClassifierCV([1, 3, 5]).fit(X, LABELS),),
    "fisher_direction": lambda: (nl.LinearDiscriminantAnalysis().fit(X, IS_HIGH), X, IS_HIGH),
    "fisher_projection": lambda: (nl.LinearDiscriminantAnalysis().fit(X, LABELS), X, LABELS),
    "fitted_curve": lambda: (nl.BasisRegression().fit(X[:, :1], Y), X[:, :1], Y),
    "kd_tree": lambda: (X,),
    "kd_tree_diagram": lambda: (X, QUERIES[0]),
    "loss_curve": lambda: (nl.GradientDescentRegressor().fit(X, Y),),
    "perceptron_updates": lambda: (nl.Perceptron(trace=True, max_iter=3).fit(X, IS_HIGH), X, IS_HIGH),
    "residuals": lambda: (Y, Y[::-1]),
    "separability_witness": lambda: (X, IS_HIGH),
}
FUNCTIONS = {
    "check_separability": (X, LABELS),
    "kneighbors_graph": (FRAME, 2),
    "radius_neighbors_graph": (FRAME, 2),
}


def steps():
    """By name, each a function of a folder."""
    found = {}
    for name, make in MAKERS.items():
        kinds = {"row-": _row_tree, "tree": _tree, "table": _table_model, "index": _vector_index}
        use = next((use for word, use in kinds.items() if word in name), _estimator)
        found[name] = partial(use, make)
    for name, arguments in PICTURES.items():
        found[name] = lambda _, name=name, arguments=arguments: _picture(getattr(plots, name), *arguments())
    for name, arguments in FUNCTIONS.items():
        found[name] = lambda _, name=name, arguments=arguments: getattr(nl, name)(*arguments)
    for line in COMMANDS:
        found[f"nearline {line.split()[0]}"] = partial(_command, line)
    return found | {"large search": _large_search, "Dask": _dask, "other routes": _other_routes}
