"""How a drain proceeds: its pace, its time-out, its windows and its limits."""

import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.versions import LOGIC
from tests.core.concerns.test_consolidation import WEB, candidate, tainted
from tests.core.explain.asking import why
from tests.support.story import Story, event, fleet, gone, node, observed, pod, serving

ALL_AT_ONCE = {"maxDisruptedPercent": 100}
ELSEWHERE = {"schedulerName": "default-scheduler"}


def web(name, on="old", cpu=1, **fields):
    return pod(name, cpu, on=on, **WEB, **fields)


def pdb(allowed, healthy=3, desired=2, expected=3, **spec):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": desired}
    selector = {"matchLabels": {"app": "web"}}
    return observed("pdb", "web", spec={"selector": selector, **spec}, status={**status, "expectedPods": expected})


def draining(*events, nodes=("old",), logic=None, **policy):
    """The nodes are cordoned at 60, and their first evictions are at 76."""
    under = {"logic": logic} if logic else {}
    story = Story(*map(candidate, nodes), node("new", 64), pod("anchor", 30, on="new"), *events, **under, **policy)
    story.at(60)
    return story.at(61, *(tainted(story, name) for name in nodes)).at(76)


def evicted(story):
    return story.firsts("pod.evict")


def reasons(story, name="old"):
    return why(story, f"node/{name}")["consolidation"]["reasons"]


def codes(story, name="old"):
    return [reason["code"] for reason in reasons(story, name)]


def test_a_budget_paces_a_drain_although_its_status_lags():
    story = draining(web("a"), web("b"), web("c"), pdb(1))
    story.at(77, gone(web("a")), web("a2", "new", ready=False)).at(140)
    assert (evicted(story), codes(story)) == ({"a": 76}, ["BudgetExceeded"] * 2)
    story.at(141, pdb(0, 2)).at(150, web("a2", "new")).at(190).at(191, pdb(1))
    assert (evicted(story), story.sent("node.uncordon")) == ({"a": 76, "b": 191}, [])


def test_an_eviction_that_the_status_shows_is_not_counted_twice():
    story = draining(web("a"), web("b"), web("c"), web("d"), pdb(2))
    story.at(77, pdb(0), gone(web("a")), gone(web("b"))).at(90, web("a2", "new"), pdb(1))
    assert evicted(story) == {"a": 76, "b": 76, "c": 90}


@pytest.mark.parametrize(
    ("budget", "code"),
    [
        (lambda: pdb(0, expected=0, maxUnavailable=0), "BudgetAllowsNothing"),
        (lambda: pdb(0, expected=0, maxUnavailable="0%"), "BudgetAllowsNothing"),
        (lambda: pdb(0, expected=0, minAvailable="100%"), "BudgetAllowsNothing"),
        (lambda: pdb(0, 3, 3, minAvailable=3), "BudgetAllowsNothing"),
        (lambda: pdb(0, 2, 2, minAvailable=2), "BudgetExceeded"),
    ],
)
def test_a_budget_with_no_eviction_left_blocks_and_says_whether_for_good(budget, code):
    story = Story(candidate(), node("new"), web("a"), budget()).at(200)
    assert (story.sent("node.cordon"), codes(story)) == ([], [code])


@pytest.mark.parametrize(
    ("fields", "budget", "goes"),
    [
        ({"phase": "Pending"}, lambda: pdb(0, 1, 2), True),
        ({"ready": False}, lambda: pdb(0, 1, 2, unhealthyPodEvictionPolicy="AlwaysAllow"), True),
        ({"ready": False}, lambda: pdb(0, 2, 2), True),
        ({"ready": False}, lambda: pdb(0, 1, 2), False),
        ({"ready": False}, lambda: pdb(0, 0, 0), False),
        ({}, lambda: pdb(0, 2, 2, unhealthyPodEvictionPolicy="AlwaysAllow"), False),
    ],
)
def test_unready_pods_count_as_the_eviction_api_counts_them(fields, budget, goes):
    story = Story(candidate(), node("new"), web("a", **fields), budget()).at(60)
    if story.sent("node.cordon"):
        story.at(61, tainted(story))
    assert (story.at(80).times("node.cordon"), evicted(story)) == (([60], {"a": 76}) if goes else ([], {}))


def test_a_budget_that_comes_to_allow_nothing_ends_a_drain():
    story = draining(web("a"), web("b"), pdb(1)).at(77, pdb(0), gone(web("a")))
    story.at(90, web("a2", "new"), pdb(0, maxUnavailable=0))
    assert (evicted(story), story.times("node.uncordon")) == ({"a": 76}, [90])


def test_rooms_under_a_budget_are_replaced_within_it():
    budget = observed("pdb", "all", spec={"selector": {}}, status={"disruptionsAllowed": 1})
    story = draining(*serving("a", "b", on="old"), fleet("v1", 2, maxSurge=2), budget)
    assert story.times("room.create") == [76]


@pytest.mark.parametrize("scheduler", [{}, ELSEWHERE])
def test_without_a_budget_the_next_pod_goes_when_the_replacement_is_ready(scheduler):
    story = draining(*(web(name, **scheduler) for name in "abc"))
    story.at(77, web("a", terminating=True, **scheduler), web("a2", None, **scheduler)).at(80, gone(web("a")))
    story.at(200, web("a2", "new", ready=False, **scheduler)).at(300)
    assert reasons(story)[0] == {"code": "AwaitingReplacement", "pod": "default/b", "sibling": "default/a"}
    assert evicted(story.at(301, web("a2", "new", **scheduler))) == {"a": 76, "b": 301}


def test_logic_2_evicts_them_all_at_once():
    assert evicted(draining(web("a"), web("b"), logic=2)) == {"a": 76, "b": 76}


def test_the_replica_sets_of_a_deployment_are_one_workload():
    pods = (pod(h, on="old", owner=f"ReplicaSet/web-{h}", labels={"pod-template-hash": h}) for h in ("x1", "x2"))
    assert evicted(draining(*pods)) == {"x1": 76}


def test_drains_take_turns_and_one_that_queues_behind_progress_does_not_time_out():
    story = draining(*(web(name, name) for name in "abc"), nodes="abc", consolidation=ALL_AT_ONCE)
    story.at(77, gone(web("a")), web("a2", "new", ready=False)).at(500, web("a2", "new"))
    story.at(501, gone(web("b")), web("b2", "new", ready=False)).at(1000, web("b2", "new"))
    assert (evicted(story), story.sent("node.uncordon")) == ({"a": 76, "b": 500, "c": 1000}, [])


def test_a_replacement_that_never_gets_ready_costs_the_workload_no_second_pod():
    story = draining(web("a"), web("b"), web("c")).at(80, gone(web("a")), web("a2", "new", ready=False))
    story.at(681, candidate()).at(9000)
    assert (evicted(story), story.times("node.uncordon"), story.times("node.cordon")) == ({"a": 76}, [680], [60])
    assert story.at(9001, web("a2", "new")).at(9020).times("node.cordon")[1] <= 9011


def test_a_workload_that_was_scaled_down_goes_on_but_keeps_its_last_ready_replica():
    story = draining(web("a"), web("b"), web("c")).at(80, gone(web("a"))).at(150, gone(web("b")))
    story.at(751, candidate()).at(1000)
    assert (evicted(story), story.times("node.uncordon")) == ({"a": 76, "b": 140}, [750])


def test_the_last_ready_replica_stays_while_a_sibling_is_not_ready():
    story = Story(candidate(), node("new"), web("a"), web("b", "new", ready=False)).at(200)
    assert (story.sent("node.cordon"), codes(story)) == ([], ["LastReadyReplica"])
    story = draining(web("a"), web("b", ready=False)).at(80, gone(web("b")), web("b2", "new", ready=False)).at(200)
    assert evicted(story.at(201, web("b2", "new"))) == {"b": 76, "a": 201}


def test_an_eviction_that_took_no_effect_is_not_repeated_while_it_would_take_the_last_ready_replica():
    story = draining(web("a"), web("b", "new")).at(80, web("b", "new", ready=False)).at(150, web("b", "new"))
    assert story.at(170).times("pod.evict") == [76, 166]


def test_a_single_replica_goes_after_the_other_pods_and_its_node_after_other_nodes():
    story = draining(pod("single", 2, on="old"), web("a"), web("b", "new"))
    assert codes(story) == ["SingleReplicaGoesLast", "PodLeaving"]
    assert evicted(story.at(80, gone(web("a")))) == {"a": 76, "single": 80}
    story = Story(candidate("x"), candidate(), node("new"), pod("single", on="x"), web("a"), web("b")).at(60)
    assert list(story.firsts("node.cordon", "node")) == ["old"]


@pytest.mark.parametrize(("logic", "victims"), [(6, 2), (LOGIC, 1)])
def test_an_eviction_that_a_stuck_watch_hides_is_remembered_until_the_model_is_stale(logic, victims):
    hasty = {"commands": {"repeatSeconds": 4, "expirySeconds": 4}}
    hasty["consolidation"] = {"timeoutSeconds": 12, "recheckSeconds": 1, "intervalSeconds": 3}
    story = Story(candidate(), candidate("other"), node("new", 64), pod("anchor", 30, on="new"), logic=logic, **hasty)
    story.at(0, web("a"), web("b", on="other"))
    cordons = 0
    for second in range(1, 120):
        # The watch of nodes works. That of pods hangs from the first eviction, and its watcher beats for 14 s more.
        is_beating = all(second < sent + 15 for sent in story.times("pod.evict"))
        seen = [tainted(story, each.node) for each in story.sent("node.cordon")[cordons:]]
        cordons += len(seen)
        story.at(second, *seen, *([event("watcher.heartbeat")] if is_beating else []))
    assert len({each.uid for each in story.sent("pod.evict")}) == victims


def test_space_kept_for_a_replacement_lapses_a_minute_after_the_pod_has_gone():
    story = draining(web("a")).at(80, gone(web("a")))
    assert [story.at(second).cpu("new") for second in (139, 140)] == [31_000, 30_000]


def test_a_node_whose_pods_come_back_is_tried_half_as_often_each_time():
    story = Story(candidate(), node("new"), web("w0", **ELSEWHERE))
    for turn, start in enumerate((60, 3680, 10_900)):
        story.at(start).at(start + 1, tainted(story))
        story.at(start + 20, gone(web(f"w{turn}")), web(f"w{turn + 1}", **ELSEWHERE)).at(start + 21, candidate())
    assert (story.times("node.cordon"), story.sent("node.remove")) == ([60, 3680, 10_900], [])
    assert [each.code for each in story.sent("object.warn", name="old")] == ["DrainFailed"] * 3
    assert "4 h, after 3 failed drains: default/w3 was placed on it" in story.sent("object.warn")[-1].message
    assert codes(story.at(11_100)) == ["BackingOff"]
    assert story.at(11_101, gone(candidate()), candidate(uid="another")).at(11_200).times("node.cordon")[3] == 11_161


def test_a_pod_that_comes_back_to_the_emptied_node_ends_its_removal():
    story = draining(web("a", **ELSEWHERE)).at(80, gone(web("a"))).at(81, web("a2", **ELSEWHERE))
    assert (story.times("node.remove"), story.times("node.uncordon")) == ([80], [81])


def with_attached(story, *handles):
    return tainted(story, status={"volumesAttached": [{"name": f"kubernetes.io/csi/disks^{h}"} for h in handles]})


@pytest.mark.parametrize(("left", "removed"), [(["logs"], 610), (["logs", "data"], 900)])
def test_removal_waits_a_while_for_volumes_other_than_the_daemons(left, removed):
    uses = [{"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}]
    story = draining(
        web("a"),
        pod("agent", on="old", owner="DaemonSet/agent", volumes=uses),
        observed("pvc", "logs", spec={"volumeName": "pv"}),
        observed("pv", "pv", spec={"csi": {"driver": "disks", "volumeHandle": "logs"}}),
        consolidation={"timeoutSeconds": 550, "detachSeconds": 300},
    )
    story.at(77, with_attached(story, "logs", "data")).at(600, gone(web("a")))
    assert reasons(story) == [{"code": "VolumesAttached", "volumes": "kubernetes.io/csi/disks^data", "left": "5 min"}]
    story.at(610, with_attached(story, *left)).at(901)
    assert (story.times("node.remove")[0], story.sent("node.uncordon")) == (removed, [])


def test_preemption_spares_a_budget_that_a_drain_has_just_spent():
    others = node("p", 2), node("q", 2), web("b", "p", 2), pod("plain", 2, on="q", priority=1)
    story = draining(web("a"), pdb(1), *others, pod("fill", 33, on="new", priority=100)).at(77, gone(web("a")))
    story.at(78, pod("urgent", 2, priority=10, affinity=not_on("new")))
    assert evicted(story) == {"a": 76, "plain": 78}


def not_on(name):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [name]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def test_a_drain_waits_for_a_budget_that_preemption_has_just_spent():
    story = Story(candidate(), node("new"), node("p", 2), web("a", cpu=3), web("b", "p", 2), pdb(1)).at(60)
    story.at(61, tainted(story)).at(70, pod("urgent", 2, priority=10, nodeSelector={"kubernetes.io/hostname": "p"}))
    story.at(71, gone(web("b"))).at(90, pdb(0)).at(100, pdb(1))
    assert (evicted(story), story.sent("node.uncordon")) == ({"b": 70, "a": 100}, [])


# A story starts on a Saturday, at midnight.
@pytest.mark.parametrize(
    ("window", "cordoned"),
    [
        ({"start": "00:07", "end": "01:00"}, 420),
        ({"days": ["Fri"], "start": "22:00", "end": "06:00"}, 60),
        ({"days": ["Sat"], "start": "22:00", "end": "06:00"}, None),
        ({"days": ["Sat"]}, 60),
        ({"days": ["Fri"]}, None),
        ({"reasons": ["underused"]}, None),
    ],
)
def test_a_drain_begins_only_within_a_window(window, cordoned):
    story = Story(candidate(), consolidation={"windows": [window]}).at(430)
    assert story.firsts("node.cordon", "node").get("old") == cordoned


def test_a_drain_evicts_no_more_once_its_window_has_closed_and_why_names_the_next():
    story = draining(web("a"), web("b"), consolidation={"windows": [{"days": ["Sat"], "end": "00:02"}]})
    story.at(80, gone(web("a"))).at(121, web("a2", "new")).at(122, candidate()).at(500)
    assert (evicted(story), story.times("node.uncordon"), story.sent("object.warn")) == ({"a": 76}, [121], [])
    assert reasons(story) == [{"code": "OutsideWindow", "reason": "underused", "opens": "2030-06-08T00:00:00Z"}]


@pytest.mark.parametrize("is_dry", [False, True])
@pytest.mark.parametrize(
    ("limits", "nodes"), [({"maxEmptyNodes": 1}, "acd"), ({"maxUnderusedNodes": "25%", "maxEmptyNodes": 0}, "c")]
)
def test_empty_and_underused_nodes_have_a_limit_each(limits, nodes, is_dry):
    pods = pod("anchor", 30, on="new"), pod("p", on="c"), pod("q", on="d")
    policy = {**ALL_AT_ONCE, **limits, "dryRun": is_dry}
    story = Story(*map(candidate, "abcd"), node("new", 64), *pods, consolidation=policy).at(80)
    assert sorted(story.firsts("node.plan" if is_dry else "node.cordon", "node")) == list(nodes)
    assert is_dry or codes(story, "b") == ["ReasonLimit"]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"windows": [{"start": 1320}]}, "start.*time of day in quotes"),
        ({"windows": [{"end": "25:00"}]}, "end.*time of day"),
        ({"windows": [{"days": ["Monday"]}]}, "days.*'Mon'"),
        ({"windows": [{"zone": "CET"}]}, "zone.*not a known field"),
        ({"maxEmptyNodes": "101%"}, "maxEmptyNodes.*count of nodes or a percentage"),
        ({"maxEmptyNodes": -1}, "maxEmptyNodes.*count of nodes or a percentage"),
    ],
)
def test_a_bad_window_or_limit_is_refused_by_name(settings, problem):
    with pytest.raises(BadInput, match=problem):
        admit(event("policy.changed", consolidation=settings))
