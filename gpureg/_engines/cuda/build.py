"""Turn a template into a kernel: trace it, write its source, and transpile that with cupyx.jit.

The transpiler is called directly, where a `rawkernel` would infer every argument's type on each
launch. That is a private interface of CuPy, which is therefore held to one major version.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpureg._codegen import module
from gpureg._engines.cuda.specification import MAX_REGISTERS, Arguments, Kernel, Strides, Variant
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.tracing import Integer, KernelTrace, Statement

type Template = Callable[[Thread], None]

HEADER = """
from math import inf, nan
from numpy import {compute_dtype} as real, float32, float64, int32, int64, uint32, uint64
"""
DEVICE_HEADER = "from cupy import exp, isfinite, sqrt\nfrom cupyx import jit"
HOST_HEADER = "from numpy import isfinite, maximum as max, minimum as min, sqrt"


class TracedKernel(NamedTuple):
    """A kernel, and the function that gives its scalar parameters for a launch's arguments."""

    kernel: Kernel
    compute_scalars: Callable[[tuple[object, ...]], tuple[np.generic, ...]]


def list_real_fields(arguments_class: type) -> list[str]:
    """Return the fields that are annotated with the class's type parameter `Real`."""
    _, real_type = arguments_class.__type_params__
    return [name for name, item in arguments_class.__annotations__.items() if item is real_type]


def _create_arguments(variant: Variant, create_value: Callable[[str, bool], Any]) -> Any:
    """`Arguments` whose leaves are `create_value(attribute_path, is_real)`."""
    real_fields = list_real_fields(Arguments)
    values = {name: create_value(name, name in real_fields) for name in Arguments._fields}
    values["strides"] = tuple(
        Strides(*(create_value(f"strides[{index}].{axis}", False) for axis in Strides._fields))
        for index in range(len(variant.has_unit_time_stride))
    )
    return Arguments(**values)


def trace_template(template: Template, variant: Variant) -> KernelTrace:
    """Run `template` on symbols."""
    xp = KernelTrace()

    def create_symbol(path: str, is_real: bool) -> Any:
        if is_real:
            return xp.apply(f"real(arguments.{path})")
        return Integer(xp, xp.evaluate(f"{variant.index_dtype}(arguments.{path})"))

    template(Thread(xp, variant, _create_arguments(variant, create_symbol)))
    return xp


def _remove_dead_code(
    statements: Sequence[Statement], results: Iterable[str] = ()
) -> tuple[list[str], set[str]]:
    """Return the lines that `results` and the side effects need, and the names that those read."""
    operands_of: dict[str | None, list[str]] = defaultdict(list)
    for statement in statements:
        operands_of[statement.target] += statement.operands
    live_names: set[str] = set()
    pending = [*results, *operands_of[None]]
    while pending:
        if (name := pending.pop()) not in live_names:
            live_names.add(name)
            pending += operands_of[name]
    live = (s for s in statements if s.target is None or s.target in live_names)
    return ["    " * (1 + statement.depth) + statement.code for statement in live], live_names


def load_module(*lines: str) -> ModuleType:
    """Run generated source as a module."""
    text = "\n".join(lines) + "\n"
    name = module.compute_module_name(text)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental")
        return module.load_source(text, name, f"{name}.py")


def transpile_kernel(
    function: Callable[..., None],
    array_dtypes: dict[str, str],
    scalars: Iterable[np.generic],
    headers: Sequence[str] = (),
    max_registers: int = MAX_REGISTERS,
) -> Kernel:
    """Transpile `function`, which takes a pointer to each array, then scalars like `scalars`.

    `headers` are those of CuPy's that it needs. Its default ones take a second to compile.
    """
    from cupyx.jit import _compile, _cuda_types

    types = [_cuda_types.Ptr(_cuda_types.Scalar(dtype)) for dtype in array_dtypes.values()]
    types += [_cuda_types.Scalar(scalar.dtype) for scalar in scalars]
    attributes = ['extern "C"', "__global__"]
    result = _compile.transpile(function, attributes, "cuda", types, _cuda_types.void)
    includes = "".join(f"#include <cupy/{header}>\n" for header in ("math_constants.h", *headers))
    code = includes + re.sub("#include.*\n", "", result.code)
    options = (*result.options, f"--maxrregcount={max_registers}")
    return Kernel(result.func_name, code, options, tuple(array_dtypes), tuple(map(str, types)))


def build_traced_kernel(
    name: str,
    xp: KernelTrace,
    sample_arguments: tuple[object, ...],
    compute_dtype: str = "float64",
    max_registers: int = MAX_REGISTERS,
) -> TracedKernel:
    """Return the kernel that `xp` has recorded. `sample_arguments` give its parameters' types."""
    device_lines, live_names = _remove_dead_code(xp.device_statements)
    arrays = {array: dtype for array, dtype in xp.array_dtypes.items() if array in live_names}
    scalar_names = [s.target for s in xp.host_statements if s.target and s.target in live_names]
    host_lines, _ = _remove_dead_code(xp.host_statements, scalar_names)

    header = HEADER.format(compute_dtype=compute_dtype)
    host_lines.append(f"    return ({', '.join(scalar_names)},)")
    host = load_module(header, HOST_HEADER, "def compute_scalars(arguments):", *host_lines)
    compute_scalars = np.errstate(all="ignore")(host.compute_scalars)
    definition = f"def {name}({', '.join([*arrays, *scalar_names])}):"
    device = load_module(header, DEVICE_HEADER, definition, *device_lines)

    sample_scalars = compute_scalars(sample_arguments)
    kernel = transpile_kernel(getattr(device, name), arrays, sample_scalars, (), max_registers)
    return TracedKernel(kernel, compute_scalars)


@cache
def build_kernel(template: Template, variant: Variant) -> TracedKernel:
    """Return the kernel of `template` for `variant`."""
    xp, sample = trace_template(template, variant), _create_arguments(variant, lambda *_: 1)
    return build_traced_kernel(
        template.__name__, xp, sample, variant.compute_dtype, variant.max_registers
    )
