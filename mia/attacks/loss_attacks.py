"""The paper's Attacks S, P, R, D and L, which differ only in the source of their OUT losses.

All losses are passed as margins. `target_margins` is (records,) or (targets, records). Each fit
returns a `LossTest`, which computes per-record scores and the threshold c(alpha).
`get_logits` lets several fits share the transformed margins of their auxiliary models.
"""

import numpy as np

from mia.attacks.out_losses import LogitGetter, OutLosses, PooledOutLosses
from mia.attacks.smoothing import LossTest


def fit_attack_s(
    target_margins: np.ndarray,
    labels: np.ndarray,
    shadow_margins: np.ndarray,
    shadow_labels: np.ndarray,
    model_mask: np.ndarray | None = None,
    get_logits: LogitGetter | None = None,
) -> LossTest:
    """Section 4.1: c(y) is a percentile of shadow models' losses on population records labelled y.

    `labels` is (records,) and `shadow_labels` is (population records,). `shadow_margins` and
    `model_mask`, which selects the losses to use, are (models, population records).
    """
    out_losses = PooledOutLosses(
        shadow_margins, shadow_labels, labels.max() + 1, model_mask, get_logits
    )
    return LossTest(target_margins, out_losses, labels)


def fit_attack_p(
    target_margins: np.ndarray,
    groups: np.ndarray,
    population_margins: np.ndarray,
    population_groups: np.ndarray,
) -> LossTest:
    """Section 4.2: c(model) is a percentile of one target's losses on population records.

    `population_margins` and `population_groups` are (population records,), and `groups` is
    (records,). Each group has one threshold. The paper uses a single group.
    """
    return fit_attack_s(target_margins, groups, population_margins[None], population_groups)


def fit_attack_r(
    target_margins: np.ndarray,
    reference_margins: np.ndarray,
    model_mask: np.ndarray | None = None,
    get_logits: LogitGetter | None = None,
) -> LossTest:
    """Section 4.3: c(z) is a percentile of reference models' losses on the record z.

    `reference_margins` and `model_mask`, which selects the models to use, are (models, records).
    """
    out_losses = OutLosses(reference_margins, model_mask, get_logits)
    return LossTest(target_margins, out_losses, np.arange(target_margins.shape[-1]))


def fit_attack_d(
    target_margins: np.ndarray,
    distilled_margins: np.ndarray,
    model_mask: np.ndarray | None = None,
    get_logits: LogitGetter | None = None,
) -> LossTest:
    """Section 4.4: c(model, z) is a percentile of the target's distilled models' losses on z.

    `distilled_margins` and `model_mask` are (models, records), for models that were trained on the
    target's soft labels.
    """
    return fit_attack_r(target_margins, distilled_margins, model_mask, get_logits)


def fit_attack_l(
    target_margins: np.ndarray,
    leave_out_margins: np.ndarray,
    model_mask: np.ndarray | None = None,
    get_logits: LogitGetter | None = None,
) -> LossTest:
    """Section 4.5: c(model, z) is a percentile of leave-one-out models' losses on z.

    `leave_out_margins` and `model_mask` are (models, records). The models of column z were trained
    on the target's training set without z.
    """
    return fit_attack_r(target_margins, leave_out_margins, model_mask, get_logits)


def select_out_models(membership_mask: np.ndarray) -> np.ndarray:
    """Invert `membership_mask` (models, records): the paper uses only a record's OUT models."""
    return ~membership_mask


def assign_single_group(labels: np.ndarray) -> np.ndarray:
    """Return group index 0 for all `labels` (records,), so that they have one threshold."""
    return np.zeros_like(labels)
