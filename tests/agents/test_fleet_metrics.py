from deadreckon.agents.runtime import fleet_metrics as metrics
from tests.support.rooms import exited, with_containers
from tests.support.story import Story, ask, fleet, node, room_pod, serving


def samples(story):
    found = (sample for family in metrics.fleet_metrics([story.model]) for sample in family.samples)
    return {(each.name.removeprefix("deadreckon_"), *list(each.labels.values())[2:]): each.value for each in found}


def test_a_fleet_has_its_own_series():
    story = Story(node("n1"), *serving("a", "b"), fleet("v1", 2), fleet("v2", 2))
    story.at(1, with_containers(room_pod("a"), server=exited(1)), ask("r1"), ask("r1"), ask("r2"), ask("r3"))
    assert {key: value for key, value in samples(story).items() if value} == {
        ("fleet_rooms", "duel", "starting"): 2,
        ("fleet_rooms", "duel", "occupied"): 1,
        ("fleet_rooms", "duel", "deleting"): 1,
        ("fleet_desired_rooms", "duel"): 2,
        ("fleet_old_rooms", "duel"): 1,
        ("fleet_crashes_total", "duel"): 1,
        ("fleet_requests_total", "duel", "Allocated"): 1,
        ("fleet_requests_total", "duel", "NoReadyRoom"): 2,
    }


def test_fleets_past_the_limit_are_only_counted(monkeypatch):
    monkeypatch.setattr(metrics, "MOST_FLEETS", 3)
    fleets = [fleet("v1", 0) for _ in range(5)]
    for number, each in enumerate(fleets):
        each["data"]["name"] = f"f{number}"
    found = samples(Story(*fleets))
    assert (sum(key[0] == "fleet_stalled" for key in found), found["fleets_omitted",]) == (3, 2)
