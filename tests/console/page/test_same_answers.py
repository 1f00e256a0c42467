"""The page's answer is that of `deadreckon why`, for every subject and time, wherever its replay started."""

import contextlib
import random
from dataclasses import replace
from itertools import cycle

import orjson
import pytest

from deadreckon.console.page.queries import PageQueries
from deadreckon.core.explain.answer import KINDS, Subject
from deadreckon.core.explain.inquiry import Unknown, subjects_in
from deadreckon.core.explain.owners import workloads_of
from deadreckon.history.command_filter import CommandFilter, subjects_of
from deadreckon.history.history import Start
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import read_history, replay, starting_model
from deadreckon.history.travel import chronicle, playback, reading_back, recent, timeline
from deadreckon.history.travel.sources import HistoryCopy
from deadreckon.history.why import explain
from deadreckon.schemas.base import SECOND
from tests.console.page.serving import Snapshotted, at, history_of
from tests.corpus.files import CORPUS
from tests.history.tampering import altered, tampered
from tests.support.story import answer, event, gone, node, pod

NEWEST = max(CORPUS.glob("format-*"))
STORIES = [path for path in sorted(NEWEST.glob("*.export.jsonl.gz")) if not path.name.startswith("seed-")]


@pytest.fixture
def queries_of(monkeypatch):
    """With the small blocks, short stretches and many saved models that a long history has in proportion."""
    monkeypatch.setattr(playback, "_LEAST_UNSAVED", 30)
    monkeypatch.setattr(recent, "_RECENT_ITEMS", 300)
    monkeypatch.setattr(chronicle, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(reading_back, "_FIRST_STRETCH", SECOND)
    monkeypatch.setattr(timeline, "_LOOK_BACK", -(10**9) * SECOND)
    with contextlib.ExitStack() as stack:
        yield lambda history, source=HistoryCopy: PageQueries(
            stack.enter_context(contextlib.closing(source(history))), history.cluster
        )


async def ask_once(queries, question, **query):
    return orjson.loads((await queries.ask(question, query))[1])


async def ask(queries, question, **query):
    while (found := await ask_once(queries, question, **query)).get("readingBack"):
        pass
    return found


def in_memory(history):
    return replace(history, entries=list(history.entries()).__iter__, commands=list(history.commands()).__iter__)


def of_the_command_line(history, subject, moment):
    try:
        told = explain(history if moment is None else history.until(moment), Subject.parse(subject))
    except Unknown as error:
        return {"success": False, "message": str(error)}
    return orjson.loads(orjson.dumps(told.to_json()))


def first_times(history):
    """When each subject first appears."""
    times, model = {}, starting_model(history)
    for entry, commands in replay(history, model):
        named = [f"{kind}/{name}" for kind, names in subjects_in(model).items() for name in names]
        named += [each for command in commands for each in subjects_of(command) if each.kind == "request"]
        named += [each for known in model.state.pods.values() for each in workloads_of(known.fact)]
        times = dict.fromkeys(map(str, named), entry.time) | times
    return times


async def compare(queries, history, of_each_kind, seed=1):
    """At the end, soon after each subject appears, and at any time. Returns the answers."""
    chance, times, answers = random.Random(seed), first_times(history), []
    moments = [entry.time for entry in history.entries()]
    for kind in KINDS:
        subjects = sorted(each for each in times if each.startswith(f"{kind}/"))
        for subject in chance.sample(subjects, min(of_each_kind, len(subjects))):
            soon = times[subject] + chance.choice([0, 1, SECOND, 40 * SECOND])
            for moment in (None, min(soon, moments[-1] - 1), chance.randrange(moments[0], moments[-1])):
                found = await ask(queries, "why", subject=subject, time=moment)
                if "notes" in found and moment is None:
                    # By today's clock, a recorded journal has stopped.
                    found["notes"] = [note for note in found["notes"] if not note.startswith("The journal")]
                assert found == of_the_command_line(history, subject, moment), (subject, moment)
                answers.append(found)
    return answers


@pytest.mark.parametrize(
    ("path", "source"), [*zip(STORIES, cycle([Snapshotted, HistoryCopy]))], ids=lambda each: getattr(each, "name", "")
)
async def test_every_kind_of_subject_at_any_time(path, source, queries_of):
    history = in_memory(read_history([path]))
    assert any(each.get("events") for each in await compare(queries_of(history, source), history, 1))


async def test_what_names_a_pod_only_by_its_uid_is_found_for_it_and_for_its_workload(queries_of, monkeypatch):
    monkeypatch.setattr(chronicle, "_BLOCK_BYTES", 0)
    owner = {"ownerReferences": [{"kind": "Job", "name": "nightly", "uid": "j", "controller": True}]}
    waiting = pod("worker", uid="u1")
    waiting["data"]["metadata"] |= owner
    late = [answer("succeeded", "u1", "n")], [gone(waiting)], [answer("rejected", "u1", "n")]
    history = history_of((0, node("n")), (1, waiting), *((2 + n, *events) for n, events in enumerate(late)))
    for subject in ("pod/worker", "job/nightly"):
        found = await ask(queries_of(history), "why", subject=subject)
        assert found == of_the_command_line(history, subject, None)
        assert sum(each["type"].startswith("binding.") for each in found["events"]) == 2


async def test_where_the_record_and_the_replay_disagree(tmp_path, queries_of):
    changes = {"changed": [altered("east/6/0", node="web-b")], "added": [altered("east/6/0", "east/99/0")]}
    history = in_memory(read_history([tampered(tmp_path, removed=["east/56/0"], **changes)]))
    assert any(each.get("disputedFrom") == 6 for each in await compare(queries_of(history), history, 1))


async def test_the_verdict_on_another_schedulers_bind_is_that_of_the_moment_it_was_seen(queries_of):
    history = history_of(
        (0, event("mode.changed", mode="shadow"), node("a"), node("b"), pod("busy", 4, on="b")),
        (1, pod("same"), pod("lower")),
        (2, pod("same", on="a")),
        (3, lower := pod("lower", on="b")),
        (4, pod("late", 7, on="a")),
        (5, gone(lower)),
    )
    for source in (HistoryCopy, Snapshotted):
        queries = queries_of(history, source)
        for name in ("same", "lower"):
            found = await ask(queries, "why", subject=f"pod/{name}", time=at(4.5))
            assert found == of_the_command_line(history, f"pod/{name}", at(4.5))
            assert found["agreement"]["grade"] == name


async def test_on_a_large_cluster_a_quick_answer_says_that_it_lacks_the_placement(queries_of, monkeypatch):
    monkeypatch.setattr(timeline, "_MANY_PODS", 0)
    queries = queries_of(comings_and_goings(10))
    quick, whole, again = [await ask(queries, "why", subject="pod/p3", quick=each) for each in (True, False, True)]
    assert (quick["tracing"], "placement" in quick, quick["events"]) == (True, False, whole["events"])
    assert ("placement" in whole, again) == (True, whole)


def comings_and_goings(count=200):
    """Each second, a pod is placed and an earlier one deleted."""
    bound = [pod(f"p{number}", on="n") for number in range(count)]
    seconds = ((n + 1, pod(f"p{n}"), *([bound[n - 1], gone(bound[n - 2])] if n > 1 else ())) for n in range(count))
    return history_of((0, node("n")), *seconds)


async def test_an_answer_says_what_it_has_not_read_yet_and_becomes_whole(queries_of, monkeypatch):
    monkeypatch.setattr(timeline, "_READ_BACK_SECONDS", 0)
    monkeypatch.setattr(timeline, "_MANY_PODS", 0)
    queries = queries_of(history := in_memory(comings_and_goings(40)), Snapshotted)
    early, partial = [await ask_once(queries, "why", subject=each) for each in ("pod/p3", "node/n")]
    assert (early["readingBack"], partial["readingBack"]) == (True, True)
    assert "has not been read yet" in early["message"]
    assert "has not been read yet" in partial["notes"][-1]
    # In the past, the cursor and the reading back take turns to hold a model.
    assert await ask(queries, "why", subject="pod/p3", time=at(10)) == of_the_command_line(history, "pod/p3", at(10))


async def test_an_answer_says_what_retention_or_the_pages_own_bound_has_taken(queries_of, monkeypatch):
    whole = in_memory(comings_and_goings())
    model = starting_model(whole)
    entries = [entry for entry, _ in replay(whole.recorded_until(at(100)), model)]
    later = list(whole.entries())[len(entries) :]
    history = replace(whole, entries=later.__iter__, start=Start(model.offset, model.time, list(model.rows()).__iter__))
    queries = queries_of(history, Snapshotted)
    assert "starts from a snapshot of 2030-06-01T00:01:40Z" in (await ask(queries, "why", subject="pod/p3"))["message"]
    assert (
        "starts from a snapshot of 2030-06-01T00:01:40Z" in (await ask(queries, "why", subject="node/n"))["notes"][-1]
    )

    monkeypatch.setattr(chronicle, "MOST_BYTES", 5000)
    for source in (HistoryCopy, Snapshotted):
        queries = queries_of(whole, source)
        assert "has no room for the history up to" in (await ask(queries, "why", subject="pod/p3"))["message"]
        assert "has no room" in (await ask(queries, "search", text="p3"))["note"]
        assert (await ask(queries, "why", subject="pod/p197"))["placement"]["node"] == "n"


async def test_a_placement_is_found_before_the_reading_back_has_come_to_it(queries_of, monkeypatch):
    monkeypatch.setattr(timeline, "_READ_BACK_SECONDS", 0)
    placed = (1, pod("p", created=1)), (2, pod("p", on="n", created=1))
    history = history_of((0, node("n"), node("o")), *placed, *((second, node("o")) for second in range(3, 50)))
    found = await ask_once(queries_of(history, Snapshotted), "why", subject="pod/p")
    assert (found["readingBack"], found["placement"]) == (
        True,
        of_the_command_line(history, "pod/p", None)["placement"],
    )


async def test_entries_that_cannot_be_replayed_are_owned_up_to(queries_of):
    first, second, third = history_of((0, node("n")), (1,), (2, event("history.lost", reason="x"), node("n"))).entries()
    entries = [first, replace(second, events=[{"type": "pod.observed", "data": {}}]), third]
    found = await ask(queries_of(replace(history_of(), entries=entries.__iter__)), "why", subject="node/n")
    assert "missing here, because the entry at offset 1 raised" in found["notes"][-1]


async def test_without_a_temporary_file_the_page_goes_on_and_says_what_it_lacks(queries_of, monkeypatch, tmp_path):
    queries = queries_of(comings_and_goings())
    monkeypatch.setattr(chronicle.tempfile, "tempdir", str(tmp_path / "absent"))
    assert "has no room" in (await ask(queries, "why", subject="node/n"))["notes"][-1]


@pytest.mark.parametrize("source", [HistoryCopy, Snapshotted])
async def test_pages_of_decisions_are_what_replay_prints_with_the_same_filter(source, queries_of, monkeypatch):
    history = in_memory(read_history([NEWEST / "seed-13.export.jsonl.gz"]))
    queries, times = queries_of(history, source), first_times(history)
    middle = sorted(times.values())[len(times) // 2] + 1
    one_of_each_kind = {subject.partition("/")[0]: subject for subject in times}.values()
    filters = [{}, {"type": "pod.bind, node"}, {"type": "fleet.status"}, {"namespace": "default", "type": "pod"}]
    pages = 0
    for number, given in enumerate(
        [*filters, {}, *2 * [{"type": "pod, room, node"}], *({"subject": each} for each in one_of_each_kind)]
    ):
        moment = middle if number % 3 == 1 else None
        # A page that runs out of time must lose nothing either.
        monkeypatch.setattr("deadreckon.console.page.decisions._SCAN_SECONDS", 60 * (1 - number % 2))
        values = ([given[key]] if key in given else [] for key in ("type", "namespace", "subject"))
        wanted, expected = CommandFilter(*([v for each in some for v in each.split(", ")] for some in values)), []
        for entry, decided in decisions(history if moment is None else history.until(moment)):
            wanted.note_entry(entry)
            matching = [each.command for each in decided if wanted.matches(each.command)]
            expected += [each.id for each in matching if "type" in given or each.type not in recent.UNFED]
        found, page = [], {"next": None}
        while not page.get("note"):
            page = await ask_once(queries, "decisions", time=moment, before=page["next"], **given)
            found += [each["id"] for each in page["items"]]
            pages += len(page["items"]) == 60
        assert (found[::-1], page["note"]) == (expected, "The history starts here."), given
    assert pages > 2


async def test_paging_leads_on_through_a_quiet_stretch_that_is_still_being_read(queries_of, monkeypatch):
    monkeypatch.setattr(timeline, "_READ_BACK_SECONDS", 0)
    history = history_of((0, node("n"), pod("p")), (1, pod("p", on="n")), *((second,) for second in range(2, 20)))
    queries = queries_of(history, Snapshotted)
    page = await ask_once(queries, "decisions")
    assert (page["items"], page["readingBack"]) == ([], True)
    assert [each["type"] for each in (await ask(queries, "decisions", before=page["next"]))["items"]] == ["pod.bind"]
