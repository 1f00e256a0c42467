"""Completion, by pressing Tab in a real bash."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import DEADRECKON, output, program

# What is typed before the Tab, and the line after it.
COMPLETED = {
    "wha": "whatif ",
    "--version upg": "--version upgrade ",
    "policy ap": "policy apply ",
    "schema as": "schema asyncapi ",
    "check smoke su": "check smoke succeeded ",
    "why not/a/good/name/at-all --unt": "why not/a/good/name/at-all --until ",
    "replay --json hi": "replay --json history.jsonl ",
    "replay --type pod.ev": "replay --type pod.evict ",
    "simulate --save hi": "simulate --save history.jsonl ",
}


def test_tab_completes_commands_flags_choices_and_files(tmp_path):
    (tmp_path / "history.jsonl").touch()
    # Ctrl-T writes down the line as it stands, and empties it.
    note = r"""bind -x '"\C-t": echo "$READLINE_LINE" >> lines; READLINE_LINE='"""
    (tmp_path / "rc").write_text(f'eval "$(deadreckon completion bash)"\n{note}\n')
    path = os.pathsep.join([str(Path(DEADRECKON).parent), os.environ["PATH"]])
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, "".join(f"deadreckon {typed}\t\x14" for typed in COMPLETED).encode() + b"exit\n")
        done = subprocess.run(
            [program("bash"), "--noprofile", "--rcfile", "rc", "-i"],
            stdin=terminal,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env={"PATH": path, "HOME": str(tmp_path), "TERM": "dumb"},
            start_new_session=True,
            timeout=120,
        )
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (tmp_path / "lines").read_text().splitlines() == [f"deadreckon {line}" for line in COMPLETED.values()]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_scripts_ask_in_a_way_that_is_answered(shell):
    [(variable, request)] = set(re.findall(r"(_DEADRECKON_\w+)=(\w+)", output("completion", shell)))
    asked = {variable: request, "_TYPER_COMPLETE_ARGS": "deadreckon wha", "_TYPER_COMPLETE_FISH_ACTION": "get-args"}
    assert re.search("whatif.+Try a history", output(env=asked))


def test_completing_a_command_line_runs_nothing_and_loads_no_other_command():
    script = """
import atexit, sys
from deadreckon.console.cli.main import main
outward = "socket.connect", "socket.getaddrinfo", "subprocess.Popen"
sys.addaudithook(lambda event, _: event in outward and print(event))
atexit.register(lambda: print(*(name for name in sys.modules if ".cli.commands." in name)))
main()
"""
    words = {"COMP_WORDS": "deadreckon pause --broker 127.0.0.1:1 --clu", "COMP_CWORD": "4"}
    env = {**os.environ, **words, "_DEADRECKON_COMPLETE": "complete_bash"}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True, timeout=120)
    assert said.split() == ["--cluster", "deadreckon.console.cli.commands.pause"]
