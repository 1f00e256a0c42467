"""What a fleet tells the SDK sidecar of each new room."""

from pydantic import Field

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.room_settings import HealthCheck, InitialCounters, InitialLists


class SidecarSettings(Schema):
    container: str | None = Field(None, description="The server's container. Default: the first.")
    health: HealthCheck | None = None
    counters: InitialCounters | None = None
    lists: InitialLists | None = None
    silence_seconds: float | None = Field(None, gt=0, description="An idle room is replaced after this much silence.")


def sidecar_for(declared: Json, silence_seconds: float) -> Json | None:
    """For `room.create`, from the data of a `fleet.declared` and the policy's time-out."""
    if not declared.get("sdk"):
        return None
    settings = {key: declared[key] for key in ("container", "health", "counters", "lists") if key in declared}
    return settings | {"silenceSeconds": declared.get("timeouts", {}).get("silenceSeconds", silence_seconds)}
