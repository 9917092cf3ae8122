"""The start of a report and of the terminal output: severe notes, then the AUC diff."""

import re
import stat
from dataclasses import replace
from functools import cache

import pypdfium2
import pytest

from mia.report.document import Figure, Report, to_plain_text, walk_blocks
from mia.report.outline import build_report
from mia.report.render import list_finding_lines, render_report
from mia.report.renderers.markdown import render_markdown
from mia.report.sections.auc_diff import build_auc_diff_table
from mia.report.sections.recipe_evidence import build_recipe_evidence
from mia.report.sections.toggles import define_toggles, describe_toggles
from mia.report.setup_results import split_by_setup
from mia.results.evaluate import evaluate_designs
from mia.results.io import write_results
from mia.results.schema import DatasetMetadata, Note
from mia.study.loader import Options, load_study
from mia.study.settings import EquivalenceMargins
from tests.support.edited_results import (
    add_reversal,
    reduce_scale_of_d,
    update_metadata,
    update_rows,
)
from tests.support.synthetic import (
    get_synthetic_results,
    make_synthetic_audit_data,
    make_synthetic_design,
)

VERDICT_WORDS = {"supported", "contradicted", "undecided"}
EFFECT_WORDS = {"reverses", "unsettles", "shifts", "inconclusive", "negligible", "identical"}
TARGET_NOTE = Note(kind="data", text="The target is model 7.")
WARNING_NOTE = Note(kind="warning", text="Three models failed.")


def evaluate_with_notes(designs, notes, kind="study"):
    data = DatasetMetadata(title="Synthetic margins", records=500, digest="0" * 64)
    heading = {"kind": kind, "name": "notes", "title": "Notes", "data": data}
    return evaluate_designs(
        designs,
        make_synthetic_audit_data(designs),
        margins=EquivalenceMargins(),
        notes=notes,
        **heading,
    )


def make_small_design(**settings):
    return make_synthetic_design(**{"train_sizes": 100, "n_models": 8, "targets": 1} | settings)


@cache
def evaluate_invalid_audit():
    notes = [TARGET_NOTE, WARNING_NOTE, Note(kind="invalid", text="The masks are misaligned.")]
    return evaluate_with_notes([make_small_design()], notes, "audit")


def get_text_values(results, setup):
    tables = (table[table.setup == setup].select_dtypes("str") for table in results.tables.values())
    return {value for table in tables for value in table.to_numpy().ravel()}


def get_toggle_sentences(results):
    sentences = map(to_plain_text, describe_toggles(split_by_setup(results)))
    return dict(sentence.split(" ", 1) for sentence in sentences)


def test_evaluate_with_an_invalid_note_withholds_verdicts_and_keeps_aucs():
    results = evaluate_invalid_audit()
    assert not get_text_values(results, "made-up") & (VERDICT_WORDS | EFFECT_WORDS)
    assert results.tables["auc_diff"][["auc", "low", "high"]].notna().all(axis=None)
    assert results.tables["claims"].query("claim == 'd_beats_r'").low.notna().all()


def test_evaluate_with_one_invalid_setup_reports_the_other_setups_own_verdicts():
    designs = [
        make_small_design(name="small", paper="purchase100-i", n_models=4),
        make_small_design(name="large", paper="purchase100-ii", n_models=4, train_sizes=120),
    ]
    results = evaluate_with_notes(designs, [Note(kind="invalid", text="Void.", setup="large")])
    assert not get_text_values(results, "large") & VERDICT_WORDS
    claims = results.tables["claims"].query("setup == 'small'").groupby("claim").verdict.agg(set)
    assert claims["d_beats_r"] <= VERDICT_WORDS
    assert claims["more_data_less_risk"] == {"not_tested"}
    # These are the smallest designs, so this also checks the text on what could not be tested.
    report = build_report(split_by_setup(results), "0")
    text = render_markdown(report)
    assert "| withheld |" in text
    assert "intervals over records alone" in text
    assert "L is not run: the study trains no leave-out models." in text
    assert "too few non-members to resolve" in text
    assert not {"nan", "None", "<NA>", "inf"} & {*text.replace("None of", "").split()}
    figures = (block for block in walk_blocks(report.blocks) if isinstance(block, Figure))
    assert all("</svg>" in figure.svg for figure in figures if figure.name.startswith("small"))


def test_findings_start_with_the_invalid_note_then_the_warning_and_the_target():
    invalid, warning, _, summary, *remaining = list_finding_lines(evaluate_invalid_audit())
    assert invalid == "Invalid run; its verdicts are withheld. The masks are misaligned."
    assert warning == "Warning. Three models failed."
    assert TARGET_NOTE.text in summary
    assert re.search(r"^Paper reading( +0\.\d{3}){4} +withheld$", "\n".join(remaining), re.M)
    assert "scores.npz and records.csv" in remaining[-1]


def test_render_report_puts_severe_notes_before_the_first_table_in_every_format(tmp_path):
    render_report(evaluate_invalid_audit(), tmp_path)
    first_page = pypdfium2.PdfDocument(tmp_path / "report.pdf")[0]
    texts = [first_page.get_textpage().get_text_range()]
    texts += [
        (tmp_path / name).read_text("utf-8")
        for name in ("report.html", "report.md", "tables/auc-diff.tex")
    ]
    for text in texts:
        assert text.index("misaligned") < text.index("Three models") < text.index("The AUC diff")
    assert all("misaligned" in path.read_text("utf-8") for path in tmp_path.glob("tables/*"))
    assert not re.findall(r": \.|\(\)|\b0 (?:claims|discrepancies|conclusions)", texts[2])


def test_report_without_any_smoothed_attack_has_no_empty_sentence():
    results = update_metadata(evaluate_invalid_audit(), attacks=("global",))
    tables = {
        name: table[table.attack == "global"] if "attack" in table else table.iloc[:0]
        for name, table in results.tables.items()
    }
    results = replace(results, facts=results.facts.model_copy(update={"notes": ()}), tables=tables)
    terminal = "\n".join(list_finding_lines(results))
    assert re.search(r"Global threshold 0\.\d{3}", terminal)
    assert not re.findall(
        r": \.|:\*\* \.", terminal + render_markdown(build_report(split_by_setup(results), "0"))
    )


def test_write_results_keeps_per_record_files_private_and_ignored(tmp_path):
    (tmp_path / ".gitignore").write_text("drafts/")
    (tmp_path / "records.csv").touch(0o644)
    for _ in range(2):
        write_results(evaluate_invalid_audit(), tmp_path)
    for name in ("scores.npz", "records.csv"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert (tmp_path / ".gitignore").read_text() == "drafts/\n/scores.npz\n/records.csv\n"


def test_auc_diff_table_shows_the_stored_aucs_order_and_trend():
    query = "reading == 'paper' and value == 'keep_mask_out'"
    results = update_rows(get_synthetic_results(), "auc_diff", query, attack_order="contradicted")
    results = update_rows(results, "attack_orders", query, order="D < S ≈ P < R")
    table = build_auc_diff_table(*split_by_setup(results))
    rows = {to_plain_text(row[0].text): row[1:] for row in table.rows}
    aucs = [f"{auc:.3f}" for auc in results.tables["auc_diff"].query(query).auc]
    actual = [cell.text for cell in rows["reference_split=keep_mask_out"]]
    assert actual == [*aucs, "D < S ≈ P < R", "fails"]
    assert "§" not in table.caption


def test_report_with_fewer_models_and_targets_for_d_states_both_counts():
    results = reduce_scale_of_d(get_synthetic_results(), models=20, targets=2)
    table = build_auc_diff_table(*split_by_setup(results))
    d_cells = {to_plain_text(row[0].text): row[4] for row in table.rows}
    assert to_plain_text(d_cells["Paper reading"].text).endswith("§")
    assert d_cells["Paper reading"].detail.endswith("], 20 models, 2 targets")
    assert "§" not in to_plain_text(d_cells["n_models=15"].text)
    assert "§ D has fewer models or targets" in table.caption
    terminal = "\n".join(list_finding_lines(results))
    assert "under the paper reading: 29 (20 for D). Target models: 3 (2 for D)." in terminal
    assert "R has 29 models and D has 20" in terminal
    definitions = to_plain_text(define_toggles(split_by_setup(results)))
    assert "Paper reading: 29 (20 for D). Code reading: 29." in definitions


@pytest.mark.parametrize(
    ("paper_setup", "expected"),
    [
        ("purchase100-iii", ["S = P < R < D", "holds"]),
        ("cifar100-i", ["D < S < P < R", "fails"]),
        ("mnist-i", ["–", "–"]),
    ],
)
def test_auc_diff_table_derives_order_and_trend_from_reported_values(paper_setup, expected):
    table = build_auc_diff_table(
        split_by_setup(update_metadata(get_synthetic_results(), paper=paper_setup))[0]
    )
    assert [cell.text for cell in table.rows[0][-2:]] == expected


def test_describe_toggles_gives_each_toggle_its_outcome():
    measured = "effect not in ('not_tested', 'not_applicable')"
    results = update_rows(
        get_synthetic_results(),
        "effects",
        measured,
        effect="negligible",
        verdict_before="supported",
        verdict_after="supported",
    )
    results = add_reversal(results, "loss", "exp_neg_p", smoothings=["min"])
    for toggle, effect in (("n_models", "inconclusive"), ("train_size", "not_tested")):
        selection = f"{measured} and discrepancy == '{toggle}'"
        results = update_rows(results, "effects", selection, effect=effect, reason="no data")
    sentences = get_toggle_sentences(results)
    assert sentences["loss"] == (
        "reverses “D has a higher AUC than R” (from the paper reading; min smoothing only)."
    )
    assert sentences["combine"] == sentences["reference_split"] == "changes no conclusion."
    assert sentences["n_models"].startswith("is inconclusive:")
    assert sentences["train_size"] == "was not tested: no data."


def test_recipe_evidence_appears_for_the_inferred_recipe_only():
    assert build_recipe_evidence(split_by_setup(get_synthetic_results())) is None
    for setup in load_study(Options(study="purchase100-paper")).setups:
        setups = split_by_setup(update_metadata(get_synthetic_results(), recipe=setup.recipe))
        text = render_markdown(Report("", "", [build_recipe_evidence(setups)]))
        assert "is our inference" in text
        assert ("We clip per batch" in text) == bool(setup.recipe.clip_norm)
        assert "against 99.5% / 65.4%† in Purchase100 II" in text
