"""The simulated cluster, put together."""

from collections.abc import Callable

from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.concerns.launches import VmCommand
from deadreckon.schemas.fleet_commands import RoomAnswer
from deadreckon.simulation.cluster.autoscaler import Autoscaler
from deadreckon.simulation.cluster.checks import CheckRunners
from deadreckon.simulation.cluster.cloud import Cloud
from deadreckon.simulation.cluster.controllers import BudgetController, GarbageCollector, Replicas
from deadreckon.simulation.cluster.daemon_sets import DaemonSetController
from deadreckon.simulation.cluster.games import Games
from deadreckon.simulation.cluster.jobs import Jobs
from deadreckon.simulation.cluster.kubelets import Kubelets, SimulatedVms
from deadreckon.simulation.cluster.launchers import Launchers
from deadreckon.simulation.cluster.other_scheduler import OtherScheduler
from deadreckon.simulation.cluster.world import World


class SimulatedCluster(World):
    """Make it inside a running event loop. It is empty until a workload fills it."""

    def __init__(self, seed: int, now: Callable[[], int], publish: Callable[[Json], None]) -> None:
        super().__init__(seed, now, publish)
        self.machines = SimulatedVms(self)
        self.kubelets = Kubelets(self, self.machines)
        self.replicas = Replicas(self)
        self.checks = CheckRunners(self)
        self.games = Games(self, self.kubelets)
        self.launchers = Launchers(self, self.machines, self.kubelets)
        self.jobs = Jobs(self)
        self.autoscaler = Autoscaler(self)
        self.cloud = Cloud(self)
        self.daemon_sets = DaemonSetController(self)
        OtherScheduler(self)
        BudgetController(self, self.replicas)
        GarbageCollector(self)

    def hear(self, command: Command) -> None:
        """For those who read the commands topic themselves: the launchers, the matchmaker and an operator."""
        match command.payload():
            case VmCommand() as order:
                self.launchers.hear(order)
            case RoomAnswer() as answer:
                self.games.hear(answer)
        if command.type == "object.warn" and command.data["code"] == "NodesNotListed":
            self.soon(self.cloud.delete_dead_nodes)
