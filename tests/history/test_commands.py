"""replay, state, export and verify on files, through the installed command."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from deadreckon.console.cli.exporting import save_export
from deadreckon.history.history import History, Start
from deadreckon.history.replay import final_model, read_history, replay
from deadreckon.history.verification import verify
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.stored.versions import LOGIC
from tests.history.samples import event, lines, node, observed, pod, saved, stamp
from tests.support.programs import DEADRECKON, deadreckon, output

STORY = lines(
    observed(node("n1"), 0),
    observed(node("n2")),
    observed(pod("a"), 1),
    observed(pod("b"), 2),
    observed(pod("c"), 3),
    observed(pod("huge\x1b[2J", "64"), 4),
    event("clock.ticked", {}, 40),
)


@pytest.fixture
def story(tmp_path):
    return saved(tmp_path, STORY, "story.jsonl")


@pytest.fixture
def journal(story):
    """The story with the commands that a decider would have recorded."""
    history = read_history([story])
    commands = [command for _, commands in replay(history) for command in commands]
    return recording(history, commands), commands


def recording(history, commands):
    return replace(history, commands=lambda: iter(commands))


def binds(*args, **kwargs):
    commands = map(json.loads, output("replay", *args, "--json", **kwargs).splitlines())
    return [(each["data"]["name"], each["data"]["node"]) for each in commands if each["type"] == "pod.bind"]


def test_replay_reads_standard_input_and_timers_fire_up_to_until():
    assert binds("-", "--until", stamp(31.5), stdin=STORY) == [("a", "n1"), ("b", "n2"), ("c", "n1"), ("a", "n1")]


def test_a_policy_file_overrides_the_historys_own(tmp_path, story):
    spread = saved(tmp_path, lines(event("policy.changed", {"placement": {"strategy": "spread"}}, 0.5)))
    pack = saved(tmp_path, "placement:\n  strategy: pack\n", "pack.yaml")
    assert binds(story, spread, "--policy", pack, "--since", stamp(2), "--until", stamp(9)) == [
        ("b", "n1"),
        ("c", "n1"),
    ]


def test_people_get_lines_and_tables_that_cannot_steer_their_terminal(story):
    commands, state = output("replay", story), output("state", story)
    assert "\x1b" not in commands + state
    assert commands.splitlines()[0].split()[:5] == [stamp(1), "pod.bind", "default/a", "->", "n1"]
    assert ["n1", "2/4", "0/16Gi", "2/110", "2", "assumed"] in [line.split() for line in state.splitlines()]
    assert "Insufficient cpu" in state


def test_a_bad_file_gives_exit_2_and_one_line_and_no_commands(tmp_path):
    done = deadreckon("replay", saved(tmp_path, STORY + lines(observed(pod("d", "lots"))), "bad.jsonl"))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "bad.jsonl, line 8: data.spec.containers[0].resources.requests.cpu: 'lots'" in done.stderr


def test_a_reader_that_leaves_early_causes_no_traceback(story):
    with subprocess.Popen([DEADRECKON, "replay", story], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_files_need_neither_faust_nor_a_kafka_client(story):
    script = (
        "import atexit, sys; from deadreckon.console.cli.main import main;"
        "atexit.register(lambda: print(sorted({'faust', 'aiokafka', 'numpy'} & sys.modules.keys()))); main()"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script, "state", story], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "['numpy']"


@pytest.mark.parametrize("arguments", [["replay"], ["state", "--json"], ["why", "pod/a", "--json"]])
def test_output_without_tables_loads_no_table_yaml_or_lock_library(story, arguments):
    script = (
        "import atexit, sys; from deadreckon.console.cli.main import main;"
        "atexit.register(lambda: print(sorted({'rich', 'yaml', 'filelock'} & sys.modules.keys()))); main()"
    )
    command = [sys.executable, "-P", "-c", script, *arguments, story]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1] == "[]"


def test_an_export_replays_and_verifies_like_its_source(tmp_path, story, journal):
    save_export(journal[0], str(tmp_path / "whole.jsonl"))
    output("export", tmp_path / "whole.jsonl", "--until", stamp(35), "-o", tmp_path / "part.jsonl.gz")
    assert gzip.decompress((tmp_path / "part.jsonl.gz").read_bytes()).count(b'"pod.bind"') == 3
    assert output("verify", tmp_path / "part.jsonl.gz") == "Verified: 5 entries lead to the 4 recorded commands.\n"
    assert output("replay", tmp_path / "whole.jsonl", "--json") == output("replay", story, "--json")


def test_an_export_that_starts_from_a_snapshot_gives_the_same_commands(tmp_path, journal):
    history, commands = journal
    entries = list(history.entries())
    model = final_model(History("default", lambda: iter(entries[:3])))
    later = replace(history, entries=lambda: iter(entries[3:]), start=Start(model.offset, model.time, model.rows))
    save_export(later, str(tmp_path / "export"))
    verdict = verify(read_history([tmp_path / "export"]))
    assert (verdict.differing, verdict.matched) == (0, len(commands) - 2)
    with pytest.raises(BadInput, match="starts later"):
        later.until(model.time - 1)


def test_a_failed_export_leaves_the_old_file_and_no_other(tmp_path, journal):
    def failing():
        raise BadInput("", "the source went away")

    (tmp_path / "out").mkdir()
    old = saved(tmp_path / "out", "old")
    with pytest.raises(BadInput):
        save_export(replace(journal[0], commands=failing), str(old))
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda rows: rows[:-2], "cut short"),
        (lambda rows: rows + rows, "follows the end"),
        (lambda rows: [rows[0], rows[2], rows[1], *rows[3:]], "line 3: offset: 0 does not come after 1"),
        (lambda rows: [rows[0].replace('"format":1', '"format":9'), *rows[1:]], "line 1: format: .* upgrade"),
        (
            lambda rows: [row.replace('"shape"', '"form"') for row in rows],
            r"line 3: events\[0\].data.shape: .*required",
        ),
    ],
)
def test_a_damaged_export_is_refused_by_line(tmp_path, journal, damage, said):
    save_export(journal[0], str(tmp_path / "export"))
    path = saved(tmp_path, "".join(damage((tmp_path / "export").read_text().splitlines(keepends=True))))
    with pytest.raises(BadInput, match=said):
        final_model(read_history([path]))


def elsewhere(command):
    return replace(command, data={**command.data, "node": "n9"})


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda commands: [commands[0], elsewhere(commands[1]), *commands[2:]], "different"),
        (lambda commands: [*commands, elsewhere(commands[1])], "conflict"),
        (lambda commands: [commands[0], *commands[2:]], "missing"),
        (lambda commands: [*commands, replace(commands[1], index=1)], "extra"),
    ],
)
def test_verify_finds_each_kind_of_difference(journal, change, kind):
    verdict = verify(recording(journal[0], change(journal[1])))
    assert [(each.kind, each.offset) for each in verdict.differences] == [(kind, 2)]


def test_verify_exits_1_and_names_the_first_divergent_offset(tmp_path, journal):
    history, commands = journal
    save_export(recording(history, [commands[0], *map(elsewhere, commands[1:])]), str(tmp_path / "export"))
    done = deadreckon("verify", tmp_path / "export")
    assert done.returncode == 1
    assert done.stdout.startswith("Diverged at journal offset 2.")
    assert '"node":"n9"' in done.stdout


def test_verify_tolerates_repeats_and_an_undecided_tail_and_says_so(tmp_path, journal):
    history, commands = journal
    save_export(recording(history, commands[:2] * 2), str(tmp_path / "export"))
    assert f"Not compared: {len(commands) - 2} commands after the last recorded" in output(
        "verify", tmp_path / "export"
    )


def test_verify_excuses_missing_first_commands_only_if_retention_took_some(journal):
    history = recording(journal[0], journal[1][1:])
    assert verify(history).differing == 1
    verdict = verify(replace(history, commands_expired=True))
    assert (verdict.differing, verdict.expired) == (0, 1)


def test_verify_compares_the_entries_of_every_logic(journal):
    history, commands = journal
    entries = [replace(entry, logic=1) if entry.offset <= 2 else entry for entry in history.entries()]
    recorded = [elsewhere(commands[0]), *commands[1:]]
    verdict = verify(recording(replace(history, entries=entries.__iter__), recorded))
    assert (verdict.differing, verdict.matched, verdict.logics) == (1, len(commands) - 1, {1, LOGIC})


def test_a_source_with_no_recorded_commands_is_not_verified(story):
    done = deadreckon("verify", story)
    assert (done.returncode, done.stdout) == (2, "")
    assert "no recorded commands" in done.stderr
