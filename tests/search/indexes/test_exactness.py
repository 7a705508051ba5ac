"""Tree = scan = a plain reference, in rows and in bits."""

import math
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

from nearline import NearlineWarning
from nearline.search import Index
from nearline.search.filters.cascade import FilterCascade, StageUse
from nearline.search.scan import scan
from nearline.search.tree.tree import Tree
from tests import reference
from tests.search.datasets import FLOATS, draw, metric_of

ALGORITHMS = ["tree", "scan", "auto"]
WAYS = ["small", "direct", "plain", "filtered", "singly"]
POWERS = [1, 2, math.inf, 0.5, 1.5, 3, 100, "cosine", "inner_product", "correlation"]


def search(data, queries, k, p, algorithm, threads=1, max_distance=math.inf):
    index = Index(data, metric_of(p, data.shape[1]), algorithm, threads=threads)
    return index.nearest(queries, k, threads=threads, max_distance=max_distance)


@contextmanager
def favouring(way):
    """Have the scan go one way, whatever it costs."""

    def uses_for(cascade, queries):
        if way == "singly" and cascade.stages and cascade.stages[0].filter.rule.scores_singly:
            cascade._store(threads=1)
            return [StageUse(cascade.stages[0], singly=True, cycles=50)]
        return (
            [StageUse(stage, singly=False, cycles=50) for stage in cascade.stages]
            if way == "filtered"
            else []
        )

    def unfiltered_cycles(metric, columns, queries):
        return 1 if way == "plain" and metric.traits.is_additive else scan.direct_cycles(columns, queries)

    with ExitStack() as patches:
        if way is not None:
            patches.enter_context(mock.patch.object(scan, "SMALL_CYCLES", math.inf if way == "small" else -1))
            patches.enter_context(mock.patch.object(FilterCascade, "uses_for", uses_for))
            patches.enter_context(mock.patch.object(scan, "unfiltered_cycles", unfiltered_cycles))
        yield


@contextmanager
def recording_ways():
    """Yield a set, which gets "tree" and the name of each way of scanning once it has run."""
    ran = set()

    def recorded(name, method):
        def run(*arguments):
            ran.add(name)
            return method(*arguments)

        return run

    with ExitStack() as patches:
        for name, owner, method in [
            ("tree", Tree, "nearest"),
            ("small", scan, "answer_directly"),
            ("direct", scan.DirectScan, "show"),
            ("plain", scan.PlainScan, "show"),
            ("filtered", scan.FilteredScan, "show"),
        ]:
            patches.enter_context(mock.patch.object(owner, method, recorded(name, getattr(owner, method))))
        yield ran


def check_what_ran(ran, algorithm, way, p, queries, note):
    """Check that the search went the way that it was sent, wherever the metric allows that way."""
    allowed = {
        "tree": not isinstance(p, str) and p >= 1,
        "small": True,
        "direct": True,
        "plain": not isinstance(p, str),
        "filtered": p in (1, 2, math.inf) or isinstance(p, str),
    }
    wanted = way or algorithm
    if way == "singly":
        wanted = "filtered" if p == 2 or isinstance(p, str) else "direct"
    # Such queries are answered without looking at a row.
    if p in ("cosine", "inner_product") and not queries.any() and "small" not in ran:
        assert not ran, note
        return
    assert ran, note
    assert all(allowed[name] for name in ran), note
    if algorithm == "scan":
        assert "tree" not in ran, note
    if wanted == "filtered" and allowed[wanted]:  # it may hand the rest of the rows to another way
        assert wanted in ran, note
    elif allowed.get(wanted):
        assert ran == {wanted}, note


def check(seed, kind, dtype, p):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1, 5, 33, 200, 900 if p in (0.5, 1.5, 3, 100) else 2500]))
    data, queries = draw(
        rng, kind, dtype, rows, int(rng.choice([1, 7, 20])), int(rng.choice([1, 2, 3, 8, 19]))
    )
    if p == "inner_product":
        data, queries = (each.clip(-1e150, 1e150) if each.itemsize == 8 else each for each in (data, queries))
    k = min(rows, int(rng.choice([1, 2, 10, 48, 49, 96, 97, rows])))
    expected = reference.nearest(data, queries, k, p)
    for algorithm, way in [("tree", None), ("auto", None), *(("scan", way) for way in WAYS)]:
        with favouring(way), recording_ways() as ran:
            answer = search(data, queries, k, p, algorithm, threads=int(rng.integers(1, 4)))
        note = f"check({seed}, {kind!r}, np.{data.dtype}, {p!r}), {algorithm}, {way}"
        reference.assert_same(answer, expected, note)
        check_what_ran(ran, algorithm, way, p, queries, note)


@pytest.mark.filterwarnings("ignore:some distances are undefined")
@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("kind", FLOATS)
def test_float64_of_every_kind(kind, p):
    for seed in range(8):
        check((seed, list(FLOATS).index(kind), POWERS.index(p)), kind, np.float64, p)


@pytest.mark.parametrize("p", [1, 2, "cosine"])
def test_float32_of_every_kind(p):
    for seed, kind in enumerate(list(FLOATS) * 4):
        check(seed, kind, np.float32, p)


def test_float16_of_every_kind():
    for seed, kind in enumerate(list(FLOATS) * 2):
        check(seed, kind, np.float16, 2)


def test_every_float16_is_read_exactly():
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    data = values[np.isfinite(values)][:, None]
    found = Index(data, metric_of(2, 1), "scan").within(np.array([[-70_000.0]]), math.inf, by_row=True)
    np.testing.assert_array_equal(found.distances, data[:, 0].astype(float) + 70_000)


@pytest.mark.parametrize(
    ("dtype", "p"),
    [(np.uint8, 2), (np.uint8, 1), (np.int8, math.inf), (np.int16, 2), (np.uint32, 3), (np.int64, 2)],
)
def test_integers(dtype, p):
    for seed in range(20):
        check(seed, None, dtype, p)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("kind", "columns"), [("uniform", 3), ("grid", 12), ("far clusters", 24), ("copies", 24)]
)
def test_threads_and_batches_change_nothing(kind, columns, algorithm):
    data, queries = draw(np.random.default_rng(0), kind, np.float64, 50_000, 600, columns)
    whole = search(data, queries, 7, 2, algorithm, threads=3)
    reference.assert_same([field[:12] for field in whole], reference.nearest(data, queries[:12], 7))
    index = Index(data, metric_of(2, columns), algorithm)
    for threads, span in [(1, slice(600)), (2, slice(1)), (4, slice(5, 22)), (2, slice(100, 400))]:
        reference.assert_same(index.nearest(queries[span], 7, threads=threads), [f[span] for f in whole])


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_a_limit_includes_rows_at_exactly_that_distance(p, algorithm):
    data, queries = draw(np.random.default_rng(1), "grid", np.float64, 300, 20, 4)
    distances, rows = reference.nearest(data, queries, 40, p)
    for limit in [0, -0.0, *np.unique(distances)[1:4], np.nextafter(np.unique(distances)[2], 0)]:
        expected = np.where(distances <= limit, distances, np.inf), np.where(distances <= limit, rows, 300)
        reference.assert_same(search(data, queries, 40, p, algorithm, max_distance=limit), expected)


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
def test_memory_layout_and_byte_order_change_nothing(algorithm):
    data, queries = draw(np.random.default_rng(2), "uniform", np.float64, 200, 9, 5)

    def unaligned(array):
        return np.frombuffer(b"x" + array.tobytes(), offset=1).reshape(array.shape)

    def strided(array):
        return np.repeat(array[::-1], 2, axis=1)[::-1, ::2]

    for form in (np.asfortranarray, unaligned, strided, lambda a: a.astype(">f8"), np.longdouble):
        reference.assert_same(
            search(form(data), form(queries), 4, 2, algorithm), reference.nearest(data, queries, 4)
        )


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
def test_sums_that_differ_but_share_a_root_are_tied(algorithm):
    data = np.array([[1.0, 2.0**-26], [1.0, 0.0]])
    assert data[0] @ data[0] > data[1] @ data[1]
    reference.assert_same(search(data, np.zeros((1, 2)), 1, 2, algorithm), (np.ones((1, 1)), [[0]]))


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
def test_a_distance_beyond_float64_is_reported(algorithm):
    with pytest.warns(NearlineWarning, match="exceed the range"):
        answer = search(np.array([[1.5e308], [-1e308], [1e308]]), np.array([[-1e308]]), 3, 2, algorithm)
    reference.assert_same(answer, (np.array([[0, np.inf, np.inf]]), [[1, 0, 2]]))


@pytest.mark.parametrize("p", [1, 2, 3, 100])
@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1, 1e160, 1e300])
def test_distances_agree_with_exact_arithmetic(scale, p):
    data = np.random.default_rng(3).normal(size=(9, 6)) * scale
    distances, rows = search(data[1:], data[:1], 8, p, "tree")
    for distance, row in zip(distances[0], rows[0], strict=True):
        exact = sum(abs(Fraction(a) - Fraction(b)) ** p for a, b in zip(data[0], data[1 + row], strict=True))
        assert abs(Fraction(distance) ** p / exact - 1) < p * 1e-14


def test_cosine_keeps_zero_vectors_multiples_and_small_angles_apart():
    data = np.array([[0, 0], [1, 2e-9], [1, 1e-9], [7, 0], [0, 3], [-2, 0], [1e-300, 0]])
    distances, rows = search(data, np.array([[3.0, 0], [0, 0]]), 7, "cosine", "auto")
    assert rows.tolist() == [[3, 6, 2, 1, 0, 4, 5], list(range(7))]
    np.testing.assert_allclose(distances, [[0, 0, 5e-19, 2e-18, 1, 1, 2], [1] * 7], rtol=1e-14)
