"""`why` and `savings` through the installed command, and on every subject of simulated runs."""

import io
import json
import subprocess
import sys

import pytest

from deadreckon.api import load
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Inquiry, search
from deadreckon.history.exports import write_export
from deadreckon.history.history import History
from deadreckon.history.replay import replay, starting_model
from deadreckon.history.savings import savings
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import Scenario
from tests.history.samples import lines, node, observed, pod, saved, stamp
from tests.support.pools import pool
from tests.support.programs import deadreckon, output
from tests.support.story import Story, event, listed

ODD = "[bold]x\x1b[2J\nforged"
STORY = lines(observed(node("n1"), 0), observed(pod(ODD, "3"), 1), observed(pod("p", "2"), 2), observed(node("n2"), 9))


def test_why_goes_back_in_time_and_prints_names_as_text():
    then = output("why", "pod/p", "-", "--until", stamp(5), stdin=STORY)
    assert "It is pending. 0/1 nodes are available: 1 Insufficient cpu." in then
    assert r"default/[bold]x\x1b[2J\nforged  n1    assumed" in then
    assert "\x1b" not in then
    now = json.loads(output("why", "pod/default/p", "-", "--json", stdin=STORY))
    assert (now["state"], now["node"], now["offset"]) == ("assumed", "n2", 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["why", "node/n3"], "did you mean node/n"), (["why", "n1"], "is not KIND/"), (["savings"], "has no nodes")],
)
def test_bad_input_is_one_line(arguments, message):
    done = deadreckon(*arguments, "-", stdin=STORY if arguments[0] == "why" else lines(observed(pod("p"))))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_savings_read_kubectl_output_without_kafka_or_faust(tmp_path):
    owner = [{"kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}]
    pods = [pod(f"web-{i}", ownerReferences=owner) for i in range(3)]
    for i, each in enumerate(pods):
        each["spec"] |= {"nodeName": f"n{i}", "schedulerName": "default-scheduler"}
    dump = saved(tmp_path, json.dumps({"kind": "List", "items": [*(node(f"n{i}") for i in range(3)), *pods]}))
    for arguments, phrase in ((["savings"], "would remove 2 of 3 nodes"), (["why", "node/n0"], "would fit elsewhere")):
        command = [sys.executable, "-X", "importtime", "-m", "deadreckon.console", *arguments, dump]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert phrase in done.stdout
        assert "faust" not in done.stderr
        assert "aiokafka" not in done.stderr


@pytest.mark.parametrize("seed", [3, 13])
def test_asking_about_everything_all_along_changes_no_decision(seed):
    run = Run(Scenario.of(seed))
    run.execute()
    history = run.history()
    expected = [[command.to_json() for command in commands] for _, commands in replay(history)]
    model, states = starting_model(history), set()
    for number, (_, commands) in enumerate(replay(history, model)):
        assert [command.to_json() for command in commands] == expected[number]
        if number % 3 == 0:
            savings(model.cluster, model.rows())
            states |= {Inquiry(Subject.parse(each)).answer(model).state for each in search(model, "", 1000)}
    assert {"bound", "assumed", "blocked"} <= states


def test_why_takes_a_namespace_and_the_library_gives_the_same_answer(tmp_path):
    owner = [{"kind": "Job", "name": "j", "uid": "j", "controller": True}]
    source = saved(
        tmp_path, lines(observed(node("n1"), 0), observed(pod("p", namespace="shop", ownerReferences=owner), 1))
    )
    answer = json.loads(output("why", "job/j", source, "-n", "shop", "--json"))
    assert (answer["subject"], answer["workload"]["waiting"]) == ("job/shop/j", 1)
    history = load(source)
    assert history.why("job/j", namespace="shop").to_json() == answer
    assert [each.data["name"] for each in history.commands("pod.bind", subjects="job/shop/j")] == ["p"]
    assert list(history.commands(namespaces="default")) == []


def test_state_does_not_call_a_pod_stuck_that_has_a_node_proposed():
    events = [event("mode.changed", mode="shadow"), pool(), observed(pod("p", "3"), 0), observed(pod("huge", "99"), 9)]
    rows = {line.split()[0]: line for line in output("state", "-", stdin=lines(*events)).splitlines() if line}
    assert "node proposed  m in a at 0.15 an hour" in rows["default/p"]
    assert "stuck" in rows["default/huge"]


def test_savings_take_another_policy(tmp_path):
    dump = json.dumps({"kind": "List", "items": [node("n0"), node("n1")]})
    (policy := tmp_path / "policy.yaml").write_text("consolidation: {maxEmptyNodes: 0}")
    assert "never let an empty node go" in output("savings", "-", "--policy", policy, stdin=dump)


@pytest.mark.parametrize(
    ("lists", "status", "words"), [(["Node"], 0, "The cluster has no nodes"), ([], 2, "is its watcher running?")]
)
def test_savings_on_an_empty_live_cluster_suggest_no_dump(lists, status, words):
    story = Story(*(each for kind in lists for each in listed(kind)), live=True)
    write_export(History("test", lambda: iter(story.entries)), export := io.BytesIO())
    done = deadreckon("savings", "-", stdin=export.getvalue().decode())
    assert done.returncode == status
    assert words in done.stdout + done.stderr
    assert "kubectl" not in done.stdout + done.stderr
