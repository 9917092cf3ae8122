"""The reference backend: any `torch.nn.Module`, differentiated by autograd."""

import torch
from torch import Tensor, nn

from mia.errors import InputError
from mia.study.recipe import IMAGE_MODELS
from mia.training.config import TrainingConfig
from mia.training.models import convert_to_logits, has_batch_norm
from mia.training.optimizer import clip_gradients, compute_clip_factor

# The batch size with which the authors' code evaluates records.
BATCH_STATISTICS_SIZE = 5000
EVAL_BATCH_SIZES = {"cpu": 64, "cuda": 2048}
# The largest number of per-example gradient values in memory at once.
GRADIENT_VALUE_LIMITS = {"cpu": 2**23, "cuda": 2**28}


class AutogradBackend:
    def __init__(self, config: TrainingConfig, module: nn.Module) -> None:
        self._config, recipe = config, config.recipe
        self._device_type = torch.device(config.device).type
        self._uses_bfloat16 = config.precision == "bfloat16"
        if config.clips_per_example and has_batch_norm(module):
            raise InputError(
                f"Model {recipe.model} has batch norm, so per-example gradients are undefined. "
                "Set clip_per: batch."
            )
        # A user's model may call `view`, which needs the contiguous format.
        is_faster = config.device == "cpu" or self._uses_bfloat16
        channels_last = recipe.model in IMAGE_MODELS and is_faster
        self._memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.module = module.to(config.device, memory_format=self._memory_format)  # type: ignore[call-overload]

        trainable = [(name, p) for name, p in self.module.named_parameters() if p.requires_grad]
        self._parameters = dict(sorted(trainable, key=lambda item: item[1].ndim < 2))
        self.weights = [p.detach() for p in self._parameters.values() if p.ndim >= 2]
        self.biases = [p.detach() for p in self._parameters.values() if p.ndim < 2]
        self.eval_batch_size = EVAL_BATCH_SIZES[self._device_type]
        if recipe.inference == "batch_statistics" and has_batch_norm(module):
            self.eval_batch_size = BATCH_STATISTICS_SIZE

    def compute_gradients(self, inputs: Tensor, targets: Tensor) -> list[Tensor]:
        self._set_mode(training=True)
        inputs = self._move_channels_first(inputs)
        if self._config.clips_per_example:
            gradients = self._average_clipped_gradients(inputs, targets)
        else:
            gradients = self._compute_batch_gradients(inputs, targets)
        return list(map(_match_strides, gradients, self._parameters.values(), strict=True))

    @torch.no_grad()
    def compute_logits(self, inputs: Tensor) -> Tensor:
        self._set_mode(training=self._config.recipe.inference == "batch_statistics")
        # The copy protects the shared inputs from a model that modifies them in place.
        return convert_to_logits(self.module(self._move_channels_first(inputs.clone())))

    def _compute_batch_gradients(self, inputs: Tensor, targets: Tensor) -> list[Tensor]:
        with torch.enable_grad():
            with self._make_autocast():
                output = self.module(inputs)
            loss = nn.functional.cross_entropy(convert_to_logits(output), targets)
        parameters = list(self._parameters.values())
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        clip_norm = self._config.recipe.clip_norm
        return gradients if clip_norm is None else clip_gradients(gradients, clip_norm)

    def _average_clipped_gradients(self, inputs: Tensor, targets: Tensor) -> list[Tensor]:
        """Return the mean of the per-example gradients, each clipped to `clip_norm`."""
        clip_norm = self._config.recipe.clip_norm
        assert clip_norm is not None
        parameters = {name: p.detach() for name, p in self._parameters.items()}
        compute_gradients = torch.vmap(
            torch.func.grad(self._compute_record_loss), (None, 0, 0), randomness="different"
        )
        parameter_count = sum(p.numel() for p in parameters.values())
        chunk_size = max(1, GRADIENT_VALUE_LIMITS[self._device_type] // parameter_count)
        totals = [p.new_zeros(p.numel()) for p in parameters.values()]
        for chunk in zip(inputs.split(chunk_size), targets.split(chunk_size), strict=True):
            gradients = [
                g.reshape(len(g), -1) for g in compute_gradients(parameters, *chunk).values()
            ]
            squared_norms = torch.stack([g.norm(dim=1) for g in gradients]).square().sum(0)
            factors = compute_clip_factor(squared_norms, clip_norm) / len(inputs)
            for total, gradient in zip(totals, gradients, strict=True):
                total.addmv_(gradient.T, factors)
        return [total.view(p.shape) for total, p in zip(totals, parameters.values(), strict=True)]

    def _compute_record_loss(
        self, parameters: dict[str, Tensor], record: Tensor, target: Tensor
    ) -> Tensor:
        with self._make_autocast():
            output = torch.func.functional_call(self.module, parameters, record.unsqueeze(0))
        return -(convert_to_logits(output).log_softmax(-1) * target).sum()

    def _make_autocast(self) -> torch.autocast:
        return torch.autocast(
            self._device_type, torch.bfloat16, self._uses_bfloat16, cache_enabled=False
        )

    def _move_channels_first(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == 2:
            return inputs
        return inputs.permute(0, 3, 1, 2).contiguous(memory_format=self._memory_format)

    def _set_mode(self, training: bool) -> None:
        if self.module.training != training:
            self.module.train(training)


def _match_strides(gradient: Tensor, parameter: Tensor) -> Tensor:
    """Return `gradient` with the strides of `parameter`, as the fused optimizers assume."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
