"""The `disruption` of Karpenter's NodePool, as a pool's `disruption` and `budgets`."""

import re

from deadreckon.console.importing.fields import Fields, without_empty
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.disruption import WEEKDAYS

_UNITS = {"h": 3600, "m": 60, "s": 1}
_REASONS = {"Empty": "empty", "Underutilized": "underused", "Drifted": "drifted"}
_NAMED_SCHEDULES = {"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_CRON_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_DAY = 24 * 60


def seconds_of(duration: str) -> int | None:
    if duration == "Never":
        return None
    if not re.fullmatch("([0-9]{1,9}[hms])+", duration):
        raise ValueError(f"{quoted(duration)} is not a duration such as 1h30m, nor Never")
    return sum(int(amount) * _UNITS[unit] for amount, unit in re.findall("([0-9]+)([hms])", duration))


def disruption_of(given: Fields) -> Json:
    policy = given.take("consolidationPolicy", str, "WhenEmptyOrUnderutilized")
    if policy not in ("WhenEmpty", "WhenEmptyOrUnderutilized"):
        given.lost("consolidationPolicy", "underused nodes go, if that saves disruption.minSavingPercent")
    quiet = given.checked("consolidateAfter", seconds_of, "0s")
    consolidate = "never" if quiet is None else "empty" if policy == "WhenEmpty" else None
    return {
        "disruption": without_empty({"consolidate": consolidate, "quietSeconds": quiet}),
        "budgets": list(map(_budget, given.children("budgets"))),
    }


def _budget(given: Fields) -> Json:
    nodes = given.take("nodes", str, "10%")
    reasons = [_REASONS.get(each, each) for each in given.take("reasons", list[str], [])]
    schedule, seconds = given.take("schedule", str), given.checked("duration", seconds_of)
    windows = _windows(schedule, -(-seconds // 60)) if schedule and seconds else []
    if schedule and not windows:
        given.lost("schedule", "only a time of day on days of the week is, so this budget now applies at all times")
    return without_empty({"nodes": int(nodes) if nodes.isdecimal() else nodes, "reasons": reasons, "windows": windows})


def _windows(schedule: str, minutes: int) -> list[Json]:
    """One for each day that the period touches. Empty if it is no weekly schedule."""
    found = re.fullmatch(
        r"([0-5]?\d) +([01]?\d|2[0-3]) +[*?] +\* +(\S+)", _NAMED_SCHEDULES.get(schedule, schedule).strip()
    )
    if not found or not (days := _days(found[3].lower())):
        return []
    start = int(found[2]) * 60 + int(found[1])
    end = start + min(minutes, 7 * _DAY)
    return [
        {
            # Cron's week starts on Sunday.
            "days": [WEEKDAYS[each] for each in sorted((day + later - 1) % 7 for day in days)],
            "start": _time_of_day(max(start - later * _DAY, 0)),
            "end": _time_of_day(min(end - later * _DAY, _DAY)),
        }
        for later in range(-(-end // _DAY))
    ]


def _days(field: str) -> set[int]:
    for number, name in enumerate(_CRON_DAYS):
        field = field.replace(name, str(number))
    spans = [re.fullmatch("([0-6])(?:-([0-6]))?", each) for each in re.sub(r"^[*?]$", "0-6", field).split(",")]
    if not all(spans):
        return set()
    return {day for span in spans if span for day in range(int(span[1]), int(span[2] or span[1]) + 1)}


def _time_of_day(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"
