"""Torch's global settings during training."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

GPU_FLAGS = (
    # `ieee` excludes TF32, whose products have a 10-bit mantissa.
    (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    (torch.backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    # Every step has the same shapes, so the convolution kernels are benchmarked only once.
    (torch.backends.cudnn, "benchmark", True),
)


@contextmanager
def configure_torch(device: str) -> Iterator[None]:
    """Set torch's global state for training on `device`, and restore the caller's on exit."""
    with ExitStack() as restore:
        # Sums over several threads would make margins depend on the core count.
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        # A well-fitted model has many denormal gradients, on which the processor is slow.
        restore.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        if device != "cpu":
            restore.enter_context(torch.cuda.device(torch.device(device)))
            for backend, flag, value in GPU_FLAGS:
                restore.callback(setattr, backend, flag, getattr(backend, flag))
                setattr(backend, flag, value)
        yield
