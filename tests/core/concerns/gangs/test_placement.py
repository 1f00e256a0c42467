import pytest

from deadreckon.core.placement.placer import Placer
from tests.core.concerns.test_permits import verdict
from tests.core.explain.asking import said, why
from tests.support.gangs import (
    BLOCK,
    KUBERNETES,
    PREFERRED,
    RACK,
    REQUIRED,
    VOLCANO,
    gang,
    group,
    member,
    members,
    racks,
    standing,
)
from tests.support.story import Story, answer, event, gone, node, pod

CHECKED = {
    "labels": {"app.kubernetes.io/name": "api", "app.kubernetes.io/version": "7"},
    "annotations": {"deadreckon.io/checks": "schema"},
}


def racks_of(story, prefix=""):
    return sorted(node[0] for name, node in story.placed.items() if name.startswith(prefix))


def test_a_waiting_gang_takes_no_space_and_starts_when_the_last_is_freed():
    story = Story(node("n1", 3), old := pod("old", on="n1"), *gang("g", 3)).at(1, small := pod("small"))
    assert (story.placed, story.cpu("n1")) == ({"small": "n1"}, 2000)
    story.at(2, gone(old)).at(3, gone(small))
    assert story.times("pod.bind", reason="with its pod group default/g") == [3, 3, 3]


def test_it_takes_its_turn_by_priority_and_age():
    full = [node("n1", 2), old := pod("old", 2, on="n1", priority=9)]
    story = Story(*full, *gang("g", 2, created=-5), pod("younger", created=-1)).at(1, gone(old))
    assert sorted(story.placed) == ["g-0", "g-1"]
    assert list(Story(*full, *gang("g", 2), pod("urgent", priority=5)).at(1, gone(old)).placed) == ["urgent"]


def test_members_beyond_the_minimum_start_as_they_fit():
    story = Story(node("n1", 3), group("g", 2), *members("g", 5)).at(1, node("n2", 1))
    assert story.times("pod.bind") == [0, 0, 0, 1]
    assert "has no room for this member" in story.why_pending("g-4")


def test_a_running_gangs_missing_members_are_placed_alone_and_a_restarted_one_together():
    running = members("g", 3, on="n1")
    story = Story(node("n1", 3), group("g", 3), *running).at(1, gone(running[0]), gone(running[1]))
    story.at(2, again := member("g", 3))
    assert story.firsts("pod.bind") == {"g-3": 2}
    story.at(3, gone(running[2]), gone(again)).at(4, member("g", 4), member("g", 5)).at(5, member("g", 6))
    assert story.times("pod.bind") == [2, 5, 5, 5]


def test_a_jobs_last_pod_is_not_held_back_but_an_earlier_jobs_pods_do_not_count():
    done = members("g", 2, on="n1", phase="Succeeded")
    assert Story(node("n1"), group("g", 2), *done, member("g", 2)).placed
    assert not Story(node("n1"), group("g", 2), *done, member("g", 2, owner="Job/next")).placed


def test_unlike_members_are_tried_in_another_order():
    nodes = [node("a", 4, labels={"ssd": "yes"}), node("b", 3)]
    story = Story(*nodes, group("g", 2), member("g", 0, 3), member("g", 1, 2, nodeSelector={"ssd": "yes"}))
    assert story.placed == {"g-0": "b", "g-1": "a"}


def test_members_obey_rules_about_each_other():
    def term(role):
        selector = {"labelSelector": {"matchLabels": {"role": role}}, "topologyKey": "kubernetes.io/hostname"}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [selector]}

    apart = gang("g", 2, labels={"role": "w"}, affinity={"podAntiAffinity": term("w")})
    assert Story(node("n1"), *apart).at(1, node("n2")).times("pod.bind") == [1, 1]
    follower = member("g", 0, 2, affinity={"podAffinity": term("head")})
    story = Story(node("n1"), node("n2"), group("g", 2), follower, member("g", 1, labels={"role": "head"}))
    assert story.placed == {"g-0": "n1", "g-1": "n1"}


def test_a_member_that_leaves_its_group_is_placed_like_any_pod():
    assert Story(node("n1"), group("g", 2), member("g", 0)).at(1, pod("g-0")).firsts("pod.bind") == {"g-0": 1}


def test_a_smaller_minimum_starts_it():
    assert len(Story(node("n1", 2), *gang("g", 3)).at(1, group("g", 2)).placed) == 2


def test_all_keep_their_places_until_the_checks_of_one_succeed():
    story = Story(node("n1", 2), group("g", 2), member("g", 0), member("g", 1, **CHECKED)).at(1, pod("rival"))
    assert (standing(story, "g"), story.placed) == ("checking", {})
    assert story.at(2, verdict("succeeded")).firsts("pod.bind") == {"g-0": 2, "g-1": 2}


@pytest.mark.parametrize(("events", "second"), [([verdict("failed")], 2), ([], 2000)], ids=["failed", "timed out"])
def test_a_check_that_does_not_succeed_frees_every_place(events, second):
    story = Story(node("n1", 2), group("g", 2), member("g", 0), member("g", 1, **CHECKED)).at(1, pod("rival", 2))
    assert list(story.at(second, *events).placed) == ["rival"]


def test_a_place_that_is_lost_during_the_checks_is_found_again():
    story = Story(
        node("n1", 1), lost := node("n2", 1), *gang("g", 2, labels=CHECKED["labels"])[:2], member("g", 1, **CHECKED)
    )
    story.at(1, gone(lost)).at(2, verdict("succeeded")).at(3, node("n3", 1))
    assert story.firsts("pod.bind") == {"g-0": 3, "g-1": 3}


def test_shadow_mode_assumes_a_gang_whole_and_going_live_decides_it_afresh():
    story = Story(event("mode.changed", mode="shadow"), node("n1"), *gang("g", 2)).at(
        1, event("mode.changed", mode="live")
    )
    assert [(each.second, each.shadow) for each in story.sent("pod.bind")] == [(0, True)] * 2 + [(1, False)] * 2


def test_the_rest_of_min_resources_must_be_free_and_is_kept_for_later_members():
    spark = group("g", 1, minResources={"cpu": 4})
    story = Story(node("n1", 3), spark, member("g", 0))
    assert "Its minResources lack cpu 1." in story.why_pending("g-0")
    story.at(1, node("n2", 2)).at(2, pod("fits"), pod("other")).at(3, *members("g", 4)[1:])
    assert story.firsts("pod.bind") == {"g-0": 1, "fits": 2, "g-1": 3, "g-2": 3, "g-3": 3}
    assert story.state["gangs"]["default/g"]["keeps"] is None


def test_min_resources_are_kept_for_a_time_and_not_from_higher_priorities():
    story = Story(node("n1", 4), group("g", 1, minResources={"cpu": 4}), member("g", 0))
    story.at(1, pod("equal"), pod("higher", priority=1)).at(300, member("g", 1)).at(700)
    assert story.firsts("pod.bind") == {"g-0": 0, "higher": 1, "g-1": 300, "equal": 600}


def test_a_new_group_keeps_its_min_resources_briefly_before_its_first_pod():
    story = Story(node("n1", 4), group("g", 1, minResources={"cpu": 4}), pod("other")).at(100)
    assert story.firsts("pod.bind") == {"other": 60}
    old = group("g", 1, minResources={"cpu": 4})
    old["data"]["metadata"]["creationTimestamp"] = "2029-01-01T00:00:00Z"
    assert Story(node("n1", 4), old, pod("other")).placed


def test_gpus_are_kept_on_nodes_that_the_driver_may_not_use():
    gpus = node("gpu", has={"example.com/gpu": 2}, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    story = Story(node("cpu"), gpus, group("g", 1, minResources={"cpu": 3, "example.com/gpu": 2}), member("g", 0))
    story.at(1, pod("rival", wants={"example.com/gpu": 1}, tolerations=[{"operator": "Exists"}]))
    assert story.placed == {"g-0": "cpu"}


@pytest.mark.parametrize(
    "events",
    [
        gang("g", 2, annotations={REQUIRED: RACK}),
        gang("g", 2, annotations={PREFERRED: RACK}),
        [group("g", 2), *members("g", 2, annotations={"kueue.x-k8s.io/podset-required-topology": RACK})],
        [
            group("g", 2, api=VOLCANO, networkTopology={"mode": "hard", "highestTierAllowed": 1}),
            *(pod(name, annotations={"scheduling.k8s.io/group-name": "g"}) for name in "xy"),
        ],
        [
            group(
                "g",
                api=KUBERNETES,
                schedulingPolicy={"gang": {"minCount": 2}},
                schedulingConstraints={"topology": [{"key": RACK}]},
            ),
            *(pod(name, schedulingGroup={"podGroupName": "g"}) for name in "xy"),
        ],
    ],
)
def test_the_tightest_rack_that_fits_is_chosen(events):
    story = Story(*racks(a=4, b=1, c=2, d=3), node("unlabelled"), *events, gangs={"topologyLevels": [RACK]})
    assert racks_of(story) == ["c", "c"]


def test_a_required_rack_is_waited_for_and_later_members_stay_in_it():
    story = Story(*racks(a=2, b=2), *gang("g", 3, annotations={REQUIRED: RACK}))
    assert f"at once in one {RACK}. There is no more room in a." in story.why_pending("g-0")
    story.at(1, *racks(b=3)).at(2, member("g", 3)).at(3, *racks(b=4))
    assert (racks_of(story), story.firsts("pod.bind")["g-3"]) == (["b"] * 4, 3)


def test_a_label_that_no_node_has_is_named():
    story = Story(node("n1"), *gang("g", 1, annotations={REQUIRED: RACK}))
    assert f"No node has the label {RACK}." in story.why_pending("g-0")


def test_a_preference_widens_by_level_and_then_takes_the_fewest_racks():
    sizes = {"a": 3, "b": 1, "c": 2, "d": 2}
    nodes = [
        node(rack, size, labels={RACK: rack, BLOCK: str(rack in "cd") + rack * (rack < "c")})
        for rack, size in sizes.items()
    ]
    events = [*nodes, *gang("g", 4, annotations={PREFERRED: RACK})]
    assert racks_of(Story(*events, gangs={"topologyLevels": [RACK, BLOCK]})) == list("ccdd")
    assert racks_of(Story(*events)) == list("aaab")


def test_an_annotation_binds_only_the_members_that_have_it_and_kueues_own_choice_stands():
    workers = members("g", 2, annotations={REQUIRED: RACK})
    story = Story(*racks(a=2), node("z", 2), group("g", 3), *workers, member("g", 2, 2))
    assert racks_of(story) == list("aaz")
    kueues = {"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}}
    chosen = [member("g", rack, nodeSelector={RACK: rack}, **kueues) for rack in "ab"]
    assert racks_of(Story(*racks(a=1, b=1), group("g", 2), *chosen)) == ["a", "b"]


def test_min_resources_choose_a_rack_that_holds_the_whole_job():
    spark = group("g", 1, minResources={"cpu": 3}, annotations={REQUIRED: RACK})
    assert racks_of(Story(*racks(a=1, b=3, c=4), spark, member("g", 0)).at(1, *members("g", 3)[1:])) == ["b"] * 3


def test_work_is_linear_as_members_arrive_and_none_while_nothing_could_help(monkeypatch):
    story, placements = Story(node("n1", 10), busy := pod("busy", "100m", on="n1"), group("g", 40)), []
    monkeypatch.setattr(Placer, "best", lambda *args, best=Placer.best: placements.append(1) or best(*args))
    for number in range(60):
        story.at(number / 10, member("g", number))
    # By the model and its twin.
    assert len(placements) <= 2 * 20
    assert len(story.sent("pod.unschedulable")) <= 2 * 60
    placements.clear()
    story.at(7, gone(busy)).at(8, pod("foreign", schedulerName="other")).at(9, answer("succeeded", "x", "n1"))
    assert placements == []


def test_many_waiting_gangs_pause_together_and_come_back_in_their_order():
    waiting = [each for n in range(40) for each in gang(f"g{n:02}", 1, created=n - 100)]
    story = Story(node("n1", 2), *(old := [pod(name, on="n1") for name in "ab"]), *waiting).at(
        1, node("n1", 2, labels={"x": "y"})
    )
    assert story.at(1.01, *map(gone, old)).at(2).firsts("pod.bind") == {"g00-0": 1.125, "g01-0": 1.125}


def test_why_says_how_far_it_gets_and_what_is_kept():
    story = Story(node("n1", 3), pod("old", on="n1"), *gang("g", 3)).at(61, pod("small"))
    found = why(story, "podgroup/g")
    assert (found["state"], found["gang"]["fitting"], found["gang"]["keeps"]["purpose"]) == ("blocked", 2, "hold")
    assert "Then default/g-2 finds no node. 0/1 nodes are available: 1 Insufficient cpu." in said(found)
    assert {why(story, f"pod/g-{n}")["state"] for n in range(3)} == {"grouped"}
    assert "it is kept for default/g" in said(why(story, "pod/small"))
    assert why(story, "node/n1")["keptFor"] == ["default/g"]
    assert {key: story.state["counts"][key] for key in ("gangs_waiting", "gang_nodes")} == {
        "gangs_waiting": 1,
        "gang_nodes": 1,
    }
