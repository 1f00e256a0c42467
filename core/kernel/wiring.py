"""Builds the concerns around one state, and says which of them takes each event and each timer."""

from collections.abc import Callable
from functools import partial

from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.passes import Passes
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.fleets.allocation import Allocation
from deadreckon.core.concerns.fleets.declarations import Fleets
from deadreckon.core.concerns.fleets.rollout import Rollout
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.fleets.status import Statuses
from deadreckon.core.concerns.launches.slots import Launches
from deadreckon.core.concerns.permits.permits import Permits
from deadreckon.core.inventory.modeler import Modeler, load_ledger
from deadreckon.core.kernel.control import Control
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.assumptions import Assumptions
from deadreckon.core.scheduling.scheduler import Scheduler
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.registry import KINDS

# Shadow mode only places and plans. These are dropped there, and going live sets them again.
LIVE_ONLY = frozenset(
    {Timer.BIND, Timer.VM_STOP, Timer.HOST, Timer.PERMIT, Timer.ROOM, Timer.FLEET, Timer.FLEET_STATUS, Timer.DRAIN}
)


class Parts:
    def __init__(self, state: State) -> None:
        load_ledger(state)
        self.state = state
        self.assumptions = assumptions = Assumptions(state)
        self.launches = launches = Launches(state)
        self.permits = permits = Permits(state, assumptions)
        self.fleets = fleets = Fleets(state)
        self.rooms = rooms = Rooms(state)
        self.statuses = Statuses(state, fleets, rooms)
        self.allocation = allocation = Allocation(state, fleets, rooms)
        self.moves = moves = Moves(state)
        self.planner = planner = Planner(state, launches, permits, fleets, rooms)
        self.drains = drains = Drains(state, planner, moves, rooms)
        self.passes = passes = Passes(state, planner, drains)
        self.scheduler = Scheduler(state, assumptions, permits, launches, rooms, moves)
        concerns = (launches, permits, fleets, rooms, moves, drains, passes)
        self.control = control = Control(state, assumptions, allocation, concerns)
        modeler = Modeler(state, assumptions, concerns)
        rollout = Rollout(state, fleets, rooms)

        self.on_event: dict[str, Callable[[Json], None]] = {
            **{f"{each.word}.observed": partial(modeler.object_observed, kind) for kind, each in KINDS.items()},
            **{f"{each.word}.deleted": partial(modeler.object_deleted, kind) for kind, each in KINDS.items()},
            "pod.observed": modeler.pod_observed,
            "pod.deleted": modeler.pod_deleted,
            "list.started": modeler.list_started,
            "list.ended": modeler.list_ended,
            "binding.succeeded": assumptions.binding_succeeded,
            "binding.rejected": modeler.binding_rejected,
            "binding.unknown": _changes_nothing,
            "vm.started": launches.vm_started,
            "vm.failed": launches.vm_failed,
            "vm.stopped": launches.vm_stopped,
            "host.released": launches.host_released,
            "check.reported": permits.check_reported,
            "fleet.declared": fleets.declared,
            "fleet.refused": fleets.refused,
            "fleet.deleted": fleets.deleted,
            "room.reported": rooms.room_reported,
            "room.requested": allocation.requested,
            "room.released": rooms.room_released,
            "policy.changed": control.policy_changed,
            "mode.changed": control.mode_changed,
            "acting.paused": control.paused,
            "acting.resumed": control.resumed,
            "history.lost": control.history_lost,
            "barrier.reached": control.barrier_reached,
            # The sequencer obeys it, by raising the logic of its entry.
            "logic.raised": _changes_nothing,
            "clock.ticked": _changes_nothing,
        }
        self.on_timer: dict[Timer, Callable[[str], None]] = {
            Timer.NOTICE: state.send_notice,
            Timer.BIND: assumptions.repeat_bind,
            Timer.BACKOFF: assumptions.retry,
            Timer.NOMINATION: assumptions.retry,
            Timer.VM_STOP: launches.send_stop,
            Timer.EXCLUSION: launches.end_exclusion,
            Timer.UNSURE: launches.end_doubt,
            Timer.HOST: launches.grant,
            Timer.PERMIT: permits.review,
            Timer.VERDICTS: permits.verdicts.expire,
            Timer.ROOM: rollout.review_room,
            Timer.FLEET: rollout.reconcile,
            Timer.PLACEMENT: _changes_nothing,
            Timer.FLEET_STATUS: self.statuses.publish,
            Timer.MOVE: moves.drop,
            Timer.DRAIN: drains.advance,
            Timer.QUIET: passes.quiet_ran_out,
            Timer.REST: passes.rest_ran_out,
            Timer.REVISION: state.revise_if_quiet,
            Timer.PASS: passes.run_slice,
        }


def _changes_nothing(_: object) -> None:
    pass
