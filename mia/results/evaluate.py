"""Compute results from audit data. The workflow, `mia audit` and the Python API all call this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mia.analysis import accuracies, agreement, attribution, auc_diff, claims, games, grid, metrics
from mia.analysis.calculator import MetricCalculator
from mia.analysis.comparisons import compute_comparison_rows
from mia.analysis.contrasts import ContrastResolver
from mia.analysis.hypotheses import HypothesisTester
from mia.analysis.rows import Row
from mia.audit_data import AuditData
from mia.results.notes import build_setup_notes
from mia.results.schema import Note, ResultMetadata, Results, SetupMetadata
from mia.results.severity import is_voided, withhold_verdicts
from mia.results.tables import build_table
from mia.statistics.estimators import PairedSample
from mia.statistics.metric_specs import list_metric_names
from mia.statistics.roc import ALPHAS, ROC_FPRS
from mia.study.design import ExperimentDesign
from mia.study.discrepancies import load_discrepancies
from mia.study.paper import load_paper
from mia.study.settings import EquivalenceMargins


def evaluate_designs(
    designs: Sequence[ExperimentDesign],
    audit_data: AuditData,
    *,
    margins: EquivalenceMargins,
    notes: Iterable[Note],
    threads: int = 1,
    alphas: Sequence[float] = (),
    fprs: Sequence[float] = (),
    **metadata: Any,
) -> Results:
    """Score every attack and test every claim.

    Args:
        designs: One per setup.
        audit_data: The outputs of all models that `designs` use.
        margins: The equivalence margins for verdicts and effects.
        notes: Notes on the input. An `invalid` one voids the verdicts of its setup.
        threads: The number of attacks that are fitted at a time.
        alphas: Further alphas at which the FPR and the TPR are reported.
        fprs: Further FPRs at which the TPR is reported.
        **metadata: The remaining fields of `ResultMetadata`, such as `kind`, `name` and `data`.
    """
    metric_names = list_metric_names(alphas, fprs)
    samples: dict[int, PairedSample] = {}
    calculators = [
        MetricCalculator(design, audit_data, samples, threads, metric_names) for design in designs
    ]
    notes = [*notes, *(note for setup in calculators for note in build_setup_notes(setup))]
    # A claim that compares two setups must not depend on a voided one.
    valid_setups = [setup for setup in calculators if not is_voided(notes, setup.design.name)]
    rows: dict[str, list[Row]] = defaultdict(list)
    scores: dict[str, np.ndarray] = {}
    for index, calculator in enumerate(calculators):
        tables = (
            _compute_tables(calculator, valid_setups, margins)
            if calculator in valid_setups
            else withhold_verdicts(_compute_tables(calculator, calculators, margins))
        )
        for name, table in tables.items():
            rows[name] += ({"setup": calculator.design.name} | row for row in table)
        scores |= {f"{index}/{key}": array for key, array in _collect_scores(calculator).items()}
    facts = ResultMetadata(
        **metadata,
        margins=margins,
        setups=tuple(map(_build_setup_metadata, calculators)),
        notes=tuple(notes),
        roc_fprs=ROC_FPRS,
        alphas=ALPHAS,
        metrics=metric_names,
        discrepancies=load_discrepancies(),
        paper=load_paper(),
    )
    return Results(facts, {name: build_table(name, rows[name], facts) for name in rows}, scores)


def _compute_tables(
    calculator: MetricCalculator, peers: Sequence[MetricCalculator], margins: EquivalenceMargins
) -> dict[str, list[Row]]:
    """Return the rows of each table for `calculator`, whose claims may compare with `peers`."""
    peers_by_name = {peer.design.paper: peer for peer in peers if peer.design.paper}
    tester = HypothesisTester(ContrastResolver(calculator, peers_by_name, margins))
    with ThreadPoolExecutor(1) as executor:
        # These take the longest. `shifts` loads no bank, so the two can run concurrently.
        pending_shifts = executor.submit(list[Row], metrics.compute_shift_rows(tester))
        effects = list(claims.compute_effect_rows(tester))
        shifts = pending_shifts.result()
    tables: dict[str, Iterable[Row]] = {
        "metrics": metrics.compute_metric_rows(calculator),
        "claims": claims.compute_claim_rows(tester),
        "effects": effects,
        "auc_diff": auc_diff.compute_auc_diff_rows(tester, shifts),
        "attack_orders": auc_diff.compute_order_rows(tester),
        "contrasts": claims.compute_contrast_rows(tester),
        "summary": metrics.compute_summary_rows(calculator, margins.rate),
        "roc": metrics.compute_roc_rows(calculator),
        "comparisons": compute_comparison_rows(calculator),
        "shifts": shifts,
        "grid_attacks": metrics.compute_grid_attack_rows(calculator),
        "grid_claims": grid.compute_grid_claim_rows(tester),
        "attribution": attribution.compute_attribution_rows(tester),
        "interactions": attribution.compute_interaction_rows(tester),
        "split_steps": attribution.compute_split_step_rows(tester),
        "overturn": grid.compute_overturn_rows(tester, effects),
        "games": games.compute_game_rows(calculator),
        "model_counts": metrics.compute_model_count_rows(calculator),
        "agreement": agreement.compute_agreement_rows(calculator),
        "vulnerable": agreement.compute_vulnerable_rows(calculator),
        "accuracies": accuracies.compute_accuracy_rows(calculator),
    }
    return {name: list(table) for name, table in tables.items()}


def _collect_scores(calculator: MetricCalculator) -> dict[str, np.ndarray]:
    """Return one setup's arrays of `Results.scores`, at the best smoothing."""
    banks = calculator.banks
    is_member = banks.load_models(banks.baseline_bank).keep[: calculator.design.targets]
    records = banks.get_records(banks.baseline_bank)
    arrays = {"record": records.names}
    if (labels := records.labels) is not None:
        arrays["label"] = np.array(records.label_names)[labels] if records.label_names else labels
    arrays["member"] = is_member
    for reading, _, run in calculator.iter_reading_runs():
        scores = run.scores[calculator.resolve_smoothing(run)]
        arrays[f"{run.attack}/{reading}"] = scores[: len(is_member)]
    return arrays


def _build_setup_metadata(calculator: MetricCalculator) -> SetupMetadata:
    design, scores, paper_setup = calculator.design, calculator.scores, calculator.paper_setup
    scored_attacks = {run.attack for _, _, run in calculator.iter_reading_runs()}
    reasons = {
        attack: scores.explain_missing_scores(scores.get_run(attack, design.readings["paper"]))
        for attack in design.attacks
        if attack not in scored_attacks
    }
    stated = paper_setup.recipe if paper_setup and design.recipe else {}
    return SetupMetadata(
        name=design.name,
        paper=design.paper,
        recipe=design.recipe,
        from_paper=tuple(key for key in stated if getattr(design.recipe, key) == stated[key]),
        targets=design.targets,
        distilled_targets=len(design.get_model_slices("D", design.readings["paper"])),
        attacks=tuple(attack for attack in design.attacks if attack in scored_attacks),
        missing_attacks=design.missing_attacks | reasons,
        readings={reading: dict(variant) for reading, variant in design.readings.items()},
        axes=design.axes,
        values=design.values,
    )
