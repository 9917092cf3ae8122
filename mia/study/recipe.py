"""The architecture and training hyperparameters of a model."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, model_serializer, model_validator

from mia.study.validation import Settings

TABLE_MODELS = ("small_mlp", "paper_mlp")
IMAGE_MODELS = ("small_cnn", "alexnet", "vgg3", "wrn28_2", "cnn32_3_mean")
BUILT_IN_MODELS = TABLE_MODELS + IMAGE_MODELS
# Per feature or channel: (x - mean) / range, (x - minimum) / range, or the stored values.
InputScaling = Literal["centered", "unit_range", "none"]
# The only keys of a recipe with a `training_function`.
TRAINING_FUNCTION_KEYS = ("training_function", "model_args", "input_scaling")


def _encode_arguments(arguments: Any) -> str:
    """Return `arguments` as JSON text, which keeps a recipe hashable."""
    if not isinstance(arguments, dict):
        raise ValueError("must be a mapping such as {width: 64}")
    if reserved := {"inputs", "targets", "seed"} & arguments.keys():
        raise ValueError(f"'{min(reserved)}' is set for each model, and cannot be an argument")
    try:
        return json.dumps(arguments, sort_keys=True, allow_nan=False)
    except TypeError as error:
        raise ValueError(f"may hold only numbers, text, lists and mappings ({error})") from None


JsonArguments = Annotated[str, BeforeValidator(_encode_arguments), PlainSerializer(json.loads)]


class Recipe(Settings):
    """An architecture, by name or as `package.module:function`, and its hyperparameters.

    With a `training_function`, `model` repeats it and the hyperparameters are unused.
    """

    model: str
    training_function: str | None = Field(default=None, exclude_if=lambda name: name is None)
    # Keyword arguments for the user's model function or training function.
    model_args: JsonArguments = Field(default="{}", exclude_if=lambda text: text == "{}")
    # `glorot_uniform` redraws each linear and convolutional layer's weights and zeroes its biases.
    init: Literal["default", "glorot_uniform"] = "default"
    input_scaling: InputScaling = "centered"
    optimiser: Literal["sgd", "adam"] = "sgd"
    learning_rate: float = Field(gt=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    adam_eps: float = Field(1e-8, gt=0)
    # Whether `adam_eps` is added to the root of the second moment, or to the moment itself.
    adam_eps_position: Literal["outside_root", "inside_root"] = "outside_root"
    schedule: Literal["cosine", "constant"] = "cosine"
    # The fraction of all steps over which the cosine schedule first rises to `learning_rate`.
    warmup: float = Field(0.1, ge=0, lt=1)
    batch_size: int = Field(ge=1)
    epochs: int = Field(ge=1)
    # Adds weight_decay / 2 times the squared weights to the loss; biases and norms are exempt.
    weight_decay: float = Field(0.0, ge=0)
    clip_norm: float | None = Field(None, gt=0)
    clip_per: Literal["example", "batch"] = "example"
    # `weak` mirrors an image at random and shifts it by up to four pixels.
    augment: Literal["none", "weak"] = "none"
    # `batch_statistics` scores in training mode, in batches of 5,000 records.
    inference: Literal["eval", "batch_statistics"] = "eval"

    @property
    def model_kwargs(self) -> dict[str, Any]:
        return json.loads(self.model_args)

    @model_validator(mode="before")
    @classmethod
    def _expand_training_function(cls, raw_config: Any) -> Any:
        if not isinstance(raw_config, dict):
            return raw_config
        if not (function := raw_config.get("training_function")):
            if raw_config.get("model_args") and raw_config.get("model") in BUILT_IN_MODELS:
                raise ValueError(f"model_args: the built-in {raw_config['model']} takes none")
            return raw_config
        if ":" not in str(function):
            raise ValueError(f"training_function must be module:function, but is {function!r}")
        if ignored := [key for key in raw_config if key not in TRAINING_FUNCTION_KEYS]:
            raise ValueError(
                f"{', '.join(ignored)} cannot be set beside training_function, which does its own "
                "training. Pass its settings in model_args"
            )
        return raw_config | {"model": function, "learning_rate": 1, "batch_size": 1, "epochs": 1}

    @model_serializer(mode="wrap")
    def _omit_unused_keys(self, serialize: Any) -> dict[str, Any]:
        fields = serialize(self)
        if not self.training_function:
            return fields
        return {key: value for key, value in fields.items() if key in TRAINING_FUNCTION_KEYS}
