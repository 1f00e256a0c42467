"""Against starvation: the first gang that has waited long keeps what is freed on the nodes that it will use."""

from itertools import islice

import numpy as np

from deadreckon.core.concerns.gangs.domains import GangDomain, GangDomains, shares_free
from deadreckon.core.concerns.gangs.keeping import GANG_RETRY, Keeping, amounts_of, needs_of
from deadreckon.core.concerns.gangs.layout import Seating
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.concerns.gangs.spare import ByNode, usable_nodes
from deadreckon.core.inventory.earmarks import DEVICES
from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.rows import Table
from deadreckon.core.kernel.state import span
from deadreckon.core.placement.devices.claims import Claims, claims_of
from deadreckon.core.placement.devices.shares import device_share
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.placement.rules.devices import uses_of
from deadreckon.core.placement.rules.resources import ResourceFit
from deadreckon.schemas.concerns.gangs import EarmarkRow, GangRow

_DOMAINS_TRIED = 4
# Beyond two for each member that lacks a node.
_NODES_COMPARED = 32
_MOST_IN_VAIN = 256
_NEVER = 2**62
_SHORTEST_REST_SECONDS = 1


class Holding:
    def __init__(self, context: Context, rows: Table[GangRow], keeping: Keeping) -> None:
        self._state, self._concerns, self._rows, self._keeping = context.state, context.concerns, rows, keeping

    def review(self, request: GangRequest) -> None:
        """The gang does not fit. Its places are chosen afresh, so that they follow the space that comes free."""
        state, policy, row, key = self._state, self._state.policy.gangs, request.row, request.gang.key
        assert row.blocked_at is not None
        # A gang that has lost members wastes what the others have.
        patience = 0 if request.quorum.is_alone else span(policy.hold_after_seconds)
        begins_at, holder = max(row.blocked_at + patience, row.holds_at), self._keeping.holder()
        if not (policy.hold_seconds and request.essential) or self._keeping.purpose(key) == "minResources":
            self._keeping.drop(key, "hold")
        elif state.now < begins_at:
            state.timers.no_later_than(GANG_RETRY, key, begins_at)
        elif (
            request.quorum.is_alone
            or holder in (None, key)
            or (-request.priority, row.blocked_at, key) < self._rank_of(holder)
        ):
            self._hold(request, holder)

    def rest(self) -> None:
        """After a hold in vain, other pods get the space. Gangs that never fit could else hold it by turns for ever."""
        state = self._state
        earmarks = self._keeping.rows.items() if state.logic.rests_after_all_holds else ()
        # Holds that overlap would otherwise cover each other's rests.
        ends = {key: row.ends_at for key, row in earmarks if row.purpose == "hold"}
        rest = span(max(state.policy.gangs.hold_after_seconds, _SHORTEST_REST_SECONDS))
        until = max([state.now, *ends.values()]) + rest
        for key in sorted(self._keeping.blocked - ends.keys()):
            if self._rows[key].holds_at < until:
                self._rows[key].holds_at = until
                self._rows.touch(key)

    def _rank_of(self, key: str | None) -> tuple[int, int, str]:
        assert key
        return -self._keeping.rows[key].priority, self._rows[key].blocked_at or 0, key

    def _hold(self, request: GangRequest, holder: str | None) -> None:
        state, keeping, key = self._state, self._keeping, request.gang.key
        before, is_repair = keeping.rows.get(key), request.quorum.is_alone
        if (nodes := self._choose(request)) is None:
            keeping.drop(key, "hold")
            return
        until = self._free_by(request, nodes)
        if before and before.purpose == "hold" and before.lends_until > state.cluster.time:
            # Or each pod that it is lent to could put the start off a little.
            until = min(until, before.lends_until)
        ends_at = state.now + span(state.policy.gangs.hold_seconds)
        keeping.keep(key, "hold", request.priority, nodes, ends_at, until, is_repair)
        if holder and is_repair and before is None and key in keeping.rows:
            # Its members may now use what the other gang holds.
            state.schedule_now(GANG_RETRY, key)
        elif holder and holder != key and not is_repair:
            keeping.drop(holder)

    def _choose(self, request: GangRequest) -> ByNode | None:
        ledger = self._state.ledger
        holds = {key: row for key, row in self._keeping.rows.items() if self._looks_past(request, key, row)}
        for key in holds:
            ledger.earmarks.set(key, None)
        with ledger.trial() as trial:
            # Or it would leave a node each time that a pod ends there, just before the devices come free.
            if any("deviceClaims" in pod.profile.shape for pod, _ in request.shapes):
                trial.hold(each.token for each in self._concerns.ask(Concern.lingering, None) or ())
            shares = self._shares(request, request.shapes[0][0].profile) if request.terms.required else None
            domains = islice(GangDomains(request, ledger.grid.present).to_clear(shares), _DOMAINS_TRIED)
            nodes = next(filter(None, (self._plan(request, domain) for domain in domains)), None)
        for key, row in holds.items():
            ledger.earmarks.set(key, row)
        return nodes

    @staticmethod
    def _looks_past(request: GangRequest, key: str, row: EarmarkRow) -> bool:
        """A waiting gang's hold outlasts the repairs that overlap it, so that it loses only what those take."""
        if row.purpose != "hold":
            return False
        is_overtaken = not row.is_repair and row.priority <= request.priority
        return key == request.gang.key or not request.quorum.is_alone or is_overtaken

    def _shares(self, request: GangRequest, profile: Profile, among: Mask | None = None) -> Numbers:
        """As `shares_free`, with devices as one more resource."""
        ledger, shares = self._state.ledger, shares_free(self._state, profile)
        claims = claims_of(uses_of(profile), ledger) if "deviceClaims" in profile.shape else None
        if isinstance(claims, Claims) and claims.ask:
            slots = np.flatnonzero(shares if among is None else shares * among).tolist()
            request.work += len(slots) // 8
            for slot in slots:
                share = device_share(ledger.grid.names[slot], claims.ask, ledger.stock(DeviceStock))
                shares[slot] = min(shares[slot], share)
        return shares

    def _plan(self, request: GangRequest, domain: GangDomain) -> ByNode | None:
        """What is free is used first. Then nodes are emptied, until the rest fit."""
        state = self._state
        with state.ledger.trial(without=request.kept.values()) as trial:
            seating = Seating(request, trial, domain, "pack")
            by_shape: dict[int, list[PodInfo]] = {}
            for pod in seating.fill(request.essential):
                by_shape.setdefault(request.shape_of[pod.uid], []).append(pod)
            if not all(self._make_room(request, seating, pods[::-1]) for pods in by_shape.values()):
                return None
            spare = self._spare(request, seating) if request.quorum.is_start else {}
            return None if spare is None else amounts_of(seating.seats, spare)

    def _make_room(self, request: GangRequest, seating: Seating, pods: list[PodInfo]) -> bool:
        state, profile, in_vain = self._state, pods[0].profile, 0
        while pods and seating.seat_anywhere(pods[-1]):
            pods.pop()
        if not pods or (allowed := state.placer.allowed(profile)) is None:
            return not pods
        usable = allowed & state.ledger.could_hold(profile)
        if seating.domain.nodes is not None and request.terms.confines(profile):
            usable &= seating.domain.nodes
        shares = self._shares(request, profile, usable)
        nodes = self._by_share(usable, np.where(self._may_serve(profile), shares, -1) if profile.holds else shares)
        compared = 2 * len(pods) + _NODES_COMPARED
        nodes[:compared] = sorted(nodes[:compared], key=lambda node: self._emptied_at(request, node))
        for node in nodes:
            before = len(pods)
            self._empty(request, seating, node)
            while pods and state.placer.fits(pods[-1].profile, node):
                seating.seat(pods.pop(), node)
            in_vain += len(pods) == before
            if not pods or in_vain == _MOST_IN_VAIN:
                break
        return not pods

    def _may_serve(self, profile: Profile) -> Mask:
        """For a pod with claims: the nodes that could serve those now, and those whose pods have claims."""
        ledger = self._state.ledger
        nodes = self._state.placer.fitting_apart_from(profile, ResourceFit)
        users = {ledger.loads[each][1] for owners in ledger.holders.values() for each in owners if each in ledger.loads}
        return nodes | ledger.grid.mask_of(users)

    def _spare(self, request: GangRequest, seating: Seating) -> ByNode | None:
        if not (spare := seating.spare()).lacking:
            return spare.nodes
        ledger, profiles = self._state.ledger, [pod.profile for pod, _ in request.shapes]
        own, others = usable_nodes(self._state, profiles, request.terms.resources, seating.domain.nodes)
        row = ledger.row(min(spare.lacking))
        if not row or int(ledger.allocatable[row][own | others].sum()) < request.unclaimed(())[min(spare.lacking)]:
            return None
        nodes, count = self._by_share(own | others, ledger.free()[row]), 1
        while spare.lacking and nodes:
            for node in nodes[:count]:
                self._empty(request, seating, node)
            nodes, count, spare = nodes[count:], 2 * count, seating.spare()
        return None if spare.lacking else spare.nodes

    def _by_share(self, usable: Mask, shares: Numbers) -> list[str]:
        grid, slots = self._state.ledger.grid, np.flatnonzero(usable)
        return [grid.names[slot] for slot in slots[np.lexsort((grid.name_order()[slots], -shares[slots]))].tolist()]

    def _transient(self, request: GangRequest, node: str) -> list[PodInfo]:
        pods = (each for each in self._state.ledger.usage(node).loads if isinstance(each, PodInfo))
        found = [pod for pod in pods if not pod.resident and pod.profile.gang != request.gang.key]
        request.work += 1 + len(found) // 8
        return found

    def _empty(self, request: GangRequest, seating: Seating, node: str) -> None:
        for pod in self._transient(request, node):
            seating.trial.lift(pod)

    def _end_of(self, request: GangRequest, pod: PodInfo) -> int:
        """On the journal's clock. One whose start is unknown is taken to have started when the gang's wait did."""
        if not (seconds := pod.profile.shape.get("runSeconds")):
            return _NEVER
        unknown = (request.row.blocked_at or 0) + self._state.cluster.stood_still
        return pod.fact.get("startedAt", pod.fact.get("created", unknown)) + span(seconds)

    def _emptied_at(self, request: GangRequest, node: str) -> int:
        pods = self._transient(request, node)
        return max((self._end_of(request, pod) for pod in pods if not pod.terminating), default=0)

    def _free_by(self, request: GangRequest, nodes: ByNode) -> int:
        """The last known end among the pods that it waits for. Until then, a loan delays nothing."""
        ledger, latest = self._state.ledger, 0
        for node, amounts in nodes.items():
            short = {resource: amount - ledger.free_on(node, resource) for resource, amount in amounts.items()}
            if DEVICES in short:
                short[DEVICES] = sum("deviceClaims" in each.shape for each in ledger.usage(node).loads.values())
            pods = self._transient(request, node) if max(short.values()) > 0 else ()
            ends = ((0 if pod.terminating else self._end_of(request, pod), pod.uid, pod) for pod in pods)
            for end, _, pod in sorted(ends):
                if end == _NEVER or max(short.values()) <= 0:
                    break
                needs = dict(needs_of(pod.profile))
                if any(lack > 0 and resource in needs for resource, lack in short.items()):
                    latest = max(latest, end)
                short = {resource: lack - needs.get(resource, 0) for resource, lack in short.items()}
        return latest
