"""A pair as colours: red where it raises the prediction, and blue where it lowers it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize

from nearline.plots.additive.columns import AxisCells, ColumnAxis
from nearline.runtime.arrays import Array

_BAR_PLACE = (1.03, 0.0, 0.04, 1.0)  # left, bottom, width and height, as shares of the panel


def draw_heat_map(ax: Axes, across: ColumnAxis, up: ColumnAxis, values: Array, scale: Normalize) -> Axes:
    """Draw values of shape (entries across, entries up), and return the axes of their colour bar."""
    columns = _cells_with_missing(across)
    rows = _cells_with_missing(up)
    colours = rows.weights @ values.T @ columns.weights.T
    mesh: QuadMesh = ax.pcolormesh(
        columns.edges, rows.edges, colours, cmap="RdBu_r", norm=scale, rasterized=True
    )
    across.show(ax, ax.xaxis)
    up.show(ax, ax.yaxis)
    bar = ax.inset_axes(_BAR_PLACE)
    ax.figure.colorbar(mesh, cax=bar)
    return bar


def _cells_with_missing(column: ColumnAxis) -> AxisCells:
    """A column's cells, and if it has "missing", a blank one and then one for that."""
    edges, weights = column.cells()
    if not column.has_missing:
        return AxisCells(edges, weights)
    blank = np.full(weights.shape[1], np.nan)
    missing = np.zeros(weights.shape[1])
    missing[-1] = 1
    return AxisCells(
        np.append(edges, column.in_strip(np.array([0.0, 1.0]))), np.vstack([weights, blank, missing])
    )
