"""`gpureg memory`: convert between the parameters of a decay, and print its effective memory."""

from argparse import Namespace
from math import log10

from gpureg._lib.formatting import TableRow, format_table
from gpureg._types.decay import DECAY_PARAMETERS, Decay
from gpureg.cli.terminal import format_flag

DESCRIPTIONS = {
    "lam": "the ratio of each weight to the next newer one",
    "alpha": "1 - lam",
    "halflife": "the age at which the weight is 1/2",
    "span": "2 / alpha - 1",
    "com": "1 / alpha - 1",
    "mean_memory": "the equal-weight window with the same variance of the mean",
    "trend_memory": "the equal-weight window with the same variance of the slope",
    "average_age": "the lag of the mean behind a linear trend",
    "mean_variance": "for independent noise of variance 1",
    "slope_variance": "for the same noise",
}


def parse_decay(options: Namespace) -> Decay:
    """Return the decay that `options` specify.

    The values are parsed here, not by argparse, so that an invalid one gives a one-line error.
    """
    texts = {
        name: text for name in DECAY_PARAMETERS if (text := getattr(options, name)) is not None
    }
    if len(texts) != 1:
        flags = ", ".join(map(format_flag, DECAY_PARAMETERS))
        raise ValueError(f"specify the decay with exactly one of {flags}")
    name, text = texts.popitem()
    try:
        value = float(text)
    except ValueError:
        if name == "halflife" and options.command != "memory":
            return Decay(halflife=text, win=options.win)
        raise ValueError(f"{format_flag(name)} {text!r} is not a number") from None
    try:
        win = None if options.win is None else int(options.win)
    except ValueError:
        raise ValueError(
            f"--win {options.win!r} is not an integer, but {format_flag(name)} {text} counts bars"
        ) from None
    if win is not None and win < 2:
        raise ValueError(f"--win {win} is too short for a slope; use 2 or more")
    return Decay(**{name: value}, win=win)


def run_command(options: Namespace) -> int:
    """Print the conversions. With `--win`, a second column describes the truncated decay."""
    decay = parse_decay(options)
    unbounded = Decay(lam=decay.lam)
    aliases = {
        "alpha": 1 - unbounded.lam,
        "span": unbounded.mean_memory,
        "com": unbounded.average_age,
    }
    rows = [TableRow(["", "uncut", f"cut at {decay.win}"])] if decay.win else []
    for name, description in DESCRIPTIONS.items():
        value = aliases[name] if name in aliases else getattr(unbounded, name)
        # A lam near 1 needs more digits to identify the same decay.
        digit_count = 6 + int(-log10(1 - value)) if name == "lam" else 6
        cells = [name, f"{value:.{digit_count}g}"]
        if decay.win:
            depends_on_win = name not in ("lam", "halflife", *aliases)
            cells.append(f"{getattr(decay, name):.6g}" if depends_on_win else "")
        rows.append(TableRow(cells, description))
    print("\n".join(format_table(rows)))
    return 0
