"""The supported date formats, and the SQL that parses each."""

import re
from datetime import datetime
from functools import cache

from gpureg.cli import sql

ISO_FORMAT = "%Y-%m-%d"
_NUMERIC = [
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %m %y",
    "%m %d %y",
    "%y %m %d",
    "%Y %m",
    "%m %Y",
]
_NAMED = ["%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d", "%b %Y"]
_DATE_FORMATS = [
    *(order.replace(" ", separator) for order in _NUMERIC for separator in "-/."),
    *(order.replace(" ", separator) for order in _NAMED for separator in " -/"),
    *("%b %d, %Y", "%d %b, %Y", "%d. %b %Y", "%d%b%Y", "%Y年%m月%d日"),
    *("%Y", "%Y%m", "%y%m%d", "%d%m%y", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
]
TIME_FORMATS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p"]
# Abbreviations with several meanings, such as CST and IST, are rejected.
_OFFSETS = {"Z": "+00", "UTC": "+00", "GMT": "+00", "EST": "-05", "EDT": "-04", "CET": "+01"}
_OFFSETS |= {"CEST": "+02", "HKT": "+08", "JST": "+09"}
_ZONED_PATTERN = rf"^(.*:\d\d(?:\.\d+)?(?: [AP]M)?) ?({'|'.join(_OFFSETS)}|[+-]\d\d(?::?\d\d)?)$"
# By a number's digit count: its format's name, and SQL for its microseconds of Unix time.
_EPOCHS_BY_DIGIT_COUNT = {
    5: ("spreadsheet serial numbers", "round(({} - 25569) * 864e5) * 1e3"),
    **dict.fromkeys((9, 10), ("Unix seconds", "{} * 1e6")),
    **dict.fromkeys((12, 13), ("Unix milliseconds", "{} * 1e3")),
    **dict.fromkeys((15, 16), ("Unix microseconds", "{}")),
    **dict.fromkeys((18, 19), ("Unix nanoseconds", "{} / 1e3")),
}
EPOCH_FORMATS = dict(_EPOCHS_BY_DIGIT_COUNT.values())


def _compute_shape(text: str) -> str:
    """Return the pattern that `text` shares with all dates of its format, such as `9/9/9999`."""
    day = re.sub("[A-Za-z]+", "a", re.sub(r",?[ T]\d\d?:\d\d.*", "", text.strip()))
    return re.sub(r"\d+", lambda digits: "9" * (len(digits[0]) if len(digits[0]) > 2 else 1), day)


@cache
def _compute_format_shape(date_format: str) -> str:
    return _compute_shape(datetime(2024, 11, 12).strftime(date_format))


def list_formats(text: str, date_format: str | None) -> list[str]:
    """Return the formats that `text` may be in. `date_format` replaces those of its own shape."""
    shape = _compute_shape(text)
    if date_format and shape == _compute_format_shape(date_format):
        return [date_format]
    number = re.fullmatch(r"(\d+)(\.\d+)?", text)
    is_compact = re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d(\d\d)?", text)
    if number and len(number[1]) in _EPOCHS_BY_DIGIT_COUNT and not is_compact:
        return [_EPOCHS_BY_DIGIT_COUNT[len(number[1])][0]]
    matches = (known for known in _DATE_FORMATS if _compute_format_shape(known) == shape)
    return [known for known in matches if known != "%Y%m" or text < "21"]  # 210104 is not in 2101.


def split_timezone(cell: str, example: str) -> tuple[str, str | None]:
    """Return SQL for the local time in `cell` and, if `example` has a zone, for its UTC offset."""
    if not re.match(_ZONED_PATTERN, example):
        return cell, None
    pattern = sql.quote_literal(_ZONED_PATTERN)
    local, zone = (f"regexp_extract({cell}, {pattern}, {group})" for group in (1, 2))
    return local, build_offset_sql(f"coalesce(MAP {_OFFSETS}[{zone}], {zone})")


def build_offset_sql(zone: str) -> str:
    """Return SQL for the microseconds by which a `zone` such as -05:00 is ahead of UTC."""
    return f"-epoch_us(try_strptime('1970 ' || {zone}, '%Y %z'))"


def build_date_sql(cell: str, date_format: str) -> str:
    """Return SQL for the Unix microseconds of `cell`, or NULL if it is not in `date_format`."""
    if conversion := EPOCH_FORMATS.get(date_format):
        return f"TRY_CAST({conversion.format(f'TRY_CAST({cell} AS DOUBLE)')} AS BIGINT)"
    if date_format == "%Y.%m":  # As a number, October 1871 is 1871.1.
        cell = rf"regexp_replace({cell}, '\.1$', '.10')"
    date_format = re.sub(" ?%[zZ]$", "", date_format)
    times = [separator + time for time in TIME_FORMATS for separator in (" ", "T", ", ")]
    times = [""] if re.search("%[HI]", date_format) else ["", *times]
    days = dict.fromkeys((date_format, date_format.replace("%b", "%B")))
    date = f"try_strptime({cell}, {sql.quote_list(day + time for day in days for time in times)})"
    if "%y" in date_format:  # A two-digit year is never in the future, where strptime puts 1962.
        date = f"{date} - to_years(if(year({date}) > {datetime.now().year}, 100, 0))"
    if date_format == ISO_FORMAT:  # The cast is faster, but it would drop a time zone.
        is_plain = rf"strlen({cell}) <= 10 OR regexp_full_match({cell}, '.{{10}}[T ][\d:.]+')"
        date = f"if({is_plain}, TRY_CAST({cell} AS TIMESTAMP), {date})"
    return f"epoch_us({date})"
