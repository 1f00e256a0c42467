"""The commands that read a history, where the record and a replay disagree, and where they must not."""

import json
from dataclasses import replace

import pytest

from deadreckon.console.cli.commands import replay as replay_command, why as why_command
from deadreckon.console.cli.disputes import checked_final_model
from deadreckon.core.inventory.grid import Grid
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import final_model, read_history, replay
from deadreckon.schemas.base import parse_time
from tests.history.samples import event, lines, node, observed, pod, saved, stamp
from tests.history.tampering import EAST, EXPORTS, altered, lines_of, recorded, tampered
from tests.support.programs import deadreckon

# In EAST, offset 6 binds web-0 to web-a at 1.53 s. The pod is seen there by 20 s, and is gone at the end.
BIND = "east/6/0"
CHANGED = {"changed": [altered(BIND, node="web-b")]}
REMOVED = {"removed": [BIND]}


def at(second):
    return parse_time(stamp(second))


def unusual(history):
    found = (decision for _, decided in decisions(history) for decision in decided)
    return [(each.command.id, each.provenance) for each in found if each.provenance != "sent"]


def as_json(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def why(capsysbinary):
    def ask(history, subject):
        why_command.command.__wrapped__(history, subject, as_json=True)
        return json.loads(capsysbinary.readouterr().out)

    return ask


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.name)
def test_an_untouched_export_is_never_disputed_wherever_it_is_cut(path):
    history = read_history([path])
    entries, commands = list(history.entries()), list(history.commands())
    history = replace(history, entries=entries.__iter__, commands=commands.__iter__)
    assert unusual(history) == []
    # Timers fire between two entries, and there a cut takes only some of the next entry's commands.
    times = {entry.offset: entry.time for entry in entries}
    between = sorted({command.time for command in commands if command.time < times[command.offset]})
    some = [*between[:: max(1, len(between) // 4)], entries[len(entries) // 2].time]
    for time in {each + step for each in some for step in (-1, 0)}:
        assert unusual(history.until(time)) == [], time


@pytest.mark.parametrize(
    ("tampering", "found"),
    [
        (CHANGED, [(BIND, "sent-only"), (BIND, "never-sent")]),
        (REMOVED, [(BIND, "never-sent")]),
        ({"added": [altered(BIND, "east/6/3")]}, [("east/6/3", "sent-only")]),
        ({"added": [altered(BIND, "east/99/0")]}, [("east/99/0", "sent-only")]),
        ({"added": [altered(BIND, node="gpu")]}, [(BIND, "sent-only")]),
        ({**CHANGED, "added": [recorded(BIND)]}, [(BIND, "sent-only")]),
        ({"added": [recorded(BIND), recorded("east/7/0")]}, []),
        ({**REMOVED, "added": [recorded(BIND)]}, []),
        ({**REMOVED, "commandsExpired": True}, [(BIND, "recomputed")]),
        ({"removed": ["east/7/0"], "commandsExpired": True}, [("east/7/0", "never-sent")]),
        ({"removed": ["east/70/0"]}, [("east/70/0", "recomputed")]),
    ],
)
def test_each_command_says_whether_it_was_sent(tmp_path, tampering, found):
    assert unusual(read_history([tampered(tmp_path, **tampering)])) == found


@pytest.mark.parametrize(
    ("tampering", "second", "headline"),
    [
        (CHANGED, 1.6, "We sent a bind to web-b, which a replay does not. It is not yet seen bound."),
        (CHANGED, 20, "It is bound to web-a. We chose web-b; another bound it."),
        (CHANGED, 99, "It is gone. It was last seen on web-a."),
        (REMOVED, 1.53, "It has no node. A replay binds it to web-a, but that bind was never sent."),
        (REMOVED, 1.6, "It has no node. A replay binds it to web-a, but that bind was never sent."),
        (REMOVED, 20, "It is bound to web-a. We sent no bind for it, though a replay chooses web-a."),
        (REMOVED, 99, "It is gone. It was last seen on web-a."),
    ],
)
def test_why_believes_the_record_about_a_pod(tmp_path, why, tampering, second, headline):
    answer = why(read_history([tampered(tmp_path, **tampering)]).until(at(second)), "pod/web-0")
    assert (answer["headline"], answer["disputedFrom"], "placement" in answer) == (headline, 6, False)


@pytest.mark.parametrize(
    ("subject", "removed"),
    [("node/spare-0", "east/37/0"), ("room/duel-2judibqf", "east/56/0"), ("fleet/duel", "east/51/3")],
)
def test_why_marks_what_was_never_sent_for_every_kind(tmp_path, why, subject, removed):
    answer = why(read_history([tampered(tmp_path, removed=[removed])]).until(at(50)), subject)
    marked = [(each["id"], each["provenance"]) for each in answer["commands"] if each["provenance"] != "sent"]
    assert marked == [(removed, "never-sent")]
    assert f"From offset {removed.split('/')[1]} on, a replay decides otherwise" in answer["notes"][-1]


def test_a_changed_tie_break_does_not_rewrite_the_past(tmp_path, monkeypatch, capsysbinary, why):
    bound = pod("a", resourceVersion="2")
    bound["spec"]["nodeName"] = "n1"
    story = [observed(node("n1"), 0), observed(node("n2")), observed(pod("a"), 1), observed(bound, 2)]
    history = read_history([saved(tmp_path, lines(*story, observed(pod("huge", "64"), 3)))])
    sent = [command for _, commands in replay(history) for command in commands]
    history = replace(history, commands=sent.__iter__)

    by_name = Grid.name_order
    monkeypatch.setattr(Grid, "name_order", lambda grid: len(grid.slots) - 1 - by_name(grid))
    assert [command.data.get("node") for _, commands in replay(history) for command in commands] == ["n2", None]

    answer = why(history, "pod/a")
    assert (answer["headline"], answer["disputedFrom"]) == ("It is bound to n1. We placed it there.", 1)
    assert "placement" not in answer
    replay_command.command.__wrapped__(history, as_json=True)
    printed, said = capsysbinary.readouterr()
    assert [json.loads(line) for line in printed.splitlines()] == [
        sent[0].to_json() | {"provenance": "sent-only"},
        sent[1].to_json(),
    ]
    assert b"from offset 1 on" in said


def test_replay_of_an_untouched_export_prints_the_recorded_bytes_and_nothing_else():
    done = deadreckon("replay", EAST, "--json")
    published = [line for line in lines_of(EAST) if "specversion" in line]
    assert done.stdout.splitlines() == [json.dumps(each, separators=(",", ":")) for each in published]
    assert done.stderr == ""


def test_replay_prints_what_was_sent_and_warns_of_a_dispute_before_since_too(tmp_path):
    path = tampered(tmp_path, **CHANGED, removed=["east/7/0", "east/70/0"])
    done = deadreckon("replay", path)
    marked = [line for line in done.stdout.splitlines() if line.endswith("]")]
    assert [(line.split()[4], line.rpartition("[")[2]) for line in marked] == [
        ("web-b", "sent; a replay differs]"),
        ("n1", "not on record]"),
    ]
    assert stamp(3.04) not in done.stdout
    late = deadreckon("replay", path, "--json", "--since", stamp(59.95))
    assert [(each["id"], each.get("provenance")) for each in as_json(late)] == [
        ("east/69/0", None),
        ("east/70/0", "recomputed"),
    ]
    assert "from offset 6 on" in late.stderr
    early = deadreckon("replay", path, "--json", "--until", stamp(3.5))
    assert [each["id"] for each in as_json(early)] == [BIND, "east/6/1", "east/6/2"]


def test_commands_beyond_the_record_are_plain_cloudevents_and_are_named_on_standard_error(tmp_path):
    done = deadreckon("replay", tampered(tmp_path, removed=["east/70/0"]), "--json")
    assert as_json(done)[-1] == recorded("east/70/0")
    assert done.stderr == "Recomputed, and not on record as sent: 1 of these commands, first east/70/0.\n"


def test_another_policy_marks_the_commands_that_were_never_sent(tmp_path):
    policy = saved(tmp_path, "placement: {schedulerName: other}\ncommands: {expirySeconds: 7}")
    done = deadreckon("replay", EAST, "--policy", policy, "--json")
    published = [line for line in lines_of(EAST) if "specversion" in line]
    unsent = [each for each in as_json(done) if each not in published]
    assert {each["provenance"] for each in unsent} == {"never-sent"}
    assert "This policy decides otherwise" in done.stderr


def test_a_file_of_events_says_that_nothing_was_sent_but_not_to_programs(tmp_path):
    path = saved(tmp_path, lines(observed(node("n1"), 0), observed(pod("a")), event("clock.ticked", {}, 1)))
    assert "none was sent" in deadreckon("replay", path).stderr
    done = deadreckon("replay", path, "--json")
    assert ("provenance" in as_json(done)[0], done.stderr) == (False, "")


@pytest.mark.parametrize(
    ("added", "said"),
    [
        ({**recorded(BIND), "id": "east/6/3", "data": {"reason": "x"}}, "'east/6/3': data.namespace: is required"),
        (altered(BIND, f"east/{10**30}/0"), "cannot be read"),
    ],
)
def test_a_malformed_recorded_command_is_refused_by_its_id(tmp_path, added, said):
    done = deadreckon("why", "pod/web-0", tampered(tmp_path, added=[added]))
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("command", ["state", "savings", "whatif"])
def test_a_command_that_shows_a_replay_warns_of_a_dispute_and_answers_as_before(tmp_path, command):
    untouched, edited = (deadreckon(command, path, "--json") for path in (EAST, tampered(tmp_path, **CHANGED)))
    assert (untouched.returncode, untouched.stderr) == (0, "")
    assert (edited.returncode, edited.stdout) == (0, untouched.stdout)
    [warning] = edited.stderr.splitlines()
    assert warning.startswith("A replay decides otherwise than was recorded, from offset 6 on.")


@pytest.mark.parametrize(
    ("tampering", "said"),
    [
        (REMOVED, "from offset 6 on"),
        ({"added": [{**recorded(BIND), "id": "east/6/3", "data": {"reason": "x"}}]}, "from offset 6 on"),
        ({"added": [altered(BIND, f"east/{10**30}/0")]}, "cannot be compared"),
        ({"removed": ["east/70/0"]}, ""),
    ],
)
def test_no_fault_in_the_record_changes_the_final_model(tmp_path, capsys, tampering, said):
    model = checked_final_model(read_history([tampered(tmp_path, **tampering)]))
    warning = capsys.readouterr().err
    assert (said in warning, bool(warning)) == (True, bool(said))
    assert dict(model.rows()) == dict(final_model(read_history([EAST])).rows())


def test_the_comparison_shares_the_one_pass_over_the_entries():
    history, passes = read_history([EAST]), []
    checked_final_model(replace(history, entries=lambda: passes.append(1) or history.entries()))
    assert passes == [1]
