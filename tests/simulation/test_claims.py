"""The seeds whose pods need volumes, devices and gangs."""

from collections import Counter

import pytest

from deadreckon.simulation.cluster.claim_workload import NEEDS
from deadreckon.simulation.faults.campaign import run_seeds
from deadreckon.simulation.faults.run import run_seed
from deadreckon.simulation.faults.scenario import FIRST_SEED_WITH_NEEDS

QUICK_SET = range(FIRST_SEED_WITH_NEEDS, FIRST_SEED_WITH_NEEDS + 20)


@pytest.fixture(scope="module")
def outcomes():
    return list(run_seeds(QUICK_SET))


def test_every_invariant_holds_in_the_quick_set(outcomes):
    assert {each.scenario.seed: str(each.violation) for each in outcomes if each.violation} == {}


def test_the_quick_set_really_meets_each_need_and_its_troubles(outcomes):
    assert {need for each in outcomes for need in each.scenario.needs} == set(NEEDS)
    tally = sum((Counter(each.tally) for each in outcomes), Counter())
    written = ("volume.bind", "volume.provision", "resourceclaim.reserve", "write.withdraw", "podgroup.status")
    happened = ("gangs with claims", "plain gangs", "whole gangs", "pod.evict", "node.remove", "machines")
    suffered = ("failed provisionings", "spells of shadow", "lost histories", "raises to logic 6", "lost replies")
    suffered += ("contested devices", "withdrawals of refused writes", "broken gangs")
    assert [name for name in (*written, *happened, *suffered, "zombies", "pauses") if not tally[name]] == []


def test_a_list_of_pods_that_waited_out_an_outage_for_other_kinds_does_not_end_the_staleness():
    outcome = run_seed(1_000_039)
    assert ("outages" in outcome.scenario.faults, outcome.violation) == (True, None)
