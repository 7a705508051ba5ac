"""Text in a picture. It may be the user's, so it is never read as a formula, and may be in any script."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.text import Text
from numpy.typing import ArrayLike

from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array
from nearline.runtime.text import printable

# The usual families of Linux, macOS and Windows. matplotlib takes each glyph from the first font that has it.
_CJK_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "PingFang SC",
    "Hiragino Sans GB",
    "Apple SD Gothic Neo",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "SimHei",
    "Yu Gothic",
    "Malgun Gothic",
)
# A legend of these sizes still leaves most of a new figure to the axes.
LEGEND_ROWS = 16
LONGEST_LEGEND = 2 * LEGEND_ROWS
LONGEST_NAME = 28  # characters
LONGEST_NAME_IN_TWO_COLUMNS = 17
_LONGEST_AXIS_LABEL = 50  # characters that fit along the height of a new figure
_NOTE_PLACES = {
    "top": (0.99, 0.985),
    "bottom": (0.99, 0.015),
}  # just inside the axes, as shares of their sides


class LegendEntry(NamedTuple):
    """One line of a legend: an artist to copy the style of, and what it stands for."""

    artist: Artist
    label: str


def legend_remark(words: str) -> LegendEntry:
    """A line of a legend with nothing beside it."""
    return LegendEntry(Line2D([], [], linestyle="none"), words)


def literal(text: Text) -> Text:
    """Have `text` drawn as it is typed, and return it."""
    text.set(parse_math=False, usetex=False)
    if not text.get_text().isascii():
        installed = {font.name for font in font_manager.fontManager.ttflist}
        fallbacks = [family for family in _CJK_FAMILIES if family in installed]
        text.set_fontfamily([*text.get_fontfamily(), *fallbacks])
    return text


def name_ticks(axis: Axis, places: ArrayLike, names: Sequence[str], **options: Any) -> None:
    """Put ticks at these places, with names that are drawn as they are typed. The options are those of `set_ticks`."""
    with sparing_filters():
        ticks = axis.set_ticks(places, names, **options)
    for tick in ticks:
        literal(tick.label1)


def short(name: object, longest: int = LONGEST_NAME) -> str:
    """A user's name on one line. A long one loses its middle, since names tend to differ at their ends."""
    text = printable(str(name))
    if len(text) <= longest:
        return text
    kept = (longest - 1) // 2
    return f"{text[:kept]}…{text[-kept:]}"


def caption(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    """Label the axes, and give them a title."""
    literal(ax.set_xlabel(short(x, _LONGEST_AXIS_LABEL)))
    literal(ax.set_ylabel(short(y, _LONGEST_AXIS_LABEL)))
    if title:
        literal(ax.set_title(title, fontsize="medium"))


def tag(
    ax: Axes,
    place: Array | tuple[float, float],
    words: str,
    offset: tuple[float, float] = (0, 0),
    **style: Any,
) -> None:
    """Write small text on a pale ground, centred `offset` points from `place`."""
    usual: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "fontsize": "small",
        "color": "black",
        "bbox": {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85},
    }
    x, y = place
    text = ax.annotate(words, (x, y), offset, textcoords="offset points", zorder=6, **(usual | style))
    text.set_in_layout(False)
    literal(text)


def note(ax: Axes, words: str, corner: Literal["top", "bottom"]) -> None:
    """Write a remark in a right-hand corner."""
    tag(ax, _NOTE_PLACES[corner], words, xycoords="axes fraction", ha="right", va=corner)


def legend(ax: Axes, entries: Sequence[LegendEntry], *, inside: bool = False, title: str = "") -> None:
    """Draw a legend: beside the axes if the figure's layout will make room there, unless it is to be `inside` them."""
    has_room = not inside and ax.figure.figure.get_layout_engine() is not None
    beside = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    place: dict[str, Any] = beside if has_room else {"loc": "best"}
    # The labels go in afterwards, because some versions of matplotlib drop those that begin with "_".
    box = ax.legend(
        [entry.artist for entry in entries],
        ["?"] * len(entries),
        ncols=math.ceil(len(entries) / LEGEND_ROWS),
        fontsize="small",
        handlelength=1.6,
        columnspacing=1,
        **place,
    )
    for text, entry in zip(box.get_texts(), entries, strict=True):
        text.set_text(entry.label)
        literal(text)
    if title:
        box.set_title(title)
        literal(box.get_title()).set_fontsize("small")


def three_digits(value: float) -> str:
    """A number to three digits, or to the unit where that is no longer than an exponent."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e10 else f"{value:.3g}"
    return "−" + text.removeprefix("-") if value < 0 else text
