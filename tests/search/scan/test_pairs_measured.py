"""How much work the scan does, counted and never timed."""

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.search import Index
from nearline.search.metrics.lp import Euclidean
from nearline.search.scan import radius_scan, scan
from nearline.search.scan.copies import earlier_copies
from tests import reference
from tests.search.datasets import draw


@pytest.mark.parametrize(("kind", "most"), [("copies", 3000), ("offset", 50_000), ("outliers", 50_000)])
def test_the_filter_keeps_working_on_copies_offsets_and_outliers(kind, most, monkeypatch):
    shown = []
    show = scan.FilteredScan.show

    def counting_show(self, rows):
        shown.append(len(rows))
        show(self, rows)

    monkeypatch.setattr(scan, "PlainScan", None)
    monkeypatch.setattr(scan.FilteredScan, "show", counting_show)
    data, queries = draw(np.random.default_rng(0), kind, np.float64, 50_000, 200, 16)
    if kind == "outliers":
        data[np.abs(data).max(axis=1) > 9] = 0.5
        data[::1000] = 1e200
        queries = queries.clip(-3, 3)
    Index(data, Euclidean(), "scan").nearest(queries, 5)
    assert 0 < sum(shown) <= most


def test_copies_are_counted():
    data = frozen([[0.0, 1], [2, 3], [-0.0, 1], [1, 0], [0, 1], [2, 3]])
    assert earlier_copies(data).tolist() == [0, 0, 1, 0, 2, 1]


@pytest.mark.parametrize(("kind", "most"), [("mostly one row", 2000), ("far clusters", 500_000)])
def test_a_radius_scan_measures_few_pairs_in_vain(kind, most, monkeypatch):
    measured = []
    measure = radius_scan.measure_pairs

    def counting_measure(metric, data, queries, owners, rows):
        measured.append(len(rows))
        return measure(metric, data, queries, owners, rows)

    monkeypatch.setattr(radius_scan, "measure_pairs", counting_measure)
    data, _ = draw(np.random.default_rng(0), kind, np.float64, 60_000, 1, 16)
    data += 0.1
    queries = data[np.abs(data - 0.1).sum(axis=1) > 0][:250] + 0.5
    counts = Index(data, Euclidean(), "scan").count_within(queries, 2.1)
    np.testing.assert_array_equal(counts[:5], (reference.distances(data, queries[:5], 2) <= 2.1).sum(axis=1))
    assert sum(measured) - counts.sum() < most
