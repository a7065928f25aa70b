"""The date parser of tables, streams and plots. It never chooses between two readings of a text."""

import re
import reprlib
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import Any

import numpy as np

from gpureg._lib.sequences import convert_sequence
from gpureg._lib.typing import Array

MIN_YEAR, MAX_YEAR = 1700, 2200  # Digits outside this range are not read as a date.

# Format inference is slow, so it is skipped for text such as a ticker that does not match this.
_DATE_LIKE = re.compile(r"^\d{8}$|\d\D+\d|[A-Za-z]{3}\W+\d\d")
# The formats that pandas does not infer, by a pattern that their text matches.
_EXTRA_FORMATS = {
    r"\d\d?/\d\d?/\d\d": ("%m/%d/%y", "%d/%m/%y", "%y/%m/%d"),
    r"\d\d?-\d\d?-\d\d": ("%m-%d-%y", "%d-%m-%y", "%y-%m-%d"),
    r"\d\d?\.\d\d?\.\d\d": ("%m.%d.%y", "%d.%m.%y", "%y.%m.%d"),
    r"\d\d?\W[A-Za-z]{3}\W\d\d": ("%d-%b-%y", "%d %b %y"),
    r"[A-Za-z]{3,9}\W\d\d(\d\d)?": ("%b-%y", "%b-%Y", "%b %Y", "%B %Y"),
}


def to_timestamps(name: str, values: Array) -> Array:
    """Return `values` as datetime64 if they are dates, or else as numbers or timedelta64.

    Text must be ISO 8601 or digits. YYYYMMDD is a date, as text or as an integer. Zoned dates are
    converted to UTC. `name` is the argument that an error names.
    """
    values = np.ma.getdata(values)
    try:
        if values.dtype.kind in "OUST":
            values = convert_sequence(values.tolist())
            if values.ndim != 1:
                raise TypeError("each value has several fields")
        if values.dtype.kind in "US":
            values = _parse_iso_text(values.astype(str))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be dates, numbers or text such as '2024-01-31'; parse it first ({error})"
        ) from None
    dates = _parse_yyyymmdd(values) if values.dtype.kind in "iu" else None
    return values if dates is None else dates


def parse_datetime(name: str, value: object) -> datetime:
    """Return one date of the argument `name` as a datetime. Text must be ISO 8601."""
    if isinstance(value, np.datetime64):
        value = str(value.astype("M8[us]"))
    elif isinstance(value, date):
        value = value.isoformat()
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    raise ValueError(
        f"{name} has {reprlib.repr(value)}, which is not a date; write it as '2024-01-31'"
    )


def convert_to_utc(value: datetime, default_zone: tzinfo | None) -> np.datetime64:
    """Return `value` in UTC. If it has no time zone, it is taken to be in `default_zone`."""
    zoned = value.replace(tzinfo=value.tzinfo or default_zone)
    return np.datetime64(
        zoned.astimezone(UTC).replace(tzinfo=None) if zoned.tzinfo else zoned, "us"
    )


def parse_with_formats(texts: Sequence[str], formats: list[str]) -> list[Any]:
    """Return a pandas DatetimeIndex for each of `formats` that fits all `texts`.

    Text such as "01/02/2024" has several, which differ. This is for the labels of pandas and
    xarray, so pandas is imported already.
    """
    import pandas as pd

    parsed = (
        pd.to_datetime(texts, format=date_format, errors="coerce", utc="%z" in date_format)
        for date_format in formats
    )
    return [dates for dates in parsed if not dates.hasnans]


def list_formats(text: str) -> list[str]:
    """Return every `strptime` format that `text` may have. The list is empty if it is no date."""
    if not _DATE_LIKE.search(text):
        return []
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):  # pandas warns if `dayfirst` does not fit.
        formats = [guess_datetime_format(text, dayfirst) for dayfirst in (False, True)]
    for pattern, extra_formats in _EXTRA_FORMATS.items():
        formats += extra_formats if re.fullmatch(pattern, text) else ()
    # No convention puts the day between a four-digit year and the month.
    return [item for item in dict.fromkeys(formats) if item and not re.match(r"%Y\W?%d", item)]


def is_same_kind(first: Array | np.generic, second: Array | np.generic) -> bool:
    """Return whether two arrays or scalars are both dates, both durations or both numbers."""
    kinds = {first.dtype.kind, second.dtype.kind}
    return len(kinds) == 1 or kinds.isdisjoint("mM")


def is_iso_date(texts: Array) -> Array:
    """Return whether each text starts with a four-digit year, a hyphen and a two-digit month."""
    digits = np.strings.slice(texts, 4) + np.strings.slice(texts, 5, 7)
    has_digits = np.strings.isdigit(digits) & (np.strings.str_len(digits) == 6)
    return np.asarray(has_digits & (np.strings.slice(texts, 4, 5) == "-"))


def is_yyyymm(numbers: Array) -> bool:
    """Return whether every one of `numbers` is an integer such as 202401."""
    return numbers.dtype.kind in "iu" and _parse_yyyymmdd(numbers * np.int64(100) + 1) is not None


def format_timestamp(timestamp: np.generic) -> str:
    """Return one result of `to_timestamps` as text, for an error message."""
    if isinstance(timestamp, np.datetime64):
        return str(np.datetime_as_string(timestamp, unit="auto"))
    return str(timestamp)


def _parse_iso_text(texts: Array) -> Array:
    texts = np.strings.strip(texts)
    if np.strings.isdigit(texts).all():
        return _parse_digits(texts)
    if (texts == "").any():
        raise ValueError("some are blank")
    # NumPy would read "30-01-24" as a date in the year 30.
    if not (is_iso := is_iso_date(texts)).all():
        raise ValueError(f"{str(texts[is_iso.argmin()])!r} is not in ISO 8601 format")
    with warnings.catch_warnings(action="ignore"):  # NumPy warns that it converts zones to UTC.
        return texts.astype("M8")


def _parse_digits(texts: Array) -> Array:
    """Refuse six or eight digits that do not start with the year, as DDMMYYYY sorts by the day."""
    numbers, lengths = texts.astype(np.int64), np.strings.str_len(texts)
    for date_format, dates in ("YYYYMM", numbers * 100 + 1), ("YYYYMMDD", numbers):
        if (lengths == len(date_format)).all() and _parse_yyyymmdd(dates) is None:
            raise ValueError(f"text of {len(date_format)} digits must be {date_format}")
    return numbers


def _parse_yyyymmdd(numbers: Array) -> Array | None:
    """Return `numbers` as dates, or None unless every one is a valid YYYYMMDD."""
    if not numbers.size or not all(
        MIN_YEAR <= int(extreme()) // 10_000 <= MAX_YEAR for extreme in (numbers.min, numbers.max)
    ):
        return None
    numbers = numbers.astype(np.int64)
    years, months, days = numbers // 10_000, numbers // 100 % 100, numbers % 100
    month_starts = (12 * (years - 1970) + months - 1).astype("M8[M]")
    dates = month_starts + (days - 1).astype("m8[D]")
    is_valid = (months >= 1) & (months <= 12) & (dates.astype("M8[M]") == month_starts)
    return dates if is_valid.all() else None
