"""Text in a picture. It may be the user's, so it is never read as a formula, and may be in any script."""

from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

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
_LONGEST_NAME = 28
LEGEND_ROWS = 16
LONGEST_LEGEND = 2 * LEGEND_ROWS
_LONGEST_AXIS_LABEL = 50

Entry = tuple[Any, str]  # of a legend: an artist, and what it stands for


def literal(text: Text) -> Text:
    """Have `text` drawn as it is typed."""
    text.set(parse_math=False, usetex=False)
    if not text.get_text().isascii():
        installed = {font.name for font in font_manager.fontManager.ttflist}
        text.set_fontfamily([*text.get_fontfamily(), *filter(installed.__contains__, _CJK_FAMILIES)])
    return text


def short(name: object, longest: int = _LONGEST_NAME) -> str:
    """A user's name on one line. A long one loses its middle, since names tend to differ at their ends."""
    name, end = printable(str(name)), (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:end]}…{name[-end:]}"


def caption(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    """Label the axes, and give them a title."""
    literal(ax.set_xlabel(short(x, _LONGEST_AXIS_LABEL)))
    literal(ax.set_ylabel(short(y, _LONGEST_AXIS_LABEL)))
    if title:
        literal(ax.set_title(title, fontsize="medium"))


def tag(ax: Axes, place: Any, words: str, offset: tuple[float, float] = (0, 0), **style: Any) -> Text:
    """Small text on a pale ground, centred `offset` points from `place`."""
    ground = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    usual: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "fontsize": "small",
        "color": "black",
        "bbox": ground,
    }
    text = ax.annotate(words, tuple(place), offset, textcoords="offset points", zorder=6, **(usual | style))
    text.set_in_layout(False)
    return literal(text)


def note(ax: Axes, words: str, top: bool = False) -> None:
    """A remark in a right-hand corner."""
    place, side = ((0.99, 0.985), "top") if top else ((0.99, 0.015), "bottom")
    tag(ax, place, words, xycoords="axes fraction", ha="right", va=side)


def legend(ax: Axes, entries: Sequence[Entry]) -> None:
    """Beside the axes if the figure's layout will make room there, and otherwise inside them."""
    has_room = ax.figure.figure.get_layout_engine() is not None
    beside = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    place: dict[str, Any] = beside if has_room else {"loc": "best"}
    # The names go in afterwards, because some versions of matplotlib drop those that begin with "_".
    box = ax.legend(
        [artist for artist, _ in entries],
        ["?"] * len(entries),
        ncols=-(-len(entries) // LEGEND_ROWS),
        fontsize="small",
        handlelength=1.6,
        columnspacing=1,
        **place,
    )
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set_text(words)
        literal(text)


def three_digits(value: float) -> str:
    """A number to three digits, or to the unit where that is no longer than an exponent."""
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e10 else f"{value:.3g}").replace("-", "−", int(value < 0))
