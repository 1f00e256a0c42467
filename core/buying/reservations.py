"""The space that a purchase keeps for its pods and DaemonSets, charged in the ledger like any other."""

from collections.abc import Iterable

from typing_extensions import override

from deadreckon.core.buying.daemon_sets import DaemonSets, imagined_pod
from deadreckon.core.buying.dependants import Dependants
from deadreckon.core.buying.offers import with_driver_zones
from deadreckon.core.buying.purchases import Purchases, place_of
from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.kept_things import KeptThings
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.provisioning import PLANNED_HOLDS
from deadreckon.schemas.kinds.daemon_set import DAEMON_SET
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.rows import PurchaseRow


class PlannedSpace(ChargeOwner):
    """For a pod, or else for a DaemonSet."""

    __slots__ = ("launch", "name", "pod")

    def __init__(self, launch: str, name: str, pod: PodInfo | None = None) -> None:
        self.launch, self.name, self.pod = launch, name, pod

    @property
    @override
    def full_name(self) -> str:
        return self.name

    @property
    @override
    def uses_claims(self) -> bool:
        return self.pod is not None and not self.pod.node


class _Kept:
    __slots__ = ("daemons", "pods")

    def __init__(self) -> None:
        self.pods: dict[str, PlannedSpace] = {}
        self.daemons: dict[str, PlannedSpace] = {}


def is_spread_strictly(profile: Profile) -> bool:
    return any(spread["hard"] for spread in profile.shape.get("spread", ()))


class Reservations(Listener):
    """It follows each purchase's `pods` and `daemons`, and takes off them what needs no space kept any more."""

    def __init__(self, state: State, purchases: Purchases, daemon_sets: DaemonSets) -> None:
        self._state, self._purchases, self._daemon_sets = state, purchases, daemon_sets
        self._kept: dict[str, _Kept] = {}
        self._things = KeptThings(state.store, PLANNED_HOLDS)
        # By UID. A running pod can have space on a replacement alone.
        self.spaces: dict[str, PlannedSpace] = {}
        # traits and scheduler: {launch: its pending pods that have them}
        self._lines: dict[tuple[bytes, str], dict[str, set[str]]] = {}
        self._profile_of: dict[str, Profile] = {}
        self.dependants = Dependants(state.ledger.census)
        self._launch_on: dict[str, str] = {}
        self._unbound_daemons = {pod for pod in state.pods.off_node.values() if pod.resident}
        self._telling_of = ""
        self._is_restoring = True
        for launch, purchase in purchases.rows.items():
            self._follow(launch, purchase)
        self._is_restoring = False

    def launch_of(self, uid: str) -> str | None:
        space = self.spaces.get(uid)
        return space.launch if space else None

    def pods_on(self, launch: str) -> list[PlannedSpace]:
        return list(self._kept[launch].pods.values())

    def line_of(self, profile: Profile) -> dict[str, set[str]]:
        """By launch, the pending pods like this one that have space kept."""
        return self._lines.get((profile.key, profile.scheduler), {})

    def claimable_by(self, pod: PodInfo) -> PlannedSpace | None:
        return self.spaces[pod.uid] if pod.uid in self._profile_of else None

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        if launch == self._telling_of:
            self._telling_of = ""
        else:
            self._follow(launch, purchase)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        kept = self._kept.pop(launch, _Kept())
        if self._launch_on.get(purchase.node) == launch:
            del self._launch_on[purchase.node]
        for uid in list(kept.pods):
            self._free_pod(kept, uid)
        for space in kept.daemons.values():
            self._charge(space, None, "")

    def _follow(self, launch: str, purchase: PurchaseRow) -> None:
        state, kept, place = self._state, self._kept.setdefault(launch, _Kept()), place_of(purchase)
        if purchase.node:
            self._launch_on[purchase.node] = launch
        if not self._is_restoring:
            arrived = self._daemons_at(purchase.node) if purchase.node and purchase.daemons else ()
            known = self._daemon_sets.profiles()
            purchase.daemons = [key for key in purchase.daemons if key in known and key not in arrived]
            purchase.pods = [
                uid for uid in purchase.pods if uid in state.pods and self.launch_of(uid) in (None, launch)
            ]
        for uid in kept.pods.keys() - set(purchase.pods):
            self._free_pod(kept, uid)
        for key in kept.daemons.keys() - set(purchase.daemons):
            self._charge(kept.daemons.pop(key), None, "")
        for key in purchase.daemons:
            space = kept.daemons.setdefault(key, PlannedSpace(launch, key))
            self._charge(space, self._daemon_sets.profiles()[key], place)
        if not self._is_restoring:
            self._choose_things(purchase, (state.pods[uid] for uid in purchase.pods))
        for uid in purchase.pods:
            self._keep_pod(kept, launch, state.pods[uid], purchase)

    def _keep_pod(self, kept: _Kept, launch: str, pod: PodInfo, purchase: PurchaseRow) -> None:
        if (space := kept.pods.get(pod.uid)) is None:
            space = self.spaces[pod.uid] = kept.pods[pod.uid] = PlannedSpace(launch, pod.full_name, pod)
        profile, is_claimable = pod.profile, purchase.purpose != "replacement" and not pod.node
        if is_claimable != (pod.uid in self._profile_of):
            self._index(pod.uid, launch, profile if is_claimable else None)
        holds = self._things.of(pod.uid)
        if is_claimable and purchase.node and is_spread_strictly(profile):
            # Counted in its zone before it is bound, it would keep its siblings, and itself, from their turns.
            shape = {"requests": profile.shape["requests"], "priority": profile.priority}
            profile = self._state.pods.profiles.of(imagined_pod("", "", shape))
        if self._charge(space, profile, place_of(purchase), holds) and purchase.node and not self._is_restoring:
            self._state.queue.wake_line(pod.profile)

    def _choose_things(self, purchase: PurchaseRow, pods: Iterable[PodInfo]) -> None:
        """What each will be given there, so that no second node is bought for the same volume."""
        state, place = self._state, place_of(purchase)
        ledger, applied_to = state.ledger, state.placer.rules.applied_to
        taking = [pod for pod in pods if pod.profile.holds and applied_to(pod.profile).taking]
        spaces = {pod: self.spaces[pod.uid] for pod in taking if pod.uid in self.spaces}
        taking = [pod for pod in taking if pod not in spaces or ledger.loads[spaces[pod]][1] != place]
        if not taking:
            return
        with ledger.trial(without=[*taking, *(spaces[pod] for pod in taking if pod in spaces)]) as trial:
            if purchase.stage != "ready":
                trial.put_node(with_driver_zones(purchase.expected | {"name": place}, state.logic))
            for reason in list(ledger.closed.get(place, ())):
                trial.set_closed(place, reason, False)
            for pod in taking:
                self._things.set(pod.uid, things := state.placer.takes_if_fits(pod.profile, place))
                trial.charge(PlannedSpace("", pod.full_name, pod), pod.profile, place, things)

    def _free_pod(self, kept: _Kept, uid: str) -> None:
        space = kept.pods.pop(uid)
        del self.spaces[uid]
        self._things.set(uid, ())
        if profile := self._profile_of.get(uid):
            self._index(uid, space.launch, None)
            # It may have been kept waiting for this node.
            self._state.queue.wake_line(profile)
        self._charge(space, None, "")

    def _index(self, uid: str, launch: str, profile: Profile | None) -> None:
        if profile:
            self._profile_of[uid] = profile
            self.dependants.count(profile, 1)
            self._lines.setdefault((profile.key, profile.scheduler), {}).setdefault(launch, set()).add(uid)
            return
        profile = self._profile_of.pop(uid)
        self.dependants.count(profile, -1)
        line = self.line_of(profile)
        line[launch].remove(uid)
        if not line[launch]:
            del line[launch]
        if not line:
            del self._lines[profile.key, profile.scheduler]

    def _charge(self, space: PlannedSpace, profile: Profile | None, place: str, holds: tuple[Thing, ...] = ()) -> bool:
        """Returns whether that changed anything. A charge on a node that is yet to come wakes nobody."""
        state, before = self._state, self._state.ledger.loads.get(space)
        if before == ((profile, place, holds) if profile else None):
            return False
        if before and before[1] in state.nodes:
            state.charge(space, before[0], "")
        elif before:
            state.ledger.release(space)
            state.queue.wake_wanting((*before[0].holds, *before[2]) if state.logic.binds_volumes else ())
        if profile and place in state.nodes and not self._is_restoring:
            state.charge(space, profile, place, holds)
        elif profile:
            state.ledger.charge(space, profile, place, holds)
        return True

    def release(self, uid: str) -> None:
        self.hand_over(self.spaces[uid], None)

    def hand_over(self, space: PlannedSpace, heir: PodInfo | None) -> None:
        """The heir must have no space."""
        assert space.pod
        launch, uid = space.launch, space.pod.uid
        purchase, kept = self._purchases.rows[launch], self._kept[launch]
        purchase.pods.remove(uid)
        self._free_pod(kept, uid)
        if heir:
            purchase.pods.append(heir.uid)
            self._choose_things(purchase, [heir])
            self._keep_pod(kept, launch, heir, purchase)
        self._tell(launch)

    def swap(self, pod: PodInfo, space: PlannedSpace) -> None:
        """The pod takes this space, and gives its own, if it has any, to the pod whose it was."""
        own, other = self.spaces.get(pod.uid), space.pod
        assert other
        if own is None:
            self.hand_over(space, pod)
            return
        self._free_pod(self._kept[own.launch], pod.uid)
        self._free_pod(self._kept[space.launch], other.uid)
        for launch, leaving, coming in ((own.launch, pod, other), (space.launch, other, pod)):
            purchase = self._purchases.rows[launch]
            purchase.pods[purchase.pods.index(leaving.uid)] = coming.uid
            self._choose_things(purchase, [coming])
            self._keep_pod(self._kept[launch], launch, coming, purchase)
        self._tell(own.launch)
        self._tell(space.launch)

    def _tell(self, launch: str) -> None:
        """Without reading all of its pods again, for each one that leaves."""
        self._telling_of = launch
        self._purchases.changed(launch)

    @override
    def space_claimed(self, kept: ChargeOwner) -> None:
        if isinstance(kept, PlannedSpace):
            self.hand_over(kept, None)

    @override
    @skips_plain_pods(unless=lambda self: self.spaces)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if "resident" in pod.fact:
            self._daemon_changed(pod)
        elif space := self.spaces.get(pod.uid):
            planned_as = self._profile_of.get(pod.uid)
            has_moved_on = planned_as and (pod.node or pod.profile is not planned_as or "gates" in pod.fact)
            if has_moved_on or pod.finished or pod.terminating:
                self.hand_over(space, None)
            elif not planned_as:
                self._keep_pod(self._kept[space.launch], space.launch, pod, self._purchases.rows[space.launch])

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self._unbound_daemons.discard(pod)
        if pod.uid in self.spaces:
            self.release(pod.uid)

    def _daemon_changed(self, pod: PodInfo) -> None:
        if pod.home:
            self._unbound_daemons.discard(pod)
        else:
            self._unbound_daemons.add(pod)
        launch = self._launch_on.get(pod.node or pod.pinned_node) if self._launch_on else None
        if launch in self._kept and _daemon_set_of(pod) in self._kept[launch].daemons:
            self._purchases.changed(launch)

    def _daemons_at(self, node: str) -> set[str]:
        pinned = (pod for pod in self._unbound_daemons if pod.pinned_node == node)
        return {_daemon_set_of(pod) for pod in (*self._state.pods.on(node), *pinned) if pod.resident}

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        for launch in sorted(self._kept) if kind == DAEMON_SET.name else ():
            if key in self._kept[launch].daemons:
                self._purchases.changed(launch)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        """The queue takes their own space for another's, so it would not wake them."""
        if (launch := self._launch_on.get(name)) in self._kept:
            for profile in {self._profile_of[uid] for uid in self._kept[launch].pods if uid in self._profile_of}:
                self._state.queue.wake_line(profile)


def _daemon_set_of(pod: PodInfo) -> str:
    return f"{pod.profile.namespace}/{pod.profile.owner[1]}" if pod.profile.owner else ""
