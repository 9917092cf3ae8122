"""The findings follow the result tables, and claim no more than those show."""

import pytest

from mia.report.document import to_plain_text
from mia.report.render import list_finding_lines
from mia.report.sections.agreement import compare_with_table_2
from mia.report.sections.cells import format_verdict
from mia.report.sections.findings import list_findings
from mia.report.sections.matrix import build_verdict_matrix
from mia.report.sections.toggles import (
    describe_toggles,
    has_opposite_verdicts,
    summarize_reversals,
)
from mia.report.sections.verdict_tables import build_changes_table, build_claims_table
from mia.report.setup_results import list_flips, split_by_setup
from tests.support.edited_results import (
    add_reversal,
    contradict_claim,
    format_rows,
    get_baseline_results,
    reduce_scale_of_d,
    set_fpr,
    update_metadata,
    update_rows,
)

D_BEATS_R = "“D has a higher AUC than R”"
FPR_OF_D = "“D’s FPR on real non-members stays near or below alpha”"


@pytest.fixture
def baseline():
    return get_baseline_results()


def format_findings(results):
    return [
        to_plain_text([finding.headline, finding.evidence])
        for finding in list_findings(split_by_setup(results))
    ]


def find_finding(results, prefix):
    (finding,) = (text for text in format_findings(results) if text.startswith(prefix))
    return finding


def test_summarize_reversals_counts_reversing_discrepancies_and_inconclusive_effects(baseline):
    def summarize(results):
        return to_plain_text(summarize_reversals(split_by_setup(results)))

    assert summarize(baseline).endswith("tested is seen to reverse a conclusion on its own.")
    reversed_once = add_reversal(baseline, "loss", "exp_neg_p")
    assert summarize(reversed_once).endswith("tested, 1 reverses a conclusion: loss.")
    inconclusive = add_reversal(baseline, "loss", "exp_neg_p", effect="inconclusive")
    assert "does not clear them: 1 of" in summarize(inconclusive)


def test_findings_with_opposite_verdicts_name_the_smoothings_and_the_reversing_change(baseline):
    results = contradict_claim(baseline, "d_beats_r", ["code"])
    assert format_findings(results)[1].endswith("No single change reverses it.")
    query = "claim == 'd_beats_r' and reading == 'code' and smoothing == "
    results = update_rows(results, "claims", query + "'linear'", verdict="supported")
    results = update_rows(results, "claims", query + "'min'", verdict="undecided")
    results = add_reversal(results, "combine", "max_threshold")
    finding = format_findings(add_reversal(results, "loss", "exp_neg_p", smoothings=["mean"]))[1]
    assert finding.startswith(
        f"{D_BEATS_R} holds under the paper reading (all four smoothings) and fails under the "
        "code reading (logit and mean smoothing only; holds with linear)."
    )
    assert finding.endswith(
        "From the paper reading, loss=exp_neg_p alone reverses it, with a change of "
        "−0.050 [−0.060, −0.040] (mean smoothing only)."
    )
    assert "combine=max_threshold, which neither reading takes," in format_findings(results)[1]


def test_findings_list_a_supported_claim_with_its_smoothings(baseline):
    query = "claim == 'd_beats_r' and smoothing == 'linear' and reading == 'code'"
    finding = format_findings(update_rows(baseline, "claims", query, verdict="undecided"))[0]
    assert finding.startswith("Holds under both readings: “P is at least as strong as S”")
    assert (
        f"{D_BEATS_R} (always with logit, min and mean smoothing, not always otherwise)" in finding
    )


def test_opposite_verdicts_without_a_significant_change_show_both_verdicts(baseline):
    results = contradict_claim(baseline, "d_beats_r", ["code"])
    results = add_reversal(results, "loss", "exp_neg_p", effect="inconclusive", high=0.01)
    (setup,) = split_by_setup(results)
    assert "turns supported into contradicted, but the" in find_finding(results, D_BEATS_R)
    assert to_plain_text(describe_toggles([setup])[0]).startswith(
        f"loss is inconclusive: {D_BEATS_R} goes from supported to contradicted"
    )
    flips = filter(has_opposite_verdicts, list_flips([setup], effect="inconclusive"))
    (row,) = format_rows(build_changes_table(setup, flips, "name", ""))
    assert row[2:] == ["−0.050 [−0.060, +0.010]", "contradicted was supported"]


def test_fpr_finding_gives_the_fpr_its_range_and_the_tpr_if_conservative(baseline):
    query = "claim == 'fpr_is_controlled:D' and reading == "
    results = set_fpr(baseline, query + "'paper'", 0.24, verdict="contradicted")
    results = set_fpr(results, query + "'code'", 0.003)
    results = set_fpr(
        results, query + "'code' and smoothing == 'linear'", 0.141, verdict="contradicted"
    )
    tpr_query = "attack == 'D' and reading == 'code' and metric == 'tpr_at_alpha_0.05'"
    results = update_rows(results, "summary", tpr_query, estimate=0.012)
    results = add_reversal(results, "loss", "exp_neg_p", "fpr_is_controlled:D")
    finding = find_finding(results, FPR_OF_D)
    assert (
        "is conservative under the code reading (logit, min and mean smoothing only; TPR 0.012; "
        "fails with linear; FPR 0.003 to 0.141 over the four)"
    ) in finding
    assert (
        "is 0.240 [0.239, 0.241] (paper reading) and 0.003 [0.002, 0.004] (code reading), against "
        "a bound of 0.075."
    ) in finding
    assert "a change of +0.050 [+0.040, +0.060]" in finding
    assert "defines D’s alpha on distilled models" in finding
    rows = format_rows(build_claims_table(split_by_setup(results)[0]))
    assert next(row for row in rows if row[0].startswith("D’s FPR"))[1:3] == [
        "contradicted 0.240 [0.239, 0.241]",
        "conservative 0.003 [0.002, 0.004], TPR 0.012",
    ]


def test_failing_fpr_finding_calls_the_other_smoothings_conservative(baseline):
    query = "claim == 'fpr_is_controlled:D' and reading == 'code'"
    results = set_fpr(baseline, query, 0.28, verdict="contradicted")
    results = set_fpr(results, f"{query} and smoothing == 'min'", 0.018, verdict="supported")
    tpr_query = "attack == 'D' and smoothing == 'min' and metric == 'tpr_at_alpha_0.05'"
    finding = find_finding(update_rows(results, "summary", tpr_query, estimate=0.03), FPR_OF_D)
    assert "is conservative with min, TPR 0.030; FPR 0.018 to 0.280 over the four" in finding


def test_lira_finding_starts_with_the_comparison_on_the_same_models(baseline):
    query = "claim == 'beats_lira:R' and reading == 'same_signal'"
    results = update_rows(baseline, "contrasts", query, verdict="contradicted")
    predicate = find_finding(results, "“R has a higher AUC than three").partition("” ")[2]
    assert predicate.startswith("fails on the same models and signal (best smoothing")
    assert "it holds under both readings (all four smoothings)" in predicate


@pytest.mark.parametrize(
    ("closer_basis", "expected"),
    [
        ("equal_fpr", "a measured FPR than at a nominal alpha"),
        ("nominal", "a nominal alpha than at a measured FPR"),
    ],
)
def test_table_2_finding_names_the_closer_basis(baseline, closer_basis, expected):
    results = update_rows(baseline, "agreement", "basis == 'nominal'", paper_value=0.5)
    results = update_rows(results, "agreement", "alpha > 0", agreement=0.9)
    results = update_rows(results, "agreement", f"basis == '{closer_basis}'", agreement=0.45)
    finding = compare_with_table_2(*split_by_setup(results))
    text = to_plain_text([finding.headline, finding.evidence])
    assert f"closer to ours at {expected}" in text
    assert f"0.050 at {expected.partition(' than')[0]}" in text
    distant = update_rows(results, "agreement", f"basis == '{closer_basis}'", agreement=0.8)
    assert "far from ours" in to_plain_text(compare_with_table_2(*split_by_setup(distant)).headline)


def test_findings_with_small_population_qualify_contradicted_claim(baseline):
    # Of 8,000 records, 2,000 are audited and 2,000 held out.
    results = update_metadata(contradict_claim(baseline, "r_beats_s_and_p"), {"records": 8000})
    assert "may be due to the small population" in format_findings(results)[1]
    assert "25% of the same 4,000 records" in " ".join(list_finding_lines(results))


@pytest.mark.parametrize(("record_count", "is_small"), [(20_000, True), (60_000, False)])
def test_population_caveat_at_2500_training_records_is_absent_on_whole_cifar(
    baseline, record_count, is_small
):
    readings = baseline.facts.setups[0].readings
    readings = {name: values | {"train_size": "2500"} for name, values in readings.items()}
    failing = contradict_claim(baseline, "r_beats_s_and_p")
    results = update_metadata(failing, {"records": record_count}, readings=readings)
    assert ("small population" in " ".join(format_findings(results))) == is_small
    assert ("population is small" in " ".join(list_finding_lines(results))) == is_small


def test_findings_with_fewer_models_for_d_qualify_its_comparisons_only(baseline):
    caveat = "D and R have different numbers of models"
    results = contradict_claim(baseline, "d_beats_r")
    assert caveat not in " ".join(format_findings(results))
    results = reduce_scale_of_d(contradict_claim(results, "r_beats_s_and_p"), models=9, targets=2)
    assert caveat in find_finding(results, D_BEATS_R)
    assert caveat not in find_finding(results, "“R has a higher AUC than S and P”")


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        ("undecided", "is otherwise undecided."),
        ("not_tested", "otherwise undecided or not tested."),
    ],
)
def test_finding_on_several_setups_does_not_call_an_untested_claim_undecided(
    baseline, verdict, expected
):
    query = "claim == 'd_beats_r'"
    first = update_rows(baseline, "claims", f"{query} and reading == 'code'", verdict="undecided")
    second = update_rows(baseline, "claims", query, verdict=verdict)
    findings = list_findings([*split_by_setup(first), *split_by_setup(second)])
    headlines = (to_plain_text(finding.headline) for finding in findings)
    assert next(text for text in headlines if text.startswith(D_BEATS_R)).endswith(expected)


def test_undecided_finding_names_the_smoothings_that_decide_it(baseline):
    query = "claim == 'd_beats_r' and reading == 'code' and smoothing != 'linear'"
    finding = find_finding(update_rows(baseline, "claims", query, verdict="undecided"), D_BEATS_R)
    assert "is undecided under the code reading (by smoothing: holds with linear)" in finding


@pytest.mark.parametrize(("paper", "is_qualified"), [("cifar10-i", True), ("cifar10-iv", False)])
def test_failure_against_lira_is_qualified_outside_the_released_setup(
    baseline, paper, is_qualified
):
    results = update_metadata(contradict_claim(baseline, "beats_lira:R"), paper=paper)
    finding = find_finding(results, "“R has a higher AUC than three")
    assert ("does not refute" in finding) == is_qualified


def test_terminal_lists_the_contradicted_claims_only(baseline):
    lines = list_finding_lines(contradict_claim(baseline, "d_beats_r"))
    assert lines[-2].endswith("contradicted under a reading: 1.")
    assert lines[-1] == f"{D_BEATS_R} fails under both readings (all four smoothings)."


def test_claim_in_our_order_of_attacks_is_never_marked_as_against_the_paper(baseline):
    values = {"contrast": "AUC(R) − AUC(D)", "bound": -0.01, "paper_value": -0.016}
    (setup,) = split_by_setup(contradict_claim(baseline, "clipping_keeps_order", **values))
    assert format_verdict(setup.find_verdict("clipping_keeps_order", "code")) == "contradicted"


@pytest.mark.parametrize(("reported", "reproduces"), [(-0.007, True), (0.023, False)])
def test_contradicted_claim_is_marked_only_if_paper_value_is_below_bound(
    baseline, reported, reproduces
):
    results = contradict_claim(baseline, "d_beats_r", paper_value=reported)
    sentence = find_finding(results, D_BEATS_R)
    assert ("reproduces the paper" in sentence) == reproduces
    matrix = build_verdict_matrix(split_by_setup(results)[0])
    cells = [cell.text for row in matrix.table.rows for cell in row]
    assert ("contradicted‡" in cells) == reproduces
