"""A bug counts as caught by the first seed that fails with it and passes without it."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice

from benchmarks.planted_bugs.bug import Bug
from benchmarks.planted_bugs.planting import Catch, first_failure
from deadreckon.simulation.cluster.claim_workload import NEEDS
from deadreckon.simulation.faults.invariants import Violation
from deadreckon.simulation.faults.run import run_seed
from deadreckon.simulation.faults.scenario import FIRST_SEED_WITH_NEEDS, Scenario

# How far to look for each seed that is wanted.
_RAREST = 100


@cache
def _traits(seed: int) -> frozenset[str]:
    scenario = Scenario.of(seed)
    return frozenset((*scenario.concerns, *scenario.surroundings, *scenario.needs, *scenario.faults))


def seeds_for(bug: Bug, count: int) -> list[int]:
    first = 1 if set(NEEDS).isdisjoint(bug.seeds_with) else FIRST_SEED_WITH_NEEDS
    fitting = (seed for seed in range(first, first + _RAREST * count) if _traits(seed).issuperset(bug.seeds_with))
    if not (seeds := list(islice(fitting, count))):
        raise SystemExit(f"{bug.name}: no seed has {' and '.join(bug.seeds_with)}")
    return seeds


@cache
def _violation_without_a_bug(seed: int) -> Violation | None:
    return run_seed(seed).violation


def first_catch(bug: Bug, seeds: list[int]) -> Catch | None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        catch = process.submit(first_failure, bug, seeds).result()
    if catch and (violation := _violation_without_a_bug(catch.seed)):
        raise SystemExit(f"seed {catch.seed} fails with no bug planted; fix that first. {violation}")
    return catch
