"""The timers of fleets, which their parts set for one another."""

from deadreckon.core.kernel.timers import Timer

ROOM = Timer("room", 110, live_only=True)
FLEET = Timer("fleet", 120, live_only=True)
# After the queue is served, so that it can say why a room is not placed.
FLEET_STATUS = Timer("fleet_status", 140, live_only=True)
