"""LabVIEW measurement files, whose time is a column or is stated in each segment's header."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from freerun.arrays import Array
from freerun.data.delimited import decoded
from freerun.data.table import Table, named
from freerun.errors import DataError

TIME = "X_Value"


def read_labview(path: Path) -> list[Table]:
    """The segments, one after another."""
    import lvm_read

    text = str(decoded(path.read_bytes(), path))
    if re.search(r"^Separator\tTab", text, re.MULTILINE):
        # Early writers do not state their decimal mark, and with tabs a comma is nothing else.
        text = re.sub(r"(?m)^Decimal_Separator.*\n", "", text).replace(",", ".")
    content = lvm_read.read_str(text)
    segments = [content[k] for k in range(content["Segments"]) if len(content[k]["data"])]
    names = segments[0]["Channel names"]
    if any(segment["Channel names"] != names for segment in segments):
        raise DataError(f"the segments of {path.name} have different channels; save them apart")
    frame = pd.concat([pd.DataFrame(segment["data"]) for segment in segments], ignore_index=True)
    table = named(path.name, frame, names)
    clocks = table.frame.loc[:, table.frame.columns == TIME].dropna(axis=1, how="all").to_numpy()
    steps = {step for each in segments for step in each.get("Delta_X", ()) if step > 0}
    if (clocks != clocks[:, :1]).any() if clocks.size else len(steps) > 1:
        raise DataError(f"the channels of {path.name} have different clocks; save them apart")
    table = replace(table, frame=table.frame.drop(columns=[TIME, "Comment"], errors="ignore"))
    if clocks.size:
        return [table.with_clock(clocks[:, 0], "s")]
    return [table.with_clock(_stamps(segments, steps.pop()), "s") if steps else table]


def _stamps(segments: list[dict[str, Any]], step: float) -> Array:
    """A segment follows on from the last, unless its header says that it began later."""
    starts = np.array([segment.get("X0", [0.0])[0] for segment in segments])
    if len(segments) > 1 and np.ptp(starts) == 0 and "Time" in segments[0]:
        began = pd.to_datetime([f"{s['Date'][0]} {s['Time'][0]}" for s in segments], format="mixed")
        starts = starts + (began - began[0]).total_seconds().to_numpy()
    parts: list[Array] = []
    for start, segment in zip(starts, segments, strict=True):
        if parts and start < parts[-1][-1] + 2 * step:
            start = parts[-1][-1] + step
        parts.append(start + step * np.arange(len(segment["data"])))
    return np.concatenate(parts)
