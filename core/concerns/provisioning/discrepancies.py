"""Compares a list of machines with a pool's Nodes and purchases. Either side may be wrong, so removal is wary."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import Offer, OfferKey, key_of_node
from deadreckon.core.buying.purchases import PURCHASE
from deadreckon.core.concerns.provisioning.abandoning import MACHINE_GONE, MACHINE_MISSING
from deadreckon.core.concerns.provisioning.launched_nodes import launch_of
from deadreckon.core.concerns.provisioning.lifecycle import Lifecycle
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.rows import Recent
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.rows import PurchaseRow
from deadreckon.schemas.pools.supply_rows import PAST_LAUNCHES, AuditRow

_MOST_PAST_LAUNCHES = 10_000
# A machine may be listed for this long after it was deleted.
_SHUTDOWN = span(60)
_LISTS_NEEDED = 2

_NO_MACHINE = Reason("MachineVanished", "its provider created a machine, and no longer lists it")
_NO_NODE = Reason("NoNode", "an audit found its machine {wait} ago, and no Node has registered")

_WARNINGS = {
    "MachinesFound": "Machines without a Node or a launch in flight now count against the limits: {names}.",
    "NodesUnlabelled": f"These Nodes run on the pool's machines, and lack the label {names.LAUNCH}: {{names}}.",
    "ReadyNodesNotListed": "The provider lists no machine for these Ready nodes, so its list removes nothing: {names}.",
    "NodesWithoutMachines": "These Nodes are not Ready and have no machine, so they are removed: {names}.",
    "NodesNotListed": "These Nodes are not Ready and have pods, but the provider has never listed a machine: {names}.",
    "RemovalsWithheld": "More is left over than provisioning.maxAuditRemovals, so none of it is removed: {names}.",
}
# Each of these is about other machines every time.
_EVENTS = ("MachinesFound", "NodesWithoutMachines")


class Discrepancies(Listener):
    def __init__(self, state: State, market: Market, lifecycle: Lifecycle) -> None:
        self._state, self._market, self._lifecycle = state, market, lifecycle
        self._pools, self._purchases = market.pools, market.purchases
        self._past = Recent(state.store, PAST_LAUNCHES, _MOST_PAST_LAUNCHES)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if before and (launch := launch_of(before)) not in ("", launch_of(self._state.nodes.get(name))):
            self._remember(before["labels"].get(names.POOL, ""), launch, name)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        if purchase.stage not in ("drafted", "proposed") and not self._lifecycle.nodes.of(launch):
            self._remember(purchase.pool, launch, purchase.node)

    def _remember(self, pool: str, launch: str, node: str) -> None:
        if pool in self._pools.rows:
            self._past.add(launch, [self._state.cluster.time, node if node in self._state.nodes else ""])

    def is_overdue(self, found: PurchaseRow) -> bool:
        return self._state.now >= found.requested_at + span(self._state.policy.provisioning.join_seconds)

    def settle(self, pool: str, row: AuditRow, asked: int, machines: list[Json]) -> bool:
        """Returns whether another list is wanted soon."""
        listed = {each["launch"]: each for each in machines}
        findings: dict[str, list[str]] = {code: [] for code in _WARNINGS}
        is_unclear = self._adopt_unknown(pool, asked, listed, findings)
        row.has_listed_any |= bool(listed)
        missing = (launch for launch in self._expected(pool, asked) if launch not in listed)
        row.missing = {launch: min(row.missing.get(launch, 0) + 1, _LISTS_NEEDED) for launch in sorted(missing)}
        self._settle_missing(pool, row, findings)
        self._abandon_overdue(pool, listed, findings)
        for code, subjects in findings.items():
            if subjects and (code in _EVENTS or code not in row.warned):
                message = _WARNINGS[code].format(names=words.listed(subjects))
                self._state.warn("NodePool", self._pools.rows[pool].declared, code, message)
        row.warned = [code for code, subjects in findings.items() if subjects]
        return is_unclear

    def _adopt_unknown(self, pool: str, asked: int, listed: dict[str, Json], findings: dict[str, list[str]]) -> bool:
        state, is_unclear = self._state, False
        by_type: dict[str, list[Offer]] = {}
        for offer in self._market.supply.offers().values():
            if offer.key.pool == pool:
                by_type.setdefault(offer.key.type, []).append(offer)
        for launch, machine in sorted(listed.items()):
            if launch in self._purchases.rows or self._lifecycle.nodes.of(launch):
                self._lifecycle.created(machine)
                if launch not in self._purchases.rows and self._has_never_joined(pool, launch, asked):
                    self._adopt_node(pool, launch)
                    self._purchases.changed(launch)
                    state.schedule_now(PURCHASE, launch)
                continue
            ended_time, node = self._past.get(launch) or (None, "")
            name = node if node in state.nodes else machine.get("machine", "")
            if ended_time is not None and asked < ended_time + _SHUTDOWN and name not in state.nodes:
                is_unclear = True
                continue
            may_join = ended_time is None and name not in state.nodes
            offer = _offer_of(pool, machine, by_type.get(machine.get("type", ""), []), may_join)
            self._add_found(launch, offer).machine = name
            self._market.supply.setbacks.count(pool, "found")
            self._purchases.move(launch, "requested")
            state.schedule_now(PURCHASE, launch)
            if name not in state.nodes:
                findings["MachinesFound"].append(launch)
        return is_unclear

    def _has_never_joined(self, pool: str, launch: str, asked: int) -> bool:
        """Its launch was forgotten, so nothing else sets it a deadline. An old node that has failed may hold data."""
        state, policy, nodes = self._state, self._state.policy.provisioning, self._lifecycle.nodes
        node, *twins = (state.nodes[name] for name in nodes.of(launch))
        is_leaving = node.get("terminating") or node["drained"] or state.timers.due_at(MACHINE_GONE, node["name"])
        is_marked = node["protected"] or "scaleDownDisabled" in node
        if node["ready"] or twins or is_leaving or is_marked or nodes.has_workload(launch):
            return False
        startup = {each["key"] for each in self._pools.rows[pool].declared.get("startupTaints", ())}
        is_young = "created" in node and asked < node["created"] + span(policy.join_seconds + policy.audit_seconds)
        return is_young or any(key in startup for key, _, _ in node["taints"])

    def _adopt_node(self, pool: str, launch: str) -> None:
        """As a purchase that is no capacity."""
        name = self._lifecycle.nodes.of(launch)[0]
        key = key_of_node(self._state.nodes[name]["labels"])._replace(pool=pool)
        purchase = self._add_found(launch, Offer(key, 0, {}, {}, []))
        purchase.node, purchase.stage = name, "registered"

    def _add_found(self, launch: str, offer: Offer) -> PurchaseRow:
        state = self._state
        purchase = PurchaseRow(*offer.key, offer.price, offer.expected(launch), "found", since_at=state.now)
        purchase.created_time = state.cluster.time
        if offer.allocatable:
            table = self._market.planner.table()
            purchase.daemons = table.daemons_on(table.index[offer.key])
        self._purchases.rows.put(launch, purchase)
        self._purchases.stamp(purchase)
        return purchase

    def _expected(self, pool: str, asked: int) -> set[str]:
        """The launches that a list of that time should have."""
        provider, rows = self._pools.rows[pool].declared.get("provider", {}), self._purchases.rows
        nodes = (self._state.nodes[name] for name in self._pools.nodes(pool))
        staying = (each for each in nodes if not self._is_being_removed(each))
        launches = {launch_of(each) for each in staying if each.get("created", 0) < asked} - {""}
        for launch, purchase in rows.items():
            if purchase.stage == "abandoning" or (purchase.pool == pool and purchase.provider != provider):
                launches.discard(launch)
            elif purchase.pool == pool and purchase.stage == "requested" and 0 < purchase.created_time < asked:
                launches.add(launch)
        return launches

    def _is_being_removed(self, node: NodeFact) -> bool:
        """A removal that has begun stands still while a pod is on the node, even if the machine has gone."""
        is_drained = node["drained"] == "removing" and not self._lifecycle.nodes.has_workload(launch_of(node))
        return bool(node.get("terminating")) or is_drained

    def _settle_missing(self, pool: str, row: AuditRow, findings: dict[str, list[str]]) -> None:
        state, nodes, lost = self._state, self._lifecycle.nodes, []
        for launch in (launch for launch, lists in row.missing.items() if lists >= _LISTS_NEEDED):
            if ready := [name for name in nodes.of(launch) if state.nodes[name]["ready"]]:
                findings["ReadyNodesNotListed"] += ready
            elif nodes.has_workload(launch) and not row.has_listed_any:
                findings["NodesNotListed"] += nodes.of(launch)
            elif not nodes.of(launch) and self._purchases.rows[launch].purpose == "found":
                # A list was all the evidence for it.
                self._purchases.end(launch)
            else:
                lost.append(launch)
        if findings["ReadyNodesNotListed"] or not self._may_remove(lost, findings):
            return
        for launch in lost:
            if not (names_of_nodes := nodes.of(launch)):
                self._lifecycle.fail(launch, _NO_MACHINE)
                continue
            findings["NodesWithoutMachines"] += names_of_nodes
            if launch not in self._purchases.rows:
                self._adopt_node(pool, launch)
            self._purchases.abandon(launch, MACHINE_MISSING.about(node=names_of_nodes[0]))

    def _abandon_overdue(self, pool: str, listed: dict[str, Json], findings: dict[str, list[str]]) -> None:
        state, rows, overdue = self._state, self._purchases.rows, []
        for launch in sorted(listed.keys() & rows.keys()):
            purchase = rows[launch]
            if (purchase.pool, purchase.purpose, purchase.stage) != (pool, "found", "requested"):
                continue
            if purchase.machine in state.nodes:
                findings["NodesUnlabelled"].append(purchase.machine)
            elif self.is_overdue(purchase):
                overdue.append(launch)
        for launch in overdue if self._may_remove(overdue, findings) else ():
            self._purchases.abandon(launch, _NO_NODE.about(wait=words.duration(state.now - rows[launch].requested_at)))

    def _may_remove(self, launches: list[str], findings: dict[str, list[str]]) -> bool:
        """Many at once are more likely a wrong list, such as another cluster's, than so many leaks."""
        if is_too_many := len(launches) > self._state.policy.provisioning.max_audit_removals:
            findings["RemovalsWithheld"] += launches
        return not is_too_many


def _offer_of(pool: str, machine: Json, of_type: list[Offer], may_join: bool) -> Offer:
    """One without any allocatable, unless we know which node the machine will become."""
    zone, capacity_type = machine.get("zone"), machine.get("capacityType")
    fitting = [
        each for each in of_type if zone in (None, each.key.zone) and capacity_type in (None, each.key.capacity_type)
    ]
    if len(fitting) == 1 and may_join:
        return fitting[0]
    if fitting:
        dearest = fitting[-1]
        return dearest._replace(key=dearest.key._replace(zone=zone or ""), allocatable={}, labels={})
    return Offer(OfferKey(pool, machine.get("type", ""), zone or "", capacity_type or "on-demand"), 0, {}, {}, [])
