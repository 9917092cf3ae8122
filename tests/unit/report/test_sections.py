"""The length of the body, and the report of custom attacks, levels, targets and training."""

import re
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pypdfium2
import pytest

import mia
from mia.report import outline
from mia.report.document import Figure, Table, to_plain_text, walk_blocks
from mia.report.fpr_contrasts import convert_fpr_contrast
from mia.report.render import list_finding_lines
from mia.report.renderers.markdown import render_markdown
from mia.report.renderers.pdf import render_pdf
from mia.report.sections.cells import build_verdict_cell
from mia.report.sections.notices import describe_run
from mia.report.sections.recipes import build_recipes_table, describe_recipe
from mia.report.sections.toggles import define_toggles
from mia.report.setup_results import split_by_setup
from mia.study.recipe import Recipe
from tests.support.edited_results import (
    add_reversal,
    get_baseline_results,
    update_metadata,
    update_rows,
)
from tests.support.format_1 import read_published_format_1_results
from tests.support.synthetic import get_synthetic_results


def subtract_reference_mean(*, target_margins, reference_margins, reference_mask, **unused):
    return reference_margins.mean(axis=0, where=reference_mask) - target_margins


@pytest.fixture(scope="module")
def audit():
    generator = np.random.default_rng(0)
    keep = generator.random((17, 300)) < 0.5
    margins = generator.normal(0, 2, 300) + keep + generator.normal(size=keep.shape)
    return mia.audit_arrays(
        keep=keep,
        losses=np.logaddexp(0, -margins),
        target=[0, 1],
        attacks={"calibrated": subtract_reference_mean},
        alphas=[0.07, 0.1, 0.2],
        fprs=[0.035],
    )


@pytest.fixture(scope="module")
def audit_report(audit):
    return outline.build_report(split_by_setup(audit), "0")


def get_tables(report):
    return {block.name: block for block in walk_blocks(report.blocks) if isinstance(block, Table)}


@pytest.mark.parametrize(
    ("setup_count", "max_pages", "max_characters"), [(1, 5, 20_000), (4, 8, 45_000)]
)
def test_body_is_within_its_length(setup_count, max_pages, max_characters, monkeypatch):
    # The appendix starts on a new page, and takes most of the rendering time.
    monkeypatch.setattr(outline, "_build_appendix", lambda setups: [])
    (setup,) = split_by_setup(read_published_format_1_results())
    setups = [replace(setup, label=f"cifar10-{index}") for index in range(setup_count)]
    report = outline.build_report(setups, "0")
    markdown = render_markdown(report)
    assert len(markdown) <= max_characters
    assert len(pypdfium2.PdfDocument(render_pdf(report))) <= max_pages
    assert not re.findall(r"(?i)\b(?:flips?|banks?|unsettles|promised)\b|0\.075 −", markdown)


def test_report_defines_each_toggle_before_its_first_section(audit_report):
    blocks = takewhile(lambda block: not hasattr(block, "anchor"), audit_report.blocks)
    text = render_markdown(replace(audit_report, blocks=list(blocks)))
    toggles = re.findall(r"^- `(\w+)`: \w+ \w+", text, re.M)
    assert toggles == ["loss", "combine", "reference_split", "n_models", "train_size"]


def test_convert_fpr_contrast_gives_the_fpr_and_negates_changes():
    label = {"contrast": "0.075 − FPR(D) at alpha 0.05"}
    claim = {"estimate": 0.072, "low": 0.07, "high": 0.073, "bound": 0, "verdict": "supported"}
    row = convert_fpr_contrast(label | claim, 1.5)
    expected = [0.003, 0.002, 0.005, 0.075]
    assert [row[name] for name in ("estimate", "low", "high", "bound")] == pytest.approx(expected)
    assert row["is_conservative"]
    assert row["contrast"] == "D’s FPR on real non-members at alpha 0.05"
    assert not convert_fpr_contrast(label | claim | {"low": 0.04}, 1.5)["is_conservative"]
    change = convert_fpr_contrast(label | {"delta": 0.2, "low": 0.1, "high": 0.4}, 1.5)
    assert [change[name] for name in ("delta", "low", "high")] == [-0.2, -0.4, -0.1]
    other = claim | {"contrast": "FPR(R) − FPR(D) at TPR 0.7"}
    assert convert_fpr_contrast(other, 1.5) == other


def test_conservative_verdict_of_format_1_has_the_share_of_members_flagged_as_its_tpr():
    (setup,) = split_by_setup(read_published_format_1_results())
    flagged = setup.results.tables["agreement"].query(
        "reading == 'code' and first == 'D' and second == 'truth' and basis == 'nominal'"
    )
    claim, values = "fpr_is_controlled:D", setup.metadata.readings["code"]
    for row in (
        setup.find_verdict(claim, "code"),
        setup.find_grid_row("grid_claims", values, claim=claim),
    ):
        cell = build_verdict_cell(row)
        assert cell.text == "conservative"
        assert cell.detail.endswith(f"TPR {flagged.agreement.min():.3f}")


def test_report_shows_every_stored_level_with_its_interval(audit, audit_report):
    cells = {
        to_plain_text(title): row[index]
        for table in get_tables(audit_report).values()
        if table.name.startswith(("rates", "threshold"))
        for row in table.rows
        if [row[0].text, row[1].text] == ["R", "paper"]
        for index, title in enumerate(table.header)
    }
    assert len(cells) - 2 == len(audit.facts.metrics) - 1
    summary = audit.tables["summary"].query("attack == 'R' and reading == 'paper' and best")
    titles = {"fpr_at_alpha_0.2": "FPR at alpha 0.2", "tpr_at_fpr_0.035": "TPR at FPR 3.5%"}
    for metric, title in titles.items():
        numbers = re.findall(
            r"\d\.\d+", to_plain_text([cells[title].text, " ", cells[title].detail])
        )
        stored = summary[summary.metric == metric][["estimate", "low", "high"]].iloc[0]
        assert list(map(float, numbers[:3])) == pytest.approx(list(stored), abs=0.00051)


def test_custom_attack_appears_in_each_table_and_figure_of_attacks(audit, audit_report):
    blocks = list(walk_blocks(audit_report.blocks))
    figures = {block.name: block for block in blocks if isinstance(block, Figure)}
    assert all("calibrated" in figures[n].svg for n in ("auc-diff", "auc", "roc", "effects"))
    tables = get_tables(audit_report)
    named = {name for name, table in tables.items() if "calibrated" in repr(table)}
    assert named >= {"auc-diff", "auc", "rates", "flips-paper", "flips-code", "comparisons"}
    delta = (
        audit.tables["comparisons"]
        .query("reading == 'same_signal' and baseline == 'R' and metric == 'auc'")
        .delta.item()
    )
    pair, basis, auc, *_ = (cell.text for cell in tables["comparisons"].rows[0])
    assert (pair, basis) == ("calibrated less R", "Same models")
    assert float(auc.replace("−", "-")) == pytest.approx(delta, abs=0.00051)
    assert any(f"that of R ({auc} " in line for line in list_finding_lines(audit))


def test_describe_run_of_an_audit_names_its_targets(audit):
    assert "The 2 targets" in to_plain_text(describe_run(split_by_setup(audit)))


def test_training_function_is_described_by_its_name_and_arguments_only():
    recipe = Recipe(training_function="forest:train", model_args={"trees": 50})
    setups = split_by_setup(update_metadata(get_synthetic_results(), recipe=recipe, from_paper=()))
    assert describe_recipe(recipe) == "forest:train(trees=50)"
    assert "Model: forest:train(trees=50)." in to_plain_text(describe_run(setups))
    assert {row[0].text: row[1].text for row in build_recipes_table(setups).rows} == {
        "Training function": "forest:train",
        "Model args": "trees=50",
        "Input scaling": "centered",
    }


def test_toggle_definitions_end_with_their_strongest_effect():
    results = add_reversal(get_baseline_results(), "loss", "exp_neg_p")
    results = add_reversal(results, "n_models", "15", effect="unsettles")
    results = update_rows(results, "effects", "discrepancy == 'train_size'", effect="not_tested")
    lines = map(to_plain_text, define_toggles(split_by_setup(results)))
    assert [line.partition("Effect: ")[2] for line in lines] == [
        "reverses 1 conclusion.",
        "no conclusion changes.",
        "no conclusion changes.",
        "moves 1 conclusion to or from undecided (only at a value that neither reading takes).",
        "not tested.",
    ]
