"""Reading a picture back."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure


def new_axes():
    return Figure(figsize=(7.2, 4.2), layout="constrained").subplots()


def render(ax):
    """Draw the figure. Warnings are errors, so this also finds a missing glyph or a layout with no room."""
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=40)


def drawn_texts(ax):
    """The texts of the picture as SVG. A formula would come out in pieces."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return {element.text for element in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")}


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def marked_as(ax, words):
    """The points that have the same marker as the legend's entry `words`."""
    handle = ax.get_legend().legend_handles[legend_of(ax).index(words)]
    (line,) = [line for line in ax.lines if line.get_marker() == handle.get_marker()]
    return line.get_xydata()


def texts_of(ax):
    return [text.get_text() for text in ax.texts]


def lines_of(ax, gid):
    return [line.get_xydata() for line in ax.lines if line.get_gid() == gid]


def dots_of(ax):
    return [np.asarray(each.get_offsets()) for each in ax.collections if isinstance(each, PathCollection)]


def band_at(band, x):
    """The lower and upper edge of a filled band."""
    corners = np.vstack([path.vertices for path in band.get_paths()])
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def blobs(classes=2, rows=60, columns=2, apart=3.0, seed=0):
    """X and y of normal clouds, one for each class, whose centres are about `apart` deviations from 0."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, columns)) + apart * rng.normal(size=(classes, columns))[y], y
