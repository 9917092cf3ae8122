"""Load a design's banks, and slice them into the inputs of the fit functions."""

import threading
from functools import cached_property, lru_cache, partial

import numpy as np

from mia.attacks import rmia
from mia.attacks.losses import Elementwise, Loss
from mia.attacks.masks import select_unbiased_models
from mia.audit_data import AuditData, AuditRecords, ModelOutputs
from mia.scoring.fit_functions import AttackInputs
from mia.scoring.options import FitOptions
from mia.statistics.learning import Accuracies, measure_accuracies
from mia.study.bank import Bank
from mia.study.design import ExperimentDesign, ModelSlice


class BankCache:
    """Holds all target banks, and of the far larger auxiliary banks only the last one loaded."""

    def __init__(self, design: ExperimentDesign, audit_data: AuditData) -> None:
        self.design, self._audit_data = design, audit_data
        self._target_cache: dict[Bank, ModelOutputs] = {}
        self._auxiliary_cache: dict[Bank, ModelOutputs] = {}
        # By (bank, signal, loss): the logits (models, records) of a bank that targets share.
        self._logits: dict[tuple[Bank, Elementwise, Loss], np.ndarray] = {}
        self._logits_lock = threading.Lock()
        self._copy_references = lru_cache(4)(self._copy_uncached_references)
        # For each loaded bank that has accuracies.
        self.accuracies: dict[Bank, Accuracies] = {}
        # For each loaded bank: the median over records of its IN and of its OUT model count.
        self.median_counts: dict[Bank, tuple[float, float]] = {}
        # By bank and target index, if the bank's masks reveal the target's: the models to use, as
        # a mask (models, records) whose rows are packed into bits.
        self.equalized_masks: dict[tuple[Bank, int], np.ndarray] = {}
        # By target.
        self.configured_rmia_a = audit_data.rmia_a
        # The targets of the paper reading.
        self.baseline_bank = design.get_target_bank(design.readings["paper"])

    def load_models(self, bank: Bank) -> ModelOutputs:
        """Return the outputs of `bank`. Loading an auxiliary bank evicts the previous one."""
        is_target = bank.sample in ("target", "reseeded")
        cache = self._target_cache if is_target else self._auxiliary_cache
        if bank not in cache:
            if not is_target:
                cache.clear()
                self._logits.clear()
                self._copy_references.cache_clear()
            cache[bank] = self._audit_data.banks[bank]
            if bank not in self.median_counts:
                self._summarize_bank(bank, cache[bank])
        return cache[bank]

    def _summarize_bank(self, bank: Bank, models: ModelOutputs) -> None:
        in_count = float(np.median(models.keep.sum(axis=0)))
        self.median_counts[bank] = in_count, len(models.keep) - in_count
        if accuracies := measure_accuracies(models, self.get_records(bank)):
            self.accuracies[bank] = accuracies

    def equalize_masks(self, bank: Bank, target: int) -> None:
        """Add the entry of `equalized_masks` for `bank` and `target`, if they need one."""
        # A study samples every mask independently; only an audit's can depend on the target's.
        if not self.design.provided_counts or bank.sample == "target":
            return
        models = self._select_auxiliary_models(bank, target, slice(None))
        is_member = self.load_models(bank.get_sibling("target")).keep[target]
        mask = select_unbiased_models(models.margins[..., 0], models.keep, is_member)
        if mask is not None:
            self.equalized_masks[bank, target] = np.packbits(mask, axis=1)

    def _select_auxiliary_models(self, bank: Bank, target: int, rows: slice) -> ModelOutputs:
        """Return the `rows` of those models of `bank` that may be used against `target`."""
        if self._get_reference_indices(bank, target) is None:
            return self.load_auxiliary_models(bank).select_models(rows)
        return self._copy_references(bank, target).select_models(rows)

    def _copy_uncached_references(self, bank: Bank, target: int) -> ModelOutputs:
        return self.load_models(bank).select_models(self._audit_data.reference_indices[target])

    def _get_reference_indices(self, bank: Bank, target: int) -> np.ndarray | None:
        """Return the models of `bank` that may be used against `target`; None for all."""
        is_shared = bank.sample != "target" and not bank.distillation
        return self._audit_data.reference_indices.get(target) if is_shared else None

    def _get_shared_logits(
        self, bank: Bank, signal: Elementwise, models: np.ndarray, loss: Loss, records: slice
    ) -> np.ndarray:
        """Return `loss.logit` of the `signal` of `bank`'s `models` on `records`, from a cache."""
        with self._logits_lock:
            if (key := (bank, signal, loss)) not in self._logits:
                rows = signal(self.load_models(bank).margins)[..., 0]
                self._logits[key] = np.array([loss.logit(row.astype(np.float64)) for row in rows])
        return self._logits[key][models, records]

    def get_records(self, bank: Bank) -> AuditRecords:
        """Return the audited records at the training size of `bank`."""
        return self._audit_data.pools[bank.train_size]

    def load_auxiliary_models(self, bank: Bank) -> ModelOutputs:
        """Return the outputs of `bank`, or of all leave-out banks if it is one of them."""
        return self.leave_out_models if bank.sample == "leave_out" else self.load_models(bank)

    @property
    def reseeded_models(self) -> ModelOutputs:
        """The copies of the first target that differ from it in their seed alone."""
        models = self.load_models(self.baseline_bank.get_sibling("reseeded"))
        return models.select_models(slice(self.design.reseeded))

    def build_inputs(
        self,
        model_slice: ModelSlice,
        targets: ModelOutputs,
        options: FitOptions,
        oversampling_factor: int,
    ) -> AttackInputs:
        """Return the inputs, with `options`, for an attack on `targets` by `model_slice`.

        Each record uses a random 1 / `oversampling_factor` of the models.
        """
        bank, indices = model_slice.bank, slice(model_slice.start, model_slice.stop)
        auxiliary = self._select_auxiliary_models(bank, model_slice.target, indices)
        allowed_mask = self.equalized_masks.get((bank, model_slice.target))
        if allowed_mask is not None:
            record_count = auxiliary.keep.shape[1]
            allowed_mask = np.unpackbits(allowed_mask[indices], axis=1, count=record_count).view(
                bool
            )
        elif oversampling_factor > 1:
            allowed_mask = _sample_model_mask(auxiliary.keep.shape, oversampling_factor)
        references = self._get_reference_indices(bank, model_slice.target)
        return AttackInputs(
            targets,
            auxiliary,
            self.get_records(bank),
            options,
            self.design.p_per_class,
            allowed_mask,
            self.configured_rmia_a.get(model_slice.target, rmia.DEFAULT_A),
            None
            if references is None
            else partial(self._get_shared_logits, bank, options.signal, references[indices]),
        )

    @cached_property
    def leave_out_models(self) -> ModelOutputs:
        """Attack L's banks merged: each sampled record's column holds its group's models.

        A group's models also serve as many non-members as it has members, so that the model count
        does not reveal membership. On records outside the sample, no model counts as OUT.
        """
        is_member = self.load_models(self.baseline_bank).keep[0]
        nonmember_indices = np.flatnonzero(~is_member)
        margins = np.zeros((self.design.leave_out_model_count, len(is_member), 1), np.float32)
        keep = np.ones(margins.shape[:2], bool)
        for _, bank, _, stop in self.design.get_model_slices("L", self.design.readings["paper"]):
            models = self.load_models(bank).select_models(slice(stop))
            assert bank.left_out
            left_out_indices = np.flatnonzero(is_member & ~models.keep[0])
            indices = np.concatenate([left_out_indices, nonmember_indices[slice(*bank.left_out)]])
            margins[:, indices], keep[:, indices] = models.margins[:, indices, :1], False
        return ModelOutputs(margins, keep)


def _sample_model_mask(shape: tuple[int, ...], factor: int) -> np.ndarray:
    """Return a mask of `shape` (models, records) with a random 1 / `factor` of each column set."""
    mask = np.broadcast_to(np.arange(shape[0])[:, None] < shape[0] // factor, shape)
    return np.random.default_rng(0).permuted(mask, axis=0)
