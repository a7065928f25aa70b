"""What a launch needs from the library that owns its arrays: addresses, memory and a stream."""

import sys
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from gpureg._lib.typing import Array

# An array's shape, its strides in bytes, its dtype's character code, and its device's index.
type Signature = tuple[tuple[int, ...], tuple[int, ...], str, int]


class ArrayLibrary(NamedTuple):
    """CuPy or torch. A device index must be that of CUDA's current device."""

    get_signature: Callable[[Array], Signature | None]  # None if a kernel cannot read the array.
    get_address: Callable[[Array], int]
    get_stream: Callable[[int], int]  # Given the device's index.
    # Given the fields of a `Signature`, and the size in bytes.
    allocate: Callable[[tuple[int, ...], tuple[int, ...], str, int, int], Array]


@cache
def create_cupy_library() -> ArrayLibrary:
    """Return the functions for CuPy arrays."""
    import cupy

    ndarray, alloc, get_stream = cupy.ndarray, cupy.cuda.alloc, cupy.cuda.get_current_stream

    def get_signature(array: cupy.ndarray) -> Signature:
        return array.shape, array.strides, array.dtype.char, array.data.device_id

    return ArrayLibrary(
        get_signature,
        attrgetter("data.ptr"),
        lambda device_id: get_stream(device_id).ptr,
        lambda shape, strides, code, _, size: ndarray(shape, code, alloc(size), strides),
    )


@cache
def create_torch_library() -> ArrayLibrary:
    """Return the functions for torch's CUDA tensors. The caller has imported torch."""
    torch = sys.modules["torch"]
    dtypes = {"f": (torch.float32, 4), "d": (torch.float64, 8)}
    codes = {dtype: (code, itemsize) for code, (dtype, itemsize) in dtypes.items()}
    devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]

    def get_signature(tensor: Any) -> Signature | None:
        is_dense = tensor.is_cuda and tensor.layout is torch.strided and not tensor.is_nested
        if not is_dense or tensor.is_neg() or tensor.dtype not in codes:
            return None
        code, itemsize = codes[tensor.dtype]
        strides = tuple([stride * itemsize for stride in tensor.stride()])
        return tuple(tensor.shape), strides, code, tensor.get_device()

    def allocate(
        shape: tuple[int, ...], strides: tuple[int, ...], code: str, device_id: int, size: int
    ) -> Any:
        dtype, itemsize = dtypes[code]
        steps = [stride // itemsize for stride in strides]
        # torch restores its own current device lazily, so that may not be CUDA's.
        return torch.empty_strided(shape, steps, dtype=dtype, device=devices[device_id])

    return ArrayLibrary(
        get_signature,
        torch.Tensor.data_ptr,
        lambda device_id: torch.cuda.current_stream(device_id).cuda_stream,
        allocate,
    )
