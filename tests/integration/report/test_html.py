"""The page, in Chromium: its numbers, keyboard use, navigation, downloads and layout."""

import csv
import io
import re
import shutil
from urllib.parse import parse_qs, urlencode, urlparse
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests.support.report_files import (
    INJECTION,
    extract_numbers,
)
from tests.support.synthetic import get_synthetic_results


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """A function that opens a directory's report. Teardown asserts no console output or request."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on(
        "request", lambda request: request.is_navigation_request() or errors.append(request.url)
    )

    def open_report(path, fragment="", *, width=1280, media="screen"):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(media=media)
        page.goto((path / "report.html").as_uri() + fragment)
        return page

    yield open_report
    page.close()
    assert not errors


def test_markup_in_names_is_escaped_in_html(injection_directory, visit):
    page = visit(injection_directory)
    assert page.title() == page.inner_text("h1") == INJECTION
    source = (injection_directory / "report.html").read_text("utf-8")
    assert "<script>alert" not in source
    assert "javascript:" not in source
    assert INJECTION in page.inner_text(".warning")
    assert INJECTION in page.inner_text("#table-verdicts thead")


def test_explorer_shows_stored_values_for_selected_toggles(report_directory, visit):
    page, curves = visit(report_directory), set()
    for selection in (
        {},
        {"loss": "exp_neg_p", "reference_split": "keep_mask_pooled"},
        {"n_models": "15", "train_size": "1500", "combine": "max_threshold", "lira_fit": "medians"},
    ):
        page.click('[data-reading="paper"]')
        for name, value in selection.items():
            page.select_option(f'select[name="{name}"]', value)
        curves.add(page.get_attribute('[data-key="roc-R"]', "d"))
        assert_explorer_matches_tables(page, report_directory, selection)
    assert len(curves) == 3


def assert_explorer_matches_tables(page, report_directory, selection):
    setup = get_synthetic_results().facts.setups[0]

    def read_selected_rows(path):
        table = pd.read_csv(report_directory / path, dtype=dict.fromkeys(setup.values, str))
        for name, value in (setup.readings["paper"] | selection).items():
            table = table[table[name].isna() | (table[name] == value)]
        return table

    metrics = read_selected_rows("metrics.csv").fillna({"smoothing": ""})
    rows = page.locator('[data-follows="attacks"] tbody tr').all_inner_texts()
    for attack, row in zip(setup.attacks, rows, strict=True):
        means = (
            metrics[metrics.attack == attack]
            .groupby("smoothing")[["auc", "tpr_at_fpr_0.01"]]
            .mean()
        )
        if means.empty:
            assert "not run" in row
            continue
        auc, tpr = (float(extract_numbers(cell)[0]) for cell in row.split("\t")[1:4:2])
        best = means.loc[means.auc.round(7).idxmax()]
        assert [auc, tpr] == pytest.approx(list(best), abs=0.00051), attack
    claim = next(
        read_selected_rows("data/grid_claims.csv").query("claim == 'd_beats_r'").itertuples()
    )
    row = page.inner_text('[data-follows="claims"] tr:has-text("D has a higher AUC than R")')
    assert claim.verdict in row
    assert float(extract_numbers(row)[0]) == pytest.approx(claim.estimate, abs=0.00051)


def test_matrix_cell_opens_evidence_dialog_by_keyboard(report_directory, visit):
    page = visit(report_directory)
    page.locator(".matrix button").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    effects = pd.read_csv(report_directory / "effects.csv").query(
        "smoothing == 'best' and reading == 'paper'"
    )
    row = next(effects.query("claim == 'd_beats_r' and discrepancy == 'loss'").itertuples())
    text, catalog = page.inner_text("dialog"), get_synthetic_results().facts.discrepancies
    actual = list(map(float, extract_numbers(text)[:3]))
    assert actual == pytest.approx([row.delta, row.low, row.high], abs=0.00051)
    assert row.effect in text
    assert catalog.by_id["loss"].paper in text
    assert (
        page.locator("dialog a")
        .first.get_attribute("href")
        .endswith(f"{catalog.commit}/research/2022_enhanced_mia/score_losses.py#L53")
    )
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.ariaLabel").startswith("D has a higher AUC than R")
    page.keyboard.press("Tab")
    assert not page.evaluate("!!document.activeElement.closest('.matrix table')")


def test_page_at_360_pixels_and_its_figure_labels_do_not_overflow(
    report_directory, injection_directory, visit
):
    script = """[...document.querySelectorAll("svg text")].filter((text) => {
        const [inner, outer] = [text, text.ownerSVGElement].map((e) => e.getBoundingClientRect());
        return inner.width && (inner.left < outer.left || inner.right > outer.right
            || inner.top < outer.top || inner.bottom > outer.bottom);
    }).map((text) => text.textContent)"""
    for path in (report_directory, injection_directory):
        page = visit(path, width=360)
        page.evaluate("document.querySelectorAll('details').forEach((node) => (node.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(script) == []


def read_view_state(page):
    return {key: value for key, (value,) in parse_qs(urlparse(page.url).fragment).items()}


def is_in_viewport(locator):
    return locator.evaluate(
        "(e) => e.getBoundingClientRect().top < innerHeight && e.getBoundingClientRect().bottom > 0"
    )


def download_text(page, file_name):
    with page.expect_download() as event:
        page.click(f'button[aria-label$="download {file_name}"]')
    assert event.value.suggested_filename == file_name
    return event.value.path().read_text("utf-8-sig")


def test_link_reload_and_back_restore_setup_toggles_and_cell(injection_directory, visit):
    page = visit(injection_directory)
    first_setup, second_setup = (page.locator(f"#setup-{number}-setup") for number in (1, 2))
    loss, dialog = second_setup.locator('select[name="loss"]'), page.locator("dialog")
    assert (first_setup.is_visible(), second_setup.is_visible()) == (True, False)
    page.locator(".setup-switch button").last.click()
    loss.select_option("exp_neg_p")
    second_setup.locator("[data-evidence]").nth(20).click()
    evidence, link = dialog.inner_text(), page.url
    assert read_view_state(page).keys() == {"section", "setup", "loss", "cell"}

    page.go_back()
    assert (dialog.is_visible(), loss.input_value()) == (False, "exp_neg_p")
    page.go_back()
    assert (second_setup.is_visible(), loss.input_value()) == (True, "cross_entropy")
    page.go_back()
    assert (first_setup.is_visible(), second_setup.is_visible()) == (True, False)

    page.goto("about:blank")
    for load_page in (lambda: page.goto(link), page.reload):
        load_page()
        assert (dialog.is_visible(), dialog.inner_text()) == (True, evidence)
        assert (first_setup.is_visible(), loss.input_value()) == (False, "exp_neg_p")
        assert is_in_viewport(second_setup.locator(".matrix"))
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "cell=" not in url)
    page.click('nav a[href*="citing"]')
    assert read_view_state(page) == {"section": "citing", "setup": INJECTION, "loss": "exp_neg_p"}
    assert is_in_viewport(page.locator("#citing"))


def test_plain_anchor_selects_its_setup_and_unknown_values_are_ignored(injection_directory, visit):
    page = visit(injection_directory, "#setup-2-matrix")
    assert is_in_viewport(page.locator("#setup-2-matrix"))
    assert not page.is_visible("#setup-1-matrix")
    visit(injection_directory, "#section=gone&setup=gone&loss=gone&cell=99-99")
    assert (page.is_visible("#setup-1-matrix"), page.is_visible("dialog")) == (True, False)
    assert page.locator('select[name="loss"]').first.input_value() == "cross_entropy"


def test_page_without_its_directory_offers_tables_figures_and_bibtex(
    report_directory, visit, tmp_path
):
    shutil.copy(report_directory / "report.html", tmp_path)
    page = visit(tmp_path)
    labels = page.eval_on_selector_all(".downloads button", "(all) => all.map((e) => e.ariaLabel)")
    expected = {
        f"{path.stem}.{suffix}"
        for path in report_directory.glob("tables/*")
        for suffix in ("csv", "tex")
    }
    expected |= {path.name for path in report_directory.glob("figures/*.svg")} - {"matrix.svg"}
    assert expected <= {label.split()[-1] for label in labels if label}
    for path in (report_directory / "tables/matrix.tex", report_directory / "citation.bib"):
        assert download_text(page, path.name) == path.read_text("utf-8")
    assert ElementTree.canonicalize(download_text(page, "roc.svg")) == ElementTree.canonicalize(
        from_file=report_directory / "figures/roc.svg"
    )

    table = pd.read_csv(io.StringIO(download_text(page, "auc-diff.csv")), index_col=0)
    stored = pd.read_csv(report_directory / "auc_diff.csv").query(
        "reading == 'paper' and value == 'cross_entropy' and attack == 'R'"
    )
    assert list(table.loc["Paper reading", ["R", "R, low", "R, high"]]) == pytest.approx(
        list(stored.iloc[0][["auc", "low", "high"]]), abs=0.00051
    )
    assert "Stand-in data" in table["Table note"].iloc[0]
    matrix = pd.read_csv(io.StringIO(download_text(page, "matrix.csv")), index_col=0)
    stored = pd.read_csv(report_directory / "effects.csv").query(
        "smoothing == 'best' and reading == 'code' "
        "and claim == 'd_beats_r' and discrepancy == 'loss'"
    )
    cell = matrix.loc["D has a higher AUC than R", "From the code reading: loss"]
    assert cell.startswith(stored.effect.item())

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("text=Copy BibTeX")
    page.wait_for_selector("text=Copied.")
    bibtex = (report_directory / "citation.bib").read_text("utf-8")
    assert page.evaluate("navigator.clipboard.readText()") == bibtex


def test_downloads_keep_names_as_text(injection_directory, visit):
    page = visit(injection_directory)
    rows = list(csv.reader(io.StringIO(download_text(page, "verdicts.csv"))))
    assert any(title.startswith(f"'{INJECTION}") for title in rows[0])
    assert len({*map(len, rows)}) == 1
    assert not [field for row in rows for field in row if re.match(r"[=+@]|-(?![\d.]+$)", field)]
    latex = (injection_directory / "tables/verdicts.tex").read_text("utf-8")
    assert download_text(page, "verdicts.tex") == latex


def test_keyboard_focus_at_390_pixels_is_never_covered(report_directory, visit):
    page = visit(report_directory, width=390)
    page.wait_for_selector(".matrix .wide")
    is_focus_visible = """() => {
        const { left, right, top, height } = document.activeElement.getBoundingClientRect();
        return [left + 1, right - 1].every(
            (x) => document.elementFromPoint(x, top + height / 2) === document.activeElement);
    }"""
    buttons = page.locator('.matrix tr:has-text("D has a higher AUC than R") button')
    buttons.first.focus()
    button_count = buttons.count()
    for key, reading in (("ArrowRight", "code"), ("ArrowLeft", "paper")):
        for _ in range(button_count - 1):
            page.keyboard.press(key)
            assert page.evaluate(is_focus_visible)
        name = page.evaluate("document.activeElement.ariaLabel")
        assert name.startswith(f"D has a higher AUC than R. From the {reading} reading, ")
    table = page.locator("#table-auc-diff .scroll")
    assert table.evaluate("(e) => (e.scrollLeft = 1000) && e.scrollLeft") > 0
    assert table.locator("tbody th").first.bounding_box()["x"] == table.bounding_box()["x"]


def test_print_shows_every_setup_and_fits_every_table_on_a4(injection_directory, visit):
    # The width of A4 inside the page margins.
    page = visit(injection_directory, width=round(186 / 25.4 * 96), media="print")
    assert page.locator(".matrix table:visible").count() == 2
    script = "(all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.parentNode.id)"
    assert page.eval_on_selector_all(".scroll", script) == []


def test_page_without_javascript_shows_every_setup_and_no_controls(injection_directory, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((injection_directory / "report.html").as_uri())
        assert page.locator(".matrix table:visible").count() == 2
        assert page.locator("select:visible, .downloads, .setup-switch").count() == 0
        assert "@misc{mia-repro-" in page.inner_text("#bibtex")


def test_explorer_shows_fpr_and_tpr_of_conservative_threshold(report_directory, visit):
    setup = get_synthetic_results().facts.setups[0]
    grid = pd.read_csv(
        report_directory / "data/grid_attacks.csv", dtype=dict.fromkeys(setup.values, str)
    )
    stored = grid.query("attack == 'R'").sort_values("fpr_at_alpha_0.05").iloc[0]
    page = visit(report_directory, f"#{urlencode(stored[list(setup.axes)].dropna().to_dict())}")
    row = page.inner_text('[data-follows="claims"] tr:has-text("R’s FPR") >> nth=-1')
    assert "conservative" in row
    assert "supported" not in row
    expected = [0.075, stored["tpr_at_alpha_0.05"], stored["fpr_at_alpha_0.05"]]
    assert list(map(float, extract_numbers(row)[:3])) == pytest.approx(expected, abs=0.00051)
    assert "conservative" in page.inner_text('[data-follows="attacks"] tr:has(th:text-is("R"))')
