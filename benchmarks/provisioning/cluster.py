"""Plays the provider, the kubelets and the controllers around a live model, and checks what it decides."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from benchmarks.provisioning.inputs import MachineType, PodMix, Replicas, TypeCatalogue
from benchmarks.synthetic import HOST, ZONE, Driver, deleted, node, observed, pod
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.commands import Command

BOOT_SECONDS = 30
# Events in one entry.
_BATCH = 100
_MOST_SECONDS = 48 * 3600


@dataclass
class BoughtMachine:
    type: MachineType
    # The data of its `node.create`.
    order: Json
    created_at: int
    has_joined: bool = False


class PlayedCluster:
    """Obeys at once, but that a machine takes 30 s to join. A pod is Ready when bound, and replaced when evicted."""

    def __init__(self, catalogue: TypeCatalogue, mix: PodMix, **pool: object) -> None:
        self.catalogue, self.mix = catalogue, mix
        self.driver = Driver(live=True)
        # By launch, which is also the name of its node.
        self.machines: dict[str, BoughtMachine] = {}
        self.pods: dict[str, Replicas] = {}
        self.homes: dict[str, str] = {}
        self.counts = Counter[str]()
        # When it last bought, bound, evicted or removed.
        self.acted_at = self.driver.time
        self._launched: set[str] = set()
        self._numbers = itertools.count()
        self._types = {each.name: each for each in catalogue.types}
        types = [
            {"name": each.name, "price": each.price, "allocatable": _allocatable(each)} for each in catalogue.types
        ]
        declared = {"name": "general", "zones": catalogue.zones, "types": types, **pool}
        template = {"spec": self._daemon_pod("")["data"]["spec"]}
        daemon_set = observed("daemonset", mix.daemon.name, {"namespace": "default"}, spec={"template": template})
        policy = {"type": "policy.changed", "data": {"placement": {"requireLists": False}}}
        self.tell([policy, {"type": "pool.declared", "data": declared}, daemon_set])

    @property
    def price(self) -> float:
        return sum(machine.type.price for machine in self.machines.values())

    def create_pods(self) -> None:
        self.tell([self._new_pod(group) for group in self.mix.groups for _ in range(group.replicas)])

    def delete_pods(self, leaving: Iterable[str]) -> None:
        self.tell([self._end_pod(name) for name in leaving])

    def remaining(self) -> PodMix:
        counts = Counter(self.pods.values())
        return replace(self.mix, groups=[replace(group, replicas=count) for group, count in counts.items()])

    def run_until_bound(self) -> None:
        began = self.driver.time
        while len(self.homes) < len(self.pods):
            assert self.driver.time < began + 600 * SECOND, f"{len(self.pods) - len(self.homes)} pods stay pending"
            self.advance()

    def settle(self, quiet_seconds: int = 1800) -> None:
        began = self.driver.time
        while self.driver.time < max(self.acted_at, began) + quiet_seconds * SECOND:
            assert self.driver.time < began + _MOST_SECONDS * SECOND, "it does not settle"
            self.advance()

    def advance(self) -> None:
        """To the model's next deadline, or to when the next machine joins."""
        driver = self.driver
        booting = {n: m.created_at + BOOT_SECONDS * SECOND for n, m in self.machines.items() if not m.has_joined}
        due = min([driver.model.next_deadline() or driver.time + 60 * SECOND, *booting.values()])
        driver.time = max(driver.time + SECOND // 1000, due)
        self.tell([event for name, at in booting.items() if at <= driver.time for event in self._join(name)])

    def tell(self, events: list[Json]) -> None:
        while True:
            commands = self.driver.step(events[:_BATCH])
            events = events[_BATCH:] + [event for command in commands for event in self._obey(command)]
            if not events:
                return

    def check(self, *, spread: bool = True) -> None:
        """Every pod is lawfully bound, by the inputs' own numbers. Deleting pods may leave zones uneven."""
        assert self.homes.keys() == self.pods.keys(), "a pod has no node"
        held: dict[str, list[Replicas]] = {name: [self.mix.daemon] for name in self.machines}
        for name, home in self.homes.items():
            held[home].append(self.pods[name])
        for name, pods in held.items():
            kind = self.machines[name].type
            assert len(pods) <= kind.pods, f"{name} has too many pods"
            assert sum(each.cpu_m for each in pods) <= kind.cpu_m, f"{name} lacks CPU"
            assert sum(each.memory_mib for each in pods) <= kind.memory_mib, f"{name} lacks memory"
            apart = [each for each in pods if each.host_anti_affinity]
            assert len(apart) == len(set(apart)), f"{name} has two pods that must be apart"
        in_zone = Counter((self.pods[name], self.machines[home].order["zone"]) for name, home in self.homes.items())
        for group in self.mix.groups:
            counts = [in_zone[group, zone] for zone in self.catalogue.zones]
            assert not (spread and group.zone_spread) or max(counts) - min(counts) <= 1, f"{group.name}: {counts}"

    def _obey(self, command: Command) -> Iterator[Json]:
        data, now = command.data, self.driver.time
        if command.type == "node.create" and data["launch"] in self._launched:
            return
        self.counts[command.type] += 1
        if command.type in ("node.create", "pod.bind", "pod.evict", "node.remove"):
            self.acted_at = now
        if command.type == "node.create":
            self._launched.add(data["launch"])
            self.machines[data["launch"]] = BoughtMachine(self._types[data["type"]], data, now)
            yield {"type": "node.created", "data": {"launch": data["launch"]}}
        elif command.type == "node.abandon":
            if data["launch"] in self.machines:
                yield from self._remove(data["launch"])
            yield {"type": "node.failed", "data": {"launch": data["launch"], "code": "Abandoned"}}
        elif command.type == "machines.list":
            listed = [{"launch": launch} for launch in self.machines]
            yield {
                "type": "machines.listed",
                "data": {"pool": data["pool"], "asked": data["asked"], "machines": listed},
            }
        elif command.type == "pod.bind" and data["name"] in self.pods:
            self.homes[data["name"]] = data["node"]
            yield self._pod(data["name"])
        elif command.type == "pod.evict" and data["name"] in self.pods:
            group = self.pods[data["name"]]
            yield self._end_pod(data["name"])
            yield self._new_pod(group)
        elif command.type == "node.cordon":
            yield self._node(data["node"], {"key": names.DISRUPTED, "value": data["plan"], "effect": "NoSchedule"})
        elif command.type == "node.uncordon":
            yield self._node(data["node"])
        elif command.type == "node.remove" and data["node"] in self.machines:
            yield from self._remove(data["node"])

    def _join(self, name: str) -> list[Json]:
        self.machines[name].has_joined = True
        return [self._node(name), self._daemon_pod(name)]

    def _remove(self, name: str) -> list[Json]:
        assert name not in self.homes.values(), f"{name} was removed with pods on it"
        events = [deleted(self._daemon_pod(name)), deleted(self._node(name))]
        return events if self.machines.pop(name).has_joined else []

    def _node(self, name: str, *taints: Json) -> Json:
        machine = self.machines[name]
        event = node(name, _allocatable(machine.type), machine.order["labels"], taints)
        event["data"]["metadata"]["creationTimestamp"] = format_time(machine.created_at + BOOT_SECONDS * SECOND)
        return event

    def _daemon_pod(self, on: str) -> Json:
        daemon = self.mix.daemon
        event = pod(f"{daemon.name}-{on}", _requests(daemon), daemon.name, on, tolerations=[{"operator": "Exists"}])
        event["data"]["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
        event["data"]["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        return event

    def _new_pod(self, group: Replicas) -> Json:
        name = f"{group.name}-{next(self._numbers)}"
        self.pods[name] = group
        return self._pod(name)

    def _end_pod(self, name: str) -> Json:
        event = deleted(self._pod(name))
        del self.pods[name]
        self.homes.pop(name, None)
        return event

    def _pod(self, name: str) -> Json:
        group = self.pods[name]
        event = pod(name, _requests(group), group.name, self.homes.get(name, ""))
        spec, selector = event["data"]["spec"], {"labelSelector": {"matchLabels": {"app": group.name}}}
        if group.zone_spread:
            rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [rule | selector]
        if group.host_anti_affinity:
            terms = [{"topologyKey": HOST, **selector}]
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        if name in self.homes:
            event["data"]["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        return event


def _requests(size: Replicas | MachineType) -> Json:
    return {"cpu": f"{size.cpu_m}m", "memory": f"{size.memory_mib}Mi"}


def _allocatable(kind: MachineType) -> Json:
    return {**_requests(kind), "pods": str(kind.pods)}
