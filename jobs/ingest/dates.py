"""The spellings of one date and of one time of day. All results are in seconds."""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

from airweft.jobs.ingest.vocabulary import key

DAY = 86_400
UNREADABLE = -(2**62)
NO_OFFSET = 2**30
ORDERS = ("dmy", "mdy", "ymd")

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
_MONTHS = """
    jan january ene enero januar janv janvier gen gennaio janeiro oca ocak
    feb february febrero februar fev fevr fevrier febbraio fevereiro sub subat
    mar march marzo marz mrz mars marco mart
    apr april abr abril avr avril aprile nis nisan
    may mayo mai mag maggio maio mayis
    jun june junio juni juin giu giugno junho haz haziran
    jul july julio juli juil juillet lug luglio julho tem temmuz
    aug august ago agosto aout agu agustos
    sep sept september septiembre septembre set settembre setembro eyl eylul
    oct october octubre okt oktober octobre ott ottobre out outubro eki ekim
    nov november noviembre novembre novembro kas kasim
    dec december dic diciembre dez dezember decembre dicembre dezembro ara aralik
"""
_MONTH_OF = {
    name: month
    for month, names in enumerate(_MONTHS.strip().splitlines(), 1)
    for name in names.split()
}
_DATE_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|de|of|[年月日]")
_CLOCK = re.compile(
    r"""(?P<hour>\d{1,2}) (?:[:.h]\s?(?P<minute>\d\d)? (?:[:.](?P<second>\d\d) (?:[.,]\d+)?)?)?
    \s*(?:(?P<half>[ap])\.?\s?m\.?|h|uhr)?
    \s*(?P<zone>z|utc|gmt|wet|west|bst|cet|cest|eet|eest|[ecmp][sd]t)?
    (?:\s*(?P<sign>[+-])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?)?""",
    re.VERBOSE,
)
# CST and BST are left out: each names several zones.
_ZONE_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3,
    "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
}  # fmt: skip


class Date(NamedTuple):
    """A date since 1970 under each of `ORDERS`. Some spellings carry a time of day too."""

    dmy: int = UNREADABLE
    mdy: int = UNREADABLE
    ymd: int = UNREADABLE
    clock: int = -1
    offset: int = NO_OFFSET


def _seconds(year: int, month: int, day: int) -> int:
    try:
        return (datetime.date(year, month, day).toordinal() - _EPOCH) * DAY
    except (ValueError, OverflowError):
        return UNREADABLE


def _year(text: str) -> int:
    return int(text) + (0 if len(text) != 2 else 2000 if int(text) < 70 else 1900)


def _certain(seconds: int, clock: int = -1, offset: int = NO_OFFSET) -> Date:
    return Date(seconds, seconds, seconds, clock, offset)


@lru_cache(maxsize=2**17)
def parse_date(text: str) -> Date:
    if len(text) > 40:
        return Date()
    if re.fullmatch(r"\d+(\.\d+)?(e[+-]?\d+)?", text, re.ASCII):
        return _numbered_date(text)
    tokens = [key(token) for token in re.findall(r"\d+|[^\W\d_]+", text)]
    tokens = [token for token in tokens if not _DATE_FILLER.fullmatch(token)]
    numbers = [token for token in tokens if token.isdecimal()]
    months = [_MONTH_OF[token] for token in tokens if token in _MONTH_OF]
    if len(tokens) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return Date()
    first, last = numbers[0], numbers[-1]
    if len(first) > 2:
        return _certain(_seconds(int(first), months[0] if months else int(numbers[1]), int(last)))
    if months:
        return _certain(_seconds(_year(last), months[0], int(first)))
    a, b, year = int(first), int(numbers[1]), _year(last)
    year_first = _seconds(_year(first), b, int(last)) if len(last) <= 2 else UNREADABLE
    return Date(_seconds(year, b, a), _seconds(year, a, b), year_first)


def _numbered_date(text: str) -> Date:
    """20240131, 2024013123, a spreadsheet's day number, or Unix time."""
    number = float(text)
    if not 10_000 <= number < 1e14:
        return Date()
    digits = str(int(number))
    if len(digits) in (8, 10, 12, 14) and digits[:2] in ("19", "20"):
        date = _seconds(int(digits[:4]), int(digits[4:6]), int(digits[6:8]))
        if len(digits) == 8:
            return _certain(date)
        clock, _ = parse_clock(":".join(re.findall("..", digits[8:])))
        return _certain(date, clock) if clock >= 0 else Date()
    if number < 80_000:
        days, clock = divmod(round((number - _SPREADSHEET_EPOCH) * DAY), DAY)
        return _certain(days * DAY, clock or -1)
    if len(digits) in (9, 10, 12, 13):
        days, clock = divmod(int(number / 1000 if len(digits) > 10 else number), DAY)
        return _certain(days * DAY, clock, 0)
    return Date()


@lru_cache(maxsize=2**17)
def parse_clock(text: str) -> tuple[int, int]:
    """Time since midnight (-1 if there is none) and offset from UTC, of a time of day or hour."""
    text = text.strip("' ").lower().replace("\u202f", " ")
    if not text:
        return -1, NO_OFFSET
    if re.fullmatch(r"0\.\d+(e-?\d+)?", text) and not re.fullmatch(r"0\.[0-5]\d", text):
        return round(float(text) * DAY), NO_OFFSET  # a spreadsheet's fraction of a day
    # A spreadsheet dates a bare time 31 December 1899, and 24:00 the day after.
    text = re.sub(r"^1900-01-01[ t]00", "24", text)
    text = re.sub(r"^1899-12-3\d[ t]|\.0$| - \d\d:\d\d$", "", text)
    if re.fullmatch(r"\d{3,4}|\d{6}", text):
        text = ":".join(re.findall("..", text.zfill(4)))
    match = _CLOCK.fullmatch(text)
    if not match:
        return UNREADABLE, NO_OFFSET
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p") if hour <= 12 else 99
    clock = hour * 3600 + minute * 60 + second
    offset = _ZONE_HOURS[match["zone"]] * 3600 if match["zone"] in _ZONE_HOURS else NO_OFFSET
    if match["sign"]:
        offset = int(match["hours"]) * 3600 + int(match["minutes"] or 0) * 60
        offset *= -1 if match["sign"] == "-" else 1
    unknown_zone = match["zone"] and offset == NO_OFFSET
    if clock > DAY + 59 or max(minute, second) > 59 or unknown_zone or 50_400 < abs(offset) < 2**30:
        return UNREADABLE, NO_OFFSET
    return clock, offset
