"""Define the subcommands and their options."""

import codecs
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import gpureg
from gpureg._engines import ENGINE_NAMES
from gpureg._ols.specification import Covariance
from gpureg._types.arguments import Method
from gpureg._types.decay import DECAY_PARAMETERS
from gpureg.cli.commands import info, memory
from gpureg.cli.terminal import format_flag


def _run_fitting_command(options: Namespace) -> int:
    """Run `slope`, `regress` or `ols`, whose modules can be imported only with the cli extra."""
    for module, extra in ("duckdb", "cli"), ("tqdm", "cli"), ("matplotlib", "plot"):
        if (extra == "cli" or options.plot) and not find_spec(module):
            raise ValueError(f"this needs the {extra} extra; run: pip install 'gpureg[{extra}]'")
    is_by_date = options.command == "ols" and options.by == "date"
    options.x_holds = options.x_holds or ("values" if is_by_date and options.x else "prices")
    if options.command == "ols":
        from gpureg.cli.commands.ols import run_command
    else:
        from gpureg.cli.commands.moving import run_command
    try:
        run_command(options)
    except ModuleNotFoundError as error:  # Only some file formats need these modules.
        if str(error.name).partition(".")[0] not in ("pyarrow", "python_calamine"):
            raise
        raise ValueError(f"{error}; run: pip install 'gpureg[cli]'") from error
    return 0


def _parse_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _parse_window_length(text: str) -> int | str:
    """Return a number of bars, or else the text of a duration, which the library validates."""
    try:
        return int(text)
    except ValueError:
        return text


def _parse_weights(text: str) -> list[float] | str:
    """Return a weight for each bar of a window, or else the name of a column."""
    try:
        return [float(item) for item in _parse_list(text)]
    except ValueError:
        if "," not in text:
            return text
        raise ArgumentTypeError(f"{text!r} is not a list of numbers such as 1,2,4") from None


def _parse_date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date such as 2024-01-31") from None


def _parse_condition(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"{text!r} is not of the form COLUMN=VALUE")
    return name.strip(), value.strip()


def _parse_encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is unknown; try gbk, cp1252 or utf-16") from None
    return codecs.lookup(text).name


# The keywords of `add_argument` for each field of `ReadOptions`.
_READ_OPTIONS: dict[str, dict[str, Any]] = {
    **{
        role: {"metavar": "COLUMN", "help": f"the {role} column (default: by its common names)"}
        for role in ("date", "ticker", "price")
    },
    "wide": {"action": "store_true", "help": "every column but the date is a stock"},
    "columns": {"type": _parse_list, "metavar": "A,B", "help": "the names, if there is no header"},
    "ignore": {"action": "append", "metavar": "COLUMN", "help": "do not read this column"},
    "where": {
        "type": _parse_condition,
        "action": "append",
        "metavar": "COLUMN=VALUE",
        "help": "read only these rows",
    },
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook that has several"},
    "date-format": {"metavar": "FORMAT", "help": "as for strptime, such as %%d/%%m/%%Y"},
    "decimal": {"choices": (".", ","), "metavar": "CHAR", "help": "the decimal separator: . or ,"},
    "encoding": {
        "type": _parse_encoding,
        "metavar": "NAME",
        "help": "such as gbk (default: UTF-8)",
    },
    "missing": {"action": "append", "metavar": "TEXT", "help": "another code for a missing value"},
    "repeats": {"choices": ("first", "last", "all"), "help": "the rows of one date to keep"},
    "first-table": {"action": "store_true", "help": "stop at the first row that has no date"},
}


def _add_file_options(parser: ArgumentParser) -> None:
    help_text = "CSV, Parquet, Feather or .xlsx files, directories or patterns (default: a sample)"
    parser.add_argument("files", nargs="*", metavar="FILE", help=help_text)
    description = "With the prefix --x-, as in --x-price, each applies to a benchmark's file."
    add = parser.add_argument_group("input", description).add_argument
    for name, keywords in _READ_OPTIONS.items():
        add(f"--{name}", **keywords)
        add(f"--x-{name}", **{**keywords, "help": SUPPRESS})
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, metavar="FILE", help="write all results to a .csv or .parquet file")
    add("--plot", type=Path, metavar="FILE", help="draw the first stocks to a .png, .svg or .pdf")


def _add_model_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    add, add_exclusive = group.add_argument, group.add_mutually_exclusive_group().add_argument
    help_text = "regress on this ticker, column, FILE or FILE:NAME,NAME (default: time); repeatable"
    add("--x", action="append", default=[], metavar="BENCHMARK", help=help_text)
    units = ("prices", "returns", "percent")
    help_text = (
        "the unit of --x; --returns and --log transform only prices "
        "(default: prices; with --by date, values)"
    )
    add("--x-holds", choices=(*units, "values"), help=help_text)
    help_text = "subtract this series from the returns; it is named as for --x"
    add("--risk-free", metavar="SERIES", help=help_text)
    help_text = "the unit of --risk-free (default: as --x-holds, if that is returns or percent)"
    add("--risk-free-holds", choices=units, help=help_text)
    add_exclusive("--returns", action="store_true", help="fit the returns of the prices")
    add_exclusive("--log-returns", action="store_true", help="fit their log returns")
    add_exclusive("--log", action="store_true", help="fit their logarithms")
    add("--no-intercept", action="store_true", help="fit through the origin")
    add("--only", type=_parse_list, action="extend", metavar="A,B", help="fit only these tickers")
    add("--start", type=_parse_date, metavar="DATE", help="exclude earlier dates")
    add("--end", type=_parse_date, metavar="DATE", help="exclude later dates")
    add("--own-dates", action="store_true", help="count each stock's own rows as consecutive")
    add("--engine", choices=ENGINE_NAMES, help="(default: cpu)")


def _add_window_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("window", "With a decay, --win truncates it.")
    add, add_exclusive = group.add_argument, group.add_mutually_exclusive_group().add_argument
    help_text = "the window, as a number of bars or a duration such as 30min or 3mo (default: 20)"
    add("--win", type=_parse_window_length, metavar="LENGTH", help=help_text)
    add_exclusive("--expanding", action="store_true", help="use all bars up to each date")
    for name in DECAY_PARAMETERS:
        help_text = f"decay: {memory.DESCRIPTIONS[name]}"
        help_text += ", in bars or as a duration" * (name == "halflife")
        add_exclusive(format_flag(name), metavar="X", help=help_text)
    help_text = "a column with each row's weight, or a weight for each bar, oldest first"
    add("--weights", type=_parse_weights, metavar="COLUMN|1,2,4", help=help_text)
    help_text = "minimum prices per window (default: all bars; for a duration, enough for a fit)"
    add("--min-periods", type=int, metavar="N", help=help_text)
    methods = get_args(get_args(Method.__value__)[0])
    add("--method", choices=methods, default="ols", help="all but ols are robust to outliers")
    add("--keep", type=float, metavar="FRACTION", help="of a window, for lts (default: 0.75)")


def _add_statistic_options(parser: ArgumentParser, default: str) -> None:
    add = parser.add_argument
    add("--stats", type=_parse_list, action="extend", metavar="A,B", help=f"(default: {default})")
    add("--level", type=float, default=0.95, help="of ci_low and ci_high (default: 0.95)")


def parse_arguments(arguments: Sequence[str] | None) -> Namespace:
    """Return the options in `arguments`, with the subcommand's function as `run_command`."""
    parser = ArgumentParser(prog="gpureg", description=gpureg.__doc__)
    parser.add_argument("--version", action="version", version=f"gpureg {gpureg.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def add_fitting_command(name: str, summary: str) -> ArgumentParser:
        usage = "%(prog)s [FILE ...] [options]"
        command = commands.add_parser(name, help=summary, description=summary, usage=usage)
        command.set_defaults(run_command=_run_fitting_command)
        _add_model_options(command)
        if name != "ols":
            _add_window_options(command)
        _add_file_options(command)
        return command

    add = add_fitting_command("slope", "rank stocks by their latest trend").add_argument
    add("--min-r2", type=float, metavar="R2", help="give no slope where R-squared is lower")

    command = add_fitting_command("regress", "fit each window of each stock")
    _add_statistic_options(command, "slope,intercept,r2")

    command = add_fitting_command(
        "ols", "fit each stock over all dates, or each date over all stocks"
    )
    _add_statistic_options(command, "slope,intercept,stderr,tstat,pvalue,r2,nobs,intercept_tstat")
    add, covariances = command.add_argument, get_args(Covariance.__value__)
    add("--cov", choices=covariances, default="classic", help="the type of standard errors")
    add("--lags", type=int, metavar="N", help="for HAC (default: by the number of dates)")
    add("--clusters", metavar="COLUMN", help="each row's cluster, for --cov cluster")
    add("--weights", metavar="COLUMN", help="each row's inverse variance")
    help_text = "add a fixed effect for each category in this column; repeatable"
    add("--absorb", action="append", default=[], metavar="COLUMN", help=help_text)
    help_text = "date fits each date's cross-section on the columns --x (default: ticker)"
    add("--by", choices=("ticker", "date"), default="ticker", help=help_text)

    command = commands.add_parser("memory", help="convert between the parameters of a decay")
    command.set_defaults(run_command=memory.run_command)
    for name in DECAY_PARAMETERS:
        command.add_argument(format_flag(name), metavar="X", help=memory.DESCRIPTIONS[name])
    command.add_argument("--win", metavar="N", help="truncate it at N positions (default: never)")

    command = commands.add_parser("info", help="check which engines run on this machine")
    command.set_defaults(run_command=info.run_command)
    return parser.parse_args(arguments)
