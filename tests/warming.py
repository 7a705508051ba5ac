"""Load a model, warm it up and query it in many ways. `pauses` must run in a process that has compiled nothing."""

import warnings
from unittest import mock

import numpy as np

import nearline as nl
from nearline.runtime.kernels.cache import KernelCache
from nearline.search.engines.planner import Planner
from nearline.search.filters import cascade
from nearline.search.scan import scan

BATCHES = (1, 2, 8, 70, 1100)
# What a query would wait for. Every kernel asks the cache before it is compiled.
PAUSES = [
    (KernelCache, "load_overload"),
    (Planner, "_new_engine"),
    (cascade, "stored_codes"),
    (cascade, "find_projection"),
    (scan, "earlier_copies"),
]


def _ask_index(index, queries, k):
    distances, _ = index.search(queries, k)
    ids = index.ids
    for filters in ({}, {"among": ids[:3]}, {"among": ids[::2], "not_group": 1}, {"group": 2}):
        index.search(queries, k, max_distance=distances.max(), **filters)
        index.within(queries, distances[:, 0], **filters)


def _ask_tree(tree, queries, k):
    for p in (1, 2, np.inf):
        radii = tree.query(queries, [k], p=p)[0][:, 0]
        tree.query_ball_point(queries, radii, p)
        tree.query_ball_point(queries[0], radii[0], p, return_length=True)
    tree.query_pairs(0.001)


def _ask_table(model, queries, k):
    interval = 0.9 if model.classes_ is None else None
    model.predict_table(
        {"a": queries[:, 0], "b": queries[:, 1], "town": ["Ulm"] * len(queries)},
        explain=True,
        interval=interval,
    )


def _ask_estimator(model, queries, k):
    model.kneighbors(queries, k)
    model.predict(queries)
    model.predict_proba(queries)
    model.explain(queries[:3])


def pauses(path, is_warmed=True):
    """The name of each thing that was compiled or built for a query."""
    model = nl.load(path, mmap=True)
    rows = np.load("queries.npy")
    if is_warmed:
        nl.warm_up(model)
    asks = {nl.VectorIndex: _ask_index, nl.KDTree: _ask_tree, nl.TableModel: _ask_table}
    ask = asks.get(type(model), _ask_estimator)
    spies = {
        name: mock.patch.object(owner, name, side_effect=getattr(owner, name), autospec=True).start()
        for owner, name in PAUSES
    }
    warnings.simplefilter("ignore")
    for _ in range(60):
        ask(model, rows[:1], 3)
    for count in BATCHES:
        for k, dtype in ((1, np.float32), (10, np.float64), (150, rows.dtype)):
            ask(model, rows[:count].astype(dtype), k)
    compiled = [call.args[0]._name for call in spies.pop("load_overload").call_args_list]
    return sorted({*compiled, *(name for name, spy in spies.items() if spy.called)})
