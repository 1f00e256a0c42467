"""The three things that are measured on a played cluster."""

import random
from dataclasses import dataclass

from benchmarks.provisioning.cluster import PlayedCluster
from benchmarks.provisioning.inputs import PodMix, TypeCatalogue
from deadreckon.schemas.base import SECOND


def first_plan(catalogue: TypeCatalogue, mix: PodMix) -> PlayedCluster:
    """An empty cluster gets all pods at once, and runs until they are bound."""
    cluster = PlayedCluster(catalogue, mix)
    cluster.create_pods()
    cluster.run_until_bound()
    cluster.check()
    return cluster


@dataclass
class Halving:
    price_before: float
    price_settled: float
    price_fresh: float
    pods: int
    evictions: int
    launches: int
    minutes: float
    # CPU seconds, while it settles.
    longest_step: float


def halve(catalogue: TypeCatalogue, mix: PodMix, seed: int) -> Halving:
    """Delete a random half of the pods of a first plan, and let it settle."""
    cluster = first_plan(catalogue, mix)
    # New nodes are emptied at once, but replaced only after 5 minutes.
    cluster.driver.time += 300 * SECOND
    cluster.tell([])
    before, launches, began = cluster.price, cluster.counts["node.create"], cluster.driver.time
    cluster.delete_pods(random.Random(seed).sample(sorted(cluster.pods), len(cluster.pods) // 2))
    steps = len(cluster.driver.seconds)
    cluster.settle()
    cluster.check(spread=False)
    return Halving(
        price_before=before,
        price_settled=cluster.price,
        price_fresh=first_plan(catalogue, cluster.remaining()).price,
        pods=len(cluster.pods),
        evictions=cluster.counts["pod.evict"],
        launches=cluster.counts["node.create"] - launches,
        minutes=max(cluster.acted_at - began, 0) / SECOND / 60,
        longest_step=max(cluster.driver.seconds[steps:]),
    )


@dataclass
class PlanningTimes:
    """CPU seconds of each step."""

    # While the pods arrive and are found to fit nowhere.
    arriving: list[float]
    # From then until the first machine joins.
    planning: list[float]
    # From then until every pod is bound.
    binding: list[float]
    nodes: int
    price: float


def time_planning(catalogue: TypeCatalogue, mix: PodMix) -> PlanningTimes:
    cluster = PlayedCluster(catalogue, mix)
    seconds = cluster.driver.seconds
    declared = len(seconds)
    cluster.create_pods()
    arrived = planned = len(seconds)
    began = cluster.driver.time
    while not any(machine.has_joined for machine in cluster.machines.values()):
        assert cluster.driver.time < began + 600 * SECOND, "nothing is bought"
        planned = len(seconds)
        cluster.advance()
    cluster.run_until_bound()
    cluster.check()
    phases = seconds[declared:arrived], seconds[arrived:planned], seconds[planned:]
    return PlanningTimes(*phases, len(cluster.machines), cluster.price)
