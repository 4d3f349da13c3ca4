"""Numbers, dates and durations, as programs and spreadsheets write them in a trace.

Each function raises `Rejected` for text that it cannot read, or that could mean two things.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

from billet.errors import Rejected, invalid, quoted
from billet.quantities import parse_duration
from billet_scheduling.model.time import SECOND, to_microseconds

UNITS_US = {"ms": 1000, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": 86400 * SECOND}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"[-+]?(?=[{decimal}]?\d)(\d{{0,30}}|[1-9]\d{{0,2}}([{thousands}]\d{{3}}){{1,9}})"
        rf"([{decimal}]\d{{0,30}})?([eE][-+]?\d{{1,2}})?",
        re.ASCII,
    )


_GROUP_SPACE = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
"""By the decimal mark."""
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
_ORDERED_DAYS = {
    "dmy": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d.%m.%Y", "%d.%m.%y"),
    "mdy": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"),
}
_UNAMBIGUOUS_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f", "")
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(
    ("false", "no", "n", "0", ""), False
)


class NotADuration(Rejected):
    """The text has none of the forms of a duration."""


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way."""
    for text in texts:
        if "." in text or "," in text:
            plain = _GROUP_SPACE.sub("", text)
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(plain)]
            if len(marks) == 1:
                return marks[0]
    return None


def number(text: str, mark: str | None) -> Decimal | None:
    """None if it is no number. With no decimal mark, `1,234` and `1.234` are refused."""
    plain = _GROUP_SPACE.sub("", text)
    if mark is None and _EITHER_WAY.fullmatch(plain):
        raise invalid(
            f"{quoted(text)} may be about {plain[:-4]} or in the thousands; "
            "say which mark is the decimal one, with `--decimal .` or `--decimal ,`"
        )
    mark, other = (",", ".") if mark == "," else (".", ",")
    if _NUMBERS[mark].fullmatch(plain):
        return Decimal(plain.replace(other, "").replace(mark, "."))
    if _NUMBERS[other].fullmatch(plain):
        raise invalid(f"{quoted(text)} does not have the decimal mark `{mark}`; use it throughout")
    return None


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise invalid(f"{quoted(text)} is neither yes nor no; write true or false")
    return _BOOLEANS[text.lower()]


def duration_us(text: str, mark: str | None, unit: str | None) -> int:
    """A number of `unit`, or else of seconds; `1h30m`; `1:30:00`; or Slurm's `2-01:30:00`."""
    if (count := number(text, mark)) is not None:
        if count < 0:
            raise invalid(f"{quoted(text)} is negative; mend or remove this job")
        return round(count * UNITS_US[unit or "s"])
    if not (clock := _CLOCK.fullmatch(text)):
        try:
            return parse_duration(text.replace(" ", ""))
        except Rejected as error:
            raise NotADuration(error.reason, error.message) from None
    days, hours, minutes, seconds = clock.groups()
    if seconds is None and days is None:
        if unit not in ("h", "m"):
            raise invalid(
                f"{quoted(text)} may be hours and minutes, or minutes and seconds; "
                "say which with `--unit h` or `--unit m`, unless the column's name has a unit"
            )
        if unit == "m":
            hours, minutes, seconds = "0", hours, minutes
    return parse_duration(f"{days or 0}d{hours}h{minutes}m{(seconds or '0').replace(',', '.')}s")


def is_date(text: str) -> bool:
    return any(_is_read(partial(_date_us, _forms(order)), text) for order in ("dmy", "mdy"))


def date_reader(texts: Sequence[str], order: str | None) -> Callable[[str], int]:
    """Reads the dates of one column. One with no time zone is taken to be in UTC.

    `order` is `dmy` or `mdy`. Without it, some date of the column must show which comes first.
    """
    day_first, month_first = (partial(_date_us, _forms(one)) for one in ("dmy", "mdy"))
    if order:
        return day_first if order == "dmy" else month_first
    one_for_each_day = {text.partition(" ")[0]: text for text in texts}
    for text in one_for_each_day.values():
        readers = [read for read in (day_first, month_first) if _is_read(read, text)]
        if len(readers) == 1:
            return readers[0]

    def either(text: str) -> int:
        if (time_us := day_first(text)) != month_first(text):
            raise invalid(
                f"{quoted(text)} may have the day or the month first; "
                "say which with `--dates dmy` or `--dates mdy`"
            )
        return time_us

    return either


def _forms(order: str) -> list[str]:
    return [day + time for day in (*_ORDERED_DAYS[order], *_UNAMBIGUOUS_DAYS) for time in _TIMES]


def _date_us(forms: list[str], text: str) -> int:
    """The form that fits is moved to the front, since the next date most likely has it too."""
    with suppress(ValueError):
        if not text.isdigit():  # `20260301` is a date to `fromisoformat`.
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
            return to_microseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    plain = " ".join(text.replace(",", " ").split())
    for at, form in enumerate(forms):
        with suppress(ValueError):
            moment = datetime.strptime(plain, form).replace(tzinfo=UTC)
            forms.insert(0, forms.pop(at))
            return to_microseconds(moment)
    raise invalid(f"{quoted(text)} is not a date like the others; write 2026-03-01 09:30:00")


def _is_read(read: Callable[[str], int], text: str) -> bool:
    try:
        read(text)
    except Rejected:
        return False
    return True
