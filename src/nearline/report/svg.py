"""A figure as SVG whose text stays text, so that the browser's fonts draw it, in any script.

matplotlib does that only under `svg.fonttype`, a setting of the whole process, and warns of each glyph that its own
fonts lack.
"""

import io
from typing import Any

from matplotlib import font_manager
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

_POINTS_PER_INCH = 72
_RASTER_DPI = 144  # for clouds of dots, which are far smaller as pixels
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_STAND_IN = "W"  # for a glyph that cannot be measured: it is about as wide as a Chinese character
# SVG's name for each alignment, and the share of the text's width at which it is anchored.
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}


class SvgCanvas(FigureCanvasBase):
    """A canvas with a new `figure` of this size in inches, to draw on and then to write with `svg`."""

    def __init__(self, inches: tuple[float, float]) -> None:
        super().__init__(Figure(inches, dpi=_POINTS_PER_INCH, layout="constrained"))
        self._measurer = self._renderer(io.StringIO())

    def get_renderer(self) -> RendererSVG:
        """The renderer with which matplotlib measures text for the layout."""
        return self._measurer

    def svg(self) -> str:
        """The figure as an `<svg>` element."""
        text = io.StringIO()
        width, height = self.figure.get_size_inches()
        renderer: Any = MixedModeRenderer(self.figure, width, height, _RASTER_DPI, self._renderer(text))
        self.figure.draw(renderer)
        renderer.finalize()
        document = text.getvalue()
        return document[document.index("<svg") :]

    def _renderer(self, text: io.StringIO) -> RendererSVG:
        width, height = self.figure.get_size_inches() * _POINTS_PER_INCH
        return _TextAsText(width, height, text, image_dpi=_RASTER_DPI, metadata=_NO_METADATA)


class _TextAsText(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        if not s.isascii():
            font = font_manager.get_font(font_manager.findfont(prop))
            s = "".join(character if font.get_char_index(ord(character)) else _STAND_IN for character in s)
        return super().get_text_width_height_descent(s, prop, ismath)

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        """Write text that starts at (x, y). The browser's font may be wider, so it is anchored where it is aligned."""
        if ismath:  # a power of ten on an axis; users' text is never read as a formula
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        width, _, _ = self.get_text_width_height_descent(s, prop, ismath)
        attributes = {
            "transform": f"translate({x:.2f} {y:.2f}) rotate({-angle:g}) translate({share * width:.2f})",
            "text-anchor": anchor,
            "font-family": f"'{prop.get_name()}', sans-serif",
            "font-size": f"{prop.get_size():g}",
            "font-weight": str(font_manager.weight_dict.get(prop.get_weight(), prop.get_weight())),
            "fill": to_hex(gc.get_rgb()),
        }
        self.writer.element("text", s, attrib=attributes)
