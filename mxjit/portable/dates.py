"""Dates and times in text, as days since 1970."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from mxjit.ir.types import Array
from mxjit.portable.numbers import numeral

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?)(?::|\.(?=\d\d\.))(?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)",
        r"(?P<year>[12]\d{3})[-/M](?P<month>0[1-9]|1[0-2])",
        r"(?P<month>0?[1-9]|1[0-2])/(?P<year>[12]\d{3})",
        r"(?P<year>[12]\d{3})[- ]?Q(?P<quarter>[1-4])",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ]?(?P<month>{_MONTH}),?[- ]?(?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>{_MONTH})[- ](?:(?P<day>\d\d?)(?:st|nd|rd|th)?,? )?(?P<year>\d{{4}})",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_DAY_OF_1970 = 719163
# The length in days of each cycle that a date may be placed in.
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}


def is_date(cell: str) -> bool:
    return _date_fields(cell) is not None


def are_dates(sample: Collection[str]) -> bool:
    """Whether a column with this sample holds dates."""
    counts = Counter(sample)
    if not counts or any(numeral(cell) and not is_date(cell) for cell in counts):
        return False
    dates = list(filter(is_date, counts))
    if all(map(numeral, dates)):  # 10.05.20 may also be a time of day, and 18.00.00 can be nothing else
        dates = [
            cell for cell in dates if any(np.isfinite(_parse_date(cell, order)) for order in ("dmy", "mdy", "ymd"))
        ]
    return sum(counts[cell] for cell in dates) >= 0.8 * len(sample)


def column_orders(sample: Iterable[str], pieces: Iterable[Iterable[str]]) -> set[str] | None:
    """The `possible_orders` of a column. All its pieces are read only if the sample leaves a choice."""
    orders = possible_orders(sample)
    for piece in pieces if orders and len(orders) > 1 else ():
        found = possible_orders(piece)
        orders = orders if found is None or orders is None else orders & found
    return orders


def fallback_order(of_columns: Iterable[set[str] | None], trained: str | None) -> str | None:
    """A column of dates like 01/02/2024 follows the file's other dates, or else the training file."""
    settled = {order for orders in of_columns if orders and len(orders) == 1 for order in orders}
    return settled.pop() if len(settled) == 1 and trained != "ymd" else trained


def chosen_order(orders: set[str] | None, fallback: str | None) -> str | None:
    """None where the cells fit no order, or both and there is no fallback. Cells never show `ymd`, so it holds."""
    if orders is None or fallback == "ymd" or len(orders) == 2:
        return fallback
    return next(iter(orders), None)


def possible_orders(cells: Iterable[str]) -> set[str] | None:
    """Which of `dmy` and `mdy` fit every cell like 01/02/2024; None if no cell's date depends on it."""
    orders = None
    for fields in map(_date_fields, cells):
        if fields and fields.get("a") and int(fields["a"]) != int(fields["b"]):
            orders = {"dmy", "mdy"} if orders is None else orders
            # Nobody writes the month first with full stops.
            if int(fields["a"]) > 12 or fields["mark"] == ".":
                orders.discard("mdy")
            if int(fields["b"]) > 12:
                orders.discard("dmy")
    return orders


def parse_dates(cells: Sequence[str], order: str | None) -> Array:
    """NaN where a cell is no date. Times with a zone are taken to UTC."""
    days = np.full(len(cells), np.nan)
    if any(_ISO.fullmatch(cell) for cell in cells[:10]):  # pandas is many times faster, but knows fewer forms
        import pandas as pd

        stamps = pd.to_datetime(pd.Series(cells, dtype=object), format="ISO8601", errors="coerce", utc=True)
        days = days_of(stamps.dt.tz_localize(None).to_numpy())
        days[np.fromiter(map(len, cells), int, len(cells)) < 10] = np.nan  # pandas takes 2020 and `now` for dates
    for index in np.flatnonzero(np.isnan(days)).tolist():
        days[index] = _parse_date(cells[index], order)
    return days


def days_of(stamps: Array) -> Array:
    return np.array((stamps.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def date_text(days: float) -> str:
    return str(np.datetime64(round(days * 86400), "s")).replace("T", " ").removesuffix(" 00:00:00")


def calendar_entries(days: Array, origin: float | None, cycles: Iterable[str]) -> list[Array]:
    """The days since `origin`, if there is one, and the sine and cosine of the place in each cycle."""
    angles = [2 * np.pi * (days / PERIODS[cycle] % 1) for cycle in cycles]
    waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    return waves if origin is None else [days - origin, *waves]


def _date_fields(cell: str) -> dict[str, str] | None:
    return next((match.groupdict() for form in _DATE_FORMS if (match := form.fullmatch(cell))), None)


def _parse_date(cell: str, order: str | None) -> float:
    fields = _date_fields(cell)
    if fields is None:
        return np.nan
    year, month, day = fields["year"], fields.get("month"), fields.get("day") or "1"
    if fields.get("a"):
        a, b = fields["a"], fields["b"]
        year, month, day = (a, b, year) if order == "ymd" else (year, a, b) if order == "mdy" else (year, b, a)
    month = month or str(3 * int(fields["quarter"]) - 2)
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
        whole_days = datetime.date(century + int(year), month_number, int(day)).toordinal() - _DAY_OF_1970
    except ValueError:
        return np.nan
    return (whole_days * 86400 + _seconds(fields)) / 86400


def _seconds(fields: dict[str, str]) -> float:
    hour, minute = int(fields["hour"] or 0), int(fields["minute"] or 0)
    if hour > 24 or minute > 59:
        return np.nan
    if fields["half"]:
        hour = hour % 12 + 12 * (fields["half"].lower() == "pm")
    if zone := fields["zone"]:
        hour, minute = hour - int(zone[:3]), minute - int(zone[0] + (zone[3:].lstrip(":") or "0"))
    return 3600 * hour + 60 * minute + float((fields["second"] or "0").replace(",", "."))
