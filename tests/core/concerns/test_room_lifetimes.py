import orjson
import pytest

from deadreckon.schemas.objects import fact_of, trim
from tests.core.explain.asking import why
from tests.support.rooms import RUNNING, ObedientCluster, exited, pulling, waiting, with_containers
from tests.support.story import Story, ask, event, fleet, gone, node, ping, pod, room_pod, serving, stamp


def arena(*events, **policy):
    return Story(node("n1", 64), *events, **policy)


def deleted(story):
    return story.firsts("room.delete", "room")


def restarted(second):
    return {**RUNNING, "restartCount": 1, "lastState": exited(2, finishedAt=stamp(second))["state"]}


def new_room(**fields):
    story = arena(fleet("v1", 1, **fields))
    return story, story.sent("room.create")[0].room


@pytest.mark.parametrize(
    ("fields", "statuses", "reason"),
    [
        ({}, {"server": exited(1), "logs": RUNNING}, "crashed: its container server exited with code 1"),
        ({}, {"server": exited(0), "logs": RUNNING}, "ended"),
        ({}, {"server": restarted(4), "logs": RUNNING}, "crashed: its container server exited with code 2"),
        ({}, {"server": {**RUNNING, "restartCount": 1}}, "crashed: its container server restarted"),
        ({}, {"server": RUNNING, "logs": exited(1)}, None),
        ({"container": "server"}, {"logs": exited(1), "server": RUNNING}, None),
        ({"container": "server"}, {"logs": RUNNING, "server": exited(0)}, "ended"),
    ],
)
def test_only_the_servers_exit_ends_a_match(fields, statuses, reason):
    story = arena(*serving("a", status="occupied"), fleet("v1", 1, **fields))
    story.at(5, with_containers(room_pod("a"), **statuses), ping("a", "occupied"))
    assert [each.reason for each in story.sent("room.delete")] == ([reason] if reason else [])


def test_a_restart_from_before_the_room_was_watched_ends_it_only_after_its_match():
    found = with_containers(room_pod("a"), server=restarted(-3600))
    story = arena(found, ping("a", "occupied"), fleet("v1", 1)).at(100, ping("a"))
    assert deleted(story) == {"a": 100}


def test_such_a_restart_spares_a_room_that_was_allocated_before_the_raise():
    story = Story(node("n1"), *serving("a"), fleet("v1", 1), logic=4).at(1, ask("q"))
    story.logic = 5
    story.at(2, with_containers(room_pod("a"), server=restarted(-3600))).at(3, ping("a", "occupied"))
    assert deleted(story.at(100, ping("a"))) == {"a": 100}


def test_such_a_restart_spares_a_room_until_it_says_that_it_has_no_match():
    story = arena(with_containers(room_pod("a"), server=restarted(-3600)), fleet("v1", 1))
    assert deleted(story.at(1, ping("a", "reserved")).at(50, ping("a"))) == {"a": 50}


def test_a_room_keeps_the_server_and_the_time_outs_of_its_own_version():
    story = arena(*serving("a"), fleet("v1", 1, container="server"), fleet("v2", 1, timeouts={"silenceSeconds": 5}))
    assert deleted(story.at(1, with_containers(room_pod("a"), logs=exited(1), server=RUNNING)).at(100)) == {}


def test_a_crash_is_reported_and_is_explained_after_its_pod_is_gone():
    story = arena(*serving("a"), fleet("v1", 1, uid="u1"))
    story.at(5, with_containers(room_pod("a"), server=exited(137, reason="OOMKilled"))).at(6, gone(room_pod("a")))
    cause = "its container server exited with code 137 (OOMKilled)"
    [deletion] = story.sent("room.delete")
    assert deletion.crash == {
        "container": "server",
        "message": f"Room a of version v1 crashed: {cause}.",
        "fleetUid": "u1",
    }
    assert why(story, "room/a")["headline"] == f"It crashed, and is gone: {cause}."
    assert [(each["room"], each["exitCode"]) for each in why(story, "fleet/duel")["crashes"]] == [("a", 137)]


@pytest.mark.parametrize(
    ("sdk", "status", "hung"),
    [("agones", "terminated", True), ("agones", "terminating", False), (None, "terminated", False)],
)
def test_a_failed_health_check_is_a_crash_and_a_shutdown_is_none(sdk, status, hung):
    story = arena(*serving("a", status="occupied"), fleet("v1", 1, sdk=sdk))
    story.at(5, ping("a", status)).at(6, gone(room_pod("a")))
    cause = "its server sent no more health pings"
    [deletion] = story.sent("room.delete")
    assert (deletion.reason, "crash" in deletion.data) == (f"crashed: {cause}" if hung else "ended", hung)
    assert len(why(story, "fleet/duel").get("crashes", ())) == hung
    if hung:
        assert why(story, "room/a")["headline"] == f"It crashed, and is gone: {cause}."


def test_a_failed_init_container_is_the_crash():
    story, name = new_room()
    story.at(1, with_containers(room_pod(name, phase="Failed"), init=exited(3), server=waiting("PodInitializing")))
    assert story.sent("room.delete")[0].reason == "crashed: its container setup exited with code 3"


def test_the_watcher_publishes_a_rooms_exit_codes_and_no_log_text():
    crash = exited(1, message="password=hush")
    room, other = (with_containers(seen, server=crash)["data"] for seen in (room_pod("a"), pod("p")))
    assert fact_of("Pod", trim("Pod", room))["containers"] == [{"name": "server", "exited": True, "exitCode": 1}]
    assert b"hush" not in orjson.dumps(trim("Pod", room))
    assert trim("Pod", other)["status"]["containerStatuses"] == [{"name": "server"}]


def test_start_up_is_timed_from_the_end_of_the_pull():
    story, name = new_room()
    story.at(1, pulling(name)).at(170)
    assert story.sent("object.warn") == []
    story.at(400)
    assert "still pulling" in story.sent("object.warn", code="Stalled")[0].message
    assert "its image is being pulled" in why(story, f"room/{name}")["headline"]
    assert deleted(story.at(900, room_pod(name, ready=False)).at(1030)) == {name: 1020}


def test_a_pull_that_fails_stalls_the_fleet_at_once_and_has_its_own_deadline():
    story, name = new_room(timeouts={"pullSeconds": 200})
    story.at(1, pulling(name, reason="ErrImagePull")).at(210)
    assert (story.times("object.warn", code="Stalled"), deleted(story)) == ([1], {name: 201})
    assert "waits with ErrImagePull" in story.sent("room.delete")[0].reason


def test_a_sidecar_that_keeps_saying_starting_does_not_put_off_the_deadline():
    story, name = new_room(sdk="agones", timeouts={"startupSeconds": 50})
    story.at(1, room_pod(name), ping(name, "starting")).at(40, ping(name, "starting")).at(60)
    assert [(each.second, each.reason) for each in story.sent("room.delete")] == [(51, "was not ready within 50 s")]


def test_a_fleets_silence_and_hold_apply_to_the_rooms_that_it_has():
    story = arena(*serving("a", "b"), fleet("v1", 2))
    story.at(1, fleet("v1", 2, timeouts={"silenceSeconds": 20, "holdSeconds": 5}), ask("r")).at(30)
    assert (story.times("room.unshield"), deleted(story)) == ([6], {"a": 20, "b": 20})


def test_a_deleted_fleet_loses_every_idle_room_at_once_and_no_other():
    kept = [*serving("match", status="occupied"), *serving("reserved", status="reserved"), room_pod("unheard")]
    story = arena(*serving(*"abc"), *kept, fleet("v1", 6)).at(1, event("fleet.deleted", name="duel")).at(60)
    assert deleted(story) == dict.fromkeys("abc", 1)


def test_a_room_that_is_reserved_as_it_is_deleted_is_not_deleted_again():
    story = arena(*serving("a"), fleet("v1", 0)).at(1, ping("a", "reserved")).at(100)
    assert (story.times("room.delete"), "reserved by its server" in why(story, "room/a")["headline"]) == ([0], True)


@pytest.mark.parametrize("scaling", [{"buffer": 2}, {"readyTarget": 0.5, "min": 2}])
@pytest.mark.parametrize("end", [lambda: ping("a", "terminated"), lambda: room_pod("a", phase="Succeeded")])
def test_a_match_that_ends_with_its_room_makes_none_that_the_cooldown_would_delete(scaling, end):
    rooms = [*serving("a", "b", status="occupied"), *serving("c", "d")]
    story = arena(*rooms, fleet("v1", 0, autoscaling=scaling))
    ObedientCluster(story).run(60, end(), step=10)
    assert story.sent("room.create") == []


def test_edits_that_would_surprise_get_one_warning_each():
    no_min = {"readyTarget": 0.5}
    story = arena(fleet("v1", 0, autoscaling=no_min)).at(1, fleet("v2", 0, autoscaling=no_min))
    story.at(2, fleet("v2", 0)).at(3, fleet("v2", 0, sdk="agones")).at(4, fleet("v2", 0, sdk="agones", maxSurge=3))
    assert [(each.second, each.code) for each in story.sent("object.warn")] == [
        (0, "NoMinimum"),
        (3, "TemplateChanged"),
    ]
