"""Calls that together launch every kernel, each with a shape of y that leaves partial tiles."""

import numpy as np

import gpureg


def _bind_slope(win, **options):
    return lambda y, engine: gpureg.slope(y, win, engine=engine, **options)


def _bind_beta(win, **options):
    return lambda y, engine: gpureg.slope(y[1:], win, x=y[0], engine=engine, **options)


def _fit_cubic(y, engine):
    return gpureg.polyfit(y, gpureg.Expanding(), 3, min_periods=20, engine=engine)


def _bind_time_slope(win):
    times = (np.arange(700) ** 1.3).astype(int).astype("M8[s]")
    return _bind_slope(win, time=times, min_periods=5)


KERNEL_CASES = {
    "short, no merge": ((37, 700), _bind_slope(5)),
    "short": ((37, 700), _bind_slope(30)),
    "short, few values": ((37, 41), _bind_slope(20, pad=True)),
    "short, beta": ((37, 700), _bind_beta(160, min_periods=20, pad=True)),
    "shared design": ((67, 4001), _bind_beta(60)),
    "truncated decay": ((37, 700), _bind_slope(gpureg.Decay(span=30, win=100), min_periods=50)),
    "long, beta": ((6, 30_001), _bind_beta(20_000, min_periods=20, pad=True)),
    "decay": ((37, 700), _bind_slope(gpureg.Decay(span=30))),
    "scan in chunks": ((3, 100_001), _bind_slope(gpureg.Expanding())),
    "scan that cannot merge": ((37, 70), _fit_cubic),
    "duration": ((37, 700), _bind_time_slope("20min")),
    "decay in time": ((37, 700), _bind_time_slope(gpureg.Decay(halflife="5min"))),
    "weights": ((37, 70), _bind_slope(gpureg.Weights([1, 2, 4]))),
    **{name: ((5, 70), _bind_slope(9, method=name)) for name in ("theil-sen", "lad", "lts")},
}
