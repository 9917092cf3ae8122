"""The limits of one setup's results, as sentences for the report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from mia.analysis.calculator import MetricCalculator
from mia.attacks import rmia
from mia.attacks.masks import is_balanced
from mia.audit_data import AuditRecords
from mia.results.schema import Note
from mia.results.validity import check_validity
from mia.study.design import ExperimentDesign
from mia.study.paper import PaperSetup


def build_setup_notes(calculator: MetricCalculator) -> list[Note]:
    """Return the notes on the setup of `calculator`, its validity problems first."""
    design, banks = calculator.design, calculator.banks
    records = banks.get_records(banks.baseline_bank)
    texts_by_kind = {
        "cut": _describe_scale_reductions(design, calculator.paper_setup),
        "reading": _describe_readings(design, calculator.paper_setup),
        "left_out": _describe_unscored_records(calculator, records),
        "method": (
            *_describe_intervals(design),
            *_describe_attacks(design, records),
            *_describe_masks(calculator),
            *_describe_rmia_a(calculator),
        ),
    }
    return check_validity(calculator) + [
        Note.model_validate({"kind": kind, "text": text, "setup": design.name})
        for kind, texts in texts_by_kind.items()
        for text in dict.fromkeys(texts)
    ]


def _describe_scale_reductions(
    design: ExperimentDesign, paper_setup: PaperSetup | None
) -> Iterator[str]:
    if design.recipe and design.max_teacher_count == 1 < design.targets:
        yield "D attacks one target, so every interval that involves D covers records alone."
    if not paper_setup or not design.recipe:
        return
    size, count = (int(design.readings["paper"][name]) for name in ("train_size", "n_models"))
    title = paper_setup.title
    if design.recipe.model != paper_setup.recipe["model"]:
        yield f"The model, {design.recipe.model}, is not the one that the paper uses in {title}."
    if size != paper_setup.train_size:
        yield f"Targets train on {size:,} records, where {title} has {paper_setup.train_size:,}."
    if not paper_setup.n_models:
        yield f"The paper gives no count of models for {title}; the paper reading uses {count}."
    elif count < paper_setup.n_models:
        extra_count = design.extra_reference_count
        remark = f" One flip gives S and R {extra_count}." if extra_count else ""
        yield (
            f"The paper reading uses {count} models, where {title} has {paper_setup.n_models}."
            f"{remark}"
        )
    if design.targets < (paper_setup.targets or 0):
        yield f"{title} averages {paper_setup.targets} targets; this run has {design.targets}."


def _describe_readings(design: ExperimentDesign, paper_setup: PaperSetup | None) -> Iterator[str]:
    if design.recipe and not (paper_setup and paper_setup.released):
        yield (
            "The released code ran CIFAR10 IV alone and has no Attack S or P. The code reading is "
            "its scripts' choices, carried over to this setup."
        )
    if reason := design.untested.get(("reference_split", "disjoint")):
        yield f"The paper reading uses keep_mask_out in place of disjoint, because {reason}."


def _describe_unscored_records(
    calculator: MetricCalculator, records: AuditRecords
) -> Iterator[str]:
    # By attack title: the most unscored records of any target, under each reading that has some.
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for reading, variant, run in calculator.iter_reading_runs():
        rankings = calculator.get_rankings(run.attack, variant).values()
        is_unscored = max((~ranking.is_scored for ranking in rankings), key=np.count_nonzero)
        if run.spec.bank_kind == "leave_out" or not is_unscored.any():
            continue
        by_reading = counts["LiRA" if run.spec.family == "lira" else run.spec.title]
        by_reading[reading] = max(by_reading.get(reading, 0), int(is_unscored.sum()))
        if run.spec.bank_kind == "shadow" and records.labels is not None:
            labels = np.unique(records.labels[is_unscored])
            names = (records.label_names[k] if records.label_names else str(k) for k in labels)
            yield f"Attack S has too few shadow losses for these classes: {', '.join(names)}."
    if counts:
        yield (
            f"Of a target's {len(records.names):,} records, {_format_unscored_counts(counts)}. "
            "These have too few models, or no spread among them, and are left out of both sides "
            "of any comparison with that attack."
        )


def _format_unscored_counts(counts: Mapping[str, Mapping[str, int]]) -> str:
    """Return clauses such as "R, D cannot score up to 3", from `counts` by attack and reading."""
    attacks_by_amount: dict[str, list[str]] = defaultdict(list)
    for attack, by_reading in counts.items():
        scope = "" if len(by_reading) > 1 else f" under the {next(iter(by_reading))} reading"
        attacks_by_amount[f"up to {max(by_reading.values()):,}{scope}"].append(attack)
    return "; ".join(
        f"{', '.join(attacks)} cannot score {amount}"
        for amount, attacks in attacks_by_amount.items()
    )


def _describe_intervals(design: ExperimentDesign) -> Iterator[str]:
    paper = design.readings["paper"]
    if design.targets == 1:
        yield "There is one target, so intervals cover the variation of records alone."
    elif design.provided_counts:
        yield (
            f"Intervals cover the variation of the {design.targets:,} targets and of records. The "
            "targets share their reference models, whose noise counts as variation of records."
        )
    elif design.max_model_count < design.targets * int(design.readings["code"]["n_models"]):
        yield "Targets share their reference models, so intervals cover little of that bank's luck."
    target_count = len(design.get_model_slices("D", paper))
    if "D" in design.attacks and target_count < design.targets:
        model_count = design.get_available_count("D", int(paper["n_models"]))
        yield (
            f"D has {model_count} distilled models for {target_count} of the "
            f"{design.targets} targets, and is compared with other attacks on those."
        )


def _describe_attacks(design: ExperimentDesign, records: AuditRecords) -> Iterator[str]:
    if records.population and "P" in design.attacks:
        sizes = np.bincount(records.population[design.p_per_class][1])
        if (min_size := sizes[sizes > 0].min()) < design.p_per_class:
            yield (
                f"Attack P should have {design.p_per_class:,} population records per class. It "
                f"has as many as exist, which is {min_size:,} for the smallest class."
            )
    if design.groups:
        size, member_count = design.groups[0][1], design.groups[-1][1]
        grouping = "one at a time" if size == 1 else f"in groups of {size}, not one at a time"
        yield (
            f"Attack L runs on {member_count:,} members of the first target and as many "
            f"non-members, with {design.leave_out_model_count} models each. Members are left out "
            f"{grouping}."
        )
    if design.reseeded:
        yield "Against reseeded copies of the first target, D keeps that target's distilled models."


def _describe_masks(calculator: MetricCalculator) -> Iterator[str]:
    banks = calculator.banks
    for bank, _ in banks.equalized_masks:
        yield (
            f"The number of {'distilled' if bank.distillation else 'reference'} models that "
            "trained on a record depends on its membership in the target, as with balanced masks. "
            "A model with the target's mask or its complement is left out, and surplus models are "
            "dropped at random, so that members and non-members have equal IN and OUT counts."
        )
    bank = banks.baseline_bank.get_sibling("keep_mask")
    if bank in banks.median_counts and (
        not calculator.design.provided_counts or not is_balanced(banks.load_models(bank).keep)
    ):
        yield (
            "The authors' LiRA runs have balanced masks, and these are not balanced. Under the "
            "code reading, each record's IN and OUT samples are cut to half the models, as there, "
            "and not to the smallest count found here."
        )


def _describe_rmia_a(calculator: MetricCalculator) -> Iterator[str]:
    configured, runs = calculator.banks.configured_rmia_a, calculator.scores.runs.values()
    for target in sorted({t for run in runs if run.rankings for t in run.default_a_targets}):
        source = "the configured value" if target in configured else "Privacy Meter's default"
        yield (
            f"RMIA uses a = {configured.get(target, rmia.DEFAULT_A):g}, {source}, "
            "where the reference models cannot select a because all candidates tie."
        )
