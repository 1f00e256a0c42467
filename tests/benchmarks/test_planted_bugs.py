from dataclasses import replace

import pytest

from benchmarks.planted_bugs import BUGS
from benchmarks.planted_bugs.search import first_catch, seeds_for

BY_NAME = {bug.name: bug for bug in BUGS}


def test_every_bug_still_applies_and_has_seeds():
    assert len(BY_NAME) == len(BUGS)
    for bug in BUGS:
        compile(bug.source(), bug.file, "exec")
        assert bug.wrong != bug.right
        assert seeds_for(bug, 1)


def test_a_bug_that_no_longer_applies_or_has_no_seed_is_named():
    stale = replace(BUGS[0], name="stale", right="no such line", seeds_with=("no such fault",))
    with pytest.raises(SystemExit, match="stale no longer applies"):
        stale.source()
    with pytest.raises(SystemExit, match="stale: no seed has no such fault"):
        seeds_for(stale, 1)


def test_a_bug_is_caught_by_the_invariant_that_it_breaks_and_a_change_of_nothing_is_not():
    bug = BY_NAME["labels-unselected"]
    catch = first_catch(bug, seeds_for(bug, 60))
    assert catch.invariant == "selectors"
    assert first_catch(replace(bug, wrong=bug.right), [catch.seed]) is None
