import pytest

from tests.support.story import Story, ask, budget, event, fleet, gone, node, ping, pod, room_pod, serving

LABEL = {"deadreckon.io/consolidate": "true"}
WEB = {"owner": "ReplicaSet/web", "labels": {"app": "web"}}


def candidate(name="old", cpu=8, **fields):
    return node(name, cpu, labels=LABEL, **fields)


def tainted(story, name="old", **fields):
    plan = story.sent("node.cordon", node=name)[-1].plan
    return candidate(name, taints=[{"key": "deadreckon.io/disrupted", "value": plan, "effect": "NoSchedule"}], **fields)


def cordoned(*events):
    """`old` is cordoned at 60, and its taint is seen at 61, so the recheck is at 76."""
    story = Story(candidate(), node("new", 4), *(events or [pod("w1", 3, on="old", **WEB)])).at(60)
    return story.at(61, tainted(story))


def test_a_drain_from_cordon_to_removal_keeps_room_for_the_replacement():
    story = cordoned(pod("w1", 3, on="old", **WEB), pod("logs", on="old", owner="DaemonSet/logs"))
    story.at(70, pod("stranger", 2, tolerations=[{"operator": "Exists"}])).at(77, pod("w2", 3, **WEB))
    story.at(80, gone(pod("stranger")), gone(pod("w1"))).at(120)
    assert (story.times("node.cordon"), story.firsts("pod.evict")) == ([60], {"w1": 76})
    assert (story.placed, story.times("node.remove")) == ({"w2": "new"}, [80, 110])
    assert story.at(2000).sent("node.uncordon") == []
    assert story.sent("pod.evict")[0].expires == "2030-06-01T00:01:46Z"


@pytest.mark.parametrize(
    "blocker",
    [
        lambda: [pod("p", on="old", owner=None)],
        lambda: [pod("p", on="old", annotations={"karpenter.sh/do-not-disrupt": "true"})],
        lambda: [candidate(annotations={"karpenter.sh/do-not-disrupt": "true"})],
        lambda: [pod("p", on="old", annotations={"deadreckon.io/checks": "smoke"})],
        lambda: [pod("p", 5, on="old")],
        lambda: [pod("p", 5)],
        lambda: [pod("p", on="old", nodeSelector={"kubernetes.io/hostname": "old"})],
        lambda: [pod("p", on="old", **WEB), pod("q", on="old", **WEB), budget("web", 0, app="web")],
        lambda: [pod("p", on="old", **WEB), budget("one", 5, app="web"), budget("two", 5)],
        lambda: [node("old", labels={**LABEL, "deadreckon.io/vm-slots": "2"}), pod("vm", on="old")],
        lambda: [*serving("a", on="old", status="occupied"), fleet("v1", 1)],
        lambda: [*serving("a", on="old"), fleet("v1", 1), ask("r")],
        lambda: [node("old")],
    ],
)
def test_what_blocks_a_node(blocker):
    assert Story(candidate(), node("new", 4), *blocker()).at(200).sent("node.cordon") == []


def test_a_budget_is_summed_over_all_nodes_being_drained():
    nodes = [each for name in "abc" for each in (candidate(name), pod(f"w-{name}", on=name, **WEB))]
    story = Story(*nodes, node("new", 99), budget("web", 2, app="web"), consolidation={"maxDisruptedPercent": 100})
    story.at(1, pod("ballast", 90, on="new")).at(100)
    assert story.firsts("node.cordon", "node") == {"a": 60, "b": 60}


def test_a_tenth_of_the_nodes_go_at_once_the_emptiest_first():
    story = Story(*(candidate(f"n{i:02}") for i in range(11)), pod("p", on="n00"), pod("q", on="n01")).at(80)
    assert story.firsts("node.cordon", "node") == {"n02": 60, "n03": 60}


def test_a_node_that_pods_are_moving_to_is_left_alone():
    nodes = candidate("a"), candidate("b"), candidate("c")
    story = Story(*nodes, *(pod(name, 3, on=name) for name in "abc"), consolidation={"maxDisruptedPercent": 100})
    assert list(story.at(80).firsts("node.cordon", "node")) == ["a"]


@pytest.mark.parametrize(
    "change",
    [
        lambda: [pod("squatter", 4, on="new", schedulerName="other")],
        lambda: [budget("web", 0, app="web")],
        lambda: [pod("bare", on="old", owner=None)],
        lambda: [candidate()],
        lambda: [event("policy.changed", consolidation={"dryRun": True})],
    ],
)
def test_a_failed_recheck_uncordons_and_frees_the_kept_room(change):
    story = cordoned().at(70, *change()).at(77, candidate()).at(300)
    assert (story.sent("pod.evict"), len(story.sent("node.uncordon")), story.times("node.cordon")) == ([], 1, [60])
    assert story.state["nodes"]["new"]["reserved"]["cpu"] == 0


def test_a_drain_that_does_not_finish_is_given_up_and_the_node_rests():
    story = cordoned().at(661, candidate()).at(1000)
    assert (story.times("pod.evict")[:2], story.times("node.uncordon")) == ([76, 106], [660])
    assert story.times("node.cordon")[:2] == [60, 960]


def test_a_stray_taint_is_cleared_unless_the_node_is_already_being_removed():
    taints = [{"key": "deadreckon.io/disrupted", "value": "lost", "effect": "NoSchedule"}]
    half_gone = candidate("half-gone", taints=taints, annotations={"deadreckon.io/drained": "removing"})
    story = Story(candidate(taints=taints), half_gone).at(40)
    assert {(each.node, each.plan) for each in story.sent("node.uncordon")} == {("old", "lost")}
    assert {each.node for each in story.sent("node.remove")} == {"half-gone"}


def test_a_drained_node_left_for_a_person_frees_the_allowance():
    story = Story(candidate("a"), candidate("b")).at(60)
    story.at(61, tainted(story, "a")).at(77, tainted(story, "a", annotations={"deadreckon.io/drained": "true"})).at(200)
    assert (story.times("node.remove"), list(story.firsts("node.cordon", "node"))) == ([76], ["b", "a"])


def test_an_idle_room_is_replaced_before_it_goes_and_is_not_allocated_meanwhile():
    story = cordoned(*serving("a", on="old"), fleet("v1", 1)).at(62, ask("r")).at(80)
    [create] = story.sent("room.create")
    assert (create.second, story.times("room.unavailable"), story.sent("room.delete")) == (76, [62], [])
    story.at(81, room_pod(create.room, on=None)).at(82, *serving(create.room, on="new")).at(83, gone(room_pod("a")))
    assert (story.placed, story.times("room.delete")) == ({create.room: "new"}, [82])
    assert (story.times("node.remove"), story.sent("pod.evict"), story.cpu("new")) == ([83], [], 500)


def test_a_match_that_starts_on_a_draining_node_ends_the_drain():
    story = cordoned(*serving("a", on="old"), fleet("v1", 1)).at(78, ping("a", "occupied"))
    assert (story.times("node.uncordon"), story.sent("room.delete", room="a")) == ([78], [])


def test_a_pod_can_move_within_its_own_anti_affinity_domain():
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    nodes = node("old", labels={**LABEL, "zone": "a"}), node("new", labels={"zone": "a"})
    assert Story(*nodes, pod("w1", on="old", affinity=apart, **WEB)).at(60).times("node.cordon") == [60]


def test_a_dry_run_reports_once_and_changes_nothing():
    story = Story(candidate(), node("new", 4), pod("w1", 3, on="old"), consolidation={"dryRun": True}).at(900)
    assert [(each.type, each.moves) for each in story.commands] == [("node.plan", {"default/w1": "new"})]
    assert story.at(901, pod("p", 4), pod("q", 4)).placed == {"p": "old", "q": "new"}


def test_passes_follow_the_revision_and_keep_their_distance():
    blocker = pod("ballast", 3, on="new")
    story = Story(candidate(), node("new", 4), blocker, pod("w1", 3, on="old")).at(350)
    assert story.state["consolidation"]["passes"] == 2
    assert story.at(362, gone(blocker)).at(380).times("node.cordon") == [370]


def test_a_long_pass_is_sliced_reaches_the_last_node_and_notices_a_change_behind_its_cursor():
    pinned = [each for i in range(400) for each in (candidate(f"n{i:03}"), pod(f"p{i}", on=f"n{i:03}", owner=None))]
    story = Story(*pinned, candidate("z"), pod("movable", on="z"))
    story.at(60.01, pod("p0", on="n000"), pod("urgent", nodeSelector={"kubernetes.io/hostname": "n399"})).at(80)
    cordons = story.firsts("node.cordon", "node")
    assert story.firsts("pod.bind")["urgent"] < cordons["z"] < 61
    assert 70 <= cordons["n000"] < 71


@pytest.mark.parametrize("scheduler", ["deadreckon", "default-scheduler"])
def test_a_replacement_that_arrives_already_bound_ends_the_reservation(scheduler):
    story = cordoned().at(77, gone(pod("w1")), pod("w2", 3, on="new", schedulerName=scheduler, **WEB))
    assert story.cpu("new") == 3000


def test_evictions_stop_when_the_room_kept_is_gone():
    story = cordoned().at(80, gone(node("new"))).at(120)
    assert (story.times("pod.evict"), story.times("node.uncordon")) == ([76], [106])


def test_a_pod_reported_on_another_node_takes_its_reservation_along():
    story = cordoned().at(62, node("third"), pod("w1", 3, on="third", **WEB))
    assert story.cpu("new") == 0


def test_a_verdict_that_unblocks_a_node_causes_a_pass():
    story = Story(candidate(), node("new"), pod("p", on="old", annotations={"deadreckon.io/checks": "smoke"}))
    checks = story.model.state.pods["p"].fact["checks"]
    story.at(100, event("check.reported", workload="p", version=checks["version"], check="smoke", status="succeeded"))
    assert story.times("node.cordon") == [100]
