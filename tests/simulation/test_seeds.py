import json
from collections import Counter
from dataclasses import replace
from unittest import mock

import pytest

from deadreckon.core.explain.decisions import content_of
from deadreckon.core.model import Model
from deadreckon.schemas.stored.versions import LOGIC, LOGICS
from deadreckon.simulation.cluster.workload import CONCERNS
from deadreckon.simulation.faults.campaign import run_seeds
from deadreckon.simulation.faults.faults import FAULTS
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import Scenario
from tests.support.programs import deadreckon, output

QUICK_SET = range(1, 81)


@pytest.fixture(scope="module")
def outcomes():
    return list(run_seeds(QUICK_SET))


def test_every_invariant_holds_in_the_quick_set(outcomes):
    assert {outcome.scenario.seed: str(outcome.violation) for outcome in outcomes if outcome.violation} == {}


def test_the_quick_set_really_meets_every_concern_and_fault(outcomes):
    assert {concern for outcome in outcomes for concern in outcome.scenario.concerns} == set(CONCERNS)
    assert {fault for outcome in outcomes for fault in outcome.scenario.faults} == set(FAULTS) - {"shadow", "races"}
    tally = sum((Counter(outcome.tally) for outcome in outcomes), Counter())
    decided = ("pod.bind", "pod.evict", "pod.ungate", "pod.reject", "vm.launch", "vm.stop", "room.delete")
    happened = ("matches", "backfills", "node.remove", "node.uncordon", "cluster.barrier", "rebuilds", "repairs")
    happened += ("selected rooms",)
    suffered = ("crashes", "zombies", "outages", "clock jumps", "lost replies", "expired watches", "repeated writes")
    suffered += ("dead watchers", "hung watches", "entries while blind")
    happened += ("shortcuts",)
    met = ("other scheduler's binds", "pods refused by kubelets", "slow nodes", "Job pods", "local volumes")
    bought = ("machines", "node.abandon", "replaced by price", "replaced on drift", "drifts", "spells of expiry")
    suffered += ("lost provider replies", "sold out", "machines that never join", "nodes smaller than declared")
    suffered += ("vanished machines", "Nodes deleted by hand", "interruptions")
    assert [name for name in (*decided, *happened, *suffered, *met, *bought) if not tally[name]] == []


def test_an_entry_whose_append_waits_out_an_outage_was_not_decided_blind():
    outcome = Run(Scenario.of(136)).execute()
    assert {"outages", "blindness"} <= set(outcome.scenario.faults)
    assert outcome.violation is None


def upgrade_runs(*concerns, first_seed=1):
    """Finished runs, of the seeds that upgrade and have these concerns, each from the first logic."""
    for scenario in map(Scenario.of, range(first_seed, 400)):
        if "upgrades" in scenario.faults and set(concerns) <= set(scenario.concerns):
            run = Run(replace(scenario, logic=1))
            yield run.execute(), run.history()


def test_the_quick_sets_upgrades_roll_back_and_raise(outcomes):
    tally = sum((Counter(each.tally) for each in outcomes if "upgrades" in each.scenario.faults), Counter())
    raises = (f"raises to logic {logic}" for logic in range(2, LOGIC + 1))
    assert [name for name in ("upgrades", "rollbacks", "repeated requests", *raises) if not tally[name]] == []


@pytest.mark.parametrize("logic", [1, 2])
def test_some_upgrade_repeats_a_reset_on_either_side_of_its_gate(logic):
    """Few seeds stay on one of these logics for long, now that there are more."""
    small = {"concerns": ("permits",), "surroundings": (), "changes": 1, "faults": ("upgrades",), "logic": logic}
    scenarios = (replace(Scenario.of(seed), **small) for seed in range(1, 200))
    results = (Run(scenario).execute() for scenario in scenarios)
    assert next(each for each in results if each.tally.get(f"repeated resets under logic {logic}")).violation is None


def test_some_journal_goes_through_every_logic():
    assert any({entry.logic for entry in history.entries()} == set(LOGICS) for _, history in upgrade_runs())


@pytest.mark.parametrize(
    ("gate", "first_seed", "only_without_it"),
    [
        ("ignores_repeated_reset", 1, lambda command: command.type == "cluster.barrier"),
        ("readdresses_allocations", 63, lambda command: command.type == "room.allocate" and not command.data["host"]),
    ],
)
def test_some_upgraded_journal_leads_to_other_commands_without_each_gate(gate, first_seed, only_without_it):
    def differs(result, history):
        assert result.violation is None
        sent = {(command.id, content_of(command)) for command in history.commands()}
        with without(gate):
            model = Model(history.cluster)
            commands = [command for entry in history.entries() for command in model.step(entry)]
        first = next((command for command in commands if (command.id, content_of(command)) not in sent), None)
        return first and only_without_it(first) and {entry.logic for entry in history.entries()} >= {1, LOGIC}

    assert any(differs(*run) for run in upgrade_runs("rooms", first_seed=first_seed))


def test_an_allocation_without_an_address_breaks_an_invariant_from_logic_2_on():
    with without("readdresses_allocations"):
        violation = next(result.violation for result, _ in upgrade_runs("rooms") if result.violation)
    assert violation.invariant == "addresses"


def without(gate):
    return mock.patch.dict(LOGICS, {number: replace(logic, **{gate: False}) for number, logic in LOGICS.items()})


def test_a_seed_is_the_same_run_under_any_hash_seed_and_on_any_process(outcomes):
    expected = [outcome.digest for outcome in outcomes[5:13]]
    assert len(set(expected)) == len(expected)
    for hash_seed, jobs in (("1", 1), ("2", 2)):
        printed = output("simulate", "--seed", "6-13", "--json", "--jobs", jobs, env={"PYTHONHASHSEED": hash_seed})
        assert [json.loads(line)["digest"] for line in printed.splitlines()] == expected


def test_a_traced_and_saved_run_is_the_same_run_and_verifies(outcomes, tmp_path):
    outcome = next(
        each for each in outcomes if "upgrades" in each.scenario.faults and "amnesia" not in each.scenario.faults
    )
    printed = output("simulate", "--seed", outcome.scenario.seed, "--trace", "--save", tmp_path / "run.jsonl")
    assert outcome.digest in printed
    assert "the calm begins" in printed
    assert deadreckon("verify", tmp_path / "run.jsonl").returncode == 0


@pytest.mark.parametrize("arguments", [("--seed", "9-3"), ("--seed", "1-3", "--trace")])
def test_bad_usage_gets_one_line(arguments):
    done = deadreckon("simulate", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
