"""Whether we may act at all, and the events that change that or the policy."""

from collections.abc import Sequence

from deadreckon.core.concerns.fleets.allocation import Allocation
from deadreckon.core.inventory.lists import NEEDED
from deadreckon.core.kernel.concern import Concern
from deadreckon.core.kernel.state import State, span
from deadreckon.core.scheduling.assumptions import Assumptions
from deadreckon.schemas.base import Json
from deadreckon.schemas.policy import policy_under


class Control:
    def __init__(
        self, state: State, assumptions: Assumptions, allocation: Allocation, concerns: Sequence[Concern]
    ) -> None:
        self._state = state
        self._assumptions = assumptions
        self._allocation = allocation
        self._concerns = concerns

    def _missing_lists(self) -> list[str]:
        state = self._state
        return state.lists.missing(required=state.cluster.live and state.policy.placement.require_lists)

    def not_acting_reason(self) -> str:
        """Why we are not acting; empty if we are."""
        cluster = self._state.cluster
        if cluster.paused:
            return "paused"
        if cluster.awaiting == "barrier":
            return "history was lost, and the actuator has not yet answered the earlier commands"
        missing = self._missing_lists()
        return f"waiting for a complete list of {', '.join(missing)}" if missing else ""

    def policy_changed(self, data: Json) -> None:
        state = self._state
        before, policy = state.policy, policy_under(state.logic, data)
        state.policy, state.cluster.policy = policy, data
        if policy == before:
            return
        if policy.placement.scheduler_name != before.placement.scheduler_name:
            self._assumptions.start_over(keep_assumed=True)
        if policy.placement != before.placement:
            state.queue.wake_all()
        for concern in self._concerns:
            concern.policy_changed()
        state.revise()
        state.revise_if_quiet()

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
        for concern in self._concerns:
            concern.start_over()
        self._state.revise()

    def history_lost(self, data: Json) -> None:
        """The model is new. Commands from before the loss may still be on their way."""
        cluster = self._state.cluster
        # No earlier revision can have counted as fast as the clock.
        cluster.revision = cluster.time
        cluster.shadow, cluster.paused = data.get("mode") == "shadow", data.get("paused", False)
        self.policy_changed(data.get("policy", {}))
        self.await_earlier_commands()

    def await_earlier_commands(self) -> None:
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
            self._allocation.adopt(data["allocations"])

    def settle(self) -> None:
        """After an entry's events: ask for what we still await, or take up work again."""
        state, cluster = self._state, self._state.cluster
        if not cluster.awaiting:
            return
        if cluster.awaiting == "barrier" and (cluster.shadow or not state.policy.placement.require_lists):
            cluster.awaiting = "lists"
        if cluster.awaiting != "barrier" and not self._missing_lists():
            self._start_over(keep_assumed=cluster.awaiting == "promotion")
            cluster.awaiting = ""
        elif cluster.time >= cluster.ask_again:
            repeat = span(state.policy.commands.repeat_seconds)
            if cluster.awaiting == "barrier":
                data = {"barrier": cluster.barrier, "holdSeconds": state.policy.rooms.hold_seconds}
                state.emit("cluster.barrier", data, "earlier commands must be answered first")
            else:
                # It changes nothing in the cluster, so the watcher obeys it in shadow mode too.
                state.emit("cluster.relist", {}, "the model must be checked against the cluster").shadow = False
                # A large list takes a while, and asking again starts it over.
                repeat *= 4
            cluster.ask_again = cluster.time + repeat
