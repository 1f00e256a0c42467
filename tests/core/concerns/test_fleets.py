import pytest

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.schemas.stored.versions import LOGIC
from tests.support.story import Story, ask, event, fleet, gone, listed, node, ping, pod, room_pod, serving


def arena(*events, **policy):
    return Story(node("n1", 64), *events, **policy)


def deleted(story):
    return story.firsts("room.delete", "room")


def status(story):
    return story.sent("fleet.status")[-1]


def obey(story, start, rooms):
    """Each second, created rooms come up and deleted ones go. Yields the rooms that are left each time."""
    done = 0
    for second in range(start, start + 40):
        commands, done = story.commands[done:], len(story.commands)
        events = []
        for command in commands:
            if command.type == "room.create":
                rooms[command.room] = command.version
                events += serving(command.room, version=command.version)
            elif command.type == "room.delete":
                events.append(gone(room_pod(command.room, rooms.pop(command.room))))
        yield commands
        story.at(second, *events)


@pytest.mark.parametrize(("max_surge", "down_surge", "most", "at_once"), [("25%", 1, 13, 1), (0, "30%", 11, 3)])
def test_a_rollout_holds_both_surges_and_never_dips(max_surge, down_surge, most, at_once):
    rooms = {f"r{i}": "v1" for i in range(10)}
    story = arena(*serving(*rooms), fleet("v2", 10, maxSurge=max_surge, downSurge=down_surge))
    sizes = []
    for commands in obey(story, 1, rooms):
        sizes.append(len(rooms))
        assert sum(each.type == "room.delete" for each in commands) <= at_once
    assert (min(sizes), max(sizes)) == (10, most)
    assert set(rooms.values()) == {"v2"}
    assert status(story).state == "Steady"


def test_a_rollback_drops_the_surge_that_never_came_up_and_nothing_else():
    story = arena(*serving("a", "b"), fleet("v2", 2))
    [surge] = story.sent("room.create")
    story.at(1, room_pod(surge.room, "v2", on=None, wants={"memory": "1Ti"})).at(20)
    assert (status(story).state, "Insufficient memory" in status(story).message) == ("Stalled", True)
    assert deleted(story.at(21, fleet("v1", 2))) == {surge.room: 21}


def test_rooms_get_distinct_ports_from_the_range_and_then_share_them_evenly():
    story = arena(fleet("v1", 6, portRange="9000-9002"))
    assert [create.ports[0]["hostPort"] for create in story.sent("room.create")] == [9000, 9001, 9002] * 2


def test_an_unseen_create_is_repeated_with_the_same_name_and_ports():
    first, again = arena(fleet("v1", 1)).at(31).sent("room.create")
    assert (again.second, again.room, again.ports) == (30, first.room, first.ports)


@pytest.mark.parametrize(("logic", "allocations"), [(6, 1), (LOGIC, 0)])
def test_a_room_whose_pod_comes_late_gets_no_match_while_its_deletion_can_still_land(logic, allocations):
    story = arena(fleet("v1", 1), commands={"repeatSeconds": 4, "expirySeconds": 15}, logic=logic)
    [create] = story.sent("room.create")
    assert deleted(story.at(1, fleet("v1", 0))) == {create.room: 1}
    story.at(9, fleet("v1", 1)).at(10, *serving(create.room), ask("r"))
    assert len(story.sent("room.allocate")) == allocations


def test_allocation_prefers_the_current_version_and_gives_a_reachable_address():
    addresses = [{"type": "InternalIP", "address": "10.0.0.4"}, {"type": "ExternalIP", "address": "203.0.113.9"}]
    new = room_pod("z", "v2", ports=[{"name": "play", "containerPort": 7777, "hostPort": 7003, "protocol": "UDP"}])
    story = Story(node("n1", status={"addresses": addresses}), ping("z"), new, *serving("a"), fleet("v2", 2), ask("r"))
    [given] = story.sent("room.allocate")
    assert (given.room, given.host) == ("z", "203.0.113.9")
    assert given.ports == [{"name": "play", "port": 7003, "protocol": "UDP"}]


def test_a_hold_ends_by_a_match_or_by_time_and_the_answer_never_changes():
    story = arena(*serving("a"), fleet("v1", 1), ask("first"))
    story.at(200, ping("a"), ask("second")).at(301, ask("third"), ask("second"), ask("first"))
    story.at(302, ping("a", "occupied")).at(303, ping("a"), ask("fourth"))
    assert [each.request for each in story.sent("room.allocate")] == ["first", "third", "first", "fourth"]
    assert story.times("room.unavailable", request="second") == [200, 301]


def test_a_request_is_answered_after_the_whole_entry_and_not_once_its_caller_has_left():
    story = arena(*serving("a", "b"), fleet("v1", 2)).at(9, ask("r"), ping("a", "occupied"))
    assert story.sent("room.allocate")[0].room == "b"
    story.at(
        10, ping("a"), ask("late", expires="2001-01-01T00:00:00Z"), event("room.requested", fleet="typo", request="x")
    )
    assert [each.code for each in story.sent("room.unavailable")] == ["Expired", "NoSuchFleet"]


def test_busy_rooms_are_shielded_and_idle_ones_are_not():
    story = arena(*serving("a"), fleet("v1", 1)).at(1, ask("r")).at(2, ping("a", "occupied")).at(3, ping("a"))
    assert (story.times("room.shield"), story.times("room.unshield")) == ([1], [3])


def test_a_silent_idle_room_is_replaced_and_a_silent_match_only_warns():
    story = arena(*serving("idle"), *serving("match", status="occupied"), fleet("v1", 2)).at(1000)
    assert deleted(story) == {"idle": 240}
    assert story.times("object.warn", code="SilentRoom", name="match") == [240]
    assert deleted(story.at(1001, event("room.released", fleet="duel", room="match")))["match"] == 1001


def test_a_room_found_running_is_not_deleted_before_it_can_report():
    story = arena(room_pod("maybe-busy"), *serving("new", version="v2"), fleet("v2", 1))
    assert deleted(story.at(100, ping("maybe-busy", "occupied")).at(200)) == {}


def test_replacements_that_keep_failing_back_off():
    story = arena(fleet("v1", 1))
    for second in (1, 2, 20, 50):
        failing = room_pod(story.at(second).sent("room.create")[-1].room, phase="Failed")
        story.at(second, failing).at(second, gone(failing))
    assert sorted(story.at(95).firsts("room.create", "room").values()) == [0, 1, 12, 40, 90]
    assert "failed 4 time(s) in a row" in status(story).message


def test_a_slow_start_is_timed_from_the_pods_start():
    story = arena(fleet("v1", 1))
    name = story.sent("room.create")[0].room
    story.at(1, room_pod(name, on=None)).at(500, room_pod(name, ready=False)).at(700)
    assert deleted(story) == {name: 620}


def test_autoscaling_rises_at_once_and_falls_after_the_cooldown():
    scaling = {"min": 1, "max": 4, "buffer": 1}
    story = arena(
        *serving("a", "b", status="occupied"), *serving("c"), fleet("v1", 1, autoscaling=scaling, downSurge=9)
    )
    story.at(10, ping("a"), ping("b")).at(20, ping("a", "occupied")).at(25, ping("a")).at(100)
    assert deleted(story) == {"c": 40, "b": 70}
    assert story.at(101, ask("r")).times("room.create") == [101]


def test_a_match_that_begins_as_its_room_is_deleted_is_not_deleted_again():
    story = arena(*serving("a"), fleet("v1", 0)).at(1, ping("a", "occupied")).at(200)
    assert story.times("room.delete") == [0]


def test_a_deleted_fleet_lets_matches_finish_and_stays_deleted():
    declared = fleet("v1", 2, uid="u1", generation=1)
    story = arena(*serving("idle"), *serving("match", status="occupied"), declared)
    story.at(1, event("fleet.deleted", name="duel", uid="u1"), ask("r")).at(2, gone(room_pod("idle")), declared)
    assert (status(story.at(9)).state, story.sent("room.allocate")) == ("Deleting", [])
    story.at(10, ping("match")).at(11, gone(room_pod("match"))).at(13)
    assert (deleted(story), status(story).state) == ({"idle": 1, "match": 10}, "Deleted")
    assert story.at(14, fleet("v1", 1, uid="u2", generation=1)).times("room.create") == [14]


def test_a_refused_edit_leaves_the_fleet_running_and_says_so():
    story = arena(*serving("a"), fleet("v1", 1, generation=1))
    story.at(5, event("fleet.refused", name="duel", generation=2, message="maxSurge: bad"), ask("r"))
    assert (status(story).state, status(story).version, len(story.sent("room.allocate"))) == ("Refused", "v1", 1)


@pytest.mark.parametrize(("fields", "survives"), [({"uid": "u1"}, False), ({}, True)])
def test_a_fleet_list_deletes_only_fleets_that_came_from_objects(fields, survives):
    story = arena(*serving("a"), fleet("v1", 1, **fields)).at(1, *listed("Fleet"))
    assert (deleted(story) == {}) == survives


def test_stray_reports_and_unknown_fleets_cause_only_a_warning_and_leave_nothing():
    story = arena(ping("nobody"), *serving("orphan"), pod("p", on="n1")).at(1000)
    assert [(each.type, each.code) for each in story.commands] == [("object.warn", "UnknownFleet")]
    assert list(story.model.concern(Fleets).rooms.rows) == ["default/duel/orphan"]


def test_a_room_found_shielded_has_a_match_until_it_says_otherwise():
    found = room_pod("a")
    found["data"]["metadata"]["labels"]["deadreckon.io/busy"] = "true"
    story = arena(found, fleet("v1", 0)).at(900, ping("a"))
    assert deleted(story) == {"a": 900}


def test_word_of_a_match_is_kept_however_late_its_pod_is_seen():
    story = arena(fleet("v1", 1))
    name = story.sent("room.create")[0].room
    story.at(1, ping(name, "occupied"), ping("found", "occupied"), fleet("v2", 0))
    assert deleted(story.at(500, room_pod(name), room_pod("found")).at(2000)) == {}


def test_a_match_that_begins_as_its_room_is_deleted_is_not_preempted_either():
    story = Story(node("n1", "500m"), *serving("a"), fleet("v1", 0))
    assert story.at(1, ping("a", "occupied"), pod("vip", "500m", priority=9)).at(99).sent("pod.evict") == []


def test_a_readiness_blip_costs_no_old_room_while_the_surge_has_nothing():
    story = arena(*serving("a"), fleet("v2", 1)).at(5, room_pod("a", ready=False)).at(9, room_pod("a"))
    assert deleted(story) == {}


def test_a_room_on_a_deleted_node_is_not_allocated():
    story = arena(node("n2"), *serving("a"), *serving("b", on="n2"), fleet("v1", 2)).at(1, gone(node("n1")), ask("r"))
    assert story.sent("room.allocate")[0].room == "b"


def test_a_declaration_without_a_generation_does_not_let_an_old_one_back_in():
    story = arena(fleet("v2", 0, generation=2), fleet("v2", 0), fleet("v1", 1, generation=1))
    assert story.sent("room.create") == []
