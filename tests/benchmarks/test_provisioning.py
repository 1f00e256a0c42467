"""The cost benchmark, on made-up inputs that are small enough to run with the tests."""

import dataclasses
import json

import pytest

from benchmarks.provisioning.__main__ import main
from benchmarks.provisioning.inputs import MachineType, PodMix, Replicas, TypeCatalogue
from benchmarks.provisioning.measures import first_plan

# Each has 200m and 256Mi for the DaemonSet, and the larger is the better buy.
CATALOGUE = TypeCatalogue(
    ["a", "b"], [MachineType("small", 4200, 65_792, 30, 0.2), MachineType("large", 8200, 131_328, 30, 0.3)]
)
MIX = PodMix([Replicas("web", 1000, 512, 14, zone_spread=True), Replicas("db", 1000, 512, 2, host_anti_affinity=True)])


@pytest.fixture
def run(tmp_path, capsys):
    workload = {"groups": list(map(dataclasses.asdict, MIX.groups)), "daemonset": dataclasses.asdict(MIX.daemon)}
    (tmp_path / "catalogue-tiny.json").write_text(json.dumps(dataclasses.asdict(CATALOGUE)))
    (tmp_path / "workload-mixed.json").write_text(json.dumps(workload))
    (tmp_path / "results.csv").write_text(
        "catalogue,workload,lower_bound,best_known,karpenter_first_launch,karpenter_consolidated,karpenter_evictions\n"
        "tiny,mixed,0.6,0.6,0.9,0.75,7\n"
    )

    def run(measure, *options):
        main([measure, str(tmp_path), "--catalogue", "tiny", "--workload", "mixed", *options])
        return capsys.readouterr().out

    return run


def test_the_first_plan_stands_beside_the_published_figures(run):
    printed = run("first")
    assert "2 nodes; first plan 0.600 (+0.0%); settled 0.600 (+0.0%)" in printed
    assert "Karpenter first 0.900 (+50.0%)" in printed
    assert "0 evictions, Karpenter 7" in printed


def test_halving_is_compared_with_a_fresh_plan(run):
    printed = run("halve", "--seeds", "1")
    assert "from 0.600 to " in printed
    assert "fresh 0.400" in printed


def test_planning_is_timed_by_phase(run):
    printed = run("speed", "--pods", "20")
    assert all(f"; {phase} " in printed for phase in ("arriving", "planning", "binding"))


def test_its_check_notices_a_node_that_is_too_full():
    cluster = first_plan(CATALOGUE, MIX)
    cluster.homes = dict.fromkeys(cluster.homes, next(iter(cluster.machines)))
    with pytest.raises(AssertionError, match="lacks CPU"):
        cluster.check()
