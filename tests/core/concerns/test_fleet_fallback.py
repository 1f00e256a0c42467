import pytest

from deadreckon.core.concerns.fleets.concern import Fleets
from tests.core.explain.asking import said, why
from tests.support.rooms import ObedientCluster, pulling
from tests.support.story import Story, ask, event, fleet, node, ping, room_pod, serving

PATIENT = {"silenceSeconds": 10_000}
BREAKAGES = {
    "crashes": lambda name, version: [room_pod(name, version, phase="Failed")],
    "hangs": lambda name, version: [room_pod(name, version, ready=False)],
    "has no image": lambda name, version: [pulling(name, version, "ImagePullBackOff")],
    "fits nowhere": lambda name, version: [room_pod(name, version, on=None, wants={"memory": "1Ti"})],
    "is refused as a pod": lambda name, version: [],
}


def broken_rollout(breakage="crashes", replicas=2, **fields):
    story = Story(node("n1", 64), node("n2", 64), *serving("a", "b"), fleet("v1", 2, **fields), rooms=PATIENT)
    broken = {"v2", "v3"}

    def start(name, version):
        return BREAKAGES[breakage](name, version) if version in broken else serving(name, version=version, on="n2")

    return ObedientCluster(story, start).run(3, fleet("v2", replicas, **fields)), broken


def rooms(cluster, *states):
    rows = cluster.story.model.concern(Fleets).rooms.rows.values()
    return {room.name: room.version for room in rows if room.state in (states or ("ready",))}


def status(cluster):
    return cluster.story.sent("fleet.status")[-1]


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_lost_rooms_come_back_as_the_version_that_served(breakage):
    cluster, _ = broken_rollout(breakage)
    cluster.play("a").play("b").run(150, step=5)
    assert list(rooms(cluster).values()) == ["v1", "v1"]
    cluster.play(min(rooms(cluster)))
    assert list(rooms(cluster).values()) == ["v1", "v1"]
    assert len(cluster.story.firsts("room.create", "room")) <= 12
    assert max(each.replicas for each in cluster.story.sent("fleet.status")) == 3
    assert (status(cluster).state, status(cluster).served["version"]) == ("Stalled", "v1")
    assert "replaced from v1" in status(cluster).message
    assert len(cluster.story.sent("object.warn", code="Stalled")) == 1


def test_a_pod_that_the_api_server_refuses_stalls_the_fleet_and_starts_the_fallback_at_once():
    cluster, broken = broken_rollout("is refused as a pod")
    [trial] = cluster.story.sent("room.create")
    assert (trial.reportRefusal, status(cluster).state) == (True, "RollingOut")
    refusal = event("room.refused", fleet="duel", room=trial.room)
    cluster.run(2, refusal).play("a").play("b")
    assert (list(rooms(cluster).values()), status(cluster).state) == (["v1", "v1"], "Stalled")
    assert f"refuses the pod of {trial.room}" in status(cluster).message
    assert "refuses its pod" in why(cluster.story, f"room/{trial.room}")["headline"]
    # As when a quota is raised: the repeat succeeds, and a refusal that comes late means nothing.
    broken.clear()
    cluster.run(40).run(2, refusal)
    assert (list(rooms(cluster).values()), status(cluster).state) == (["v2", "v2"], "Steady")
    assert len(cluster.story.sent("room.create", room=trial.room)) == 2


def test_a_fleet_whose_pods_never_came_says_what_its_deletion_waits_for():
    story = Story(node("n1", 64), fleet("v1", 2)).at(2, event("fleet.deleted", name="duel"))
    assert story.sent("fleet.status")[-1].message == "Waiting until 2 deleted room(s) are gone."
    assert story.at(40).sent("fleet.status")[-1].state == "Deleted"


def test_one_failure_among_rooms_that_serve_is_no_stall_and_a_second_in_a_row_is():
    story = Story(node("n1", 64), *serving("a", "b"), fleet("v1", 2), rooms=PATIENT)
    cluster = ObedientCluster(story, lambda name, version: []).run(5, room_pod("a", phase="Failed"))
    assert (status(cluster).state, story.sent("object.warn", code="Stalled")) == ("Scaling", [])
    cluster.run(2, room_pod(story.sent("room.create")[0].room, phase="Failed"))
    assert (status(cluster).state, len(story.sent("object.warn", code="Stalled"))) == ("Stalled", 1)


def test_a_version_that_is_only_slow_gets_no_fallback():
    story = Story(node("n1", 64), *serving("a", "b"), fleet("v1", 2), fleet("v2", 2), rooms=PATIENT)
    ObedientCluster(story, lambda name, version: [pulling(name, version)]).play("a").run(600, step=100)
    assert {each.version for each in story.sent("room.create")} == {"v2"}


def test_the_fallback_outlasts_further_broken_versions_and_follows_the_demand():
    cluster, _ = broken_rollout()
    cluster.run(5, fleet("v3", 4)).play("a")
    assert list(rooms(cluster).values()) == ["v1"] * 4
    assert cluster.story.sent("room.create", version="v1")[0].template["spec"]["containers"][0]["image"] == "game:v1"
    [made, *_] = rooms(cluster).keys() - {"b"}
    assert "last version that served, while v3 failed" in said(why(cluster.story, f"room/{made}"))


def test_the_rollout_goes_on_once_the_version_serves_and_then_there_is_no_way_back():
    cluster, broken = broken_rollout()
    cluster.play("a")
    broken.clear()
    cluster.run(60, step=2)
    assert (list(rooms(cluster).values()), status(cluster).state) == (["v2", "v2"], "Steady")
    broken.add("v2")
    cluster.play(min(rooms(cluster))).run(30, step=2)
    assert len(cluster.story.sent("room.create", version="v1")) == 1


def test_a_rollback_keeps_the_rooms_of_the_fallback():
    cluster, _ = broken_rollout()
    before = rooms(cluster.play("a"))
    assert (rooms(cluster.run(5, fleet("v1", 2))), status(cluster).state) == (before, "Steady")


def test_a_fallback_that_fails_too_backs_off():
    cluster, broken = broken_rollout()
    broken.add("v1")
    cluster.play("a").run(100, step=2)
    assert len(cluster.story.sent("room.create", version="v1")) == 5
    assert "Those fail too" in status(cluster).message


def test_a_template_that_breaks_under_the_same_version_falls_back_as_well():
    edited = fleet("v1", 2)
    edited["data"]["template"]["spec"]["containers"][0]["image"] = "typo"
    story = Story(node("n1", 64), *serving("a", "b"), fleet("v1", 2)).at(0, edited)

    def start(name, _):
        [container] = story.sent("room.create", room=name)[0].template["spec"]["containers"]
        return BREAKAGES["crashes"](name, "v1") if container["image"] == "typo" else serving(name)

    cluster = ObedientCluster(story, start).play("a").play("b")
    assert (len(rooms(cluster)), status(cluster).state, status(cluster).updated) == (2, "Stalled", 0)
    assert len(story.sent("object.warn", code="TemplateChanged")) == 1


@pytest.mark.parametrize("breakage", ["crashes", "has no image"])
def test_a_cordoned_node_is_emptied_during_a_fallback_with_no_room_made_twice(breakage):
    cluster, _ = broken_rollout(breakage)
    cluster.run(20, ping("b", "occupied"), node("n1", 64, unschedulable=True)).run(10, ping("b"))
    assert (len(rooms(cluster)), rooms(cluster).keys() & {"a", "b"}) == (2, set())
    assert len(cluster.story.sent("room.create", version="v1")) == 2


def test_a_fleet_that_is_made_anew_does_not_fall_back_on_its_namesake():
    cluster, _ = broken_rollout(uid="u1")
    cluster.run(3, event("fleet.deleted", name="duel", uid="u1")).run(10, fleet("v3", 2, uid="u2"))
    assert cluster.story.sent("room.create", version="v1") == []


def test_an_unseen_create_of_the_fallback_is_repeated_as_it_was():
    cluster, _ = broken_rollout()
    cluster.story.at(10, ping("a", "terminated")).at(41)
    first, again = cluster.story.sent("room.create", version="v1")
    assert (again.room, again.template) == (first.room, first.template)


def test_old_and_fallback_rooms_have_the_counters_and_lists_of_their_own_version():
    def sized(version, capacity):
        return fleet(version, 2, counters={"seats": {"capacity": capacity}}, lists={"ids": {"capacity": capacity}})

    def start(name, version):
        return BREAKAGES["crashes"](name, version) if version == "v2" else serving(name, version=version)

    story = Story(node("n1", 64), *serving("a", "b"), sized("v1", 2), rooms=PATIENT)
    cluster = ObedientCluster(story, start).run(3, sized("v2", 8)).play("a").run(60, step=5)
    assert list(rooms(cluster).values()) == ["v1", "v1"]
    large = [ask("seats", counters={"seats": {"add": 3}}), ask("ids", lists={"ids": {"add": ["x", "y", "z"]}})]
    cluster.run(1, *large, *(ask(key, counters={"seats": {"add": 2}}) for key in ("first", "second")))
    assert [each.request for each in story.sent("room.unavailable")] == ["seats", "ids"]
    assert [each.counters for each in story.sent("room.allocate")] == [{"seats": {"count": 2, "capacity": 2}}] * 2


def test_a_room_of_a_version_that_we_never_knew_has_no_counters_until_it_reports():
    story = Story(node("n1"), *serving("a"), fleet("v2", 1, counters={"seats": {"capacity": 8}}))
    wanted = [{"counters": {"seats": {"minAvailable": 2}}}]
    story.at(1, ask("early", selectors=wanted))
    story.at(2, ping("a", counters={"seats": {"capacity": 2}}), ask("late", selectors=wanted))
    assert [each.request for each in story.sent("room.allocate")] == ["late"]
