"""Fleets, VM hosts and permits together, in random order. `SEEDS=1000` looks further."""

import os

import orjson
import pytest

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Inquiry
from tests.support.random_story import RandomStory

STEPS, CALM_STEPS = 60, 12
FAULTS = ("crashed", "did not run", "not yet seen terminating")
# Each has a bound of its own.
LASTING_ROWS = ("cluster/", "consolidation/", "answers/", "tombstones/", "timer/revision/")


def matches(story):
    """Of rooms whose containers all run."""
    rooms = story.model.concern(Fleets).rooms
    occupied = (room for room in rooms.rows.values() if room.state == "busy" and room.report == "occupied")
    return {room.name for room in occupied if (pod := rooms.pod_of(room)) and "containers" not in pod.fact}


def check_step(cluster):
    story = cluster.story
    playing, entries, commands = matches(story), len(story.entries), len(story.commands)
    cluster.step()
    heard = orjson.dumps([entry.events for entry in story.entries[entries:]]).decode()
    undisturbed = set() if "history.lost" in heard else {name for name in playing if f'"{name}"' not in heard}
    requests = {each.request for each in story.commands[:commands] if each.type == "room.allocate"}
    for command in story.commands[commands:]:
        if command.type in ("room.delete", "pod.evict", "pod.preempt"):
            assert (command.data.get("room") or command.name) not in undisturbed, "a match was deleted"
        if command.type == "room.allocate" and command.request not in requests:
            requests.add(command.request)
            assert command.data.get("backfill") or command.room not in undisturbed, "a room was given twice"
            undisturbed.add(command.room)
            added = command.data.get("changes", {}).get("counters", {}).get("players", {}).get("add", 0)
            if added > 0 and (counter := command.counters.get("players")):
                assert counter["count"] <= counter["capacity"], "a match was overfilled"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
def test_a_random_story_keeps_its_matches_comes_to_rest_and_leaves_nothing_behind(seed):
    cluster = RandomStory(seed, logic=5 if seed % 3 else 4)
    story = cluster.story
    for _ in range(STEPS):
        check_step(cluster)
    fleets = story.model.concern(Fleets).subjects()
    subjects = [f"{kind}/{name}" for kind in ("fleet", "room") for name in fleets[kind]]
    subjects += [f"pod/{name}" for name in story.model.state.pods.by_name]
    for subject in (*subjects, *(f"node/{name}" for name in story.model.state.nodes)):
        Inquiry(Subject.parse(subject)).answer(story.model)

    cluster.calm(CALM_STEPS)
    since = cluster.second
    cluster.calm(CALM_STEPS)
    made = {name for name, second in story.firsts("room.create", "room").items() if second > since}
    undone = [each for each in story.sent("room.delete") if each.room in made and not each.reason.startswith(FAULTS)]
    assert len(undone) <= 2, "rooms are made and deleted in a loop"

    cluster.delete_everything()
    assert [key for _, key in story.rows if not key.startswith(LASTING_ROWS)] == []
