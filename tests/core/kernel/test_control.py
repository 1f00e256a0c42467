import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.versions import LOGIC, LOGICS
from tests.support.story import Story, ask, event, fleet, listed, next_version, node, ping, pod, room_pod, serving


def live(*pods):
    return Story(*listed("Node", node("n1", 4)), *listed("Pod", *pods), live=True)


def test_a_pause_stops_commands_and_the_clock():
    story = Story(node("n1"), pod("early")).at(10, event("acting.paused"), pod("late")).at(5000, ask("r"))
    assert story.model.next_deadline() is None
    assert story.sent("room.unavailable")[0].code == "NotActing"
    story.at(6000, event("acting.resumed")).at(6025)
    assert [(bind.name, bind.second) for bind in story.sent("pod.bind")] == [
        ("early", 0),
        ("late", 6000),
        ("early", 6020),
    ]


def test_an_hour_of_our_own_absence_kills_nothing_and_repeats_nothing():
    checked = pod("held", annotations={"deadreckon.io/checks": "smoke"})
    story = Story(node("n1"), pod("p"), checked, *serving("a"), fleet("v1", 1)).at(10)
    before = len(story.commands)
    assert len(story.at(3610, behind=True).at(3620).commands) == before


def test_time_never_goes_backwards():
    assert Story(node("n1")).at(50).at(20, pod("p")).times("pod.bind") == [50]


def test_shadow_places_any_schedulers_pods_and_promotion_inherits_none_of_it():
    foreign = pod("foreign", 3, schedulerName="default-scheduler")
    story = Story(event("mode.changed", mode="shadow"), node("n1", 4), foreign, pod("ours", 3), fleet("v1", 1)).at(100)
    assert [(each.type, each.shadow) for each in story.commands] == [("pod.bind", True), ("pod.unschedulable", True)]
    story.at(101, event("mode.changed", mode="live"))
    assert [(bind.name, bind.shadow) for bind in story.sent("pod.bind")] == [("foreign", True), ("ours", False)]
    assert story.cpu("n1") == 3000
    assert story.times("room.create") == [101]


def test_a_real_assumption_survives_a_spell_in_shadow():
    story = Story(node("n1", 4), pod("p", 3)).at(1, event("mode.changed", mode="shadow")).at(99, pod("q", 3))
    story.at(100, event("mode.changed", mode="live")).at(130)
    assert [(bind.name, bind.second) for bind in story.sent("pod.bind")] == [("p", 0), ("p", 130)]


LOST = event("history.lost", reason="retention")


def test_after_lost_history_nothing_is_placed_until_old_commands_are_answered_and_seen():
    story = live(pod("p", 3)).at(1, LOST, *listed("Node", node("n1", 4)))
    barriers = story.at(2, *listed("Pod", pod("p", 3), pod("q", 3))).at(40).sent("cluster.barrier")
    assert [each.second for each in barriers] == [1, 40]
    story.at(41, event("barrier.reached", barrier="another"))
    story.at(42, event("barrier.reached", barrier=barriers[0].barrier))
    assert (story.times("cluster.relist"), story.times("pod.bind")) == ([42], [0])
    # A command that is lost with the history had given the space to `q`.
    story.at(43, *listed("Pod", pod("p", 3), pod("q", 3, on="n1"))).at(200)
    assert (story.times("pod.bind"), story.cpu("n1")) == ([0], 3000)


@pytest.mark.parametrize("logic", LOGICS)
def test_a_list_from_before_the_barrier_does_not_end_the_wait_however_late_it_comes(logic):
    story = Story(live=True, logic=logic).at(1, LOST, *listed("Node", node("n1", 4)))
    old_list = listed("Pod", pod("p", 3))
    barrier = story.sent("cluster.barrier")[0].barrier
    story.at(2, event("barrier.reached", barrier=barrier, resourceVersion=next_version())).at(2, *old_list)
    assert not story.model.acting
    story.at(3, *listed("Pod", pod("p", 3, on="n1")))
    assert story.model.acting
    assert story.sent("pod.bind") == []


@pytest.mark.parametrize(("logic", "charged"), [(2, 4000), (LOGIC, 1000)])
def test_a_late_report_does_not_bring_back_a_pod_whose_deletion_was_lost_with_the_history(logic, charged):
    deleted_long_ago = pod("ghost", 3, on="n1")
    story = Story(live=True, logic=logic).at(1, LOST, *listed("Node", node("n1", 4)))
    barrier = story.sent("cluster.barrier")[0].barrier
    story.at(2, event("barrier.reached", barrier=barrier, resourceVersion=next_version())).at(3, *listed("Pod"))
    assert story.at(4, deleted_long_ago, pod("new", 1, on="n1")).cpu("n1") == charged


def after_an_allocation_outlived_history(logic, *rooms):
    story = Story(live=True, logic=logic).at(2, LOST)
    published = [{"fleet": "duel", "room": "a", "request": "r1"}]
    story.at(3, event("barrier.reached", barrier=story.sent("cluster.barrier")[0].barrier, allocations=published))
    host = node("n1", status={"addresses": [{"type": "ExternalIP", "address": "192.0.2.7"}]})
    story.at(4, ask("r1"))
    return story.at(5, *listed("Node", host), *listed("Pod", *rooms, *serving("b")), fleet("v1", 2))


def room_a():
    return room_pod("a", ports=[{"name": "play", "containerPort": 7777, "hostPort": 7001}]), ping("a")


def test_an_allocation_from_before_lost_history_stands_and_is_repeated_with_its_address():
    story = after_an_allocation_outlived_history(LOGIC, *room_a()).at(6, ask("r2"), ask("r1"))
    other, repeat = story.sent("room.allocate")
    assert (other.request, other.room, repeat.request, repeat.room) == ("r2", "b", "r1", "a")
    assert (repeat.host, repeat.ports) == ("192.0.2.7", [{"name": "play", "port": 7001, "protocol": "TCP"}])
    assert [(each.second, each.code) for each in story.sent("room.unavailable")] == [(4, "NotActing")]


def test_a_request_whose_room_went_with_the_history_gets_another():
    story = after_an_allocation_outlived_history(LOGIC).at(6, ask("r1")).at(7, ask("r1"))
    assert [(each.room, each.host) for each in story.sent("room.allocate")] == [("b", "192.0.2.7")] * 2


def test_logic_1_still_repeats_such_an_allocation_without_an_address():
    story = after_an_allocation_outlived_history(1, *room_a()).at(6, ask("r1"))
    assert [(each.room, each.host, each.ports) for each in story.sent("room.allocate")] == [("a", "", [])] * 2


@pytest.mark.parametrize(("logic", "nodes"), [(1, []), (LOGIC, ["n1"])])
def test_from_logic_2_a_reset_that_is_journalled_twice_wipes_the_model_once(logic, nodes):
    def reset(offset):
        return {"fact": {**admit(LOST).fact, "source": ("control", 0, offset, 0)}}

    story = Story(node("old"), logic=logic).at(1, reset(7)).at(2, node("n1")).at(3, reset(7))
    assert list(story.state["nodes"]) == nodes
    assert story.at(4, reset(8)).state["nodes"] == {}


def test_lost_history_resets_any_model_to_the_same_one_and_the_revision_still_rises():
    story = live(pod("p"))
    revision = story.model.revision
    story.at(9, event("history.lost", reason="retention", policy={"placement": {"strategy": "pack"}}))
    fresh = Model("test")
    assert [command.type for command in fresh.step(story.entries[-1])] == ["cluster.barrier"]
    assert dict(fresh.rows()) == story.rows
    assert (story.state["nodes"], story.model.policy.placement.strategy) == ({}, "pack")
    assert story.model.revision > revision


def test_changing_the_scheduler_name_adopts_that_names_pods():
    story = Story(node("n1"), pod("p", schedulerName="batch"))
    assert story.at(3, event("policy.changed", placement={"schedulerName": "batch"})).firsts("pod.bind") == {"p": 3}


def test_going_live_waits_for_fresh_lists():
    story = live().at(1, event("mode.changed", mode="shadow"), pod("p", 3)).at(2, event("mode.changed", mode="live"))
    assert story.times("cluster.relist") == [2]
    story.at(3, *listed("Node", node("n1", 4)), *listed("Pod", pod("p", 3), pod("came-meanwhile", 3, on="n1")))
    assert [bind.shadow for bind in story.sent("pod.bind")] == [True]
    assert story.model.acting


def test_a_live_relist_holds_placement_until_it_ends_or_seems_abandoned():
    start, end = listed("Pod")
    story = live().at(1, start, pod("p", 3)).at(2, pod("unseen-until-now", 3, on="n1"), end)
    assert story.placed == {}
    assert story.at(3, listed("Pod")[0], pod("q")).at(70).firsts("pod.bind") == {"q": 63}


def test_what_is_left_of_a_list_from_before_lost_history_deletes_nothing():
    host, running = node("n1", 4), pod("running", 3, on="n1")
    story = Story(event("history.lost", reason="a test"), host, running, *listed("Node"), *listed("Pod"), live=True)
    story.at(1, event("barrier.reached", barrier=story.sent("cluster.barrier")[0].barrier))
    story.at(2, *listed("Node", host), *listed("Pod", running, pod("new", 3)))
    assert (story.model.acting, story.placed, story.cpu("n1")) == (True, {}, 3000)


@pytest.mark.parametrize(("logic", "nodes"), [(6, ["n1"]), (LOGIC, ["n1", "n2"])])
def test_a_list_whose_first_page_is_repeated_after_lost_history_deletes_nothing(logic, nodes):
    def tagged_list(tag, *objects):
        marker = {"kind": "Node", "list": tag, "resourceVersion": next_version(), "tagged": True}
        pages = [{**each, "data": {**each["data"], "list": tag}} for each in objects]
        return [event("list.started", **marker), *pages, event("list.ended", **marker)]

    hosts = node("n1"), node("n2")
    started, first_page, second_page, ended = tagged_list("before the loss", *hosts)
    story = Story(live=True, logic=logic).at(1, LOST)
    story.at(2, event("barrier.reached", barrier=story.sent("cluster.barrier")[0].barrier))
    story.at(3, second_page, started, first_page, ended).at(4, *tagged_list("asked for", *hosts))
    assert list(story.state["nodes"]) == nodes
    assert list(story.at(5, *tagged_list("a later one", hosts[0])).state["nodes"]) == ["n1"]
