"""What Maestro's calls add to a room's events."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from deadreckon.schemas.base import Json
from deadreckon.schemas.limits import Limit, size_of
from deadreckon.schemas.room_contents import Amount, ClosedSchema

# As JSON.
METADATA_BYTES = Limit(16 * 1024, "bytes")
# Events and commands wrap it in more levels, and one that is nested too deeply would spoil its whole record.
_METADATA_LEVELS = 16
# The counter that `runningMatches` sets and the list that player events keep, if the fleet declares them.
MATCHES, PLAYERS = "matches", "players"
# A room's annotations.
METADATA, RUNNING_MATCHES = "deadreckon.io/metadata", "deadreckon.io/running-matches"
PLAYER_JOIN = "playerJoin"

PlayerEventName = Literal["playerJoin", "playerLeft"]


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)


def _within_limit(metadata: Json) -> Json:
    if _is_deeper(metadata, _METADATA_LEVELS):
        raise ValueError(f"is nested deeper than the limit of {_METADATA_LEVELS} levels")
    if size_of(metadata) > METADATA_BYTES.most:
        raise ValueError(f"has {METADATA_BYTES}")
    return metadata


CallMetadata = Annotated[Json, AfterValidator(_within_limit)]


class MaestroReport(ClosedSchema):
    call: Literal["ping", "status"] = Field("ping", description="A `status` is a change, which pings only repeat.")
    metadata: CallMetadata | None = None
    running_matches: Amount = 0
