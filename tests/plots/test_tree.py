"""`kd_tree`, and the textbook's tree and search that it draws."""

import numpy as np
import pytest

from nearline import plots
from nearline.plots.drawing.canvas import View
from nearline.plots.textbook_tree import TextbookSearch, build_tree
from tests.plots.looking import lines_of, marked_as, new_axes, render

SIX = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]


def numbered_cells(ax):
    """(left, right, bottom, top) of the shaded cell around each number, in the order of the numbers."""
    boxes = [patch.get_bbox() for patch in ax.patches if hasattr(patch, "get_bbox")]
    assert [text.get_text() for text in ax.texts] == [str(n + 1) for n in range(len(boxes))]
    holders = [next(box for box in boxes if box.contains(*text.xy)) for text in ax.texts]
    return [(box.x0, box.x1, box.y0, box.y1) for box in holders]


def test_the_six_points_are_split_as_in_the_textbook():
    ax = plots.kd_tree(SIX, ax=new_axes())
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    expected = [[(7, bottom), (7, top)], [(left, 4), (7, 4)], [(7, 6), (right, 6)]]
    np.testing.assert_allclose(lines_of(ax, "split"), expected)
    assert not ax.patches
    assert not ax.texts


def test_the_textbook_query_visits_two_cells():
    # Left of x = 7 and above y = 4 is (4, 7), at 2.69. Back at (5, 4), at 2.06, the line y = 4 is only 0.5 away,
    # so cross it to (2, 3), at 1.80. Back at (7, 2), the line x = 7 is 4 away: stop.
    ax = plots.kd_tree(SIX, (3, 4.5), ax=new_axes())
    left, _ = ax.get_xlim()
    bottom, top = ax.get_ylim()
    np.testing.assert_allclose(numbered_cells(ax), [(left, 7, 4, top), (left, 7, bottom, 4)])
    assert marked_as(ax, "measured").tolist() == [[4, 7], [5, 4], [2, 3], [7, 2]]
    assert marked_as(ax, "nearest").tolist() == [[2, 3]]
    assert marked_as(ax, "query").tolist() == [[3, 4.5]]
    assert ax.patches[-1].radius == pytest.approx(np.hypot(1, 1.5))


def test_a_search_may_begin_in_an_empty_cell_and_skips_a_cell_beyond_a_corner():
    # Nothing is above (9, 6), which is at 2.34; y = 6 is 1.5 away, so (8, 1) is measured, and then (7, 2).
    # Across x = 7, (4, 7) is in reach, but the cell below y = 4 is 3.5 away.
    ax = plots.kd_tree(SIX, (7.2, 7.5), ax=new_axes())
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    np.testing.assert_allclose(
        numbered_cells(ax), [(7, right, 6, top), (7, right, bottom, 6), (left, 7, 4, top)]
    )
    assert marked_as(ax, "measured").tolist() == [[9, 6], [8, 1], [7, 2], [4, 7], [5, 4]]


def test_the_search_agrees_with_brute_force_among_ties_and_copies():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        points = rng.integers(0, 6, (rng.integers(1, 40), 2)).astype(float)
        query = rng.integers(-2, 14, 2) / 2
        root = build_tree(points, list(range(len(points))), View.around(np.vstack([points, query])))
        nearest = ((points - query) ** 2).sum(axis=1).argmin()
        assert TextbookSearch(points, root, query).nearest == nearest, seed


@pytest.mark.parametrize("points", [[(1, 1)], [(0, 5), (1e7, 5), (3e7, 5)]])
def test_points_without_spread_still_get_a_picture_with_room(points):
    ax = plots.kd_tree(points, points[0], ax=new_axes())
    render(ax)
    assert 0.5 < np.ptp(ax.get_ylim()) / np.ptp(ax.get_xlim()) < 2
