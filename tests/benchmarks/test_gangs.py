"""The gang benchmark checks its own outcomes, here at a size that takes a moment."""

from benchmarks import gangs


def test_a_small_gang_is_bound_in_one_rack_one_by_one_and_by_preemption():
    figures = gangs.at_once(40, 8, {"deadreckon.io/required-topology": gangs.RACK}), gangs.one_by_one(40, 8)
    assert all(each.endswith(" s") for each in figures)
    assert "to choose 2 victims" in gangs.preempting(40, 8)
