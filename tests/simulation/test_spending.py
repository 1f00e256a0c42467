from dataclasses import replace
from unittest import mock

from deadreckon.core.concerns.consolidation.pools.replacements import Replacements
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import Scenario


def run(scenario):
    return Run(replace(scenario, faults=(), logic=LOGIC)).execute()


def test_a_replacement_that_evicts_at_once_breaks_the_invariant_where_the_real_one_keeps_it():
    begin = Replacements.begin

    def begin_hastily(self, proposal):
        begin(self, proposal)
        self._drains.evacuate(proposal.nodes[0], self._state.now)

    scenarios = (each for each in map(Scenario.of, range(1, 200)) if each.concerns == ("provisioning",))
    with mock.patch.object(Replacements, "begin", begin_hastily):
        broken = next(each for each in map(run, scenarios) if each.violation)
    assert broken.violation.invariant == "replacements"
    assert run(broken.scenario).violation is None
