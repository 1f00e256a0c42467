"""How long a room has served, and so how far it speaks for its version.

new        for less than its fleet's `minReadySeconds`, or not at all
available  for that long, so an old room may be deleted for it
proven     for a minute too, so a crash from now on is not held against its version
"""

from deadreckon.core.kernel.state import span
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import RoomMaturity, RoomRow

_PROVING_SECONDS = 60


def proving_seconds(declared: Json) -> int:
    return int(max(declared.get("minReadySeconds", 0), _PROVING_SECONDS))


def maturity_of(room: RoomRow, declared: Json, now: int) -> tuple[RoomMaturity, int | None]:
    """And when that changes, if it serves on."""
    if room.maturity == "proven":
        return "proven", None
    if room.serving_since_at is None:
        return "new", None
    available_at = room.serving_since_at + span(declared.get("minReadySeconds", 0))
    # A room that we did not make may have served for days.
    proven_at = room.serving_since_at + span(proving_seconds(declared)) if room.revision else available_at
    if now < available_at:
        return "new", available_at
    return ("available", proven_at) if now < proven_at else ("proven", None)
