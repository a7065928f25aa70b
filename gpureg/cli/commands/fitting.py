"""The steps that `slope`, `regress` and `ols` share."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from gpureg._lib.typing import Array
from gpureg.cli.dataset import Dataset, resolve_inputs
from gpureg.cli.output.files import validate_output_paths
from gpureg.cli.terminal import format_flag

# A statistic's values or, if it has one per regressor, its values by the regressor's name.
type Statistic = Array | Mapping[str, Array]

_KEYWORDS = "win|halflife|min_periods|min_r2|method|keep|level|cov|lags|absorb|clusters|engine"


def load_dataset(options: Namespace, is_timed: bool = False) -> Dataset:
    """Read the data that `options` name, for a window in time if `is_timed`.

    An invalid output path is rejected first.
    """
    inputs = resolve_inputs(options)
    validate_output_paths(options, inputs.list_paths())
    return Dataset(options, inputs, is_timed)


def flatten_statistics(stats: Mapping[str, Statistic]) -> dict[str, Array]:
    """Return `stats` as columns. With several regressors, names are such as `slope_SMB`."""
    columns: dict[str, Array] = {}
    for name, statistic in stats.items():
        by_regressor = statistic if isinstance(statistic, Mapping) else {"": statistic}
        for regressor, values in by_regressor.items():
            columns[name if len(by_regressor) == 1 else f"{name}_{regressor}"] = values
    return columns


@contextmanager
def translate_errors() -> Iterator[None]:
    """Rewrite the library's errors so that they name command-line options, not keywords."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error).replace("fit_intercept=False", "--no-intercept")
        bare_keyword = rf"\b({_KEYWORDS})=(?![^\s,;])"
        message = re.sub(bare_keyword, lambda match: format_flag(match[1]), message)
        message = re.sub(rf"\b({_KEYWORDS})=", lambda match: f"{format_flag(match[1])} ", message)
        subject = rf"^(stats|weights|{_KEYWORDS})\b"
        raise ValueError(re.sub(subject, lambda match: format_flag(match[1]), message)) from error
