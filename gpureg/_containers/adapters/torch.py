"""The adapter for torch tensors. It implements `base.TensorAdapter`."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from gpureg._containers.adapters.tensors import apply_operation as apply_operation
from gpureg._lib.typing import Array


def use_export_context(y: torch.Tensor) -> AbstractContextManager[object]:
    """Make the device of `y` current, since torch exports only from the current GPU."""
    return torch.cuda.device(y.device) if y.is_cuda else nullcontext()


def wrap_result(array: Array, y: torch.Tensor) -> torch.Tensor:
    """Return `array` as a tensor on the device of `y`, without a copy if it is on that device."""
    if not isinstance(array, np.ndarray):
        with array.device:  # CuPy synchronizes torch with the stream of the current device.
            return torch.from_dlpack(array)
    # torch has neither read-only tensors nor negative strides.
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    tensor = torch.from_numpy(array)
    return (tensor.float() if y.is_mps else tensor).to(y.device)


def create_placeholder(y: torch.Tensor) -> torch.Tensor:
    """Return an empty tensor on the device of `y`."""
    return y.new_empty(0)
