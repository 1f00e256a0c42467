"""The page's replay, without a browser: it must say what the command line says."""

import contextlib
import gc
import random
from itertools import pairwise

import aiohttp
import orjson
import pytest

from deadreckon.console.http.openapi import openapi
from deadreckon.console.page.frames import frame_of
from deadreckon.console.page.queries import PageQueries
from deadreckon.console.page.routes import routes_to
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Inquiry, search
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.summary import summarize
from deadreckon.history.history import History, Start
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import final_model, starting_model
from deadreckon.history.travel import frozen_models, playback as playbacks, recent
from deadreckon.history.travel.explaining import explain
from deadreckon.history.travel.large_models import dismantle, uncollected
from deadreckon.history.travel.series import Series
from deadreckon.history.travel.sources import HistoryCopy, Origin
from deadreckon.history.travel.timeline import Timeline
from deadreckon.schemas.stored.entry import Entry
from deadreckon.simulation.faults.run import Run as Simulation
from deadreckon.simulation.faults.scenario import Scenario
from tests.console.page.serving import at, history_of, viewing
from tests.support.story import event, fleet, node, pod


@pytest.fixture(scope="module")
def simulated():
    simulation = Simulation(Scenario.of(13))
    simulation.execute()
    return simulation.history()


@pytest.fixture
def timeline_of(monkeypatch):
    """With frequently saved models and a short memory, as a long history would have them."""
    monkeypatch.setattr(playbacks, "_LEAST_UNSAVED", 30)
    monkeypatch.setattr(recent, "_RECENT_ITEMS", 30)
    with contextlib.ExitStack() as stack:
        yield lambda history: Timeline(stack.enter_context(contextlib.closing(HistoryCopy(history))))


async def test_travel_in_any_order_gives_the_model_that_until_gives(simulated, timeline_of, monkeypatch):
    monkeypatch.setattr(frozen_models, "_MOST_KEPT", 20)
    timeline = timeline_of(simulated)
    async with timeline.at(None) as head:
        assert dict(head.model.rows()) == dict(final_model(simulated).rows())
    assert len(timeline.saved_models.kept) > 5
    moments = random.Random(1).sample(range(timeline.first, timeline.last), 25)
    assert {timeline.frozen_models.before(moment) is None for moment in moments} == {True, False}
    for moment in moments:
        expected = summarize(final_model(simulated.until(moment)))
        async with timeline.at(moment) as playback:
            found = summarize(playback.model)
        assert {**found, "offset": 0, "time": 0} == {**expected, "offset": 0, "time": 0}


async def test_a_deadline_between_two_entries_is_seen_and_leaves_no_trace(timeline_of):
    history = history_of((0, node("n"), pod("p")), (100, fleet("v1", 1)), (101,))
    timeline = timeline_of(history)
    async with timeline.at(at(45)) as playback:
        assert [each.command.data["reason"] for each in playback.recent.feed()] == [
            "best fit (spread)",
            "not yet seen bound",
        ]
    async with timeline.at(at(100.5)) as playback:
        assert (
            playback.model.concern(Fleets).rooms.rows.keys() == final_model(history).concern(Fleets).rooms.rows.keys()
        )


async def test_the_page_finds_the_same_placements_as_a_whole_replay(simulated, timeline_of):
    timeline, placements = timeline_of(simulated), 0
    for subject in map(Subject.parse, search(final_model(simulated), "", 1000)):
        inquiry, model = Inquiry(subject), starting_model(simulated)
        inquiry.trace(model)
        for entry, decided in decisions(simulated, model):
            inquiry.evidence.note(entry, decided)
        expected, found = inquiry.answer(model), await explain(timeline, subject, None)
        assert (found.headline, found.facts.get("placement")) == (expected.headline, expected.facts.get("placement"))
        placements += "placement" in found.facts
    assert placements > 10


async def test_a_history_that_starts_from_a_snapshot_is_shown_from_there(timeline_of):
    whole = history_of((0, node("n")), (5, pod("p")), (9, pod("q")))
    rows = list(final_model(whole.until(at(5))).rows())
    later = History("test", lambda: iter(list(whole.entries())[2:]), start=Start(1, at(5), lambda: rows))
    timeline = timeline_of(later)
    async with timeline.at(at(1)) as playback:
        assert (timeline.first, list(playback.model.state.pods)) == (at(5), ["p"])
    assert (await explain(timeline, Subject.parse("pod/q"), None)).facts["placement"]["offset"] == 2


def test_saved_models_and_samples_stay_within_their_bounds_and_cover_the_whole():
    playback, saved_models, series = (
        playbacks.Playback("test", Origin(None, 0)),
        playbacks.SavedModels(most_bytes=10_000),
        Series(),
    )
    for offset in range(2000):
        series.sample(playback.model, at(offset))
        playback.step(Entry("test", offset, at(offset)))
        saved_models.save(playback)
    assert sum(len(chunk) for each in saved_models.kept for chunk in each.chunks) <= 10_000
    positions = [each.position for each in saved_models.kept]
    assert (positions[0], positions[-1]) == (1, 2000)
    assert max(b - a for a, b in pairwise(positions)) < 400
    samples = series.with_latest(playback.model)
    assert 100 < len(samples) <= 301
    assert (samples[0]["time"], samples[-1]["time"]) == (at(0), at(1999))


def test_a_dismantled_model_frees_its_pods_without_the_collector():
    def pods_in_memory():
        return sum(type(each) is PodInfo and each.uid.startswith("freed") for each in gc.get_objects())

    model = final_model(history_of((0, node("n"), pod("freed1", on="n"), pod("freed2"), pod("freed3", 64))))
    with uncollected():
        assert pods_in_memory() == 3
        dismantle(model)
        assert pods_in_memory() == 0


def test_an_entry_that_raises_halts_the_cluster_until_its_history_starts_afresh():
    first, lost = history_of((0, node("n")), (3, event("history.lost", reason="test"), node("m"))).entries()
    playback = playbacks.Playback("test", Origin(None, 0))
    playback.step(Entry("test", 0, at(0), [{"type": "pod.observed", "data": {}}]))
    playback.step(first)
    frame = frame_of(playback, "cpu")
    assert (frame["halted"], frame["nodes"]) == ("the entry at offset 0 raised KeyError('uid')", [])
    playback.step(lost)
    assert (playback.halted, list(playback.model.state.nodes)) == ("", ["m"])


async def test_a_frame_splits_each_load_by_standing_and_is_not_sent_twice():
    held = pod("held", 3, annotations={"deadreckon.io/checks": "smoke"})
    with contextlib.closing(
        HistoryCopy(history_of((0, node("n"), pod("old", 1, on="n"), pod("new", 2), held)))
    ) as source:
        queries = PageQueries(source, "test")
        frame = orjson.loads((await queries.ask("state", {"resource": "cpu"}))[1])
        assert frame["nodes"] == [["n", 8000, 1000, 2000, 3000, ""]]
        assert [each["pod"] for each in frame["permits"]["items"]] == ["default/held"]
        assert "nodes" not in orjson.loads((await queries.ask("state", {"resource": "cpu", "have": 0}))[1])


async def test_bad_questions_get_a_status_and_a_reason():
    expected = {
        "state?time=noon": (400, "time: should be a valid integer"),
        "state?cluster=other": (400, "this history is of 'test'"),
        "why": (400, "subject: is required"),
        "why?subject=n": (400, "is not KIND/"),
        "why?subject=node/nn": (404, "did you mean node/n?"),
    }
    async with viewing(history_of((0, node("n")))) as url, aiohttp.ClientSession() as session:
        for question, (status, reason) in expected.items():
            response = await session.get(f"{url}/page/{question}")
            assert response.status == status
            assert reason in (await response.json())["message"]


def test_every_route_of_the_page_is_in_the_openapi_document():
    assert {route.path for route in routes_to(None) if "/static/" not in route.path} <= openapi()["paths"].keys()
