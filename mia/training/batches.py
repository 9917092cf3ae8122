"""Rows of the data set as tensors: inputs, training targets and augmentation."""

import math

import numpy as np
import torch
from torch import Tensor

from mia.training.config import TrainingConfig

# On the CPU, rows that would exceed this size once converted are converted on each use.
MAX_CACHED_BYTES = 128 * 2**20


class InputRows:
    """The model inputs of `rows`: float32 with channels last, or bits for the binary backend."""

    def __init__(self, config: TrainingConfig, rows: np.ndarray) -> None:
        self._config, self._rows = config, rows
        self._offset, self._scale = (
            torch.tensor(values, dtype=torch.float32, device=config.device)
            .expand(config.x.shape[1:])
            .contiguous()
            for values in (config.offset, config.scale)
        )
        item_bytes = 1 if config.uses_binary_backend else 4
        is_small = item_bytes * len(rows) * math.prod(config.x.shape[1:]) <= MAX_CACHED_BYTES
        self._cached = self._convert_rows(rows) if is_small or config.device != "cpu" else None

    def gather_batch(self, indices: Tensor) -> Tensor:
        """Return the inputs of `rows[indices]`."""
        if self._cached is None:
            return self._convert_rows(self._rows[indices.numpy()])
        return gather_rows(self._cached, indices)

    def slice_batch(self, indices: slice) -> Tensor:
        """Return the inputs of `rows[indices]`, which the caller must not modify."""
        if self._cached is None:
            return self._convert_rows(self._rows[indices])
        return self._cached[indices]

    def _convert_rows(self, rows: np.ndarray) -> Tensor:
        stored = torch.from_numpy(np.take(np.asarray(self._config.x), rows, axis=0))
        if self._config.uses_binary_backend:
            return stored
        return stored.to(self._config.device).float().sub_(self._offset).mul_(self._scale)


def make_targets(config: TrainingConfig, rows: np.ndarray) -> Tensor:
    """Return the training targets (rows, classes): the soft labels if there are any, or one-hot."""
    if config.soft_labels is not None:
        return torch.as_tensor(config.soft_labels[rows], dtype=torch.float32, device=config.device)
    one_hot = torch.zeros(len(rows), config.class_count, device=config.device)
    return one_hot.scatter_(1, gather_labels(config, rows), 1.0)


def gather_labels(config: TrainingConfig, rows: np.ndarray) -> Tensor:
    """Return the true labels of `rows`, as (rows, 1)."""
    return torch.as_tensor(config.y[rows], dtype=torch.int64, device=config.device).unsqueeze(1)


def gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]`, by a faster kernel."""
    if indices.ndim == 1:
        return table.index_select(0, indices)
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def augment_images(images: Tensor, augmentations: Tensor) -> Tensor:
    """Shift and mirror `images` (..., height, width, channels), reflecting at the edges.

    `augmentations` is (..., 3): the shift down, the shift right, and 1 to mirror.
    """
    flat_images = images.flatten(0, -4)
    image_count, height, width, _ = flat_images.shape
    down, right, mirror = augmentations.reshape(image_count, 3, 1).long().unbind(1)
    rows, columns = _compute_source_indices(height, down), _compute_source_indices(width, right)
    columns = torch.where(mirror.bool(), width - 1 - columns, columns)
    image_indices = torch.arange(image_count, device=images.device)[:, None, None]
    return flat_images[image_indices, rows[:, :, None], columns[:, None, :]].view(images.shape)


def _compute_source_indices(size: int, shifts: Tensor) -> Tensor:
    """Return (images, size): each pixel's source index along an axis, for `shifts` (images, 1)."""
    last = size - 1
    source = torch.arange(size, device=shifts.device) - shifts
    return (last - (last - source.abs()).abs()).clamp_(min=0)
