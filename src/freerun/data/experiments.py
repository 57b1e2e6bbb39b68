"""Several records of one system: what they must share, and what they settle together."""

from collections.abc import Sequence

from freerun.data.channels import listing
from freerun.data.hold import is_smooth
from freerun.data.record import Data
from freerun.errors import DataError


def as_records(data: Data | Sequence[Data]) -> tuple[Data, ...]:
    """One record or several as a tuple, with every record's channels in the first one's order."""
    records = tuple(data) if isinstance(data, list | tuple) else (data,)
    if not records:
        raise DataError("the list of records is empty; give at least one Data")
    matched: list[Data] = []
    for index, record in enumerate(records):
        if not isinstance(record, Data):
            raise DataError(
                f"expected a Data or a list of them, but got {type(record).__name__}; "
                "build one with freerun.Data(y, u, dt=...) or freerun.read(...)"
            )
        first = matched[0] if matched else record
        for kind in ("inputs", "outputs"):
            if set(getattr(record, kind)) != set(getattr(first, kind)):
                raise DataError(
                    f"record {index} has the {kind} {listing(getattr(record, kind))} but record 0 "
                    f"has {listing(getattr(first, kind))}; experiments need the same channels"
                )
        matched.append(record.select(inputs=first.inputs, outputs=first.outputs))
    shared_time_unit(matched)
    return tuple(matched)


def stated_holds(records: Sequence[Data]) -> tuple[tuple[bool, ...], list[int]]:
    """Which inputs are stated to be ramped, and which smooth ones are left to the data."""
    stated = [set(each) - {None} for each in zip(*(r.hold for r in records), strict=True)]
    undecided = [
        i
        for i, holds in enumerate(stated)
        if not holds and any(is_smooth(record.u[:, i]) for record in records)
    ]
    return tuple("foh" in holds for holds in stated), undecided


def shared_time_unit(records: Sequence[Data]) -> str | None:
    """The one unit that the records state. A record that states none is taken to share it."""
    units = sorted({record.time_unit for record in records if record.time_unit})
    if len(units) > 1:
        raise DataError(
            f"the records count time in different units ({listing(units)}); "
            "read them all with the same time_unit"
        )
    return units[0] if units else None
