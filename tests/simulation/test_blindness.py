from dataclasses import replace
from unittest import mock

from deadreckon.core.kernel.liveness import Liveness
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import Scenario


def run(seed):
    return Run(replace(Scenario.of(seed), faults=("blindness",), logic=LOGIC)).execute()


def test_a_model_that_never_goes_stale_breaks_the_invariant_where_the_real_one_keeps_it():
    with mock.patch.object(Liveness, "stale_from", return_value=None):
        broken = next(result for result in map(run, range(1, 40)) if result.violation)
    assert broken.violation.invariant == "blindness"
    kept = run(broken.scenario.seed)
    assert (kept.violation, kept.tally["entries while blind"] > 0) == (None, True)
