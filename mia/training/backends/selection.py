"""Select the fastest backend that supports a training configuration."""

from collections.abc import Sequence

from torch import nn

from mia.study.recipe import TABLE_MODELS
from mia.training.backends.autograd import AutogradBackend
from mia.training.backends.cnn import SmallCnnBackend
from mia.training.backends.mlp import MlpBackend
from mia.training.backends.protocol import Backend
from mia.training.config import TrainingConfig

# Importing Numba takes a second, which only the backends that use it should cost.
lazy from mia.training.backends.binary_mlp import BinaryMlpBackend
lazy from mia.training.backends.sparse_conv import replace_convolutions

# MLPs per stack. One MLP alone leaves a GPU idle between kernel launches.
STACK_SIZES = {"cpu": 1, "cuda": 64}
# Larger images give AlexNet larger feature maps, with too little padding to skip.
MAX_SPARSE_IMAGE_SIDE = 32


def get_stack_size(config: TrainingConfig) -> int:
    """Return the largest number of modules that `create_backend` accepts for `config`."""
    is_mlp = config.recipe.model in TABLE_MODELS
    return STACK_SIZES[config.device.partition(":")[0]] if is_mlp else 1


def create_backend(config: TrainingConfig, modules: Sequence[nn.Module]) -> Backend:
    """Return a backend that trains `modules`, as a stack if there are several."""
    recipe, module = config.recipe, modules[0]
    if config.uses_binary_backend:
        return BinaryMlpBackend(config, module)
    if recipe.model in TABLE_MODELS:
        return MlpBackend(config, modules)
    if (config.device, config.precision) == ("cpu", "float32") and not config.clips_per_example:
        if recipe.model == "small_cnn":
            return SmallCnnBackend(config, module)
        if recipe.model == "alexnet" and max(config.x.shape[1:3]) <= MAX_SPARSE_IMAGE_SIDE:
            module = replace_convolutions(module)
    return AutogradBackend(config, module)
