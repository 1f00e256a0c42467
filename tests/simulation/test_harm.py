from dataclasses import replace
from functools import cache
from unittest import mock

import pytest

from deadreckon.simulation.faults import harm
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import Scenario


@cache
def violation(seed, surroundings, logic):
    """Without faults, so that the harm is the logic's own."""
    scenario = Scenario.of(seed)
    scenario = replace(scenario, concerns=("consolidation",), surroundings=(surroundings,), faults=(), logic=logic)
    with mock.patch.object(harm, "FROM_LOGIC", logic):
        return Run(scenario).execute().violation


@pytest.mark.parametrize(
    ("invariant", "surroundings", "detail"),
    [
        ("data", "volumes", "was removed with data-"),
        ("jobs", "jobs", "a drain evicted train-"),
        ("new-nodes", "autoscaler", "was removed while large-"),
        ("availability", "slow-replicas", "api has no ready replica"),
        ("loops", "other-scheduler", "for a drain"),
        ("loops", "other-scheduler", "for default/urgent-"),
    ],
)
def test_logic_2_does_each_harm_where_logic_3_does_none(invariant, surroundings, detail):
    found = ((seed, violation(seed, surroundings, 2)) for seed in range(1, 200))
    seed, broken = next((seed, each) for seed, each in found if each and detail in each.detail)
    assert broken.invariant == invariant
    assert violation(seed, surroundings, 3) is None
