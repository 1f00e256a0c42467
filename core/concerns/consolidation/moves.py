"""Space kept for the replacements of displaced pods. It is charged like a pod until a replacement claims it."""

from typing_extensions import override

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.kept_things import KeptThings
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.queue import replacing_tag
from deadreckon.schemas.concerns.consolidation import MOVE_HOLDS, MOVES, MoveRow
from deadreckon.schemas.kinds.pod import PodFact

MOVE = Timer("move", 150)


class KeptSpace(ChargeOwner):
    """For the replacement of this pod."""

    __slots__ = ("fact",)

    def __init__(self, fact: PodFact) -> None:
        self.fact = fact

    @property
    @override
    def full_name(self) -> str:
        return f"{self.fact['namespace']}/{self.fact['name']}"


def things_for(state: State, pod: PodInfo, target: str) -> tuple[Thing, ...]:
    """What its replacement would be given there, once the pod itself has gone."""
    if not pod.profile.holds:
        return ()
    with state.ledger.trial(without=[pod]):
        return state.placer.takes_if_fits(pod.profile, target)


def keep_in_trial(state: State, trial: Trial, pod: PodInfo, target: str) -> KeptSpace:
    kept = KeptSpace(pod.fact)
    trial.charge(kept, pod.profile, target, things_for(state, pod, target))
    return kept


class Moves(Listener):
    """Keyed by the UID of the displaced pod."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.rows = state.store.table(MOVES)
        self._things = KeptThings(state.store, MOVE_HOLDS)
        self.kept = {uid: KeptSpace(move.fact) for uid, move in self.rows.items()}
        # group: moves that a new pod of that group may take
        self._claimable: dict[str, set[str]] = {}
        for uid, move in self.rows.items():
            state.ledger.charge(self.kept[uid], state.pods.profiles.of(move.fact), move.target, self._things.of(uid))
            if move.claimable:
                self._claimable.setdefault(self.profile(uid).group, set()).add(uid)

    def profile(self, uid: str) -> Profile:
        return self._state.ledger.loads[self.kept[uid]][0]

    def add(self, pod: PodInfo, target: str) -> None:
        self.rows.put(pod.uid, MoveRow(pod.fact, pod.node, target))
        self.kept[pod.uid] = KeptSpace(pod.fact)
        self._things.set(pod.uid, things := things_for(self._state, pod, target))
        self._state.charge(self.kept[pod.uid], pod.profile, target, things)

    def open(self, uid: str) -> None:
        """Its pod has been told to go, so the next new pod of its group is its replacement."""
        move = self.rows.get(uid)
        if move and not move.claimable:
            move.claimable = True
            self.rows.touch(uid)
            group = self.profile(uid).group
            self._claimable.setdefault(group, set()).add(uid)
            self._state.queue.wake_tagged([replacing_tag(group)])

    def drop(self, uid: str) -> None:
        move = self.rows.drop(uid)
        if move is None:
            return
        state, profile = self._state, self.profile(uid)
        if move.claimable:
            self._claimable[profile.group].remove(uid)
            if not self._claimable[profile.group]:
                del self._claimable[profile.group]
        state.timers.cancel(MOVE, uid)
        self._things.set(uid, ())
        state.charge(self.kept.pop(uid), profile, "")

    def claimable_by(self, pod: PodInfo) -> KeptSpace | None:
        """Its namesake's, as in a StatefulSet; else that of a pod with its needs; else any of its group's."""
        uids = self._claimable.get(pod.profile.group)
        if not uids:
            return None
        name, needs = pod.fact["name"], pod.profile.needs
        best = min(uids, key=lambda uid: (self.rows[uid].fact["name"] != name, self.profile(uid).needs != needs, uid))
        return self.kept[best]

    def yet_to_move(self, pod: PodInfo, kept: ChargeOwner) -> list[KeptSpace]:
        """The spaces of its like, if it has a spread and is as large as the space `kept` for it."""
        profile = pod.profile
        if not (self._state.logic.buys_nodes and "spread" in profile.shape and isinstance(kept, KeptSpace)):
            return []
        if not self._is_like(kept.fact["uid"], profile):
            return []
        alike = (uid for uid, move in self.rows.items() if not move.claimable and self._is_like(uid, profile))
        return [self.kept[uid] for uid in sorted(alike) if uid in self._state.pods]

    def _is_like(self, uid: str, profile: Profile) -> bool:
        return (self.profile(uid).group, self.profile(uid).needs) == (profile.group, profile.needs)

    @override
    def space_claimed(self, kept: ChargeOwner) -> None:
        if not isinstance(kept, KeptSpace) or (uid := kept.fact["uid"]) not in self.rows:
            return
        profile, is_anothers = self.profile(uid), not self.rows[uid].claimable
        self.drop(uid)
        unused = (each for each in self._claimable.get(profile.group, ()) if self._is_like(each, profile))
        if is_anothers and (own := min(unused, default=None)):
            # The pod that it was kept for gets the claimant's in exchange.
            target = self.rows[own].target
            self.drop(own)
            self.add(self._state.pods[uid], target)

    @override
    @skips_plain_pods(unless=lambda self: self.rows)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if self._claimable and self._arrived_without_us(pod, before) and (kept := self.claimable_by(pod)):
            self.space_claimed(kept)
        if (move := self.rows.get(pod.uid)) and pod.node != move.source:
            self.drop(pod.uid)
        elif move and pod.finished:
            self.pod_ended(pod)

    def _arrived_without_us(self, pod: PodInfo, before: PodFact | None) -> bool:
        is_ours = pod.fact["scheduler"] in self._state.policy.placement.scheduler_names
        return bool(pod.home) and (before is None or ("node" not in before and not is_ours))

    @override
    @skips_plain_pods(unless=lambda self: self.rows)
    def pod_ended(self, pod: PodInfo) -> None:
        state, move = self._state, self.rows.get(pod.uid)
        if move and move.claimable:
            policy = state.policy.consolidation
            seconds = policy.replacement_seconds if state.logic.drains_with_care else policy.timeout_seconds
            state.timers.no_later_than(MOVE, pod.uid, state.now + span(seconds))
        elif move:
            self.drop(pod.uid)
