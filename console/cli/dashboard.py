"""The demo's live summary, read from the simulated cluster and the commands topic."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from deadreckon.console.cli.command_lines import describe
from deadreckon.console.cli.tables import table_lines
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.simulation.cluster import fit, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster

_BAR_WIDTH = 20
_DECISIONS_SHOWN = 5
_PLAIN_EVERY_SECONDS = 4
_BOOKKEEPING = (
    "fleet.status",
    "room.shield",
    "room.unshield",
    "vm.stop",
    "machines.list",
    "pool.status",
    "podgroup.status",
    "resourceclaim.protect",
)


class Dashboard:
    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster = cluster
        self._commands: Counter[str] = Counter()
        self._decisions: deque[Command] = deque(maxlen=_DECISIONS_SHOWN)
        self._replaced: set[str] = set()

    def hear(self, command: Command) -> None:
        self._commands[command.type] += 1
        if command.type == "node.cordon" and "replaced by" in command.data["reason"]:
            self._replaced.add(command.data["node"])
        if command.type not in _BOOKKEEPING:
            self._decisions.append(command)

    @contextmanager
    def showing(self) -> Iterator[Callable[[float, bool], None]]:
        """Call what it yields with the seconds gone by, and whether they are the last. Only a terminal is redrawn."""
        if sys.stdout.isatty():
            with Live(console=Console(), auto_refresh=False) as live:
                yield lambda seconds, _: live.update(self._screen(seconds), refresh=True)
            return
        due = 0.0

        def show(seconds: float, last: bool) -> None:
            nonlocal due
            if seconds >= due or last:
                due += _PLAIN_EVERY_SECONDS
                self._print(seconds)

        yield show

    def _print(self, seconds: float) -> None:
        rows = [[f"{seconds:4.0f} s", title, text] for title, text in self._concerns()]
        print(*table_lines(["", "", ""], rows), "", sep="\n", flush=True)

    def _concerns(self) -> Iterator[tuple[str, str]]:
        cluster, sent = self._cluster, self._commands
        nodes, pods = cluster.store.all("Node"), list(filter(reading.active, cluster.store.all("Pod")))
        unbound = [pod for pod in pods if not reading.node_of(pod)]
        yield "placement", f"{len(pods) - len(unbound)} pods placed, {len(unbound)} pending; {sent['pod.bind']} binds"

        hosts = {reading.name(node): fit.vm_slots(node) for node in nodes if fit.vm_slots(node)}
        vms = {uid for running in cluster.machines.running.values() for uid in running}
        waiting = sum(reading.node_of(pod) in hosts and reading.uid(pod) not in vms for pod in pods)
        held = f"{len(vms)} of {sum(hosts.values())} held"
        yield "VM slots", f"{held}, {waiting} waiting; {sent['vm.launch']} launches"

        unreleased = sum(bool(cluster.checks.outstanding(pod)) for pod in unbound)
        yield "permits", f"{unreleased} held; {cluster.tally['released pods']} released, {sent['pod.reject']} rejected"

        rooms = cluster.games.rooms.values()
        versions = Counter(reading.labels(room.pod)[names.FLEET_VERSION] for room in rooms)
        by_version = ", ".join(f"{count} of {version}" for version, count in versions.items()) or "none"
        playing = sum(bool(room.match) for room in rooms)
        yield "rooms", f"{by_version}; {playing} in a match; {sent['room.allocate']} allocations"

        draining = sum(map(fit.is_cordoned, nodes))
        done = f"{sent['pod.evict']} evictions, {sent['node.remove']} nodes removed"
        yield "consolidation", f"{len(nodes)} nodes, {draining} draining; {done}"

        cloud = cluster.cloud
        types = Counter(machine.type for machine in cloud.machines.values())
        running = ", ".join(f"{count} {kind}" for kind, count in sorted(types.items())) or "no nodes"
        trades = f"{len(cloud.started)} bought, {cluster.tally['sold out']} sold out, {len(self._replaced)} replaced"
        yield "provisioning", f"{running} at {cloud.hourly_price():.2f} an hour; {trades}"

    def _screen(self, seconds: float) -> RenderableType:
        concerns = Table.grid(padding=(0, 2))
        for title, text in self._concerns():
            concerns.add_row(Text(title, "bold"), Text(text))
        nodes = Table.grid(padding=(0, 2))
        for node in self._cluster.store.all("Node"):
            nodes.add_row(*self._node_row(node))
        decisions = [Text(describe(each), "dim", no_wrap=True, overflow="ellipsis") for each in self._decisions]
        return Group(Text(f"{seconds:.0f} s", "dim"), concerns, "", nodes, "", *decisions)

    def _node_row(self, node: Json) -> tuple[Text, Text, Text]:
        name = reading.name(node)
        pods = fit.pods_on(self._cluster.store, name)
        if slots := fit.vm_slots(node):
            running = len(self._cluster.machines.running[name])
            share, note = running / slots, f"{running} of {slots} VM slots"
        else:
            share = 1 - fit.free(node, pods, "cpu") / reading.allocatable(node, "cpu")
            note = f"{share:.0%} of CPU, {len(pods)} pods"
        if machine := self._cluster.cloud.started.get(name):
            note += f", {machine.price:.2f} an hour"
        filled = round(min(share, 1) * _BAR_WIDTH)
        colour = "yellow" if fit.is_cordoned(node) else "cyan" if slots else "green"
        bar = Text.assemble(("#" * filled, colour), ("." * (_BAR_WIDTH - filled), "dim"))
        return Text(name), bar, Text(f"{note}, draining" if fit.is_cordoned(node) else note)
