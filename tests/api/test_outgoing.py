"""What a producer makes of the documents that it is given."""

import copy

import pytest

from deadreckon import api
from deadreckon.api.outgoing import events_in, list_of
from tests.support.story import Story, fleet, node, pod

FLEET = {"kind": "Fleet", "metadata": {"name": "duel"}, "spec": fleet("v1", 1)["data"]}


def test_a_list_replaces_what_the_model_had_and_leaves_the_callers_objects_alone():
    objects = [node("kept")["data"]]
    before = copy.deepcopy(objects)
    story = Story(node("lacking")).at(1, *list_of("Node", objects, "", "default"))
    assert (list(story.state["nodes"]), objects) == (["kept"], before)


def test_markers_promise_heartbeats_only_when_asked_to():
    for promise in (False, True):
        assert [each["data"].get("heartbeats", False) for each in list_of("Pod", [], "", "east", promise)] == [
            promise
        ] * 2


def test_a_watchs_error_tells_the_watcher_to_list_again():
    error = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}
    for document in (error, {"type": "com.acme.k8s.watch", "data": error}):
        with pytest.raises(api.WatchFailed, match=r"410 too old resource version.*list again"):
            events_in([pod("a"), document], "default")


def test_a_bookmark_is_no_event():
    assert events_in([{"type": "BOOKMARK", "object": {"kind": "Pod", "metadata": {}}}], "default") == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: events_in([{"kind": "Service", "metadata": {"name": "s"}}], "east"), "Service is not read"),
        (lambda: events_in([pod("p") | {"cluster": "west"}], "east"), "is 'west', but this sends to 'east'"),
        (lambda: events_in([FLEET], "east"), "a Fleet manifest is not sent"),
        (lambda: events_in([object()], "east"), "must be JSON data"),
        (lambda: list_of("Pods", [], "", "east"), "'Pods' is not one of .*Pod"),
        (lambda: list_of("Pod", [{"kind": "Node", **node("n")["data"]}], "", "east"), "cannot hold a Node"),
        (lambda: list_of("Pod", [], "latest", "east"), "resourceVersion"),
    ],
)
def test_nothing_is_dropped_without_a_word(make, message):
    with pytest.raises(api.InvalidInput, match=message):
        make()
