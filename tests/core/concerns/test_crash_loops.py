"""Versions that fail after they are ready, `minReadySeconds`, and rollouts under a quota."""

import pytest

from deadreckon.core.concerns.fleets.concern import Fleets
from tests.core.concerns.test_fleet_fallback import PATIENT, rooms, status
from tests.support.rooms import ObedientCluster, exited, with_containers
from tests.support.story import Story, ask, event, fleet, node, ping, room_pod, serving


class ShortLives(ObedientCluster):
    """A room serves at once. If `is_doomed(version, how many of it came before)`, it exits 4 s later."""

    def __init__(self, story, is_doomed, code=3):
        super().__init__(story, self._serve)
        self.is_doomed, self.code, self.made, self.exits = is_doomed, code, [], []

    def _serve(self, name, version):
        if self.is_doomed(version, self.made.count(version)):
            self.exits.append((self.second + 4, name, version))
        self.made.append(version)
        return serving(name, version=version)

    def live(self, seconds, *events):
        for _ in range(0, seconds, 2):
            due = [each for each in self.exits if each[0] <= self.second]
            self.exits = self.exits[len(due) :]
            living = rooms(self, "ready", "busy")
            ends = [with_containers(room_pod(n, v), server=exited(self.code)) for _, n, v in due if n in living]
            self.run(2, *events, *ends, step=2)
            events = ()
        return self


class UnderQuota(ObedientCluster):
    """Has three rooms of v1, and refuses pods above `most`."""

    def __init__(self, most):
        super().__init__(Story(node("n1", 64), *serving(*"abc"), fleet("v1", 3), rooms=PATIENT), self._admit)
        self.most, self.pods = most, {*"abc"}

    def _admit(self, name, version):
        self.pods.difference_update(each.room for each in self.story.sent("room.delete"))
        if len(self.pods) >= self.most:
            return [event("room.refused", fleet="duel", room=name)]
        self.pods.add(name)
        return serving(name, version=version)


def rolling(is_doomed, names="ab", code=3, **fields):
    story = Story(node("n1", 64), *serving(*names), fleet("v1", len(names)), rooms=PATIENT)
    return ShortLives(story, is_doomed, code).live(2, fleet("v2", len(names), **fields))


def always_v2(version, _):
    return version == "v2"


def last_served(cluster):
    return cluster.story.model.concern(Fleets).declarations.rows["default/duel"].last_served.get("version")


def states(cluster):
    return [each.state for each in cluster.story.sent("fleet.status")]


@pytest.mark.parametrize(("code", "max_surge"), [(3, 1), (0, "100%")])
def test_a_version_that_crashes_once_ready_falls_back_and_backs_off_until_a_room_lasts(code, max_surge):
    cluster = rolling(always_v2, code=code, maxSurge=max_surge).live(30)
    good = rooms(cluster).items() - {(name, "v2") for name in rooms(cluster)}
    made = len(cluster.made)
    assert [version for _, version in good] == ["v1", "v1"]
    assert good <= rooms(cluster.live(100)).items()
    assert len(cluster.made) - made <= 6
    assert set(states(cluster)[states(cluster).index("Stalled") :]) == {"Stalled"}
    assert "keep failing within 60 s of being ready" in status(cluster).message
    assert (last_served(cluster), len(cluster.story.sent("object.warn", code="Stalled"))) == ("v1", 1)
    cluster.is_doomed = lambda *_: False
    cluster.run(300, step=10)
    assert (list(rooms(cluster).values()), status(cluster).state, last_served(cluster)) == (["v2"] * 2, "Steady", "v2")


def test_players_are_kept_from_the_trials_of_a_crash_loop():
    cluster = rolling(always_v2).live(30)
    cluster.is_doomed = lambda *_: False
    cluster.live(40, fleet("v2", 2, downSurge=2))
    ready = rooms(cluster)
    assert sorted(ready.values()) == ["v1", "v1", "v2"]
    cluster.run(1, ask("x"), ask("y"), ask("z"))
    assert [ready[each.room] for each in cluster.story.sent("room.allocate")] == ["v1", "v1", "v2"]


@pytest.mark.parametrize(("names", "doomed"), [("abc", {1}), ("abcdefghijkl", {1, 2})])
def test_a_few_crashes_among_healthy_rooms_are_no_loop(names, doomed):
    cluster = rolling(lambda _, before: before in doomed, names, maxSurge="100%").live(40)
    assert (set(cluster.made), "Stalled" in states(cluster), states(cluster)[-1]) == ({"v2"}, False, "Steady")


def test_one_lucky_room_does_not_prove_a_version_whose_others_keep_crashing():
    cluster = rolling(lambda version, before: version == "v2" and before > 0, "abc", maxSurge=2).live(130)
    assert (last_served(cluster), status(cluster).state) == ("v1", "Stalled")
    assert list(rooms(cluster).values()).count("v1") == 3


def test_a_loop_ends_when_its_survivors_leave_no_place_for_a_trial():
    cluster = rolling(lambda *_: False, "abcd").live(20)
    cluster.exits = [(0, name, "v2") for name in sorted(rooms(cluster))[:2]]
    assert status(cluster.live(10)).state == "Stalled"
    assert (list(rooms(cluster.run(120, step=10)).values()), status(cluster).state) == (["v2"] * 4, "Steady")


def test_a_first_version_that_keeps_crashing_backs_off_and_is_nothing_to_fall_back_on():
    cluster = ShortLives(Story(node("n1", 64), fleet("v1", 1), rooms=PATIENT), lambda *_: True).live(100)
    assert (len(cluster.made), status(cluster).state) == (5, "Stalled")
    assert last_served(cluster.live(2, fleet("v2", 1))) is None


def test_a_fallback_that_crashes_once_ready_backs_off_too():
    cluster = rolling(lambda *_: True, maxSurge=2, downSurge=2).live(100)
    assert 0 < cluster.made.count("v1") <= 12
    assert "Those fail too" in status(cluster).message


def test_a_version_is_proven_by_a_whole_match_or_by_serving_well_until_it_is_replaced():
    played, replaced = (rolling(lambda *_: False).live(10) for _ in range(2))
    assert last_served(played.live(2, fleet("v2", 3))) == "v1"
    assert last_served(played.play(min(rooms(played)))) == last_served(replaced.live(2, fleet("v3", 2))) == "v2"


def test_an_old_room_goes_only_for_one_that_has_served_min_ready_seconds_without_a_break():
    story = Story(node("n1", 64), *serving("a"), fleet("v1", 1)).at(1, fleet("v2", 1, minReadySeconds=20))
    new = story.sent("room.create")[0].room
    story.at(2, *serving(new, version="v2")).at(10, room_pod(new, "v2", ready=False)).at(12, room_pod(new, "v2"))
    assert story.at(31).sent("room.delete") == []
    assert "1 new room(s) have yet to serve for minReadySeconds" in story.sent("fleet.status")[-1].message
    assert [each.room for each in story.at(32).sent("room.delete")] == ["a"]


def test_min_ready_seconds_keeps_every_good_room_and_holds_up_no_scaling_down():
    cluster = rolling(always_v2, minReadySeconds=10).live(40)
    assert (rooms(cluster).keys() >= {"a", "b"}, set(cluster.made), status(cluster).state) == (True, {"v2"}, "Stalled")
    cluster = ObedientCluster(Story(node("n1", 64), fleet("v1", 3, minReadySeconds=600))).run(2)
    assert len(rooms(cluster.run(5, fleet("v1", 1, minReadySeconds=600)))) == 1


def test_lowering_min_ready_seconds_applies_at_once():
    cluster = rolling(lambda *_: False, minReadySeconds=600).live(10)
    assert list(rooms(cluster.live(10, fleet("v2", 2))).values()) == ["v2", "v2"]


@pytest.mark.parametrize("freed_by", ["a higher quota", "fewer replicas"])
def test_a_quota_with_no_space_for_the_surge_stalls_a_rollout_until_there_is_some(freed_by):
    cluster = UnderQuota(3).run(3, fleet("v2", 3)).play("a").run(300, step=10)
    story = cluster.story
    assert (len(rooms(cluster)), status(cluster).state) == (3, "Stalled")
    assert "The API server refuses the pod" in status(cluster).message
    assert (len(story.firsts("room.create", "room")), len(story.sent("room.delete"))) == (2, 1)
    cluster.most, replicas = (4, 3) if freed_by == "a higher quota" else (3, 2)
    cluster.run(100, fleet("v2", replicas), step=5)
    assert (list(rooms(cluster).values()), status(cluster).state) == (["v2"] * replicas, "Steady")
    assert last_served(cluster) == "v2"


def test_a_quota_with_space_for_part_of_the_surge_only_slows_a_rollout():
    cluster = UnderQuota(4).run(100, fleet("v2", 3, maxSurge=3), step=5)
    assert (list(rooms(cluster).values()), status(cluster).state) == (["v2"] * 3, "Steady")
    assert list(cluster.story.firsts("room.create", "version")) == ["v2"]
    assert len(cluster.story.firsts("room.create", "room")) == 3


def test_a_fleet_says_that_it_is_being_deleted_until_it_is_gone():
    story = Story(node("n1"), *serving("a", status="occupied"), fleet("v1", 1))
    cluster = ObedientCluster(story).run(2, event("fleet.deleted", name="duel")).run(1, ask("early"))
    cluster.run(4, ping("a", "terminated")).run(1, ask("late"))
    answers = [(each.code, each.message) for each in story.sent("room.unavailable")]
    assert answers == [
        ("NoSuchFleet", "the fleet 'duel' is being deleted"),
        ("NoSuchFleet", "there is no fleet 'duel'"),
    ]
