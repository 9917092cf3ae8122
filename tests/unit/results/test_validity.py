"""The notes that void or limit a setup's verdicts, and their absence from sound runs."""

from dataclasses import replace

import numpy as np
import pytest

from mia import audit_arrays
from mia.analysis.calculator import MetricCalculator
from mia.audit_data import AuditData, AuditRecords, ModelOutputs
from mia.data.labels import compute_balanced_accuracy
from mia.errors import ResultWarning
from mia.results.io import write_results
from mia.results.validity import check_validity
from mia.results.verify import list_differences
from mia.study.design import ProvidedModelCounts
from mia.study.planning import count_required_models
from tests.support.synthetic import (
    evaluate_synthetic_data,
    get_synthetic_results,
    make_synthetic_audit_data,
    make_synthetic_design,
)

MODEL_COUNT, RECORD_COUNT = 9, 1500
KEEP = np.random.default_rng(0).random((MODEL_COUNT, RECORD_COUNT)) < 0.5


def make_logits(class_fractions, skill, gain):
    """Logits (models, records, classes) and labels. `skill` and `gain` raise the true logit."""
    generator = np.random.default_rng(1)
    labels = generator.choice(len(class_fractions), RECORD_COUNT, p=class_fractions)
    noise = generator.normal(size=(*KEEP.shape, len(class_fractions)))
    boost = np.reshape(skill, (-1, 1)) + gain * KEEP
    one_hot = np.eye(len(class_fractions))[labels]
    return noise + np.log(class_fractions) + boost[..., None] * one_hot, labels


def check_audit(logits, labels, keep=KEEP, *, stores_balanced=True, content_ids=None):
    """The validity notes of an audit of model 0."""
    is_true = np.eye(logits.shape[-1], dtype=bool)[labels]
    margins = logits[:, is_true] - np.logaddexp.reduce(np.where(is_true, -np.inf, logits), axis=-1)
    correct = logits.argmax(axis=-1) == labels
    balanced = [
        compute_balanced_accuracy(c[~k], labels[~k]) for c, k in zip(correct, keep, strict=True)
    ]
    models = ModelOutputs(
        margins[..., None].astype(np.float32),
        keep,
        train_accuracy=correct.mean(axis=1, where=keep),
        test_accuracy=correct.mean(axis=1, where=~keep),
        balanced_accuracy=np.array(balanced) if stores_balanced else None,
    )
    design = make_synthetic_design(n_models=MODEL_COUNT - 1, targets=1, population=False)
    attacks = ("R", "lira_online", "lira_offline", "global")
    design = replace(
        design, provided_counts=ProvidedModelCounts(MODEL_COUNT - 1, 0), attacks=attacks
    )
    banks = {
        bank: models.select_models(slice(1) if bank.sample == "target" else slice(1, None))
        for bank in count_required_models([design])
    }
    pool = AuditRecords(np.arange(RECORD_COUNT), labels, content_ids=content_ids)
    return check_validity(MetricCalculator(design, AuditData(banks, {1000: pool}), {}))


@pytest.mark.parametrize("stores_balanced", [True, False])
@pytest.mark.parametrize(
    ("class_fractions", "skill", "gain"),
    [
        pytest.param([0.98, 0.02], 5, 1, id="imbalanced"),
        pytest.param([0.98, 0.02], 1, 0.2, id="rare_class_never_predicted"),
        pytest.param([0.96, 0.02, 0.02], 5, 1, id="imbalanced_multiclass"),
        pytest.param([0.5, 0.5], 2, 0, id="no_leakage"),
        pytest.param([0.01] * 100, 1.3, 4, id="hard_task"),
        pytest.param([0.1] * 10, [2, 1.2, 2.2, 1.5, 2, 1.7, 1.3, 2.3, 1.8], 3, id="noisy_epochs"),
    ],
)
def test_check_validity_on_sound_run_is_empty(class_fractions, skill, gain, stores_balanced):
    logits, labels = make_logits(class_fractions, skill, gain)
    assert check_audit(logits, labels, stores_balanced=stores_balanced) == []


@pytest.mark.parametrize("stores_balanced", [True, False])
@pytest.mark.parametrize("class_fractions", [[0.5, 0.5], [0.98, 0.02], [0.1] * 10])
def test_check_validity_on_target_at_chance_is_invalid(class_fractions, stores_balanced):
    logits, labels = make_logits(class_fractions, 0, 0)
    (note,) = check_audit(logits, labels, stores_balanced=stores_balanced)
    accuracy = (logits[0].argmax(axis=-1) == labels)[~KEEP[0]].mean()
    assert note.kind == "invalid"
    assert "The target is at chance" in note.text
    assert f"test accuracy {accuracy:.1%}" in note.text


def test_check_validity_on_target_that_only_memorizes_is_warning():
    (note,) = check_audit(*make_logits([0.1] * 10, 0, 6))
    assert note.kind == "warning"
    assert "memorised" in note.text


@pytest.mark.parametrize(
    ("skills", "kind", "text"),
    [
        ([4] + [0] * 6 + [4] * 2, "invalid", "6 of the 8 keep-mask models"),
        ([4] + [0] + [4] * 7, "warning", "1 of the 8 keep-mask models"),
        ([4] + [1] * 8, "warning", "8 of the 8 keep-mask models"),
    ],
)
def test_check_validity_on_failed_references_has_severity(skills, kind, text):
    (note,) = check_audit(*make_logits([0.2] * 5, skills, 0))
    assert note.kind == kind
    assert note.text.startswith(text)


@pytest.mark.parametrize(
    ("inverted_models", "cause"),
    [
        (slice(None), "Membership is probably inverted"),
        (slice(1), "The target's membership or scores are probably inverted"),
        (slice(1, None), "The reference models' membership is probably inverted"),
    ],
)
def test_check_validity_on_inverted_keep_names_the_cause(inverted_models, cause):
    keep = KEEP.copy()
    keep[inverted_models] ^= True
    note = check_audit(*make_logits([0.2] * 5, 3, 0.6), keep)[0]
    assert note.kind == "invalid"
    assert note.text.startswith(cause)


@pytest.mark.parametrize(("duplicate_count", "kind"), [(3, "data"), (200, "warning")])
def test_check_validity_counts_non_members_with_duplicate(duplicate_count, kind):
    content_ids = np.arange(RECORD_COUNT)
    members, non_members = np.flatnonzero(KEEP[0]), np.flatnonzero(~KEEP[0])
    content_ids[non_members[:duplicate_count]] = members[:duplicate_count]
    # Duplicates on one side do not blur membership.
    content_ids[non_members[-50:]] = non_members[-1]
    (note,) = check_audit(*make_logits([0.5, 0.5], 2, 1), content_ids=content_ids)
    assert note.kind == kind
    assert f" {duplicate_count} of the first target's {len(non_members)} non-members" in note.text


def test_check_validity_on_distilled_models_above_their_teacher_is_empty():
    design = make_synthetic_design(train_sizes=200, n_models=5, targets=1)
    audit_data = make_synthetic_audit_data([design])
    for bank, models in audit_data.banks.items():
        models.test_accuracy[:] = 0.9 if bank.distillation else 0.6
    assert check_validity(MetricCalculator(design, audit_data, {})) == []


def test_evaluate_with_reseeded_models_of_low_accuracy_reports_them():
    leave_out = {"members": 20, "group": 20, "models": 4}
    design = make_synthetic_design(
        train_sizes=200, n_models=5, targets=1, leave_out=leave_out, reseeded=4
    )
    audit_data = make_synthetic_audit_data([design])
    (bank,) = (bank for bank in audit_data.banks if bank.sample == "reseeded")
    audit_data.banks[bank].test_accuracy[:] = 0.2
    notes = evaluate_synthetic_data([design], audit_data).facts.notes
    assert any(note.text.startswith(f"4 of the 4 {bank.label} models") for note in notes)


def test_list_differences_on_evaluate_synthetic_data_different_data_names_both_digests(tmp_path):
    results = get_synthetic_results()
    data = results.facts.data.model_copy(update={"digest": "f" * 64})
    write_results(results, tmp_path / "a")
    write_results(
        replace(results, facts=results.facts.model_copy(update={"data": data})), tmp_path / "b"
    )
    (message,) = list_differences(tmp_path / "a", tmp_path / "b")
    assert "0" * 64 in message
    assert "f" * 64 in message


def test_audit_of_all_targets_names_the_one_with_inverted_membership():
    keep = KEEP[:6, :200].copy()
    losses = np.logaddexp(0, -np.random.default_rng(2).normal(size=keep.shape) - 2 * keep)
    keep[4] = ~keep[4]
    with pytest.warns(ResultWarning, match=r"than on other records: 4\. Their membership"):
        results = audit_arrays(keep=keep, losses=losses, target="all")
    assert any("variation of the 6 targets" in note.text for note in results.facts.notes)


def test_check_validity_on_distilled_models_at_chance_only_warns():
    design = make_synthetic_design(train_sizes=200, n_models=5, targets=1)
    audit_data = make_synthetic_audit_data([design])
    for bank, models in audit_data.banks.items():
        if bank.distillation:
            models.margins[:], models.test_accuracy[:] = -np.abs(models.margins), 0.2
    notes = check_validity(MetricCalculator(design, audit_data, {}))
    assert {note.kind for note in notes} == {"warning"}
