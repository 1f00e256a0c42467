"""The events that change the policy, or whether we may act at all."""

from deadreckon.core.inventory.lists import NEEDED
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.state import span
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Barrier, Relist
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.policy import policy_under
from deadreckon.schemas.stored.versions import Logic


class Control:
    def __init__(self, context: Context) -> None:
        self._state, self._assumptions, self._concerns = context

    def policy_changed(self, data: Json) -> None:
        state = self._state
        before, policy = state.policy, policy_under(state.logic, data)
        state.policy, state.cluster.policy = policy, data
        if policy == before:
            return
        further_names = frozenset(policy.placement.scheduler_names[1:])
        if policy.placement.scheduler_name != before.placement.scheduler_name:
            self._assumptions.start_over(keep_assumed=True)
        elif changed_names := further_names ^ state.queue.further_names:
            self._assumptions.start_over(keep_assumed=True, schedulers=changed_names)
        state.queue.further_names = further_names
        if policy.placement != before.placement:
            state.choose_rules()
            state.queue.wake_all()
        self._concerns.tell(Listener.policy_changed)
        state.revise()
        state.revise_if_quiet()

    def logic_raised(self, logic: Logic) -> None:
        older = self._state.cluster.logic
        self._state.adopt_logic(logic)
        self.policy_changed(self._state.cluster.policy)
        self.await_what_was_kept_out(older)

    def await_what_was_kept_out(self, older: int) -> None:
        """Events have been journalled under that older logic."""
        state, cluster = self._state, self._state.cluster
        gaining = (kind for kind in KINDS.values() if kind.gains_between(older, cluster.logic))
        # An older kind that this cluster's feed has never listed would be awaited for ever.
        to_list = [
            kind.name
            for kind in gaining
            if kind.name in cluster.lists or (kind.since_logic > older and not kind.is_optional)
        ]
        if to_list and cluster.live and state.policy.placement.require_lists:
            # Their objects, or some fields of those, were kept out of the journal so far.
            for kind in to_list:
                state.lists.expect(kind)
            cluster.awaiting, cluster.ask_again = cluster.awaiting or "promotion", cluster.time

    def paused(self, _: Json) -> None:
        self._state.cluster.paused = True

    def resumed(self, _: Json) -> None:
        self._state.cluster.paused = False

    def mode_changed(self, data: Json) -> None:
        cluster = self._state.cluster
        if cluster.shadow != (data["mode"] == "shadow"):
            cluster.shadow = not cluster.shadow
            self._start_over(keep_assumed=True)
            if not cluster.shadow and cluster.live and self._state.policy.placement.require_lists:
                # The cluster went on while we were restarted, and every pending pod is about to be placed.
                for kind in NEEDED:
                    self._state.lists.forget(kind)
                cluster.awaiting, cluster.ask_again = cluster.awaiting or "promotion", cluster.time

    def _start_over(self, keep_assumed: bool) -> None:
        self._assumptions.start_over(keep_assumed)
        self._concerns.tell(Listener.start_over)
        self._state.revise()

    def history_lost(self, data: Json) -> None:
        """The model is new. Commands from before the loss may still be on their way."""
        cluster = self._state.cluster
        # No earlier revision can have counted as fast as the clock.
        cluster.revision = cluster.time
        cluster.shadow, cluster.paused = data.get("mode") == "shadow", data.get("paused", False)
        self.policy_changed(data.get("policy", {}))
        self._await_earlier_commands()
        self._concerns.tell(Listener.history_lost)

    def _await_earlier_commands(self) -> None:
        """What was published may differ from what this model believes it sent."""
        state, cluster = self._state, self._state.cluster
        if cluster.live and state.policy.placement.require_lists:
            # Shadow commands are never applied, and there is no actuator to answer.
            cluster.awaiting = "lists" if cluster.shadow else "barrier"
            cluster.barrier, cluster.ask_again = f"{cluster.offset}", cluster.time
            state.lists.forget("Pod")

    def barrier_reached(self, data: Json) -> None:
        cluster = self._state.cluster
        if cluster.awaiting == "barrier" and data["barrier"] == cluster.barrier:
            cluster.awaiting, cluster.ask_again = "lists", cluster.time
            # Only a list that starts now shows what those commands did.
            self._state.lists.start_over_from(int(data.get("resourceVersion") or 0))
            if self._state.logic.trusts_list_after_reset:
                # The tombstones went with the history, so any deletion until now may be forgotten.
                cluster.forgotten_version = max(cluster.forgotten_version, cluster.barrier_version)
            self._concerns.tell(Listener.barrier_reached, data)

    def settle(self) -> None:
        """After an entry's events: ask for what we still await, or take up work again."""
        state, cluster = self._state, self._state.cluster
        if not cluster.awaiting:
            return
        if cluster.awaiting == "barrier" and (cluster.shadow or not state.policy.placement.require_lists):
            cluster.awaiting = "lists"
        if cluster.awaiting != "barrier" and not state.missing_lists():
            self._start_over(keep_assumed=cluster.awaiting == "promotion")
            cluster.awaiting = ""
        elif cluster.time >= cluster.ask_again:
            repeat = span(state.policy.commands.repeat_seconds)
            if cluster.awaiting == "barrier":
                hold, reason = state.policy.rooms.hold_seconds, "earlier commands must be answered first"
                state.emit(Barrier, barrier=cluster.barrier, hold_seconds=hold, reason=reason)
            else:
                # It changes nothing in the cluster, so the watcher obeys it in shadow mode too.
                state.emit(Relist, reason="the model must be checked against the cluster").shadow = False
                # A large list takes a while, and asking again starts it over.
                repeat *= 4
            cluster.ask_again = cluster.time + repeat
