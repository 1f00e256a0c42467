import json
import subprocess
import sys
from dataclasses import replace

import pytest

from deadreckon.console.cli.whatif_text import describe
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.model import Model
from deadreckon.history.history import Start, history_of
from deadreckon.history.whatif.comparison import compare, record
from deadreckon.history.whatif.rerun import Rerun
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, format_time
from deadreckon.schemas.intake import admit
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.policy import Policy
from deadreckon.simulation.cluster import manifests
from deadreckon.simulation.cluster.store import merged
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import Scenario
from tests.support import story
from tests.support.programs import deadreckon

PACK = {"placement": {"strategy": "pack"}}
NO_CONSOLIDATION = {"consolidation": {"enabled": False}}


def node(name, cpu=4, **labels):
    return merged(manifests.node(name, cpu, labels), {"metadata": {"uid": f"uid-{name}"}})


def pod(name, cpu=1, on=None, owner="ReplicaSet", scheduler=names.SCHEDULER, phase=None, **spec):
    spec = {**manifests.pod_spec(cpu * 1000), "schedulerName": scheduler, "nodeName": on or "", **spec}
    owners = manifests.owned_by(owner, name.partition("-")[0]) if owner else []
    found = manifests.pod(name, spec, uid=f"uid-{name}", ownerReferences=owners)
    return merged(found, {"status": {"phase": phase or ("Running" if on else "Pending")}})


def event(seconds, data, event_type="observed"):
    event_type = event_type if "." in event_type else f"{KINDS[data['kind']].word}.{event_type}"
    return {"type": event_type, "time": format_time(int((1e9 + seconds) * SECOND)), "data": data}


def history(*events):
    return history_of([[(each, admit(each)) for each in events]])


def whatif(source, policy=None, without=()):
    return compare(record(source), None if policy is None else Policy.model_validate(policy), without)


def changes(report):
    return {each["name"]: (each["change"], each["after"] and each["after"]["nodes"]) for each in report["pods"]}


def simulated(seed, concerns):
    run = Run(replace(Scenario.of(seed), concerns=concerns, faults=("watches", "repeats"), changes=25))
    assert run.execute().violation is None
    return run.history()


def test_a_century_between_two_events_is_not_simulated_step_by_step():
    first = (event(0, each) for each in (node("a"), node("b"), pod("p-1")))
    report = whatif(history(*first, event(36500 * 86400, pod("p-2"))), PACK)
    assert changes(report) == {"p-2": ("moved", ["a"])}


def test_packing_moves_a_pod_and_halves_the_node_hours_in_use():
    source = history(
        *(event(0, each) for each in (node("a"), node("b"), pod("p-1"), pod("p-2"))), event(3600, {}, "clock.ticked")
    )
    report = whatif(source, PACK)
    assert changes(report) == {"p-2": ("moved", ["a"])}
    assert (report["before"]["nodeHoursInUse"], report["after"]["nodeHoursInUse"]) == (2, 1)
    assert report["before"]["nodeHours"] == report["after"]["nodeHours"] == 2


def test_a_job_that_starts_later_still_runs_as_long_as_it_really_did():
    jobs = {"one": "a", "two": "b"}
    source = history(
        *(event(0, each) for each in (node("a"), node("b"), pod("one", 4), pod("two", 4))),
        *(event(0, pod(name, 4, on)) for name, on in jobs.items()),
        *(event(100, pod(name, 4, on, phase="Succeeded")) for name, on in jobs.items()),
        event(150, pod("three", 4)),
        event(1000, {}, "clock.ticked"),
    )
    report = whatif(source, without=["b"])
    assert {each["name"]: each["after"]["waitSeconds"] for each in report["pods"]} == {"two": 100, "three": 50}
    assert report["after"]["waitSeconds"] == {"p50": 50, "p90": 100, "p99": 100, "max": 100}


def test_a_pod_that_was_deleted_goes_when_it_really_went_even_if_it_never_got_a_node():
    source = history(
        *(event(0, each) for each in (node("a"), node("b"), pod("one", 4), pod("two", 4))),
        event(60, pod("two", 4), "deleted"),
        event(90, {}, "clock.ticked"),
    )
    report = whatif(source, without=["b"])
    assert changes(report) == {"two": ("pending", [])}
    assert (report["after"]["neverPlaced"], report["after"]["pendingAtEnd"]) == (1, 0)
    assert "Insufficient cpu" in report["pods"][0]["after"]["message"]


def test_an_evicted_pod_is_replaced_if_it_has_a_controller_and_lost_if_not():
    source = history(
        *(event(0, each) for each in (node("a", 2), node("b", 2), pod("web-1", 1, "a"), pod("bare", 1, "a", None))),
        event(10, pod("urgent", 2, priority=100)),
        event(20, node("c", 2)),
    )
    report = whatif(source, without=["b"])
    assert changes(report) == {"web-1": ("moved", ["a", "c"]), "bare": ("lost", ["a"]), "urgent": ("moved", ["a"])}
    assert (report["before"]["evictions"], report["after"]["evictions"]) == (0, 2)


def test_another_scheduler_s_pod_goes_where_it_went_unless_a_moved_pod_took_its_place():
    theirs = {"scheduler": "default-scheduler"}
    source = history(
        *(event(0, each) for each in (node("a"), node("b"), node("c", 2), pod("big", 3, "b", **theirs))),
        event(5, pod("late", 2, **theirs)),
        event(6, pod("late", 2, "a", **theirs)),
    )
    assert changes(whatif(source, without=["b"])) == {"big": ("moved", ["a"]), "late": ("moved", ["c"])}


def test_a_pod_that_a_relist_lacked_frees_its_capacity():
    marker = {"kind": "Pod", "list": "second", "resourceVersion": "50"}
    source = history(
        *(event(0, each) for each in (node("a"), node("b"), pod("old", 4, "a"))),
        event(5, marker, "list.started"),
        event(5, marker, "list.ended"),
        event(6, pod("new", 4)),
    )
    assert not whatif(source, without=["b"])["after"]["pendingAtEnd"]


def test_on_a_shadow_journal_a_policy_applies_to_the_other_scheduler_s_pods():
    theirs = {"scheduler": "default-scheduler"}
    source = history(
        event(0, {"mode": "shadow"}, "mode.changed"),
        *(event(0, each) for each in (node("a"), node("b"), pod("p-1", **theirs), pod("p-2", **theirs))),
        *(event(1, pod(name, on="b", **theirs)) for name in ("p-1", "p-2")),
    )
    assert not whatif(source)["different"]
    assert not whatif(source, {})["different"]
    assert changes(whatif(source, PACK)) == {"p-2": ("moved", ["a"])}
    assert changes(whatif(source, without=["b"])) == {"p-1": ("moved", ["a"]), "p-2": ("moved", ["a"])}


def test_our_recorded_drain_does_not_happen_under_a_policy_without_consolidation():
    labelled = node("a", **{names.CONSOLIDATE: "true"})
    taint = {"key": names.DISRUPTED, "effect": "NoSchedule"}
    source = history(
        *(event(0, each) for each in (labelled, node("b"), pod("web-1", 1, "a"), pod("other", 1, "b"))),
        event(71, merged(labelled, {"spec": {"taints": [taint]}})),
        event(90, pod("web-1", 1, "a"), "deleted"),
        event(90, pod("web-2")),
        event(91, pod("web-2", on="b")),
        event(92, labelled, "deleted"),
        event(3600, {}, "clock.ticked"),
    )
    report = whatif(source, NO_CONSOLIDATION)
    assert (report["before"]["evictions"], report["after"]["evictions"]) == (1, 0)
    assert [(each["name"], each["before"]["nodes"], each["after"]["nodes"]) for each in report["pods"]] == [
        ("web-1", ["a", "b"], ["a"])
    ]
    assert "  default/web-1: a, then b -> a. It is spared a restart" in describe(report)
    assert report["before"]["nodeHours"] < 1.1
    assert report["after"]["nodeHours"] == 2


SCRATCH = {"volumes": [{"name": "cache", "emptyDir": {}}]}
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


def costs(report, side="after"):
    return {each["name"]: [cost["code"] for cost in each[side]["costs"]] for each in report["pods"]}


def idle_hour(*objects):
    """Consolidation was off, and `a` is the only node that it may take."""
    nodes = (node("a", **{names.CONSOLIDATE: "true"}), node("b", 8), merged(pod("other", 1, "b"), READY))
    return history(
        event(0, NO_CONSOLIDATION, "policy.changed"),
        *(event(0, each) for each in (*nodes, *objects)),
        event(3600, {}, "clock.ticked"),
    )


def test_each_move_of_a_drain_says_what_it_costs():
    pods = (pod("web-1", 1, "a"), pod("web-2", 1, "b"), pod("cache-1", 1, "a", **SCRATCH))
    report = whatif(idle_hour(*(merged(each, READY) for each in pods)), {})
    assert costs(report) == {"web-1": ["Restart"], "cache-1": ["Restart", "OnlyReplica", "ScratchLost"]}
    assert costs(report, "before") == {"web-1": [], "cache-1": []}
    assert (report["after"]["restarts"], report["after"]["scratchLosses"]) == (2, 1)
    assert "  default/web-1: a -> a, then b. It costs a restart" in describe(report)


def test_a_pod_that_runs_on_a_node_that_is_left_out_pays_for_its_move_and_a_later_one_does_not():
    source = history(
        *(event(0, each) for each in (node("a", 16), node("b"), pod("cache-1", 1, "a", **SCRATCH))),
        event(0, pod("bare", 1, "a", None)),
        event(5, pod("late", 1, **SCRATCH)),
    )
    report = whatif(source, without=["a"])
    assert costs(report) == {"cache-1": ["Restart", "ScratchLost"], "bare": ["Restart"], "late": []}
    assert (report["before"]["restarts"], report["after"]["restarts"]) == (0, 2)


@pytest.mark.parametrize("limit", [None, {"maxUnavailable": 1}])
def test_a_paced_drain_runs_to_its_end_because_each_replacement_becomes_ready(limit):
    replicas = [merged(pod(f"web-{each}", 1, "a"), {**READY, "metadata": {"labels": {"app": "web"}}}) for each in "123"]
    budgets = [merged(manifests.budget("web", limit), {"status": {"disruptionsAllowed": 1}})] if limit else []
    report = whatif(idle_hour(*replicas, *budgets), {})
    assert changes(report) == {f"web-{each}": ("moved", ["a", "b"]) for each in "123"}
    assert report["after"]["evictions"] == 3
    assert report["after"]["nodeHours"] < 1.03


def test_a_timed_mark_counts_from_the_pod_s_start_in_the_rerun():
    marked = merged(pod("web-1"), {"metadata": {"annotations": {names.DO_NOT_DISRUPT: "30m"}}})
    source = history(
        event(0, NO_CONSOLIDATION, "policy.changed"),
        *(event(0, each) for each in (node("a", **{names.CONSOLIDATE: "true"}), marked)),
        *(event(1, each) for each in (node("b"), pod("other", 1, "b"))),
        event(3600, {}, "clock.ticked"),
    )
    assert 1.5 < whatif(source, {})["after"]["nodeHours"] < 1.6


def test_a_running_job_keeps_its_node_in_a_rerun_as_it_does_live():
    assert not whatif(idle_hour(pod("train-1", 1, "a", "Job")), {})["different"]


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_whole_run_differs_in_nothing_under_its_own_policy(seed):
    source = simulated(seed, ("placement", "launches", "permits", "rooms", "consolidation"))
    report = whatif(source, Scenario.of(seed).policy)
    assert report["before"]["placed"] > 5
    assert not report["different"]
    nodes = sorted(record(source).nodes)
    assert whatif(source, without=nodes)["after"]["placed"] == 0


def test_requests_get_rooms_in_the_rerun_and_none_without_nodes():
    source = simulated(3, ("rooms",))
    requests = {fact["data"]["request"] for e in source.entries() for fact in e.events if "request" in fact["data"]}
    report = whatif(source, without=sorted(record(source).nodes))
    assert report["before"]["requestsWithoutRoom"] < report["after"]["requestsWithoutRoom"] == len(requests)


def test_a_reruns_rooms_report_as_often_as_their_fleet_asks():
    declared = story.fleet("v1", 1, timeouts={"silenceSeconds": 20})["data"]
    source = history(event(0, node("a")), event(0, declared, "fleet.declared"), event(100, pod("late")))
    rerun = Rerun(record(source)).run()
    [room] = rerun.model.concern(Fleets).rooms.rows.values()
    assert (room.state, rerun.state.now - room.created_at) == ("ready", 100 * SECOND)


def test_a_history_that_continues_a_snapshot_has_the_snapshot_s_nodes_and_pods():
    whole = history(*(event(0, each) for each in (node("a"), node("b"), pod("web-1", 3, "a"))), event(9, pod("new", 3)))
    first, second = whole.entries()
    model = Model(whole.cluster)
    model.step(first)
    source = replace(whole, entries=lambda: iter([second]), start=Start(first.offset, first.time, model.rows))
    assert changes(whatif(source, without=["a"])) == {"web-1": ("moved", ["b"]), "new": ("pending", [])}


@pytest.fixture
def snapshot(tmp_path):
    theirs = {"scheduler": "default-scheduler"}
    pods = [pod("web-1", 1, "a", **theirs), pod("db\x1b[2J", 3, "a", **theirs), pod("logs", 0, "a", "DaemonSet")]
    items = [node("a"), node("b", 2), *pods, pod("done", 1, "a", phase="Succeeded")]
    (tmp_path / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return tmp_path / "cluster.json"


def test_the_pods_of_a_removed_node_need_a_new_home_but_its_daemon_set_does_not(snapshot):
    done = deadreckon("whatif", snapshot, "--without-node", "a", "--json")
    assert done.returncode == 1
    assert changes(json.loads(done.stdout)) == {"web-1": ("moved", ["b"]), "db\x1b[2J": ("pending", [])}
    printed = deadreckon("whatif", snapshot, "--without-node", "a").stdout
    assert "default/web-1: a -> b" in printed
    assert "\x1b" not in printed


def test_nothing_changed_exits_0_and_loads_no_kafka_client(snapshot):
    command = [sys.executable, "-X", "importtime", "-m", "deadreckon.console", "whatif", snapshot]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "No difference.")
    assert "deadreckon.core.model" in done.stderr
    assert "aiokafka" not in done.stderr
    assert "faust" not in done.stderr


def test_an_unknown_node_is_bad_input(snapshot):
    done = deadreckon("whatif", snapshot, "--without-node", "c")
    assert (done.returncode, done.stderr) == (2, "deadreckon: --without-node: the source has no node 'c'\n")


def test_the_report_lists_what_the_file_changes_of_the_last_policy_and_marks_what_it_leaves_out():
    last = {"placement": {"requireLists": False, "preemption": False}, "rooms": {"holdSeconds": 60}}
    source = history(event(0, PACK, "policy.changed"), event(1, node("a")), event(2, last, "policy.changed"))
    report = whatif(source, {"placement": {"strategy": "pack", "preemption": True}, "rooms": {"holdSeconds": 60}})
    assert report["policyChanges"] == [
        {"setting": "placement.strategy", "from": "spread", "to": "pack", "backToDefault": False},
        {"setting": "placement.preemption", "from": False, "to": True, "backToDefault": False},
        {"setting": "placement.requireLists", "from": False, "to": True, "backToDefault": True},
    ]
    assert list(describe(report))[:4] == [
        "The file differs from the history's last policy in:",
        '  placement.strategy: "spread" -> "pack"',
        "  placement.preemption: false -> true",
        "  placement.requireLists: false -> true  (not in the file, so back to its default)",
    ]
    assert whatif(source)["policyChanges"] == whatif(source, last)["policyChanges"] == []


def test_the_rerun_obeys_a_fence_so_that_another_schedulers_pod_is_preempted():
    source = history(
        event(0, node("n1")),
        event(0, pod("theirs", 4, on="n1", scheduler="default-scheduler")),
        event(1, pod("urgent", 4, priority=9)),
        event(200, {}, "clock.ticked"),
    )
    report = whatif(source, {"placement": {"preemption": False}})
    [urgent] = [each for each in report["pods"] if each["name"].endswith("urgent")]
    assert (urgent["before"]["nodes"], urgent["after"]["nodes"]) == (["n1"], [])


def test_a_rerun_is_stale_where_the_history_was_and_leaves_out_other_heartbeats():
    beats = [event(at, {}, f"{role}.heartbeat") for at in (0, 100) for role in ("watcher", "actuator")]
    recording = record(history(event(0, node("n1")), *beats[:2], event(60, pod("a")), *beats[2:]))
    assert "actuator.heartbeat" not in {each.type for moment in recording.moments for each in moment.events}
    assert [each.waited for each in Rerun(recording).run().pods.by_uid.values()] == [40 * SECOND]


def test_a_rerun_asks_with_the_same_selectors_of_rooms_that_hold_what_the_real_ones_did():
    def playing(count):
        return story.ping("b", "occupied", counters={"players": {"count": count, "capacity": 2}})

    seat = {"selectors": [{"state": "occupied"}], "counters": {"players": {"add": 1}}}
    rooms = story.room_pod("a"), story.ping("a"), story.room_pod("b"), story.ping("b", labels={"map": "nuke"})
    told = [
        (story.node("n1"), *rooms, story.fleet("v1", 2)),
        [story.ask(name, selectors=[{"matchLabels": {"map": name}}]) for name in ("nuke", "mars")],
        [playing(2)],
        [story.ask("while full", **seat)],
        [playing(1)],
        [story.ask("last seat", **seat), story.ask("too late", **seat)],
    ]
    source = history(*(event(10 * turn, each["data"], each["type"]) for turn, step in enumerate(told) for each in step))
    assert whatif(source)["before"]["requestsWithoutRoom"] == 3
