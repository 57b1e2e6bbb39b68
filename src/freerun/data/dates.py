"""The dates behind a record's time axis."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from freerun.errors import DataError

if TYPE_CHECKING:
    from pandas import DatetimeIndex

# Only with the year first, since 03/04/2026 is either of two days.
CALENDAR_SPAN = re.compile(r"\d{4}(?:-\d\d?){0,2}")
MOMENT = re.compile(r"\d{4}-\d\d?-\d\d?[ T]\d.*")
MONTHS = 12
FEWEST_SWAPPED = 6  # fewer dates may fall into order by chance


@dataclass(frozen=True, eq=False)
class Dates:
    """Each sample's date: in UTC if there is a `zone` to show it in, and otherwise as written."""

    stamps: np.ndarray
    zone: Any = None

    def __getitem__(self, rows: slice) -> "Dates":
        return Dates(self.stamps[rows].copy(), self.zone)

    def __str__(self) -> str:
        return " to ".join(self.texts(0, -1))

    def texts(self, one: int, other: int) -> tuple[str, str]:
        """The dates of two rows, with no time of day if both are at midnight."""
        pair = Dates(self.stamps[[one, other]], self.zone).index()
        first, second = map(str, pair.date if pair.is_normalized else pair)
        return first, second

    def look_swapped(self) -> bool:
        """Whether the dates rise once day and month change places wherever they can."""
        import pandas as pd

        local = self.index().tz_localize(None)
        day, month = local.day.to_numpy(), local.month.to_numpy()
        day, month = np.where(day <= MONTHS, (month, day), (day, month))
        days = pd.to_datetime(pd.DataFrame({"year": local.year, "month": month, "day": day}))
        mended = pd.DatetimeIndex(days) + (local - local.normalize())
        return len(local) >= FEWEST_SWAPPED and bool(mended.is_monotonic_increasing)

    def index(self) -> "DatetimeIndex":
        import pandas as pd

        index = pd.DatetimeIndex(self.stamps, copy=True)
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def edge(self, date: Any, *, is_end: bool) -> int:
        """The first row from `date`, or the first row after it. A day, month or year is whole."""
        import pandas as pd

        text = str(date).strip()
        whole = CALENDAR_SPAN.fullmatch(text) is not None
        try:
            if not (whole or MOMENT.fullmatch(text)):
                raise ValueError(text)
            moment = (pd.Period(text) + int(is_end)).start_time if whole else pd.Timestamp(text)
        except ValueError:
            raise DataError(
                f'{date!r} is not a date with the year first, such as "2024-01-31" or '
                '"2024-01-31 13:05"; give one, or a number on the record\'s time axis'
            ) from None
        inclusive = is_end and not whole
        if moment.tz is None and self.zone is not None:
            # Of an hour that the clocks repeat, the span takes both.
            moment = moment.tz_localize(self.zone, not inclusive, "shift_forward")
        index = pd.DatetimeIndex(self.stamps, tz=None if moment.tz is None else "UTC")
        return int((index <= moment if inclusive else index < moment).sum())


def zone_of(t: Any) -> Any:
    """The time zone of a pandas object, or of the first of several dates."""
    if hasattr(t, "columns"):
        t = t.iloc[:, 0]
    zone = getattr(getattr(t, "dtype", None), "tz", None)
    return zone or getattr(next(iter(t)), "tzinfo", None)
