"""Random data of the kinds that break a search. Each maker takes a generator and a shape."""

import numpy as np

from nearline.search import make_metric


def _ulps_apart(rng, shape):
    base = rng.normal(size=(3, shape[1]))[rng.integers(3, size=shape[0])]
    return base * (1 + rng.integers(-4, 5, shape) * 2.0 ** -rng.choice([23, 30, 52]))


def _shell(rng, shape):
    """Rows of which nearly every one is as far from the origin as any other, to within float32's rounding."""
    points = rng.normal(size=shape)
    points /= np.linalg.norm(points, rng.choice([1, 2, np.inf]), axis=1, keepdims=True)
    return points * (rng.random((shape[0], 1)) > 0.1)


def _outliers(rng, shape):
    return rng.normal(size=shape) * np.where(
        rng.random((shape[0], 1)) < 0.05, 10.0 ** rng.integers(3, 150), 1
    )


FLOATS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "grid": lambda rng, shape: rng.integers(-2, 3, shape).astype(float),
    "offset": lambda rng, shape: rng.integers(0, 10, shape) + 1.8e9 * (np.arange(shape[1]) % 3 == 0),
    "copies": lambda rng, shape: rng.normal(size=(4, shape[1]))[rng.integers(4, size=shape[0])],
    "mostly one row": lambda rng, shape: rng.normal(size=shape) * (rng.random((shape[0], 1)) < 0.1),
    "far clusters": lambda rng, shape: rng.normal(size=shape) + 1e7 * rng.integers(3, size=(shape[0], 1)),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "ulps apart": _ulps_apart,
    "shell": _shell,
    "outliers": _outliers,
    "subnormal": lambda rng, shape: rng.integers(-30, 30, shape) * 5e-324,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 10.0 ** -rng.integers(20, 300),
    "huge": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(20, 300),
    "every scale": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-320, 300, (shape[0], 1)),
}


def draw(rng, kind, dtype, rows, queries, columns):
    """Data of this dtype, and queries that are in part its own rows."""
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        has_few_values = rng.random() < 0.5
        low = 0 if has_few_values else max(limits.min, -(2**53))
        high = 3 if has_few_values else min(limits.max, 2**53)
        points = rng.integers(low, high, (rows + queries, columns), dtype, endpoint=True)
    else:
        largest = np.finfo(dtype).max
        points = FLOATS[kind](rng, (rows + queries, columns)).clip(-largest, largest).astype(dtype)
    asked = rng.choice(len(points), queries, replace=False)
    data = np.delete(points, asked, axis=0)
    own = data[rng.integers(rows, size=queries)]
    return data, np.where(rng.random((queries, 1)) < 0.3, own, points[asked])


def metric_of(p, columns):
    """The metric for a power, or for a name."""
    return make_metric(p, columns) if isinstance(p, str) else make_metric("minkowski", columns, {"p": p})
