import json
from collections import Counter

import pytest

from benchmarks import planted_bugs
from deadreckon.simulation.cluster.workload import CONCERNS
from deadreckon.simulation.faults.campaign import run_seeds
from deadreckon.simulation.faults.faults import FAULTS
from tests.support.programs import deadreckon, output

QUICK_SET = range(1, 81)


@pytest.fixture(scope="module")
def outcomes():
    return list(run_seeds(QUICK_SET))


def test_every_invariant_holds_in_the_quick_set(outcomes):
    assert {outcome.scenario.seed: str(outcome.violation) for outcome in outcomes if outcome.violation} == {}


def test_the_quick_set_really_meets_every_concern_and_fault(outcomes):
    assert {concern for outcome in outcomes for concern in outcome.scenario.concerns} == set(CONCERNS)
    assert {fault for outcome in outcomes for fault in outcome.scenario.faults} == set(FAULTS)
    tally = sum((Counter(outcome.tally) for outcome in outcomes), Counter())
    decided = ("pod.bind", "pod.evict", "pod.ungate", "pod.reject", "vm.launch", "vm.stop", "room.delete")
    happened = ("matches", "node.remove", "node.uncordon", "cluster.barrier", "rebuilds", "repairs")
    suffered = ("crashes", "zombies", "outages", "clock jumps", "lost replies", "expired watches", "repeated writes")
    assert [name for name in (*decided, *happened, *suffered) if not tally[name]] == []


def test_a_seed_is_the_same_run_under_any_hash_seed_and_on_any_process(outcomes):
    expected = [outcome.digest for outcome in outcomes[5:13]]
    assert len(set(expected)) == len(expected)
    for hash_seed, jobs in (("1", 1), ("2", 2)):
        printed = output("simulate", "--seed", "6-13", "--json", "--jobs", jobs, env={"PYTHONHASHSEED": hash_seed})
        assert [json.loads(line)["digest"] for line in printed.splitlines()] == expected


def test_a_traced_and_saved_run_is_the_same_run_and_verifies(outcomes, tmp_path):
    outcome = next(each for each in outcomes if not {"upgrades", "amnesia"} & set(each.scenario.faults))
    printed = output("simulate", "--seed", outcome.scenario.seed, "--trace", "--save", tmp_path / "run.jsonl")
    assert outcome.digest in printed
    assert "the calm begins" in printed
    assert deadreckon("verify", tmp_path / "run.jsonl").returncode == 0


@pytest.mark.parametrize("arguments", [("--seed", "9-3"), ("--seed", "1-3", "--trace")])
def test_bad_usage_gets_one_line(arguments):
    done = deadreckon("simulate", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_every_planted_bug_still_applies():
    for bug in planted_bugs.BUGS:
        compile(planted_bugs.planted(bug), bug.file, "exec")


def test_a_planted_bug_that_no_longer_applies_is_named():
    with pytest.raises(SystemExit, match="stale no longer applies"):
        planted_bugs.planted(planted_bugs.Bug("stale", "", "core/model.py", "no such line", ""))


def test_a_planted_bug_is_caught_by_the_invariant_that_it_breaks():
    (bug,) = (bug for bug in planted_bugs.BUGS if bug.name == "verdict-of-any-version")
    with planted_bugs.copy_with(None) as clean:
        assert planted_bugs.first_catch(bug, len(QUICK_SET), clean)["violation"]["invariant"] == "permits"
