"""`load` and its answers, against what the commands print."""

import gc
import inspect
import json
import logging
import pickle
from datetime import UTC, datetime, timedelta

import pytest

from deadreckon import api
from deadreckon.console.cli.source import Source
from deadreckon.schemas.base import BadInput
from deadreckon.streams.connection import Unreachable
from tests.history import samples
from tests.support.programs import deadreckon, free_port
from tests.support.story import answer, node, pod, stamp


@pytest.fixture
def source(tmp_path):
    moments = {0: [node("n1", 4), node("n2", 2), pod("web", 3)], 5: [pod("big", 9), answer("succeeded", "web", "n1")]}
    lines = [json.dumps(each | {"time": stamp(second)}) for second, events in moments.items() for each in events]
    (path := tmp_path / "events.jsonl").write_text("\n".join(lines))
    return path


def printed(*words):
    return deadreckon(*words, "--json").stdout


def test_answers_are_what_the_commands_print(source):
    history = api.load(source)
    assert history.state() == json.loads(printed("state", source))
    assert history.why("pod/big").state == "pending"
    assert json.loads(json.dumps(history.why("pod/big").to_json())) == json.loads(printed("why", "pod/big", source))
    assert history.whatif(without_nodes="n1") == json.loads(printed("whatif", source, "--without-node=n1"))
    replayed = [json.loads(line) for line in printed("replay", source).splitlines()]
    assert [command.to_json() for command in history.commands()] == replayed != []


def test_load_takes_every_option_of_a_source():
    assert {*inspect.signature(Source).parameters} - {"files"} == {*inspect.signature(api.load).parameters} - {"source"}


def test_events_and_commands_are_typed_and_filtered(source):
    history = api.load([str(source)])
    [bind] = history.commands("pod.bind")
    assert bind.payload() == api.commands.PodBind(**bind.data)
    assert [each.data["name"] for each in history.events("pod.observed")] == ["web", "big"]
    *_, last_pod, outcome = history.events()
    assert outcome.payload() == api.events.BindingOutcome(uid="web", node="n1")
    with pytest.raises(api.InvalidInput, match="read its `data`"):
        last_pod.payload()


def test_changing_what_was_returned_changes_no_later_answer(source):
    history = api.load(source)
    before = history.state()
    for each in (*history.events(), *history.commands()):
        each.data.clear()
    assert history.state() == before


def test_an_age_may_be_a_timedelta(tmp_path):
    times = {"old": datetime.now(UTC) - timedelta(hours=2), "new": datetime.now(UTC)}
    events = [samples.observed(samples.node(name), time=time.isoformat()) for name, time in times.items()]
    path = samples.saved(tmp_path, samples.lines(*events))
    assert [each.data["name"] for each in api.load(path, since=timedelta(hours=1)).events()] == ["new"]
    assert list(api.load(path, since=timedelta.max, until=timedelta(hours=1)).state()["nodes"]) == ["old"]
    with pytest.raises(api.InvalidInput, match="since: is an age"):
        api.load(path, since=timedelta(hours=-1))


def test_since_and_until_take_text_or_datetimes(source):
    middle = datetime(2030, 6, 1, 0, 0, 2, tzinfo=UTC)
    assert [each.data["name"] for each in api.load(source, until=middle).commands()] == ["web"]
    later = api.load(source, since=stamp(2))
    assert [each.data["name"] for each in later.commands()] == ["big"]
    assert [each.type for each in later.events()] == ["pod.observed", "binding.succeeded"]


def test_a_policy_is_a_mapping_or_a_file(source, tmp_path):
    policy = {"placement": {"strategy": "pack"}}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    history = api.load(source)
    report = history.whatif(policy=policy)
    assert report["policyChanges"]
    assert report == history.whatif(policy=tmp_path / "policy.json")


def test_loading_leaves_the_process_as_it_was(source):
    def settings():
        return gc.get_threshold(), gc.get_freeze_count(), list(logging.root.handlers)

    before = settings()
    api.load(source).state()
    assert settings() == before


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda path: api.load([]), "source: names no file"),
        (lambda path: api.load([{"type": "clock.ticked"}]), "source: should be a path"),
        (lambda path: api.load(path.with_name("absent")), "absent"),
        (lambda path: api.load(path, broker="127.0.0.1:1"), "give files or broker=, not both"),
        (lambda path: api.load(path, since="soon"), "^since: 'soon' is neither"),
        (lambda path: api.load(path).commands("pod.bnid"), "did you mean pod.bind"),
        (lambda path: api.load(path).events("pod.seen"), "'pod.seen' is not an event type"),
        (lambda path: api.load(path).why("web"), "is not KIND/"),
        (lambda path: api.load(path).whatif(without_nodes=["n3"]), "^without_nodes: the source has no node"),
        (lambda path: api.load(path).whatif(policy={"placment": {}}), "placment: is not a known field"),
    ],
)
def test_bad_input_names_its_cause(source, ask, message):
    with pytest.raises(api.InvalidInput, match=message) as caught:
        ask(source)
    assert isinstance(caught.value, BadInput)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_unknown_name_is_not_found(source):
    with pytest.raises(api.NotFound, match=r"did you mean .*web"):
        api.load(source).why("pod/wep")


async def test_an_unreachable_broker_is_no_invalid_input_even_inside_an_event_loop(monkeypatch):
    monkeypatch.setenv("DEADRECKON_PATIENCE_SECONDS", "0")
    with pytest.raises(api.BrokerUnreachable, match="gave up on Kafka") as caught:
        api.load(broker=f"127.0.0.1:{free_port()}")
    assert isinstance(caught.value, api.DeadreckonError)
    assert not isinstance(caught.value, ValueError)
    assert issubclass(Unreachable, BadInput), "released callers catch it so"
