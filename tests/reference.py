"""The distances of docs/neighbours.md, written plainly, and a search by sorting them."""

import math

import numpy as np


def _sum(terms):
    """The sum from the first term to the last, where `numpy.sum` would add in pairs."""
    return np.cumsum(terms, axis=-1)[..., -1]


def _pow(base, power):
    """The C library's power, where NumPy may use a vector routine that rounds differently."""
    try:
        return math.pow(base, power)
    except OverflowError:
        return math.inf


_power = np.vectorize(_pow, otypes=[float])


def _lp(data, query, p):
    gaps = np.abs(data - query)
    if p == 1:
        return _sum(gaps)
    if p == math.inf:
        return gaps.max(axis=1)
    if p == 2:
        total = _sum(gaps * gaps)
        scale = np.where(total < 2.0**-900, 2.0**600, np.where(total == math.inf, 2.0**-600, 1.0))
        return np.sqrt(_sum((gaps * scale[:, None]) ** 2)) / scale
    total = _sum(_power(gaps, p))
    largest = gaps.max(axis=1)
    distances = _power(total, 1 / p)
    for row in np.flatnonzero((total < 2.0**-900) | (total == math.inf)):
        unit = largest[row]
        distances[row] = (
            unit * _pow(_sum(_power(gaps[row] / unit, p)), 1 / p) if 0 < unit < math.inf else unit
        )
    return distances


def _unit(vectors):
    vectors = vectors / np.abs(vectors).max(axis=-1, keepdims=True)
    return vectors / np.sqrt(_sum(vectors * vectors))[..., None]


def _cosine(data, query):
    squares = _sum(data * data)
    square = _sum(query * query)
    plain = 1 - _sum(data * query) / np.sqrt(squares * square)
    ordinary = (np.minimum(squares, square) > 2.0**-500) & (np.maximum(squares, square) < 2.0**500)
    distances = np.where(ordinary & (plain >= 2.0**-16), plain, _sum((_unit(data) - _unit(query)) ** 2) / 2)
    return np.where(data.any(axis=1) & query.any(), np.minimum(distances, 2), 1.0)


def _centered(vectors):
    shifted = vectors - vectors[..., :1]
    return shifted - (_sum(shifted) / vectors.shape[-1])[..., None]


def _correlation(data, query):
    data = _centered(data)
    query = _centered(query)
    is_defined = data.any(axis=1) & query.any() & np.isfinite(data).all(axis=1) & np.isfinite(query).all()
    return np.where(is_defined, _cosine(data, query), math.inf)


_NAMED = {
    "cosine": _cosine,
    "correlation": _correlation,
    "inner_product": lambda data, query: 0.0 - _sum(data * query),
    "sqeuclidean": lambda data, query: _sum((data - query) ** 2),
    "hamming": lambda data, query: (data != query).sum(axis=1) / len(query),
    "jaccard": lambda data, query: (
        ((data != 0) ^ (query != 0)).sum(axis=1) / np.maximum(((data != 0) | (query != 0)).sum(axis=1), 1)
    ),
}


def distances(data, queries, p):
    """The table of distances, of shape (queries, rows). `p` is a power, or a metric's name."""
    data = np.asarray(data, float)
    queries = np.asarray(queries, float)
    with np.errstate(all="ignore"):
        return np.array([_NAMED[p](data, q) if p in _NAMED else _lp(data, q, p) for q in queries])


def nearest(data, queries, k, p=2):
    """The distances and numbers of each query's k nearest rows, ordered by (distance, row)."""
    table = distances(data, queries, p)
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, 1), rows


def assert_same(answer, expected, note=""):
    """Check that two answers (distances, rows) have the same rows, and the same bits."""
    found_distances, found_rows = answer
    expected_distances, expected_rows = expected
    np.testing.assert_array_equal(found_rows, expected_rows, err_msg=note)
    np.testing.assert_array_equal(found_distances, expected_distances, err_msg=note, strict=True)
