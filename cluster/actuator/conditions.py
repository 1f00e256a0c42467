"""The conditions of our own objects, for `kubectl wait`."""

from collections.abc import Iterable

from deadreckon.cluster.actuator.notices import timestamp
from deadreckon.cluster.messages import printable
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_commands import FleetStatus


def fleet_conditions(status: FleetStatus, before: list[Json], time: int) -> list[Json]:
    state, message = status.state, printable(status.message)
    availability = "RoomsReady" if status.ready else "NoReadyRoom"
    verdicts = (
        ("Available", status.ready > 0, availability, f"{status.ready} room(s) can be allocated."),
        ("Progressing", state in ("Scaling", "RollingOut", "Deleting"), state, message),
        ("Ready", state == "Steady", state, message),
        ("Stalled", state == "Stalled", state, message),
    )
    return conditions(verdicts, status.generation or 0, before, time)


def conditions(
    verdicts: Iterable[tuple[str, bool, str, str]], generation: int, before: list[Json], time: int
) -> list[Json]:
    """Each names the generation in force. kubectl waits on while that is behind the object's, as after an edit."""
    since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in before}
    return [
        {
            "type": name,
            "status": str(holds),
            "reason": reason,
            "message": text,
            "observedGeneration": generation,
            "lastTransitionTime": since.get((name, str(holds))) or timestamp(time),
        }
        for name, holds, reason, text in verdicts
    ]
