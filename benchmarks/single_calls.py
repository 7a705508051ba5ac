"""Time one small call to every method that has a namesake in SciPy or scikit-learn, against that namesake.

`python -m benchmarks.single_calls` prints the table, and `benchmarks.sweep` ends with it.
"""

import time
import warnings
from functools import partial

import numpy as np
from scipy import spatial
from sklearn import discriminant_analysis, linear_model, neighbors

import nearline

ROUNDS = 7
SECONDS_PER_ROUND = 0.01
FEW_ROWS = 100  # where a call's work grows with the rows
MANY_ROWS = 10_000
NEIGHBOURS = 10  # that a radius takes in, on average
ESTIMATOR_METHODS = (
    *("predict", "predict_proba", "decision_function", "transform"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
)


def _radius(points):
    distances, _ = spatial.cKDTree(points).query(points[:50], [NEIGHBOURS])
    return float(np.median(distances))


def _point_tree_calls(kind, few, many):
    small = kind(few)
    large = kind(many)
    near = _radius(many)
    radius = _radius(few)
    return {
        f"build, {FEW_ROWS} points": partial(kind, few),
        "query": partial(large.query, many[0], 5),
        "query, p = 1, with a bound": partial(large.query, many[0], 5, p=1, distance_upper_bound=near),
        "query of 8 points": partial(large.query, many[:8], 5),
        "query_ball_point": partial(large.query_ball_point, many[0], near),
        "query_ball_point of a list": partial(large.query_ball_point, many[0].tolist(), near),
        "query_ball_point of 8 points": partial(large.query_ball_point, many[:8], near),
        f"query_ball_tree, {FEW_ROWS} points": partial(small.query_ball_tree, small, radius),
        f"query_pairs, {FEW_ROWS} points": partial(small.query_pairs, radius),
        f"count_neighbors, {FEW_ROWS} points": partial(small.count_neighbors, small, radius),
        f"sparse_distance_matrix, {FEW_ROWS} points": partial(small.sparse_distance_matrix, small, radius),
    }


def _row_tree_calls(kind, few, many):
    large = kind(many)
    near = _radius(many)
    return {
        f"build, {FEW_ROWS} rows": partial(kind, few),
        "query": partial(large.query, many[:1], 5),
        "query_radius": partial(large.query_radius, many[:1], near),
        "kernel_density": partial(large.kernel_density, many[:1], near),
        "two_point_correlation": partial(large.two_point_correlation, many[:1], near),
    }


def _estimator_calls(kind, few, many):
    model = kind(radius=_radius(many)) if "radius" in kind().get_params() else kind()
    labels = np.arange(len(many)) % 2
    model.fit(many, labels)
    calls = {f"fit, {FEW_ROWS} rows": lambda: kind().fit(few, labels[: len(few)])}
    if hasattr(model, "score"):
        calls["score of 8 rows"] = partial(model.score, many[:8], labels[:8])
    return calls | {
        name: partial(getattr(model, name), many[:1]) for name in ESTIMATOR_METHODS if hasattr(model, name)
    }


def _namesakes():
    """Each class's name, ours, theirs, and the function that gives its calls."""
    yield "spatial.cKDTree", nearline.spatial.cKDTree, spatial.cKDTree, _point_tree_calls
    yield "neighbors.KDTree", nearline.neighbors.KDTree, neighbors.KDTree, _row_tree_calls
    for module in (neighbors, linear_model, discriminant_analysis):
        for name in nearline.__all__:
            if name[0].isupper() and name != "KDTree" and hasattr(module, name):
                yield name, getattr(nearline, name), getattr(module, name), _estimator_calls


def _seconds_of_one(call):
    calls = 0
    start = time.perf_counter()
    while (spent := time.perf_counter() - start) < SECONDS_PER_ROUND or not calls:
        call()
        calls += 1
    return spent / calls


def report():
    """Print a line for each method. Ours and theirs take turns, and each time is the best of the rounds."""
    print("\n| One small call | Columns | nearline, µs | Namesake, µs | Ratio |\n|---|--:|--:|--:|--:|")
    for columns in (3, 12):
        many = np.random.default_rng(0).random((MANY_ROWS, columns))
        with warnings.catch_warnings(action="ignore"):
            for name, *kinds, calls_of in _namesakes():
                ours, theirs = (calls_of(kind, many[:FEW_ROWS], many) for kind in kinds)
                for method in theirs:
                    times = [
                        [_seconds_of_one(calls[method]) for calls in (ours, theirs)] for _ in range(ROUNDS)
                    ]
                    own, other = 1e6 * np.min(times, axis=0)
                    ratio = f"{other / own:.2f}×" + (" slower" if own > other else "")
                    print(
                        f"| {name}: {method} | {columns} | {own:.0f} | {other:.0f} | {ratio} |",
                        flush=True,
                    )


if __name__ == "__main__":
    report()
