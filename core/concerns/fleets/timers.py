"""The timers of fleets, which their parts set for one another."""

from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import SECOND

# Before the room is reviewed, so that both of its holds end together.
ROOM_HOLD = Timer("room_hold", 108)
ROOM = Timer("room", 110, live_only=True)
FLEET = Timer("fleet", 120, live_only=True)
# After the queue is served, so that it can say why a room is not placed.
FLEET_STATUS = Timer("fleet_status", 140, live_only=True)
ROOM_STATUS = Timer("room_status", 142)
PORT_CHECK = Timer("port_check", 137, live_only=True)
PORT_CHECK_PERIOD = 5 * SECOND
# After the fleet has chosen which rooms to delete.
ROOM_OFFERS = Timer("room_offers", 125)
UNKNOWN_FLEET = Timer("unknown_fleet", 146, live_only=True)
