"""A small model of every kind, and what it answers.

`python -m tests.store.specimens` adds those that `released/` lacks for the present format. A file that is there is
never written again: it stands for the files that users have.
"""

import json
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

import nearline as nl
from nearline.store.migrations import FORMAT_VERSION

RELEASED = Path(__file__).parent / "released"
STEPS = np.arange(30.0)
X = np.column_stack([STEPS * 7 % 11, STEPS * 5 % 13 / 4])
Y = X[:, 0] * X[:, 1] + STEPS % 3
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [5, 12])]
QUERIES = X[:4] + 0.3
TABLE = {
    "a": X[:, 0],
    "b": X[:, 1],
    "town": ["Ulm", "Graz", "Ulm"] * 10,
    "day": [f"2020-01-{d + 1:02}" for d in range(30)],
}
METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "contributions",
    "transform",
    "kneighbors",
    "predict_interval",
    "query",
)


def _on_table(target, model, **arguments):
    return lambda: nl.TableModel("y", model=model, **arguments).fit(TABLE | {"y": target})


def _blend_of(target_of):
    """A blend of enough rows to have a correction, for a target that three columns decide together."""
    steps = np.arange(300.0)
    towns = np.array(["Ulm", "Graz"])[np.arange(300) % 2]
    table = {"a": steps * 7 % 11, "b": steps * 5 % 13 / 4, "town": towns}
    ripples = (table["a"] - 5.2) * (table["b"] - 1.6) * np.where(towns == "Ulm", 1, -1)
    return lambda: nl.TableModel("y", model="blend").fit(table | {"y": target_of(ripples)})


def _vector_index(metric, vectors, ids, groups):
    def make():
        index = nl.VectorIndex(metric)
        index.remove(index.add(vectors, ids, groups)[:2])
        return index

    return make


MAKERS = {
    "index": _vector_index("inner_product", X.astype(np.float16), [f"{step:.0f}" for step in STEPS], LABELS),
    "index-of-bits": _vector_index("jaccard", X > 2, None, None),
    "c-tree": lambda: nl.spatial.cKDTree(X),
    "row-kd-tree": lambda: nl.neighbors.KDTree(X, metric="manhattan"),
    "row-ball-tree": lambda: nl.neighbors.BallTree(X, sample_weight=1 + STEPS),
    "neighbors-of-bits": lambda: nl.NearestNeighbors(metric="hamming").fit(X > 2),
    "tree": lambda: nl.KDTree(X),
    "periodic-tree": lambda: nl.KDTree(X, boxsize=[11, 4]),
    "neighbors": lambda: nl.NearestNeighbors(
        metric="mahalanobis", metric_params={"VI": np.diag([1.0, 9])}
    ).fit(X),
    "sparse-neighbors": lambda: nl.NearestNeighbors(metric="cosine").fit(sparse.csr_array(X)),
    "knn-classifier": lambda: nl.KNeighborsClassifier(class_weight="balanced").fit(
        X, LABELS, sample_weight=1 + STEPS % 2
    ),
    "knn-regressor": lambda: nl.KNeighborsRegressor(weights="distance", p=1).fit(X, np.column_stack([Y, -Y])),
    "knn-classifier-cv": lambda: nl.KNeighborsClassifierCV([1, 3, 5]).fit(X, LABELS),
    "knn-regressor-cv": lambda: nl.KNeighborsRegressorCV([1, 3, 5], cv=3).fit(X, Y),
    "knn-transformer": lambda: nl.KNeighborsTransformer(n_neighbors=2).fit(X),
    "radius-classifier": lambda: nl.RadiusNeighborsClassifier(2, outlier_label="low").fit(X, LABELS),
    "radius-regressor": lambda: nl.RadiusNeighborsRegressor(2).fit(X, Y),
    "radius-transformer": lambda: nl.RadiusNeighborsTransformer(radius=2).fit(X),
    "learned-metric": lambda: nl.LearnedMetric().fit(X, Y),
    "additive-regressor": lambda: nl.AdditiveRegressor(link="log", categorical=[1]).fit(X, Y),
    "additive-classifier": lambda: nl.AdditiveClassifier().fit(X, LABELS),
    "linear": lambda: nl.LinearRegression().fit(X, Y),
    "ridge": lambda: nl.Ridge(2).fit(X, Y),
    "ridge-cv": lambda: nl.RidgeCV(store_cv_results=True).fit(X, Y),
    "polynomial-basis": lambda: nl.PolynomialBasis(3).fit(X),
    "gaussian-basis": lambda: nl.GaussianBasis(4).fit(X),
    "basis-regression": lambda: nl.BasisRegression(nl.GaussianBasis(5), 0.01).fit(X, Y),
    "basis-regression-cv": lambda: nl.BasisRegressionCV(degrees=[1, 2, 3]).fit(X, Y),
    "descent": lambda: nl.GradientDescentRegressor(nl.PolynomialBasis()).fit(X, Y),
    "fisher": lambda: nl.LinearDiscriminantAnalysis(basis=nl.PolynomialBasis()).fit(X, LABELS),
    "perceptron": lambda: nl.Perceptron(average=True, max_iter=2, trace=True).fit(X, LABELS),
    "kernel-perceptron": lambda: nl.KernelPerceptron(max_iter=5, trace=True).fit(X, LABELS),
    "table-knn": _on_table(LABELS, "knn"),
    "table-fisher": _on_table(LABELS, "fisher"),
    "table-perceptron": _on_table(LABELS, "perceptron", settings={"max_iter": 3}),
    "table-linear": _on_table(Y, "linear"),
    "table-terms": _on_table(Y, "linear", terms="log1p(a) * town", row_weights="b", errors="hc3"),
    "table-polynomial": _on_table(Y, "polynomial", drop=["day"], settings={"degree": 2}),
    "table-gaussian": _on_table(Y, "gaussian"),
    "table-descent": _on_table(Y, "descent"),
    "table-additive": _on_table(Y, "additive"),
    "table-logistic": _on_table(LABELS, "logistic"),
    "table-learned-knn": _on_table(Y, "knn", settings={"metric": "learned"}),
    "table-blend": _blend_of(lambda ripples: ripples),
    "table-blend-classes": _blend_of(lambda ripples: np.where(ripples > 0, "high", "low")),
}


def answers(model):
    """What the model says of the queries: a list of values for each method, or for each column of a table's answer."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if isinstance(model, nl.TableModel):
            rows = {name: column[:4] for name, column in TABLE.items()} | {"a": QUERIES[:, 0]}
            interval = 0.8 if model.classes_ is None else None
            found = model.predict_table(rows, explain=True, interval=interval, reject=0.2).to_pydict()
            return found | {"score": [model.summary()["score"]]}
        found = {name: getattr(model, name)(QUERIES) for name in METHODS if hasattr(model, name)}
        if isinstance(model, nl.VectorIndex):
            found["distances"], found["ids"] = model.search(QUERIES > 2, 3, not_group="high")
    return {name: np.ravel(v.toarray() if sparse.issparse(v) else v).tolist() for name, v in found.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = RELEASED / str(FORMAT_VERSION)
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "answers.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    for name in MAKERS.keys() - known.keys():
        model = MAKERS[name]()
        nl.save(model, folder / f"{name}.nearline")
        known[name] = answers(model)
    lines = (f"{json.dumps(name)}: {json.dumps(known[name])}" for name in sorted(known))
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
