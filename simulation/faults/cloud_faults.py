"""What goes wrong in the cloud, in a run that has a pool."""

from collections.abc import Callable, Collection

from deadreckon.simulation.cluster.cloud import TYPES
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.pool_workload import ZONES
from deadreckon.simulation.cluster.provider import SimulatedProvider

# docs/simulation.md says what each does.
CLOUD_FAULTS = ("provider", "sold-out", "duds", "lost-machines")


class CloudFaults:
    def __init__(
        self,
        cluster: SimulatedCluster,
        provider: SimulatedProvider,
        incident: Callable[[str, str], None],
        after: Callable[[float, Callable[[], object]], None],
    ) -> None:
        """`incident` counts and tells one. The calm does not begin before what is passed to `after` is done."""
        self._cluster, self._cloud, self._provider = cluster, cluster.cloud, provider
        self._random, self._incident, self._after = cluster.random, incident, after

    def begin(self, kinds: Collection[str], rate: float, seconds: float) -> None:
        if "provider" in kinds:
            self._provider.failures = 2 * rate
        if "duds" in kinds:
            self._cloud.duds = 0.1 + rate
        for _ in range(self._random.randint(1, 4) if "sold-out" in kinds else 0):
            self._cluster.later(self._random.choice((0, self._random.uniform(0, seconds))), self._sell_out)
        for _ in range(self._random.randint(1, 3) if "lost-machines" in kinds else 0):
            self._cluster.later(self._random.uniform(seconds / 4, seconds), self._lose_machine)

    def end(self) -> None:
        self._provider.failures = self._cloud.duds = 0

    def _sell_out(self) -> None:
        kind, seconds = self._random.choice(list(TYPES)), self._random.uniform(5, 30)
        zones = self._random.sample(ZONES, self._random.randint(1, len(ZONES)))
        offers = {(kind, zone) for zone in zones}
        self._incident("shortages", f"{kind} is sold out in {' and '.join(zones)} for {seconds:.1f} s")
        self._cloud.sold_out |= offers
        self._after(seconds, lambda: self._cloud.sold_out.difference_update(offers))

    def _lose_machine(self) -> None:
        if not self._cloud.machines:
            return
        machine = self._random.choice(list(self._cloud.machines.values()))
        node = self._cluster.store.get("Node", ("", machine.name))
        match self._random.choice(("interruption", "failure", "deletion")):
            case "interruption":
                seconds = self._random.uniform(5, 30)
                self._incident("interruptions", f"{machine.name} will be taken away in {seconds:.1f} s")
                self._cloud.interrupt(machine, seconds)
                self._after(seconds, lambda: None)
            case "deletion" if node:
                self._incident("Nodes deleted by hand", f"someone deletes the Node {machine.name}")
                self._cluster.store.remove(node)
            case _:
                self._incident("vanished machines", f"{machine.name} vanishes")
                self._cloud.lose(machine)
