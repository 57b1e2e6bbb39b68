"""What a name says about time: that it is a clock, a sample time or a rate, and in what unit."""

import re
from dataclasses import dataclass

from freerun.display.units import SECONDS, unit_symbol

TIME_WORDS = ("t", "time", "times", "timestamp", "date", "datetime", "elapsed", "tout")

# Loggers' names are matched with all but their letters removed, as people spell them every way.
_CLOCK = (
    "time|stamp|elapsed|clock|epoch|millis|micros|nanos|date|when|xvalue"
    "|zeit|stempel|temps|tiempo|tempo|tijd|tid|czas|время|时间|時間"
)
_QUALIFIER = (
    "rel(?:ative)?|abs(?:olute)?|since|from|in|of|start|boot|up|run|total|test|exp(?:eriment)?"
    "|sim(?:ulation)?|log(?:ger)?|sampl(?:e|ing)|scan|frame|record(?:ing)?|meas(?:urement)?|mess"
    "|acq(?:uisition)?|sys(?:tem)?|host|device|sensor|pc|plc|rtc|ros|gps|unix|posix|utc|local"
    "|wall|real|mono(?:tonic)?|vec(?:tor)?|axis|base|data|value|s"
)
LOGGERS_CLOCK = re.compile(f"(?:{_QUALIFIER})*(?:{_CLOCK})(?:{_CLOCK}|{_QUALIFIER})*|ts|tt|tvec")
SAMPLE_TIME = re.compile(
    r"ts|dt|t(?:samp(?:le|ling)?|interval)|time(?:step|interval|increment)|xincrement"
    r"|samp(?:le|ling)?(?:time|period|interval)"
)
SAMPLE_RATE = re.compile(r"fs|fsamp(?:le|ling)?|s(?:amp(?:le|ling)?)?(?:rate|freq(?:uency)?)")
# These name a sample time or a rate in some files, and something else in others.
PERHAPS_SAMPLING = re.compile(r"tstep|deltat|stepsize|interval|increment|sr")
TEMPERATURE = re.compile(r"T(?:out|_\w+|[sStT])?")
PERIOD_UNITS = {"hz": "s", "khz": "ms", "mhz": "µs"}
UNIT_WORDS = {"millis": "ms", "micros": "µs", "nanos": "ns", "usec": "µs", "nsec": "ns"}


@dataclass(frozen=True)
class Sampling:
    """A sample time, as a source states it."""

    step: float
    unit: str | None

    @property
    def seconds(self) -> float:
        return self.step * SECONDS[self.unit or "s"]


def words_in(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [""]


def field_of(name: str) -> str:
    """The name without the structs around it or an index: "t" for "runs.t[2]"."""
    return re.sub(r"^(?:\w+(?:\[\d+\])*\.)+(?=\w)|(?:\[\d+\])+$", "", name)


def stated_unit(name: str) -> str | None:
    """The unit in a name: "s" for "Time (s)", "µs" for "TimeUS", "d" for "day"."""
    return _time_unit(words_in(name)[-1]) or _time_unit(_parts(name)[-1])


def is_time(name: str) -> bool:
    """Whether the name says time and nothing else, such as "t", "Time (s)" or "day"."""
    words = words_in(re.sub(r"^(?:\w+\.)+(?=\w+$)", "", name))  # a struct's field
    has_unit = unit_symbol(words[-1]) in SECONDS
    if len(words) == 1:  # "day" and "seconds" are, but "h", "d" and "min" may be anything
        return words[0] in TIME_WORDS or (has_unit and len(words[0]) > 2 and words[0] != "min")
    rest = words[:-1] if has_unit else words
    return all(word in (*TIME_WORDS, "stamp", "in", "utc") for word in rest)


def is_loggers_clock(name: str) -> bool:
    """Whether it is a usual name for a clock, such as "Relative Time", "TimeUS" or "t_sim"."""
    field = field_of(name)
    if may_be_temperature(field):
        return False
    spelled_out = re.sub(r"^t(?![a-z\d])", "time", field)
    return is_time(field) or bool(LOGGERS_CLOCK.fullmatch(_stem(spelled_out)))


def mentions_time(name: str) -> bool:
    """As "Step Time" does, which is a clock in one file and a measurement in another."""
    return any(re.search(r"^time|time$|stamps?$|zeit$", part) for part in _parts(field_of(name)))


def may_be_temperature(name: str) -> bool:
    return bool(TEMPERATURE.fullmatch(field_of(name)))


def may_state_sampling(name: str) -> bool:
    stem = _stem(field_of(name))
    return any(form.fullmatch(stem) for form in (SAMPLE_TIME, SAMPLE_RATE, PERHAPS_SAMPLING))


def sampling_of(name: str, value: float) -> Sampling | None:
    """The sample time that this value under this name states, if any. MATLAB's -1 states none."""
    field = field_of(name)
    stem, last = _stem(field), _parts(field)[-1]
    if not 0 < value < float("inf"):
        return None
    if SAMPLE_TIME.fullmatch(stem):
        return Sampling(value, _time_unit(last) if stem != "".join(_parts(field)) else None)
    return Sampling(1 / value, PERIOD_UNITS.get(last)) if SAMPLE_RATE.fullmatch(stem) else None


def _parts(name: str) -> list[str]:
    """The words, also where only a capital parts them, or nothing does, as in TIMEUS."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])(?!(?<=k)Hz)", " ", name)
    return words_in(re.sub(r"(?i)(time|stamp)([mun]s|secs?)$", r"\1 \2", spaced))


def _stem(name: str) -> str:
    """The letters of a name, without a unit at its end. The s of T_s is no unit."""
    *rest, last = _parts(name)
    is_unit = len("".join(rest)) > 1 and (_time_unit(last) or last in PERIOD_UNITS)
    return "".join(rest if is_unit else [*rest, last])


def _time_unit(word: str) -> str | None:
    unit = UNIT_WORDS.get(word) or unit_symbol(word)
    return unit if unit in SECONDS else None
