"""The rows for an index that is served: inner products, filters, bits, and updates between queries."""

from functools import partial

import numpy as np

from benchmarks import data as sets
from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import FAISS, FLANNRUST, NEARLINE, NUMPY, search_module
from benchmarks.harness.race import Entry, Row
from benchmarks.rows.neighbours import TEXT_ROWS, K, same_rows

FILTERED_QUERIES = 200  # in all, however many go into one call
SELECTORS = ("IDSelectorBitmap", "IDSelectorBatch", "IDSelectorArray")


def _our_index(metric, data):
    index = search_module(NEARLINE).VectorIndex(metric)
    index.add(data)
    return index


def _flat_index(data):
    index = search_module(FAISS).IndexFlatIP(data.shape[1])
    index.add(data)
    return index


def _add_and_search(build, data, queries):
    return Work(lambda: build(data).search(queries, K)[1])


def _in_calls(search, queries, size):
    return Work(lambda: [search(batch)[1] for batch in np.split(queries, len(queries) // size)], np.vstack)


def _our_filtered(size, data, queries, allowed):
    return _in_calls(partial(_our_index("inner_product", data).search, k=K, among=allowed), queries, size)


def _faiss_filtered(selector_name, size, data, queries, allowed):
    """The selector is made once and untimed, whereas we are given the ids anew in each call."""
    faiss = search_module(FAISS)
    members = allowed
    if selector_name == "IDSelectorBitmap":
        members = np.packbits(np.isin(np.arange(len(data)), allowed), bitorder="little")
    parameters = faiss.SearchParameters(sel=getattr(faiss, selector_name)(members))
    return _in_calls(partial(_flat_index(data).search, k=K, params=parameters), queries, size)


def serving_text():
    if (vectors := sets.text_embeddings()) is None:
        return
    data, queries = np.split(vectors, [TEXT_ROWS])
    for metric in ("inner_product", "cosine"):  # the vectors have unit length, so the peer's work is the same
        yield Row(
            f"Text embeddings, add + {len(queries):,} queries, {metric}",
            2,
            {"data": data, "queries": queries},
            partial(_add_and_search, partial(_our_index, metric)),
            {"faiss IndexFlatIP": Entry(FAISS, partial(_add_and_search, _flat_index))},
            same_rows,
        )
    for share in (0.5, 0.01):
        allowed = np.sort(np.random.default_rng(0).choice(len(data), int(share * len(data)), replace=False))
        for size in (1, 100):
            name = f"Inner product, {share:.0%} allowed, {FILTERED_QUERIES} queries in calls of {size}"
            arrays = {"data": data, "queries": queries[:FILTERED_QUERIES], "allowed": allowed}
            peers = {
                f"faiss {kind}": Entry(FAISS, partial(_faiss_filtered, kind, size)) for kind in SELECTORS
            }
            yield Row(name, 2, arrays, partial(_our_filtered, size), peers, same_rows)
            if share < 0.5:  # there the array of row numbers is far ahead of the selectors that test each row
                others = {kind: entry for kind, entry in peers.items() if "Array" not in kind}
                yield Row(name, None, arrays, partial(_our_filtered, size), others, same_rows)


def _our_hamming(data, queries):
    search = partial(_our_index("hamming", data).search, queries, K)
    return Work(search, lambda found: found[0] * data.shape[1])


def _faiss_hamming(data, queries, use_heap):
    index = search_module(FAISS).IndexBinaryFlat(data.shape[1])
    index.use_heap = use_heap
    index.add(np.packbits(data, axis=1))
    return Work(partial(index.search, np.packbits(queries, axis=1), K), lambda found: found[0])


def _same_counts(ours, theirs):
    np.testing.assert_array_equal(ours, theirs)
    return "same distances"


def serving_bits():
    data, queries = np.split(np.random.default_rng(0).random((200_100, 256)) < 0.5, [200_000])
    peers = {
        f"faiss IndexBinaryFlat, {name}": Entry(FAISS, partial(_faiss_hamming, use_heap=name == "heap"))
        for name in ("heap", "counting")
    }
    arrays = {"data": data, "queries": queries}
    yield Row("Hamming, 200,000 × 256 bits, 100 queries", 1.2, arrays, _our_hamming, peers, _same_counts)


def _our_growth(points, queries):
    def run():
        index = search_module(NEARLINE).VectorIndex()
        found = []
        for point, query in zip(points, queries, strict=True):
            index.add(point)
            found.append(index.search(query, 1)[1])
        return found

    return Work(run, np.ravel)


def _numpy_growth(points, queries):
    def run():
        kept = np.empty_like(points)
        found = []
        for count, (point, query) in enumerate(zip(points, queries, strict=True), 1):
            kept[count - 1] = point
            differences = kept[:count] - query
            found.append(np.einsum("ij,ij->i", differences, differences).argmin())
        return found

    return Work(run, np.ravel)


def _flannrust_growth(points, queries):
    def run():
        tree = search_module(FLANNRUST).DynamicKDTree(points.shape[1], "float64")
        found = []
        for point, query in zip(points, queries, strict=True):
            tree.add_points(point)
            found.append(tree.query(query)[1])
        return found

    return Work(run, np.ravel)


def serving_updates():
    points, queries = np.random.default_rng(0).random((2, 10_000, 3))
    for peer, target, prepare in ((NUMPY, 2, _numpy_growth), (FLANNRUST, None, _flannrust_growth)):
        yield Row(
            "10,000 × add a 3-D point, then query one",
            target,
            {"points": points, "queries": queries},
            _our_growth,
            {peer: Entry(peer, prepare)},
            same_rows,
        )


GROUPS = [serving_text, serving_bits, serving_updates]
