"""The nodes and pods of a rerun, and what became of each pod.

A pod that another scheduler placed, or that was already placed when first seen, goes where it really went. It is ours
to place only once that is impossible: the node is gone, cordoned by us, or filled by pods that we put there.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from deadreckon.cluster.simulated.agenda import Agenda
from deadreckon.cluster.simulated.recording import FINISHED, Life
from deadreckon.schemas import names
from deadreckon.schemas.base import Json

_PLACEMENT = ("node", "phase", "ready", "started")


@dataclass(eq=False)
class Tenant:
    """One life in one rerun."""

    life: Life
    pod: Json
    ours: bool
    # When it began to wait for a node. None while it has one.
    waiting_since: int | None = None
    waited: int = 0
    ever_waited: bool = False
    homes: list[str] = field(default_factory=list)
    evictions: int = 0
    gone: bool = False
    # Displaced, with no controller to make it again.
    lost: bool = False
    # Why it has no node.
    message: str = ""


class Pods:
    def __init__(self, agenda: Agenda, without: Collection[str], scheduler: Callable[[], str], take_over: bool) -> None:
        """With `take_over`, the pods that arrived in shadow mode are ours whatever their scheduler."""
        self._take_over = take_over
        self._agenda = agenda
        self._scheduler = scheduler
        self._absent = set(without)
        self._cordons: dict[str, str] = {}
        self._on: defaultdict[str, dict[Tenant, None]] = defaultdict(dict)
        self._workers: Counter[str] = Counter()
        self.nodes: dict[str, Json] = {}
        self.tenants: dict[Life, Tenant] = {}
        self.by_uid: dict[str, Tenant] = {}
        self.on_start: Callable[[Tenant], None] = lambda _: None

    @property
    def nodes_in_use(self) -> int:
        return len(self._workers)

    def observe_node(self, node: Json) -> None:
        if node["name"] not in self._absent:
            self.nodes[node["name"]] = node
            plan = self._cordons.get(node["name"])
            taints = [*node["taints"], *([] if plan is None else [(names.DISRUPTED, plan, "NoSchedule")])]
            self._agenda.show("node.observed", {**node, "taints": taints})

    def cordon(self, name: str, plan: str | None) -> None:
        """None takes the cordon off."""
        self._cordons.pop(name, None)
        if name in self.nodes:
            if plan is not None:
                self._cordons[name] = plan
            self.observe_node(self.nodes[name])

    def delete_node(self, name: str, by_us: bool) -> None:
        if (node := self.nodes.pop(name, None)) is None:
            return
        self._cordons.pop(name, None)
        self._agenda.show("node.deleted", node)
        if by_us:
            self._absent.add(name)
        for tenant in list(self._on[name]):
            # The recording tells what became of the pods that really were there.
            if by_us or tenant.life.node != name:
                self.displace(tenant)

    def observe(self, life: Life, recorded: Json, deleted: bool) -> None:
        tenant = self.tenants.get(life)
        if tenant is None:
            self.arrive(life)
            return
        over = deleted or recorded["phase"] in FINISHED
        ending = over or "terminating" in recorded
        if tenant.gone or (ending and recorded["uid"] in life.ended_by_us):
            return
        if ending and tenant.ours and life.runs_for is not None:
            # It ends when it has run as long as it really did.
            return
        if over:
            self.end(tenant)
        elif recorded["uid"] == life.first["uid"]:
            self._change(tenant, recorded)
        elif ending:
            self._show(tenant, {**tenant.pod, "terminating": True})

    def arrive(self, life: Life) -> Tenant:
        first = life.first
        ours = "node" not in first and first["scheduler"] == self._scheduler()
        tenant = self.tenants[life] = self.by_uid[first["uid"]] = Tenant(life, _unplaced(first), ours)
        if ours:
            self._wait(tenant)
            self._show(tenant, first)
        elif self._take_over and life.shadowed and "node" not in first and not first.get("resident"):
            self._adopt(tenant, first)
        else:
            self._follow(tenant, first)
        return tenant

    def bind(self, tenant: Tenant, node: str) -> None:
        if "node" in tenant.pod:
            return
        self._move_in(tenant, node)
        self._show(tenant, {**tenant.pod, "node": node})
        if self.nodes[node]["labels"].get(names.LAUNCHER) != "true":
            self.start(tenant)

    def start(self, tenant: Tenant) -> None:
        if tenant.ours and tenant.pod["phase"] == "Pending":
            # The pod was shown bound a moment ago, and need not be shown twice in one entry.
            facts = self._agenda.facts
            if facts and facts[-1]["type"] == "pod.observed" and facts[-1]["data"]["uid"] == tenant.pod["uid"]:
                facts.pop()
            self._show(tenant, {**tenant.pod, "phase": "Running", "started": True, "ready": True})
            if (runs_for := tenant.life.runs_for) is not None:
                uid = tenant.pod["uid"]
                self._agenda.after(runs_for, lambda: self.end(tenant) if uid in self.by_uid else None)
            self.on_start(tenant)

    def ungate(self, tenant: Tenant) -> None:
        gates = [gate for gate in tenant.pod.get("gates", ()) if gate != names.CHECKS]
        self._show(tenant, _with_gates(tenant.pod, gates))

    def displace(self, tenant: Tenant) -> None:
        """Its controller, if it has one, makes a replacement."""
        pod = tenant.pod
        self.end(tenant)
        if pod.get("resident") or "terminating" in pod:
            return
        if "owner" not in pod:
            tenant.lost = True
            return
        tenant.gone = False
        self._adopt(tenant, {**pod, "uid": f"{tenant.life.first['uid']}+{len(tenant.homes)}"})

    def end(self, tenant: Tenant) -> None:
        self.stop_waiting(tenant)
        tenant.gone = True
        del self.by_uid[tenant.pod["uid"]]
        self._agenda.show("pod.deleted", tenant.pod)
        if node := tenant.pod.get("node"):
            del self._on[node][tenant]
            if not tenant.pod.get("resident"):
                self._workers[node] -= 1
                if not self._workers[node]:
                    del self._workers[node]

    def stop_waiting(self, tenant: Tenant) -> None:
        if tenant.waiting_since is not None:
            tenant.waited += self._agenda.now - tenant.waiting_since
            tenant.waiting_since = None

    def _change(self, tenant: Tenant, recorded: Json) -> None:
        if not tenant.ours:
            self._follow(tenant, recorded)
            return
        kept = {key: tenant.pod[key] for key in (*_PLACEMENT, "uid", "scheduler", "version") if key in tenant.pod}
        # Our gate comes off when we say so, and the gates of others when they really did.
        gates = [gate for gate in tenant.pod.get("gates", ()) if gate in (names.CHECKS, *recorded.get("gates", ()))]
        changed = _with_gates({**_unplaced(recorded), **kept}, gates)
        if "checks" not in tenant.pod:
            changed.pop("checks", None)
        if changed != tenant.pod:
            self._show(tenant, changed)

    def _follow(self, tenant: Tenant, recorded: Json) -> None:
        node = recorded.get("node")
        if node and "node" not in tenant.pod:
            if node in self._absent and (recorded.get("resident") or "terminating" in recorded):
                self.end(tenant)
                return
            if not recorded.get("resident") and self._closed_to(recorded, node):
                self._adopt(tenant, recorded)
                return
            self._move_in(tenant, node)
        elif not node and not tenant.ever_waited:
            self._wait(tenant)
        running = tenant.pod["phase"] == "Running"
        self._show(tenant, recorded)
        if recorded["phase"] == "Running" and not running:
            self.on_start(tenant)

    def _closed_to(self, pod: Json, node: str) -> bool:
        if node in self._absent or node in self._cordons:
            return True
        if node not in self.nodes or all(each.life.node == node for each in self._on[node]):
            return False
        requests = [pod["shape"]["requests"], *(each.pod["shape"]["requests"] for each in self._on[node])]
        has = self.nodes[node]["allocatable"]
        return any(sum(each.get(name, 0) for each in requests) > has.get(name, 0) for name in requests[0])

    def _adopt(self, tenant: Tenant, pod: Json) -> None:
        tenant.ours = True
        self.by_uid[pod["uid"]] = tenant
        self._wait(tenant)
        # Its checks have passed, or were never ours to enforce.
        released = {key: value for key, value in _unplaced(pod).items() if key != "checks"}
        gates = [gate for gate in pod.get("gates", ()) if gate != names.CHECKS]
        self._show(tenant, _with_gates({**released, "scheduler": self._scheduler()}, gates))

    def _wait(self, tenant: Tenant) -> None:
        tenant.ever_waited = True
        if tenant.waiting_since is None:
            tenant.waiting_since = self._agenda.now

    def _move_in(self, tenant: Tenant, node: str) -> None:
        self.stop_waiting(tenant)
        tenant.homes.append(node)
        self._on[node][tenant] = None
        if not tenant.pod.get("resident"):
            self._workers[node] += 1

    def _show(self, tenant: Tenant, pod: Json) -> None:
        tenant.pod = pod
        self._agenda.show("pod.observed", pod)


def _unplaced(pod: Json) -> Json:
    return {key: value for key, value in pod.items() if key not in _PLACEMENT} | {"phase": "Pending"}


def _with_gates(pod: Json, gates: list[str]) -> Json:
    return {key: value for key, value in pod.items() if key != "gates"} | ({"gates": gates} if gates else {})
