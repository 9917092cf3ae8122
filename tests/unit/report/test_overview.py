"""The overview follows the result directories, whichever of them exist."""

import re
from dataclasses import replace

import pytest

from mia.report.overview import render_overview
from mia.report.overview.directories import list_labelled_setups, read_directories
from mia.results.io import write_results
from mia.results.schema import Note
from mia.study.paper import load_paper
from tests.support.edited_results import (
    add_notes,
    add_reversal,
    contradict_claim,
    get_baseline_results,
    reduce_scale_of_d,
    update_metadata,
    update_rows,
)
from tests.support.format_1 import read_published_format_1_results
from tests.support.synthetic import get_extra_count_results

D_BEATS_R = "| D has a higher AUC than R"


@pytest.fixture
def stand_in():
    return get_baseline_results()


@pytest.fixture
def real(stand_in):
    return update_metadata(stand_in, {"stand_in": False, "title": "Purchase100", "digest": "1"})


@pytest.fixture
def replica(real):
    recipe = real.facts.setups[0].recipe.model_copy(update={"model": "paper_mlp"})
    return update_metadata(real, recipe=recipe)


@pytest.fixture
def render_sections(tmp_path):
    """A function that returns the overview's sections in order, by the start of their title."""

    def render_page(results_by_name, omissions=None):
        render_overview(results_by_name, tmp_path / "README.md", omissions)
        parts = re.split(r"^##? (.*)$", (tmp_path / "README.md").read_text("utf-8"), flags=re.M)
        titles = (re.sub(r"^The (paper’s )?", "", title).split()[0] for title in parts[1::2])
        return dict(zip(titles, parts[2::2], strict=True))

    return render_page


def find_cells(text, prefix):
    line = next(line for line in text.splitlines() if line.startswith(prefix))
    return line[2:-2].split(" | ")


def test_overview_without_a_replica_opens_with_the_16_second_hand_aucs(render_sections, stand_in):
    sections = render_sections({"mock": stand_in})
    assert list(sections)[:2] == ["Results", "table"]
    setups = [s for name, s in load_paper().setups.items() if name.startswith("purchase100")]
    expected = [f"{setup.auc[attack].value:.3f}" for setup in setups for attack in "SPRD"]
    assert re.findall(r"0\.\d{3}(?=†)", sections["table"]) == expected
    assert sections["table"].count("not run here") == 4
    assert "No claim is judged on real data" in sections["claims"]
    assert "mock (stand-in data only)" in sections["discrepancies"]


def test_side_by_side_table_has_a_row_for_reference_models(render_sections, stand_in):
    results = get_extra_count_results()
    text = render_sections({"extra": results, "plain": stand_in})["other"]
    assert text.count("| Paper reading, ") == 1
    cells = find_cells(text, "|  | Paper reading, 60 models")
    aucs = results.tables["auc_diff"].query("value == '60'").set_index("attack").auc
    assert [cell[:5] for cell in cells[2:6]] == [f"{aucs[attack]:.3f}" for attack in "SPRD"]
    assert cells[-2:] == ["60 (15 for D)", "3"]


def test_table_3_has_the_papers_model_on_real_data_with_its_scale(
    render_sections, stand_in, real, replica
):
    replica = reduce_scale_of_d(replica, models=9, targets=2)
    sections = render_sections({"mock": stand_in, "small": real, "full": replica})
    assert re.findall(r"\./(\w+)/report", sections["table"]) == ["full"]
    assert re.findall(r"\./(\w+)/report", sections["other"]) == ["small", "mock"]
    assert sections["table"].count("not run here") == 3
    means = replica.tables["summary"].query("reading == 'paper' and metric == 'auc' and best")
    aucs = means.set_index("attack").estimate[list("SPRD")]
    cells = find_cells(sections["table"], "| [full]")
    assert [cell[:5] for cell in cells[2:6]] == [f"{auc:.3f}" for auc in aucs]
    assert cells[-2:] == ["29 (9 for D)", "3 (2 for D)"]
    differences = aucs - [0.754, 0.756, 0.808, 0.831]
    lowest = f"{differences.min():+.3f} ({differences.idxmin()} in full)".replace("-", "−")
    assert f"our 4 AUCs differ from the paper’s by {lowest} to" in sections["table"]


def test_claims_count_real_setups_only_and_name_failures(render_sections, stand_in, real):
    failing = contradict_claim(real, "d_beats_r", ["code"])
    query = "claim == 'd_beats_r' and reading == 'code' and smoothing == 'min'"
    failing = update_rows(failing, "claims", query, verdict="supported")
    mock = contradict_claim(stand_in, "d_beats_r")
    text = render_sections({"a": real, "b": failing, "mock": mock})["claims"]
    assert find_cells(text, D_BEATS_R)[1:3] == [
        "holds in 2",
        r"holds in 1, **fails in 1**\*<br><sub>fails in b</sub>",
    ]
    assert "14 of the 15 claims.** Not judged: “Clipping lowers" in text
    assert "**not judged**<br><sub>it needs a setup with clipping" in find_cells(text, "| Clip")[1]


def test_discrepancies_name_their_setups_or_nowhere(render_sections, stand_in, real):
    real = add_reversal(real, "loss", "exp_neg_p")
    real = update_rows(real, "effects", "discrepancy == 'train_size'", effect="not_tested")
    mock = add_reversal(stand_in, "combine", "max_alpha")
    text = render_sections({"real": real, "mock": mock})["discrepancies"]
    assert find_cells(text, "| `loss`")[1:] == [
        "**reverses 1 conclusion**<br><sub>“D has a higher AUC than R”</sub>",
        "every setup",
    ]
    assert find_cells(text, "| `combine`")[1] == "no conclusion changes"
    assert find_cells(text, "| `train_size`")[2].startswith("mock (stand-in data only)")
    assert find_cells(text, "| `reference_split`")[2].endswith("not run: `whole_data`</sub>")
    assert find_cells(text, "| `clipping`")[2].startswith("**nowhere**<br><sub>the recipe clips no")
    assert "it needs models of its own" in find_cells(text, "| `soft_labels`")[2]
    assert re.search(r"Changed nowhere: .*`clipping`", text)


def test_stand_in_comparison_puts_the_same_design_first(render_sections, stand_in, real, replica):
    replica = add_reversal(contradict_claim(replica, "d_beats_r", ["code"]), "loss", "exp_neg_p")
    text = render_sections({"full": replica, "mock": stand_in, "same": real})["stand-in"]
    same_design, other_design = text.split("<details>")
    assert "mock against same: they differ in none of the" in same_design
    assert re.search(r"full: they differ in 1 of .* opposite verdicts: 1\.", other_design)
    assert "They also differ in recipe, so" in other_design
    assert "Seen to reverse a claim in full only: `loss`." in other_design
    claim, mock_verdict, real_verdict = find_cells(other_design, D_BEATS_R)
    assert claim.endswith("code reading</sub>")
    assert (mock_verdict[:9], real_verdict[:16]) == ("supported", "**contradicted**")


def test_stand_in_is_not_compared_with_other_data(render_sections, stand_in):
    other_data = update_metadata(stand_in, {"stand_in": False, "title": "MNIST"})
    results = {"mock": stand_in, "digits": other_data, "old": read_published_format_1_results()}
    sections = render_sections(results)
    assert (
        sections["stand-in"].strip() == "No study here has a stand-in study’s design on real data."
    )
    assert re.search(r"The population is small.* \(old\)$", sections["Limits"], re.M)


def test_invalid_setup_precedes_warnings_and_is_left_out(render_sections, real):
    warned = add_notes(real, Note(kind="warning", text="Three models failed."))
    invalid = add_notes(real, Note(kind="invalid", text="The masks are misaligned."))
    sections = render_sections({"a": warned, "b": invalid}, {"c": "is a trial"})
    assert re.search(r"(?s)misaligned\. \(b\).*Three models failed\. \(a\)", sections["Results"])
    assert re.findall(r"`(\w)` is (\w+)", sections["Left"]) == [("b", "invalid"), ("c", "a")]
    assert "./b/" not in "".join(sections.values())
    assert "`b` is invalid" in render_sections({"b": invalid})["Left"]


def test_read_directories_gives_the_reason_for_each_omission(tmp_path):
    write_results(read_published_format_1_results(), tmp_path / "whole")
    for name in ("quick", "whole--models-20", "broken", "empty", ".hidden"):
        (tmp_path / name).mkdir()
        if name != "empty":
            (tmp_path / name / "results.json").write_text('{"format": 99}')
    results_by_name, omissions = read_directories(tmp_path)
    assert list(results_by_name) == ["whole"]
    assert omissions.pop("broken").startswith("cannot be read (broken/results.json: format 99")
    assert omissions == {
        "empty": "has no results.json",
        "quick": "is a trial, too small to support a conclusion",
        "whole--models-20": "is cut in scale from the study whole",
    }


@pytest.mark.parametrize(
    ("second_paper", "expected"),
    [("purchase100-iv", ["study II", "study IV"]), (None, ["study / a", "study / b"])],
)
def test_list_labelled_setups_uses_the_papers_numerals_if_distinct(real, second_paper, expected):
    (setup,) = real.facts.setups
    changes = ({"name": "a"}, {"name": "b", "paper": second_paper})
    setups = tuple(setup.model_copy(update=change) for change in changes)
    results = replace(real, facts=real.facts.model_copy(update={"setups": setups}))
    assert [setup.label for setup in list_labelled_setups({"study": results})] == expected
