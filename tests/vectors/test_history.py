"""After any history of updates, a `VectorIndex` answers as a plain sort of the allowed vectors does."""

import copy
import math
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearline
from nearline import VectorIndex
from nearline.search.keyed import index as keyed
from tests import reference

POWERS = {"euclidean": 2, "manhattan": 1}


class Plain:
    """A dict of vectors and groups, which is searched by sorting."""

    def __init__(self, metric):
        self.p = POWERS.get(metric, metric)
        self.entries = {}

    def ranked(self, query, among, group, not_group):
        ids = [
            key
            for key, (_, own) in self.entries.items()
            if (among is None or key in among)
            and group in (None, own)
            and (not_group is None or own != not_group)
        ]
        if not ids:
            return []
        [distances] = reference.distances([self.entries[key][0] for key in ids], [query], self.p)
        return sorted(zip(distances.tolist(), ids, strict=True))


def drawn(rng, metric, dtype, count, columns):
    """Vectors with many ties and copies."""
    if metric in ("hamming", "jaccard"):
        return rng.random((count, columns)) < 0.3
    vectors = rng.integers(-3, 4, (count, columns)) + rng.normal(size=(count, columns)) * (
        rng.random((count, 1)) < 0.5
    )
    vectors[rng.random(count) < 0.1] = np.arange(columns) % 3
    vectors[:, 0] += vectors[:, 0] == vectors[:, 1]  # none is constant
    return vectors.astype(dtype)


def check_searches(rng, index, plain, queries, name_of):
    count = len(queries)
    known = list(plain.entries)

    def some_groups():
        return [None, None, int(rng.integers(6)), rng.integers(6, size=count).tolist()][rng.integers(4)]

    among = None
    if rng.random() < 0.5:
        among = [known[i] for i in np.flatnonzero(rng.random(len(known)) < rng.choice([0.002, 0.02, 0.6]))]
        among += among[:2]
    filters = {"among": among, "group": some_groups(), "not_group": some_groups()}
    each = [np.broadcast_to(np.array(filters[name], object), count) for name in ("group", "not_group")]
    allowed = None if among is None else set(among)
    ranked = [plain.ranked(query, allowed, *groups) for query, *groups in zip(queries, *each, strict=True)]
    k = int(rng.choice([1, 7, 130]))
    limit = ranked[0][min(k // 2, len(ranked[0]) - 1)][0] if ranked[0] else 1.0
    padding = (math.inf, -1 if name_of is int else None)
    for max_distance in (math.inf, limit):
        distances, ids = index.search(queries, k, max_distance=max_distance, **filters)
        for own_distances, own_ids, expected in zip(distances, ids, ranked, strict=True):
            near = [entry for entry in expected[:k] if entry[0] <= max_distance]
            assert list(zip(own_distances, own_ids, strict=True)) == near + [padding] * (k - len(near))
    for own_distances, own_ids, expected in zip(
        *index.within(queries, limit, **filters), ranked, strict=True
    ):
        assert list(zip(own_distances, own_ids, strict=True)) == [
            entry for entry in expected if entry[0] <= limit
        ]


@pytest.mark.parametrize(
    ("metric", "algorithm", "columns", "dtype", "name_of"),
    [
        ("euclidean", "tree", 3, np.float64, int),
        ("euclidean", "tree", 2, np.float16, str),
        ("euclidean", "auto", 4, np.float64, str),
        ("euclidean", "scan", 50, np.float32, int),
        ("manhattan", "scan", 20, np.float64, str),
        ("inner_product", "auto", 50, np.float32, str),
        ("correlation", "auto", 20, np.float16, int),
        ("sqeuclidean", "auto", 3, np.float64, int),
        ("hamming", "auto", 70, bool, int),
        ("jaccard", "auto", 9, bool, str),
    ],
)
def test_random_adds_removals_filters_and_reloads_agree_with_a_plain_search(
    monkeypatch, metric, algorithm, columns, dtype, name_of
):
    # Small rooms, so that a short history has several segments.
    monkeypatch.setattr(keyed, "_ROOM_VALUES", 1)
    monkeypatch.setattr(keyed, "_LEAST_ROOM", 12)
    monkeypatch.setattr(keyed, "_ALWAYS_MERGED", 2)
    rng = np.random.default_rng(columns)
    index = VectorIndex(metric, algorithm=algorithm)
    plain = Plain(metric)
    most_segments = 0
    for step in range(50):
        action = rng.random()
        known = list(plain.entries)
        if action < 0.6 or not known:
            count = 1200 if step % 25 == 0 else int(rng.choice([1, 1, 3, 20, 100]))
            vectors = drawn(rng, metric, dtype, count, columns)
            numbers = (
                rng.choice(5000, count, replace=False)
                if rng.random() < 0.6
                else 5000 * step + np.arange(count)
            )
            ids = list(map(name_of, numbers))
            groups = rng.integers(5, size=count).tolist() if rng.random() < 0.8 else None
            assert index.add(vectors, ids, groups).tolist() == ids
            plain.entries.update(zip(ids, zip(vectors, groups or ["none"] * count, strict=True), strict=True))
        elif action < 0.92:
            gone = [known[i] for i in np.flatnonzero(rng.random(len(known)) < rng.choice([0.003, 0.05, 0.3]))]
            index.remove(gone + gone[:1])
            for key in gone:
                del plain.entries[key]
                assert key not in index
        else:
            nearline.save(index, "index.nearline")
            index = nearline.load("index.nearline", mmap=bool(step % 2))
        assert len(index) == len(plain.entries)
        assert list(index) == sorted(plain.entries)
        for key in list(plain.entries)[::211]:
            np.testing.assert_array_equal(index[key], plain.entries[key][0], strict=True)
        most_segments = max(most_segments, len(index._contents.rows._segments))
        check_searches(
            rng, index, plain, drawn(rng, metric, dtype, rng.choice([1, 4, 4, 40]), columns), name_of
        )
    assert most_segments >= 3


def test_a_search_sees_the_index_before_or_after_an_update_and_never_between():
    """Each update replaces a whole generation of vectors, whose distance from the origin is their generation."""
    index = VectorIndex()
    ids = np.arange(40)
    index.add(np.random.default_rng(0).random((3000, 3)) + 1e4, np.arange(100, 3100))
    index.add(np.zeros((40, 3)), ids)
    is_over = threading.Event()

    def search():
        seen = [0.0]
        while not is_over.is_set():
            distances, found = index.search([0, 0, 0], 40)
            assert found.tolist() == ids.tolist()
            assert seen[-1] <= distances[0] == distances[-1]
            seen.append(distances[0])
        return len(set(seen))

    def add_others(first):
        for key in range(first, first + 300):
            index.add([1e5, key, 0], key)

    with ThreadPoolExecutor(5) as pool:
        searches = [pool.submit(search) for _ in range(3)]
        writers = [pool.submit(add_others, first) for first in (10_000, 20_000)]
        try:
            for generation in range(1, 300):
                index.add(np.tile([float(generation), 0, 0], (40, 1)), ids[::-1])
            for writer in writers:
                writer.result()
        finally:
            is_over.set()
        assert max(search.result() for search in searches) > 1
    assert len(index) == 3000 + 40 + 600


def test_an_update_that_is_interrupted_leaves_no_trace(monkeypatch):
    index = VectorIndex()
    index.add(np.arange(100.0)[:, None])

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(keyed.KeyedIndex, "_add", interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.add([[50.0]], ids=[1])
    index.remove(0)
    assert index.search([0.0], 2)[1].tolist() == [1, 2]
    assert len(index) == 99


def test_a_copy_shares_no_update_with_its_original():
    index = VectorIndex()
    index.add([[0.0], [1.0], [2.0], [3.0], [4.0]])
    twin = copy.copy(index)
    index.remove(0)
    index.add([7.0])
    twin.add([-1.0])
    twin.remove(4)
    assert index.search([0], 9, max_distance=8)[1][:5].tolist() == [1, 2, 3, 4, 5]
    assert twin.search([0], 5)[1].tolist() == [0, 1, 5, 2, 3]


def test_a_vector_is_rebuilt_only_a_few_times(monkeypatch):
    rebuilt = []
    sealed = keyed.KeyedIndex._sealed

    def counting(self, rows, threads):
        rebuilt.append(len(rows.ids))
        return sealed(self, rows, threads)

    monkeypatch.setattr(keyed.KeyedIndex, "_sealed", counting)
    index = VectorIndex(algorithm="scan")
    vectors = np.zeros((20, 64), np.float32)
    for step in range(2000):
        index.add(vectors)
        index.remove(step)
    assert len(index._contents.rows._segments) <= 5
    assert sum(rebuilt) < 20 * 40_000  # rebuilding all at each step would be 1,000 times each


def test_removed_vectors_and_their_groups_give_their_memory_back():
    vectors = np.random.default_rng(0).random((20_000, 64))
    index = VectorIndex()
    index.add(vectors[:1])
    tracemalloc.start()
    index.add(vectors, groups=np.arange(20_000))
    for ids in np.split(np.arange(19_000), 19):
        index.remove(ids)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 0.1 * vectors.nbytes
    assert index.search(vectors[0], 2, group=19_500)[1].tolist() == [19_501, -1]
