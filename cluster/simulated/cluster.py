"""The simulated cluster, put together."""

from collections.abc import Callable

from deadreckon.cluster.simulated.checks import CheckRunners
from deadreckon.cluster.simulated.controllers import Budgets, Janitor, Replicas
from deadreckon.cluster.simulated.games import Games
from deadreckon.cluster.simulated.kubelets import Kubelets, Machines
from deadreckon.cluster.simulated.launchers import Launchers
from deadreckon.cluster.simulated.world import World
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command


class SimulatedCluster(World):
    """Make it inside a running event loop. It is empty until a workload fills it."""

    def __init__(self, seed: int, now: Callable[[], int], publish: Callable[[Json], None]) -> None:
        super().__init__(seed, now, publish)
        self.machines = Machines(self)
        self.kubelets = Kubelets(self, self.machines)
        self.replicas = Replicas(self)
        self.checks = CheckRunners(self)
        self.games = Games(self, self.kubelets)
        self.launchers = Launchers(self, self.machines, self.kubelets)
        Budgets(self)
        Janitor(self)

    def hear(self, command: Command) -> None:
        """For those who read the commands topic themselves: the launchers and the matchmaker."""
        self.launchers.hear(command)
        self.games.hear(command)
