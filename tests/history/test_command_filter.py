"""Choosing commands, and the options of `replay` that do so."""

import json

import pytest

from deadreckon.history.command_filter import CommandFilter
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.commands import Command
from tests.history.samples import lines, node, observed, pod
from tests.support.programs import deadreckon

COMMANDS = {
    "bind": ("pod.bind", {"namespace": "a", "name": "p", "node": "n1"}),
    "proposal": ("shadow.pod.bind", {"namespace": "default", "name": "p", "node": "n2"}),
    "preempt": ("pod.evict", {"namespace": "b", "name": "low", "node": "n1", "preemptor": "a/p"}),
    "plan": ("node.plan", {"node": "n2", "moves": {"b/low": "n1"}, "replaces": ["n2", "n3"]}),
    "buy": ("node.create", {"pool": "main", "launch": "main-1"}),
    "volume": ("volume.provision", {"namespace": "a", "name": "low", "pod": "a/q", "node": "n1"}),
    "room": ("room.allocate", {"namespace": "g", "fleet": "f", "room": "r", "request": "k"}),
    "warning": ("object.warn", {"kind": "NodePool", "namespace": "", "name": "main"}),
}


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({}, " ".join(COMMANDS)),
        ({"types": ["pod.bind"]}, "bind proposal"),
        ({"types": ["shadow.pod.bind", "node"]}, "proposal plan buy"),
        ({"namespaces": ["b", "g"]}, "preempt plan room"),
        ({"subjects": ["pod/p"]}, "proposal"),
        ({"subjects": ["pod/p"], "namespaces": ["a"]}, "bind preempt"),
        ({"subjects": ["pod/a/low"]}, ""),
        ({"subjects": ["pod/a/q", "node/n3"]}, "plan volume"),
        ({"subjects": ["node/n1"], "types": ["pod.*"]}, "bind preempt"),
        ({"subjects": ["pool/main"]}, "buy warning"),
        ({"subjects": ["request/g/k", "launch/main-1"]}, "buy room"),
    ],
)
def test_a_command_meets_every_criterion_by_any_value(criteria, expected):
    wanted = CommandFilter(**criteria)
    commands = {
        name: Command(kind.removeprefix("shadow."), data, "c", 0, 0, 0, kind.startswith("shadow."))
        for name, (kind, data) in COMMANDS.items()
    }
    assert [name for name, command in commands.items() if wanted.matches(command)] == expected.split()


@pytest.mark.parametrize(
    ("text", "hint"), [("pod.evcit", "mean pod.evict"), ("bind", "pod.bind or vol"), ("?", "node, ")]
)
def test_an_unknown_type_is_refused(text, hint):
    with pytest.raises(BadInput, match=hint):
        CommandFilter([text])


def replica(name, replica_set):
    owner = {"kind": "ReplicaSet", "name": f"{replica_set}-5d4", "uid": replica_set, "controller": True}
    return observed(pod(name, ownerReferences=[owner], labels={"pod-template-hash": "5d4"}), 1)


def test_replay_follows_a_workload_and_says_why_nothing_matches():
    story = lines(observed(node("n1"), 0), replica("one", "web"), replica("two", "web-api"))
    done = deadreckon("replay", "-", "--subject", "deploy/web", "--type", "pod.bind", "--json", stdin=story)
    assert [json.loads(line)["data"]["name"] for line in done.stdout.splitlines()] == ["one"]
    done = deadreckon("replay", "-", "--type", "pod", "-n", "shop", "--json", stdin=story)
    assert (done.returncode, done.stdout) == (0, "")
    assert "has 2 commands: 2 of type pod, none in namespace shop." in done.stderr
    done = deadreckon("replay", "no-such-file", "--type", "pod.evcit")
    assert done.returncode == 2
    assert "did you mean pod.evict?" in done.stderr
