"""Builds the concerns around one state, and says which part takes each event and each timer."""

from collections.abc import Callable, Mapping
from functools import partial

from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.admission.concern import Admission
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.daemons.concern import Daemons
from deadreckon.core.concerns.devices.concern import Devices
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.gangs.concern import Gangs
from deadreckon.core.concerns.launches.concern import Launches
from deadreckon.core.concerns.permits.concern import Permits
from deadreckon.core.concerns.provisioning.concern import Provisioning
from deadreckon.core.concerns.volumes.concern import VolumeBinding
from deadreckon.core.inventory.modeler import Modeler, load_ledger
from deadreckon.core.kernel.concern import Concern, Concerns, Context
from deadreckon.core.kernel.control import Control
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import NOTICE, PLACEMENT, REVISION, Timer
from deadreckon.core.scheduling.assumptions import BACKOFF, BIND, NOMINATION, Assumptions
from deadreckon.core.scheduling.nominations import Nominations
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.core.scheduling.scheduler import Scheduler
from deadreckon.schemas.base import Json
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.kinds.registry import KINDS

# They are told and asked in this order, so a new one goes last, unless an earlier one is built on it.
CONCERNS: tuple[type[Concern], ...] = (
    Launches,
    Permits,
    Fleets,
    Market,
    Consolidation,
    Nominations,
    Daemons,
    Admission,
    Provisioning,
    Preparations,
    VolumeBinding,
    Devices,
    Gangs,
)


class Parts:
    def __init__(self, state: State) -> None:
        load_ledger(state)
        self.state, self.concerns = state, Concerns()
        assumptions = Assumptions(state)
        self.context = context = Context(state, assumptions, self.concerns)
        self.control = control = Control(context)
        self.modeler = modeler = Modeler(context)
        self.on_event: dict[str, Callable[[Json], None]] = {
            **{f"{kind.word}.observed": partial(modeler.object_observed, name) for name, kind in KINDS.items()},
            **{f"{kind.word}.deleted": partial(modeler.object_deleted, name) for name, kind in KINDS.items()},
            "pod.observed": modeler.pod_observed,
            "pod.deleted": modeler.pod_deleted,
            "list.started": modeler.list_started,
            "list.ended": modeler.list_ended,
            "binding.succeeded": assumptions.binding_succeeded,
            "binding.rejected": modeler.binding_rejected,
            "binding.unknown": _changes_nothing,
            "policy.changed": control.policy_changed,
            "mode.changed": control.mode_changed,
            "acting.paused": control.paused,
            "acting.resumed": control.resumed,
            # The sequencer obeys it, by raising the logic of its entry.
            "logic.raised": _changes_nothing,
            "history.lost": control.history_lost,
            "barrier.reached": control.barrier_reached,
            "watcher.heartbeat": state.liveness.watcher_beat,
            "actuator.heartbeat": state.liveness.actuator_beat,
            "launcher.heartbeat": state.liveness.launcher_beat,
            "heartbeats.ended": state.liveness.heartbeats_ended,
            "clock.ticked": _changes_nothing,
        }
        self.on_timer: dict[Timer, Callable[[str], None]] = {
            NOTICE: state.send_notice,
            BIND: assumptions.repeat_bind,
            BACKOFF: assumptions.retry,
            NOMINATION: assumptions.retry,
            PLACEMENT: _changes_nothing,
            REVISION: state.revise_if_quiet,
        }
        for build in CONCERNS:
            self._add(build(context))
        self.scheduler = Scheduler(context)
        if unhandled := sorted(EVENTS.keys() - self.on_event.keys()):
            raise TypeError(f"no concern in CONCERNS handles the declared events {unhandled}")
        state.timers.declare(self.on_timer)

    def _add(self, concern: Concern) -> None:
        """A concern that does not match its own declarations fails here, and not on the day that it matters."""
        name, handlers = type(concern).__name__, concern.event_handlers()
        if differing := handlers.keys() ^ concern.schemas.events.keys():
            raise TypeError(f"{name} must handle exactly the events of its schemas, unlike {sorted(differing)}")
        if taken := sorted(handlers.keys() & self.on_event.keys()):
            raise TypeError(f"{name} declares the events {taken}, which are another part's")
        if unopened := [each.name for each in concern.schemas.rows if not self.state.store.is_open(each)]:
            raise TypeError(f"{name} must open its row sections {unopened} when it is built")
        self.concerns.add(concern)
        self.on_event |= handlers
        self._add_timers(concern.timer_handlers())

    def _add_timers(self, handlers: Mapping[Timer, Callable[[str], None]]) -> None:
        for timer, handler in handlers.items():
            if rivals := [other.name for other in self.on_timer if other == timer or other.name == timer.name]:
                raise TypeError(f"the timer {timer.name} has the name or the order of the timer {rivals[0]}")
            self.on_timer[timer] = handler


def _changes_nothing(_: object) -> None:
    pass
