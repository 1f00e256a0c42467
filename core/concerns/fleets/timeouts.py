"""How long a room is waited for: as its fleet says, else as the policy does."""

from typing import NamedTuple

from deadreckon.schemas.concerns.fleets import RoomPolicy
from deadreckon.schemas.fleet_rows import RoomRow

# Generous, because a new pod would only start the same pull again. A slow pull stalls the fleet long before.
_PULL_SECONDS = 1800


class Timeouts(NamedTuple):
    startup_seconds: float
    pull_seconds: float
    silence_seconds: float
    hold_seconds: float


def timeouts_of(room: RoomRow, policy: RoomPolicy) -> Timeouts:
    own = (room.settings or {}).get("timeouts", {})
    return Timeouts(
        own.get("startupSeconds", policy.startup_seconds),
        own.get("pullSeconds", _PULL_SECONDS),
        own.get("silenceSeconds", policy.silence_seconds),
        own.get("holdSeconds", policy.hold_seconds),
    )
