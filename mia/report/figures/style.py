"""The colours, matplotlib settings, layout helpers and SVG export that all figures share.

Lengths are in SVG user units, from the top left corner: one unit is a matplotlib point, and a CSS
pixel on the page. Axes have explicit positions, since a layout engine draws each figure twice.
"""

import hashlib
import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import cycle
from typing import Any
from xml.etree import ElementTree

import numpy as np
lazy import matplotlib.style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import FontProperties
lazy from matplotlib.lines import Line2D
lazy from matplotlib.textpath import text_to_path
lazy from matplotlib.transforms import Bbox

from mia.report.document import to_single_line
from mia.report.formatting import get_attack_title

WIDTH, MARGIN, FONT_SIZE, SMALL_FONT_SIZE = 760, 12, 12, 11
TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1b1f24", "#59636e", "#e4e7eb"
# The background and text colour of each verdict and effect. A word or a sign always goes with them.
STATUS_COLORS = {
    "supported": ("#d9ecf8", "#084c78"),
    "contradicted": ("#fbe0cf", "#8a3300"),
    "undecided": ("#eceef1", "#444c56"),
    "reverses": ("#b8410a", "#ffffff"),
    "unsettles": ("#f5c04e", "#1b1f24"),
    "shifts": ("#c9d6e6", "#1b1f24"),
    "inconclusive": ("#f3f4f6", "#1b1f24"),
    "negligible": ("#f3f4f6", "#59636e"),
    "identical": ("#f3f4f6", "#59636e"),
    "not_tested": ("#ffffff", "#59636e"),
}
# A line whose `gid` is this prefix and a key gets the attribute `data-key`, for the page's script.
DATA_KEY_PREFIX = "data-key:"

# Keyword arguments of `matplotlib.lines.Line2D`.
type LineStyle = dict[str, Any]
# The style of each entry, by label.
type Legend = Mapping[str, LineStyle]

# Okabe and Ito's and Tol's colours, which colour-blind readers can distinguish.
_ATTACK_STYLES: dict[str, LineStyle] = {
    "S": {"color": "#e69f00"},
    "P": {"color": "#56b4e9", "dashes": (5, 2)},
    "R": {"color": "#0072b2", "linewidth": 2.2},
    "D": {"color": "#d55e00", "linewidth": 2.2},
    "L": {"color": "#000000"},
    "lira_online": {"color": "#009e73"},
    "lira_online_fixed": {"color": "#009e73", "dashes": (5, 2)},
    "lira_offline": {"color": "#cc79a7"},
    "lira_offline_fixed": {"color": "#cc79a7", "dashes": (5, 2)},
    "global": {"color": "#777777", "dashes": (2, 2)},
    "rmia": {"color": "#332288", "dashes": (7, 2, 2, 2)},
}
_ATTACK_MARKERS = {"S": "s", "P": "^", "R": "o", "D": "D"}
_EXTRA_STYLES: list[LineStyle] = [
    {"color": color, "dashes": dashes}
    for dashes in ((10, 3), (4, 2, 1, 2), (1, 2))
    for color in ("#882255", "#999933", "#44aa99", "#aa4499")
]
# Text is measured in a font that matplotlib ships, so system fonts do not affect the layout.
_LAYOUT_FONT = "DejaVu Sans"
_RC_PARAMS: dict[str, Any] = {
    "font.family": _LAYOUT_FONT,
    "font.size": FONT_SIZE,
    "text.color": TEXT_COLOR,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mia",
    "path.simplify": False,
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED_COLOR,
    "axes.facecolor": "none",
    "axes.formatter.limits": (-9, 9),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": TEXT_COLOR,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.titley": 1,
    "grid.color": GRID_COLOR,
    "grid.linewidth": 1,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.columnspacing": 1,
    "legend.frameon": False,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.4,
    "lines.markeredgewidth": 1.2,
    "lines.markersize": 5,
    "lines.scale_dashes": False,
    "lines.solid_capstyle": "butt",
    "xtick.bottom": False,
    "xtick.labelcolor": MUTED_COLOR,
    "xtick.labelsize": SMALL_FONT_SIZE,
    "ytick.labelcolor": MUTED_COLOR,
    "ytick.labelsize": SMALL_FONT_SIZE,
    "ytick.left": False,
}
# The fonts that display the text, all narrower than DejaVu Sans. The PDFs use Typst's Libertinus.
_DISPLAY_FONTS = "Helvetica, Arial, 'Liberation Sans', 'Libertinus Serif', sans-serif"
_POINTS_PER_INCH = 72
_LEGEND_ROW_HEIGHT, _LEGEND_HANDLE_WIDTH, _FOOTER_LINE_HEIGHT = 18, 42, 15


def get_attack_styles(attacks: Iterable[str]) -> dict[str, LineStyle]:
    """Return the line style of each of `attacks`; custom attacks take extra styles in order."""
    extra_styles = cycle(_EXTRA_STYLES)
    return {attack: _ATTACK_STYLES.get(attack) or next(extra_styles) for attack in attacks}


def get_attack_markers(attacks: Iterable[str]) -> dict[str, LineStyle]:
    """Return the marker style of each of `attacks`, in the colour of its line style."""
    return {
        attack: make_marker_style(line_style["color"], _ATTACK_MARKERS.get(attack, "v"))
        for attack, line_style in get_attack_styles(attacks).items()
    }


def label_by_title(styles: Legend) -> Legend:
    """Return the attack `styles` keyed by title instead of by name."""
    return {get_attack_title(attack): style for attack, style in styles.items()}


def make_marker_style(color: str, marker: str = "o", *, filled: bool = True) -> LineStyle:
    """Return the style of unconnected markers; `marker` is a matplotlib marker code."""
    face_color = color if filled else "white"
    return {"color": color, "marker": marker, "markerfacecolor": face_color, "linestyle": "none"}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Replace the user's matplotlib settings with the report's. Decorates each plot function."""
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        # The viewer's fonts draw the text, so a glyph that DejaVu Sans lacks is not lost.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@lru_cache(1024)
def measure_text(text: str, size: float = FONT_SIZE, weight: str = "normal") -> float:
    """Return an upper bound on the displayed width of one line of `text`."""
    font = FontProperties(family=_LAYOUT_FONT, size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def wrap_text(text: str, width: float, size: float = FONT_SIZE) -> list[str]:
    """Split `text` into lines that are at most `width` wide at font size `size`."""
    max_length = int(2 * width / size)
    candidates = (
        textwrap.wrap(to_single_line(text), length) for length in range(max_length, 0, -4)
    )
    return next(c for c in candidates if all(measure_text(line, size) <= width for line in c))


def compute_limits(values: Iterable[float]) -> tuple[float, float]:
    """Return axis limits that contain every finite one of `values`, with padding at both ends."""
    finite = list(filter(math.isfinite, values)) or [0.0]
    padding = max(0.05 * (max(finite) - min(finite)), 0.002)
    return min(finite) - padding, max(finite) + padding


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure. `height` excludes the legend and footer, which `export_svg` adds."""
    size = (width / _POINTS_PER_INCH, height / _POINTS_PER_INCH)
    return Figure(figsize=size, dpi=_POINTS_PER_INCH)


def add_axes(figure: Figure, box: tuple[float, float, float, float], **properties: Any) -> Axes:
    """Add axes at `box`, which is (left, top, width, height), and set their `properties`."""
    left, top, width, height = box
    bounds = Bbox.from_bounds(left, figure.bbox.height - top - height, width, height)
    return figure.add_axes(bounds.transformed(figure.transFigure.inverted()).bounds, **properties)


def add_text(figure: Figure, x: float, y: float, text: str, **properties: Any) -> None:
    """Add one line of `text`, centred vertically on `y`, with matplotlib's text `properties`."""
    position = (x / figure.bbox.width, 1 - y / figure.bbox.height)
    figure.text(*position, to_single_line(text), va="center", rotation_mode="anchor", **properties)


def draw_segments(axes: Axes, segments: Sequence[Sequence[float]], **style: Any) -> None:
    """Draw `segments`, each (x0, y0, x1, y1), as one path. A segment with a NaN is omitted."""
    vertices = np.full((len(segments), 3, 2), np.nan)
    vertices[:, :2] = np.reshape(segments, (-1, 2, 2))
    axes.plot(*vertices.reshape(-1, 2).T, **style)


def export_svg(figure: Figure, title: str, source: str, legend: Legend) -> str:
    """Return `figure` as an SVG document that can also be inlined in HTML.

    Args:
        figure: The figure, from `create_figure`.
        title: The accessible name of the image.
        source: The footer. It names the data, since a figure gets copied without its caption.
        legend: The entries of a legend between the figure and the footer.
    """
    width, height = figure.bbox.size
    bottom = height + (_add_legend(figure, legend) if legend else 0)
    for line in wrap_text(source, width - 2 * MARGIN, SMALL_FONT_SIZE):
        add_text(figure, MARGIN, bottom + 9, line, size=SMALL_FONT_SIZE, color=MUTED_COLOR)
        bottom += _FOOTER_LINE_HEIGHT
    extent = Bbox(np.array([[0, height - bottom - 6], [width, height]]) / _POINTS_PER_INCH)
    buffer = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", bbox_inches=extent, metadata=metadata)
    return _prepare_for_inlining(buffer.getvalue(), title)


def _add_legend(figure: Figure, entries: Legend) -> float:
    """Add a legend below `figure`, in as many columns as fit its width, and return its height."""
    labels = list(map(to_single_line, entries))
    widths = np.array([measure_text(label) + _LEGEND_HANDLE_WIDTH for label in labels])
    for row_count in range(1, len(entries) + 1):
        columns = np.array_split(widths, math.ceil(len(entries) / row_count))
        if sum(map(max, columns)) <= figure.bbox.width - MARGIN:
            break
    handles = [Line2D([], [], **style) for style in entries.values()]
    anchor = (MARGIN / figure.bbox.width, 0)
    figure.legend(handles, labels, loc="upper left", bbox_to_anchor=anchor, ncols=len(columns))
    return row_count * _LEGEND_ROW_HEIGHT


def _prepare_for_inlining(svg: str, title: str) -> str:
    """Rewrite matplotlib's `svg` so that many figures can share one small page.

    Ids get a suffix from the content's hash, coordinates are rounded, and the style sheet, which
    would apply to the whole page, becomes attributes of the root. Text nodes are not modified.
    """
    suffix = hashlib.sha256(svg.encode()).hexdigest()[:6]
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.text, element.tail = (element.text, "\n") if element.tag == "text" else (None, None)
        element.attrib = {
            name.rpartition("}")[2]: rewritten
            for name, value in element.items()
            if (rewritten := _rewrite_attribute(value, suffix))
        }
    for group in root.iter("g"):
        # matplotlib numbers the groups of every figure alike, so their ids would collide.
        if key := group.attrib.pop("id", "").partition(DATA_KEY_PREFIX)[2]:
            group[0].set("data-key", key)
    # The first child holds only the style sheet.
    root[0] = ElementTree.Element("title")
    root[0].text = to_single_line(title)
    _, _, width, height = root.attrib["viewBox"].split()
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "width": width, "height": height}
    root.attrib |= {"font-family": _DISPLAY_FONTS, "stroke-linejoin": "round"}
    return ElementTree.tostring(root, encoding="unicode") + "\n"


@lru_cache(1024)
def _rewrite_attribute(value: str, id_suffix: str) -> str:
    """Suffix ids, round to one decimal, and drop the font family, null rotations and spaces."""
    if value.startswith(DATA_KEY_PREFIX):
        return value
    value = re.sub(r"\b[mp][0-9a-f]{10}\b", rf"\g<0>{id_suffix}", value)
    value = re.sub(r"\d+\.\d{2,}", lambda match: f"{round(float(match[0]), 1):g}", value)
    value = re.sub(r"font-family: [^;]*;?|^rotate\(-0 .*", "", value)
    return re.sub(r"\s*([:;ML])\s*", r"\1", value).strip()
