"""When the policy lets a node be drained. Times are the journal's, in UTC."""

from collections.abc import Iterator

from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import SECOND, format_time
from deadreckon.schemas.concerns.consolidation import DrainReason
from deadreckon.schemas.disruption import WEEKDAYS, WeeklyWindow

_MINUTE = 60 * SECOND
_DAY = 24 * 60 * _MINUTE
_WEEKDAY_OF_EPOCH = WEEKDAYS.index("Thu")

_CLOSED = Reason("OutsideWindow", "the next window for {reason} nodes opens at {opens}")
_NO_WINDOW = Reason("NoWindow", "no window of the policy is for {reason} nodes", is_lasting=True)


def _time_of_day(text: str) -> int:
    hours, minutes = text.split(":")
    return (int(hours) * 60 + int(minutes)) * _MINUTE


def spans(window: WeeklyWindow, time: int) -> Iterator[tuple[int, int]]:
    """When it opens and closes. Of those that have not closed by `time`, up to a week ahead."""
    start, end = _time_of_day(window.start), _time_of_day(window.end)
    length = (end - start) % _DAY or _DAY
    for day in range(time // _DAY - 1, time // _DAY + 8):
        if WEEKDAYS[(day + _WEEKDAY_OF_EPOCH) % 7] in window.days and time < day * _DAY + start + length:
            yield day * _DAY + start, day * _DAY + start + length


def opens_at(state: State, reason: DrainReason) -> int | None:
    """Not after the present if a window is open, and None if none ever is."""
    windows, time = state.policy.consolidation.windows, state.cluster.time
    if not windows:
        return time
    return min(
        (opens for window in windows if reason in window.reasons for opens, _ in spans(window, time)), default=None
    )


def outside_window(state: State, reason: DrainReason) -> Reason | None:
    if (opens := opens_at(state, reason)) is None:
        return _NO_WINDOW.about(reason=reason)
    return _CLOSED.about(reason=reason, opens=format_time(opens)) if opens > state.cluster.time else None
