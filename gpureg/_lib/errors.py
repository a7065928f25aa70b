"""The package's own exception types."""


class EngineUnavailableError(ValueError):
    """The requested engine cannot run on this machine.

    It is raised for ``engine="cuda"`` without CuPy or a CUDA device, and for the CPU engine if
    ``NUMBA_DISABLE_JIT`` is set. The message names the cause. No other engine runs in its place.

    Examples
    --------
    >>> import gpureg
    >>> try:
    ...     result = gpureg.slope([1.0, 3.0, 5.0], 3)
    ... except gpureg.EngineUnavailableError:
    ...     result = gpureg.slope([1.0, 3.0, 5.0], 3, engine="array")
    >>> result.round(9)
    array([2.])
    """
