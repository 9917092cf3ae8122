"""The plot functions: positions, stable bytes, literal text, and labels that stay apart."""

import math
import re
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from mia.report.document import Cell, Table
from mia.report.figures.dot_plot import DotRow, plot_dots
from mia.report.figures.log_curves import CurvePanel, format_path_data, plot_log_curves
from mia.report.figures.model_counts import plot_model_counts
from mia.report.figures.specification_curve import plot_specification_curve
from mia.report.figures.style import get_attack_markers, get_attack_styles, measure_text
from mia.report.figures.verdict_matrix import plot_verdict_matrix

MARKUP = r"$\alpha_1$ <b>&amp; 1.23456 M 5% 日本"
SOURCE = f"{MARKUP}\n" + "WIDE SETUP NAME " * 12
ROWS = [
    DotRow("The paper", {("", "R"): (0.8, math.nan, math.nan)}, emphasized=True),
    DotRow(MARKUP * 2, {("", "S"): (0.6, 0.55, 0.65), ("", "R"): (0.7, 0.6, 0.9)}),
]
CURVE_POINTS = np.array([[0.001, 0], [0.01, 0.1], [1, 1]])
KINDS = ("dots", "curves", "model_counts", "specifications", "matrix")


def plot_aucs():
    return plot_dots(ROWS, get_attack_markers("SPRD"), x_label="AUC", title="AUC", source=SOURCE)


@pytest.fixture(scope="module")
def svgs():
    """One figure of each kind, with long labels and close ticks."""
    styles = get_attack_styles(["R", *(f"custom_attack_number_{index}" for index in range(8))])
    panels = [
        CurvePanel("ROC", "FPR", "TPR", limit, [(CURVE_POINTS, styles["R"], f"curve-{index}")])
        for index, limit in enumerate((0.001, 0.00002))
    ]
    row = {"estimate": 0.1, "low": 0, "high": 0.2, "bound": 0, "verdict": "supported"}
    count_rows = [row | {"reading": "paper", "attack": "R", "models": n} for n in (1, 29, 30, 999)]
    toggle, values = "a_toggle_with_a_long_name", ("a_value_with_a_long_name", "other")
    cells = [
        Cell(MARKUP * 3),
        Cell("contradicted", status="contradicted"),
        Cell("!", status="shifts"),
    ]
    table = Table("matrix", "", ["Claim", "Verdict", toggle], "plc", [cells, cells])
    return {
        "dots": plot_aucs(),
        "curves": plot_log_curves(panels, styles, "Curves", SOURCE),
        "model_counts": plot_model_counts(count_rows, "Counts", SOURCE),
        "specifications": plot_specification_curve(
            [row | {toggle: value} for value in values],
            toggles={toggle: values},
            annotations={"paper reading": 0, "code reading": 0},
            y_label="TPR(D) − 10 × TPR(S) at FPR 0.1%, over all targets",
            title="Specifications",
            source=SOURCE,
        ),
        "matrix": plot_verdict_matrix(
            table, [("From the paper reading", 2)], [("shifts", "↑", "shifts it")] * 12, SOURCE
        ),
    }


def find_elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f".//{{*}}{tag}")


def parse_vertices(path_data):
    return np.array(re.findall(r"-?[\d.]+", path_data), float).reshape(-1, 2)


def compute_text_box(element):
    """Return (left, top, right, bottom) of a <text> element, in the widest font."""
    style = dict(item.split(":") for item in element.get("style").split(";"))
    size = float(style["font-size"].removesuffix("px"))
    width = measure_text(element.text, size, "bold" if "font-weight" in style else "normal")
    start = -width * {"start": 0, "middle": 0.5, "end": 1}[style.get("text-anchor", "start")]
    transform = element.get("transform", "")
    position = re.search(r"translate\((\S+) (\S+)\)", transform)
    x, y = map(float, position.groups() if position else (element.get("x"), element.get("y")))
    if "rotate(-90" in transform:
        return x - 0.76 * size, y - start - width, x + 0.2 * size, y - start
    return x + start, y - 0.76 * size, x + start + width, y + 0.2 * size


def find_label_collisions(svg):
    """Return the labels that leave the image, and the pairs of labels that overlap."""
    root = ElementTree.fromstring(svg)
    size = np.array([root.get("width"), root.get("height")], float)
    boxes = [(e.text, np.array(compute_text_box(e))) for e in find_elements(svg, "text")]
    clipped = [text for text, box in boxes if (box[:2] < 0).any() or (box[2:] > size).any()]
    return clipped + [
        (first_text, second_text)
        for (first_text, first), (second_text, second) in combinations(boxes, 2)
        if (first[:2] < second[2:]).all() and (second[:2] < first[2:]).all()
    ]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("kind", KINDS)
def test_plot_with_long_labels_neither_clips_nor_overlaps_them(svgs, kind):
    assert find_label_collisions(svgs[kind]) == []


@pytest.mark.parametrize("kind", KINDS)
def test_plot_with_markup_in_source_keeps_it_literal(svgs, kind):
    assert MARKUP in " ".join(element.text for element in find_elements(svgs[kind], "text"))


@pytest.mark.parametrize("kind", KINDS)
def test_exported_svg_has_a_title_and_no_date_or_style_sheet(svgs, kind):
    (title,) = find_elements(svgs[kind], "title")
    assert title.text
    assert not find_elements(svgs[kind], "metadata") + find_elements(svgs[kind], "style")


def test_exported_svgs_have_distinct_ids_and_reference_only_their_own(svgs):
    ids = {kind: re.findall(r' id="(.*?)"', svg) for kind, svg in svgs.items()}
    all_ids = [name for names in ids.values() for name in names]
    assert len(all_ids) == len(set(all_ids)) > 0
    for kind, svg in svgs.items():
        assert set(re.findall(r'(?:href="|url\()#(\w+)', svg)) == set(ids[kind])


def test_plot_with_user_rc_params_gives_same_bytes_and_restores_them(svgs):
    settings = {"font.family": ["serif"], "text.usetex": True, "savefig.facecolor": "black"}
    with matplotlib.rc_context(settings):
        assert plot_aucs() == svgs["dots"]
        assert {name: matplotlib.rcParams[name] for name in settings} == settings


def test_plot_dots_draws_markers_and_intervals_at_their_axis_values(svgs):
    svg = svgs["dots"]
    ticks = {text.text: float(text.get("x")) for text in find_elements(svg, "text")}
    slope = (ticks["0.80"] - ticks["0.60"]) / 0.2
    markers = [use for use in find_elements(svg, "use") if "#0072b2" in use.get("style")]
    # The third marker is the legend's.
    paper, row, _ = ((float(use.get("x")), float(use.get("y"))) for use in markers)
    assert [paper[0], row[0]] == pytest.approx([ticks["0.80"], ticks["0.70"]], abs=0.2)
    assert paper[1] < row[1]
    paths = (path for path in find_elements(svg, "path") if "clip-path" in path.attrib)
    (interval,) = (path for path in paths if "#0072b2" in path.get("style"))
    expected = [[ticks["0.60"], row[1]], [ticks["0.60"] + 0.3 * slope, row[1]]]
    np.testing.assert_allclose(parse_vertices(interval.get("d")), expected, atol=0.3)


def test_plot_dots_with_narrow_panels_keeps_tick_labels_apart():
    row = DotRow("W" * 30, {(panel, "R"): (0, -0.044, 0.044) for panel in "ABC"})
    svg = plot_dots([row], get_attack_markers("R"), x_label="x", title="t", source="")
    assert find_label_collisions(svg) == []
    assert [text.text for text in find_elements(svg, "text")].count("−0.04") == 3


def test_plot_dots_omits_absent_attacks_from_legend(svgs):
    texts = {element.text for element in find_elements(svgs["dots"], "text")}
    assert texts & set("SPRD") == {"S", "R"}


@pytest.mark.parametrize(("index", "lower_limit"), [(0, 0.001), (1, 0.00002)])
def test_format_path_data_matches_the_curve_that_matplotlib_draws(svgs, index, lower_limit):
    (path,) = find_elements(svgs["curves"], f"path[@data-key='curve-{index}']")
    actual = parse_vertices(format_path_data(CURVE_POINTS, index, lower_limit))
    np.testing.assert_allclose(actual, parse_vertices(path.get("d")), atol=0.11)


def test_get_attack_styles_gives_custom_attacks_distinct_styles():
    styles = get_attack_styles(["S", "P", "R", "D", "rmia", *map(str, range(12))])
    assert len(set(map(str, styles.values()))) == 17


def test_plot_verdict_matrix_draws_each_sign_inside_its_tile():
    row = [Cell("Claim"), Cell("supported", status="supported"), Cell("!!*", status="reverses")]
    table = Table("matrix", "", ["Claim", "Verdict", "loss"], "plc", [row])
    svg = plot_verdict_matrix(table, [("Panel", 2)], [("shifts", "↑", "shifts it")], "")
    paths = find_elements(svg, "path")
    (tile,) = (parse_vertices(p.get("d")) for p in paths if "#b8410a" in p.get("style", ""))
    (use,) = (use for use in find_elements(svg, "use") if "#ffffff" in use.get("style"))
    (glyphs,) = (path for path in paths if f"#{path.get('id')}" == use.get("href"))
    vertices = parse_vertices(glyphs.get("d")) + np.array([use.get("x"), use.get("y")], float)
    assert (tile.min(axis=0) < vertices).all()
    assert (vertices < tile.max(axis=0)).all()
