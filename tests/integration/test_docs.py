"""The manual's examples run, its links resolve, and its figures and generated page are current."""

import json
import re
import runpy
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mia
from mia.study.loader import Options, load_study
from mia.workflow.context import COMMITTED_STUDIES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
README = " ".join((ROOT / "README.md").read_text().split())
FPR = "fpr_at_alpha_0.05"
REAL_DATA_STUDIES = "cifar10-laptop", "cifar100-laptop", "mnist-laptop"


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_python_examples_run_and_give_documented_results(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for block in extract_code_blocks("docs/own-runs.md", "python"):
        if "opacus" not in block:  # It is not a dependency.
            exec(block, names)
    assert (names["summary"].estimate > 0.7).all()
    assert names["most_exposed"].R_paper.max() < 0.01
    assert "reference_split" in set(names["effects"].discrepancy)
    assert names["build"]((7,), 3)[-1].out_features == 3
    inputs = np.eye(3, dtype=np.float32).repeat(10, axis=0)
    predict = names["train_forest"](inputs=inputs, targets=inputs, seed=0, tree_count=2)
    assert predict(inputs[::10]).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("page", "counts"), [("studies", (99, 29)), ("own-runs", (29, 15)), ("comparison", (10,))]
)
def test_documented_study_files_load_with_their_model_counts(tmp_path, page, counts):
    text = extract_code_blocks(f"docs/{page}.md", "yaml")[0]
    (tmp_path / "study.yaml").write_text(text)
    assert load_study(Options(study=str(tmp_path / "study.yaml"))).setups[0].n_models == counts


def test_discrepancies_page_matches_generated_text():
    text = runpy.run_path(ROOT / "scripts" / "write-docs")["render_page"]()
    assert (ROOT / "docs" / "discrepancies.md").read_text() == text, "run scripts/write-docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve_to_existing_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@cache
def open_committed_results(name):
    return mia.open_results(ROOT / "results" / name)


def list_committed_setups():
    return [
        f"{name}/{setup.name}"
        for name in COMMITTED_STUDIES
        for setup in open_committed_results(name).facts.setups
    ]


def select_committed_rows(study, table):
    """Return the best-smoothing rows of `table` in `study`, which may be `STUDY/SETUP`."""
    name, _, setup = study.partition("/")
    rows = open_committed_results(name).tables[table]
    rows = rows.query("best" if table == "summary" else "smoothing == 'best'")
    assert setup or rows.setup.nunique() == 1
    return rows[rows.setup == setup] if setup else rows


def check_contrast(study, claim, reading, verdict):
    """Assert the `verdict` of `claim` under `reading`, and return its formatted estimate."""
    rows = select_committed_rows(study, "claims")
    (row,) = rows[(rows.claim == claim) & (rows.reading == reading)].itertuples()
    assert row.verdict == verdict
    return f"{row.estimate:+.3f}".replace("-", "−")


def get_mean(study, reading, attack, metric="auc"):
    rows = select_committed_rows(study, "summary").set_index(["reading", "attack", "metric"])
    return rows.estimate.to_dict()[reading, attack, metric]


def test_readme_realised_fprs_match_committed_results():
    for name in REAL_DATA_STUDIES:
        check_contrast(name, "fpr_is_controlled:D", "paper", "contradicted")
    fprs = (get_mean(name, "paper", "D", FPR) for name in REAL_DATA_STUDIES)
    assert "its FPR is {:.3f}, {:.3f} and {:.3f}.".format(*fprs) in README

    assert max(get_mean(name, "code", "R", FPR) for name in REAL_DATA_STUDIES) < 0.001
    assert "its FPR is below 0.001" in README


def test_readme_real_data_contrasts_match_committed_results():
    cifar10, cifar100, mnist = REAL_DATA_STUDIES
    paper = (
        check_contrast(name, "beats_lira:R", "paper", "contradicted") for name in REAL_DATA_STUDIES
    )
    assert "is {}, {} and {} under the paper reading".format(*paper) in README
    code = [
        check_contrast(name, "beats_lira:R", "code", "supported") for name in (cifar10, cifar100)
    ]
    code.append(check_contrast(mnist, "beats_lira:R", "code", "undecided"))
    assert "code reading it is {}, {} and an undecided {}.".format(*code) in README

    paper = check_contrast(cifar100, "d_beats_r", "paper", "supported")
    code = check_contrast(cifar100, "d_beats_r", "code", "contradicted")
    assert f"is {paper} under the paper reading and {code} under the code reading" in README
    flips = select_committed_rows(cifar100, "effects").query(
        "claim == 'd_beats_r' and effect == 'reverses'"
    )
    assert set(flips.query("discrepancy == 'reference_split'").reading) == {"paper", "code"}
    paper = check_contrast(cifar10, "d_beats_r", "paper", "supported")
    code = check_contrast(cifar10, "d_beats_r", "code", "undecided")
    assert f"falls from {paper} to an undecided {code}" in README
    for reading in ("paper", "code"):
        check_contrast(mnist, "d_beats_r", reading, "undecided")


def test_readme_lira_variants_match_the_committed_results():
    cifar10 = REAL_DATA_STUDIES[0]
    assert "AUC(R) − AUC(fixed-variance online LiRA) is" in README
    for name in REAL_DATA_STUDIES:
        labels = select_committed_rows(name, "claims").query("claim == 'beats_lira:R'").contrast
        assert set(labels) == {"AUC(R) − AUC(fixed-variance online LiRA)"}
    claims = open_committed_results(cifar10).tables["claims"]
    selection = "claim == 'beats_lira:R' and reading == 'code' and smoothing == 'logit'"
    (row,) = claims.query(selection).itertuples()
    assert row.verdict == "contradicted"
    assert f"lead becomes −{-row.estimate:.3f} with logit" in README
    for prefix, attack in (("its AUC is", "lira_online"), ("against R's", "R")):
        aucs = (get_mean(name, "code", attack) for name in REAL_DATA_STUDIES)
        assert "{} {:.3f}, {:.3f} and {:.3f}".format(prefix, *aucs) in README


@pytest.mark.parametrize(
    ("claim", "readings", "verdicts"),
    [
        *(
            (claim, ("paper", "code"), ["supported"] * 3)
            for claim in ("fpr_is_controlled:S", "fpr_is_controlled:P", "s_agrees_with_p")
        ),
        ("p_matches_s", ("paper", "code"), ["undecided", "supported", "supported"]),
        ("r_beats_s_and_p", ("code",), ["supported"] * 3),
        ("r_beats_s_and_p", ("paper",), ["undecided", "contradicted", "supported"]),
        *(
            (claim, ("paper",), ["supported", "supported", "undecided"])
            for claim in ("d_beats_r", "d_leads_at_high_tpr", "more_models_help")
        ),
    ],
)
def test_readme_supported_claims_match_committed_verdicts(claim, readings, verdicts):
    for reading, (name, verdict) in product(
        readings, zip(REAL_DATA_STUDIES, verdicts, strict=True)
    ):
        check_contrast(name, claim, reading, verdict)


def test_readme_statements_on_the_trend_match_the_committed_results():
    check_contrast("default", "attack_order", "paper", "supported")
    assert f"FPR at alpha 0.05 is {get_mean('default', 'paper', 'D', FPR):.3f}." in README
    for name in REAL_DATA_STUDIES[:2]:
        assert (
            select_committed_rows(name, "claims").query("claim == 'd_beats_r'").paper_value < 0
        ).all()


def test_readme_lists_discrepancies_that_no_committed_study_flips():
    effects = pd.concat(select_committed_rows(name, "effects") for name in list_committed_setups())
    flipped = effects.query("effect not in ('not_tested', 'not_applicable')").discrepancy
    listed = re.search(r"No committed study flips (.*?)\.", README)[1]
    assert set(re.findall(r"`(\w+)`", listed)) == set(effects.discrepancy) - set(flipped)


def test_comparison_page_lists_every_auc_far_from_reported_value():
    page = (ROOT / "docs" / "comparison.md").read_text()
    expected = set()
    for directory in (path.parent for path in (ROOT / "results").glob("*/results.json")):
        facts = open_committed_results(directory.name).facts
        if facts.data.stand_in or directory.name not in COMMITTED_STUDIES:
            continue
        for setup, reading, attack in product(facts.setups, ("paper", "code"), "SPRD"):
            auc = get_mean(f"{directory.name}/{setup.name}", reading, attack)
            reported = facts.paper.setups[setup.paper].auc[attack].value
            if abs(auc - reported) > 0.03:
                label = setup.name if len(facts.setups) > 1 else directory.name
                expected.add((label, attack, reading, f"{auc:.3f}", f"{reported:.3f}"))
    pattern = r"\| `(\S+)` \| (\w) \| (\w+) \| ([\d.]+) \| ([\d.]+)"
    assert set(re.findall(pattern, page)) == expected


def test_readme_purchase100_table_and_findings_match_committed_results():
    rows = open_committed_results("purchase100-paper").tables["auc_diff"]
    rows = rows.query("setup == 'purchase100-ii'")
    selections = {
        "Paper reading": ("paper", "disjoint"),
        "`loss=exp_neg_p`": ("paper", "exp_neg_p"),
        "`combine=max_alpha`": ("paper", "max_alpha"),
        "`reference_split=keep_mask_pooled`": ("paper", "keep_mask_pooled"),
        "`n_models=499` (29 for D)": ("paper", "499"),
        "`n_models=15`": ("paper", "15"),
        "Code reading": ("code", "keep_mask_pooled"),
    }
    trends = {"supported": "holds", "contradicted": "fails", "undecided": "undecided"}
    for label, (reading, value) in selections.items():
        selected = rows[(rows.reading == reading) & (rows.value == value)].set_index("attack")
        aucs = " | ".join(f"{selected.auc[attack]:.3f}" for attack in "SPRD")
        trend = trends[selected.attack_order["D"]]
        assert f"| {label} | {aucs} | {trend} |" in README
    assert " | ".join(f"{selected.reported_auc[attack]:.3f}" for attack in "SPRD") in README
    gain = rows.query("value == '499' and attack == 'R'").delta.item()
    assert f"from 29 to 499 raises R's AUC by {gain:.3f}" in README


def test_readme_duration_of_purchase100_paper_matches_its_provenance():
    provenance = json.loads((ROOT / "results/purchase100-paper/provenance.json").read_bytes())
    assert round(sum(provenance["compute_seconds"].values()) / 3600 / 2) == 4
    assert "on the real data, in about four hours" in README


def test_readme_findings_on_four_purchase100_setups_match_committed_results():
    setups = [f"purchase100-paper/purchase100-{name}" for name in ("i", "ii", "iii", "iv")]
    for name in setups:
        is_second, is_failing = name == setups[1], name in setups[1:3]
        check_contrast(name, "attack_order", "paper", "supported" if is_second else "undecided")
        check_contrast(name, "d_beats_r", "code", "contradicted" if is_failing else "undecided")
    claims = open_committed_results("purchase100-paper").tables["claims"]
    linear = claims.query("claim == 'd_beats_r' and reading == 'code' and smoothing == 'linear'")
    assert list(linear.verdict)[1:3] == ["supported"] * 2
    check_contrast(setups[1], "d_is_closest_to_l", "paper", "undecided")
    check_contrast(setups[1], "d_is_closest_to_l", "code", "supported")
    for reading in ("paper", "code"):
        check_contrast(setups[1], "r_finds_the_vulnerable", reading, "supported")
        for name in setups:
            check_contrast(name, "r_beats_s_and_p", reading, "supported")
        check_contrast(setups[0], "more_data_less_risk", reading, "supported")
        check_contrast(setups[3], "clipping_keeps_order", reading, "supported")
    effects = select_committed_rows(setups[0], "effects").query(
        "claim == 'd_beats_r' and reading == 'paper' and discrepancy == 'soft_labels'"
    )
    assert list(effects.effect) == ["reverses"] * 2
    fprs = [get_mean(name, "paper", "D", FPR) for name in setups]
    assert f"D flags {min(fprs):.3f} to {max(fprs):.3f} of" in README
    scales = [
        (setup.readings["paper"]["n_models"], setup.distilled_targets, setup.targets)
        for setup in open_committed_results("purchase100-paper").facts.setups
    ]
    count, teachers, targets = scales.pop(1)
    assert (
        f"with {count} models where the paper has 999, and {targets} targets ({teachers} for"
        in README
    )
    assert {scale[:2] for scale in scales} == {("15", 1)}


def test_readme_small_mlp_findings_on_purchase100_match_committed_results():
    study = "purchase100-laptop"
    paper = check_contrast(study, "d_beats_r", "paper", "supported")
    code = check_contrast(study, "d_beats_r", "code", "contradicted")
    assert f"is {paper} under the paper reading and {code} under the code reading" in README
    effects = select_committed_rows(study, "effects")
    reversals = effects.query("claim == 'd_beats_r' and effect == 'reverses'")
    assert "reference_split" in set(reversals.discrepancy)
    claims = "r_beats_s_and_p", "more_data_less_risk", "more_models_help", "d_is_closest_to_l"
    for claim, reading in product((*claims, "r_finds_the_vulnerable"), ("paper", "code")):
        check_contrast(study, claim, reading, "supported")
    check_contrast(study, "tenfold_tpr", "paper", "undecided")
    check_contrast(study, "tenfold_tpr", "code", "contradicted")
    model_count = open_committed_results(study).facts.setups[0].readings["paper"]["n_models"]
    assert f"report.md), {model_count} models and every" in README


def read_speedups(instruction_set, case):
    """Return each baseline's time relative to ours in the committed benchmark `case`."""
    path = ROOT / "benchmarks" / "results" / f"xeon-{instruction_set}.json"
    contenders = json.loads(path.read_bytes())["cases"][case]["contenders"]
    return [contender["times_ours"] for contender in contenders[1:]]


def test_readme_speed_claims_match_committed_benchmarks():
    instruction_sets = "avx512", "avx2"
    cases = "small-mlp", "small-mlp-soft", "untuned-narrow", "untuned-wide-small"
    small = [min(read_speedups(*pair)) for pair in product(instruction_sets, cases)]
    assert f"features {min(small):.1f} to {max(small):.1f} times as fast" in README
    keras = (min(read_speedups(name, "paper-mlp-keras")) for name in instruction_sets)
    assert "is {:.1f} times as fast with AVX-512 and {:.1f} times".format(*keras) in README
    assert all(read_speedups(name, "score")[0] > 40 for name in instruction_sets)
    assert "is over 40 times as fast" in README
