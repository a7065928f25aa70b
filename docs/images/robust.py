"""Draw robust.png, and print the table of errors in robust.md."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter, MonthLocator
from matplotlib.figure import Figure

import gpureg

WINDOW_LENGTH, TRIAL_COUNT = 20, 10_000
PRICES_PATH = Path(gpureg.__file__).parent / "cli/data/sample_prices.csv"
METHOD_COLORS = {"ols": "#d95f02", "theil-sen": "#0b6fb8", "lad": "#1a9850", "lts": "#7570b3"}


def draw_figure() -> None:
    """Plot IBM's price with one close 20% too low, and each method's slope with and without it."""
    clean = pd.read_csv(PRICES_PATH, index_col=0, parse_dates=True)["IBM"][
        "2010-07-15":"2010-12-15"
    ]
    days, outlier_index = clean.index, clean.index.get_loc("2010-10-01")
    contaminated = clean.to_numpy().copy()
    contaminated[outlier_index] *= 0.8

    figure = Figure((8, 7.5), layout="constrained")
    price_axes, *slope_axes = figure.subplots(5, sharex=True)
    price_axes.plot(days, contaminated, color="#222222")
    price_axes.annotate("  bad tick", (days[outlier_index], contaminated[outlier_index]))
    price_axes.set_title("IBM in 2010, with one close made 20% too low", loc="left")
    price_axes.set(ylabel="$", xlim=(days[WINDOW_LENGTH - 1], days[-1]))
    for axes, (method, color) in zip(slope_axes, METHOD_COLORS.items(), strict=True):
        clean_slope, contaminated_slope = gpureg.slope(
            [clean.to_numpy(), contaminated], WINDOW_LENGTH, method=method, pad=True
        )
        axes.axvspan(days[outlier_index], days[outlier_index + WINDOW_LENGTH - 1], color="#f0f0f0")
        axes.axhline(0, color="#999999", linewidth=0.6)
        axes.plot(days, contaminated_slope, color=color, linewidth=2, label="with the bad tick")
        axes.plot(days, clean_slope, "--", color="#222222", linewidth=1, label="without it")
        axes.set_title(f'Slope over {WINDOW_LENGTH} days, method="{method}"', loc="left")
        axes.set_ylabel("$ a day")
        axes.sharey(slope_axes[0])
    slope_axes[0].legend(loc="lower right", ncols=2, frameon=False)
    price_axes.xaxis.set(major_locator=MonthLocator(), major_formatter=DateFormatter("%b"))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)


def print_error_table() -> None:
    """Print each method's error, relative to that of least squares on data without outliers.

    The true slope is 0, and an outlier is offset by 50 standard deviations.
    """
    rng = np.random.default_rng(0)
    noise, x = rng.normal(size=(2, TRIAL_COUNT, WINDOW_LENGTH))
    ranks, time = (
        rng.permuted(np.tile(np.arange(WINDOW_LENGTH), (TRIAL_COUNT, 1)), axis=1),
        np.arange(WINDOW_LENGTH),
    )
    cases = {
        "None": (noise, None, None),
        "One, anywhere": (noise + 50 * (ranks < 1), None, None),
        "Four, anywhere": (noise + 50 * (ranks < 4), None, None),
        "The last five": (noise + 50 * (time >= WINDOW_LENGTH - 5), None, None),
        "The last six": (noise + 50 * (time >= WINDOW_LENGTH - 6), None, None),
        "One in both `y` and `x`": (noise + 50 * (ranks < 1), x + 50 * (ranks < 1), x),
    }
    for name, (y, contaminated_x, clean_x) in cases.items():
        ols_error = np.linalg.norm(gpureg.slope(noise, WINDOW_LENGTH, x=clean_x))
        errors = (
            np.linalg.norm(gpureg.slope(y, WINDOW_LENGTH, x=contaminated_x, method=m))
            for m in METHOD_COLORS
        )
        print(f"| {name} |", *(f"{error / ols_error:.1f} |" for error in errors))


if __name__ == "__main__":
    draw_figure()
    print_error_table()
