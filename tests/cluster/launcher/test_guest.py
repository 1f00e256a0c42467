"""The guest's scripts, in real shells."""

import json
import os
import subprocess
import sys

import pytest

from deadreckon.cluster.launcher import guest
from deadreckon.cluster.launcher.guest import GuestJob, Reports

AWKWARD = ["", 'it\'s "$HOME" `id` \\n %s *', "-n", "two\nlines\n\n", "\t1\x012é\udc81\udcff7", "ends with a dot."]
SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd(), sys.stdin.read()]))"
# ssh hands its arguments, joined with spaces, to the login shell.
WAYS_IN = {"arguments": ["env"], "ssh": ["sh", "-c", 'exec bash -c "$*"', "ssh"]}


def run(way, script, stdin=b"", shell="/bin/sh"):
    call = guest.call(WAYS_IN[way], "", script)
    preamble = call.preamble.replace(b"/bin/sh", shell.encode())
    return subprocess.run(call.arguments, input=preamble + stdin, capture_output=True, start_new_session=True)


# macOS's /bin/sh is bash.
@pytest.mark.parametrize(("way", "shell"), [("arguments", "/bin/sh"), ("ssh", "bash --posix")])
def test_any_value_arrives_unchanged_and_the_rest_of_stdin_is_the_commands(way, shell, tmp_path):
    environment = {"PATH": "/nowhere", "IFS": "x", **{f"V{index}": value for index, value in enumerate(AWKWARD)}}
    job = GuestJob([sys.executable, "-Sc", SHOW, *AWKWARD], environment, str(tmp_path / "new 'folder'"))
    done = run(way, guest.command_script(job, ""), b"typed\nlater", shell)
    arguments, seen, folder, stdin = json.loads(done.stdout)
    assert (arguments, folder, stdin, done.stderr) == (AWKWARD, job.working_dir, "typed\nlater", b"")
    assert environment.items() <= seen.items()


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize(
    ("command", "code"),
    [(["sh", "-c", "cat; exit 3"], 3), (["sh", "-c", "kill 0"], 143), (["no-such-program"], 127)],
)
def test_the_exit_code_is_reported_on_both_streams(way, command, code):
    done = run(way, guest.reporting_script(GuestJob(command), "", "token"))
    stdout, stderr = Reports("token"), Reports("token")
    assert stdout.without_reports(done.stdout) == b""
    assert b"Terminated" not in stderr.without_reports(done.stderr)
    assert (stdout.exit_code, stderr.exit_code, bool(stdout.pid)) == (code, code, True)


@pytest.mark.parametrize("obstacle", ["working_dir", "links"])
def test_a_job_that_cannot_be_set_up_is_not_run(obstacle, tmp_path):
    (taken := tmp_path / "taken").touch()
    setting = {"working_dir": str(taken), "links": {str(taken): str(tmp_path)}}[obstacle]
    done = run("arguments", guest.reporting_script(GuestJob(["echo", "ran"], **{obstacle: setting}), "", "token"))
    reports = Reports("token")
    assert (reports.without_reports(done.stdout), reports.pid, reports.exit_code) == (b"", None, 126)
    assert os.fsencode(taken) in done.stderr


def test_half_a_script_is_not_run():
    call = guest.call(["env"], "", "echo ran")
    assert subprocess.run(call.arguments, input=call.preamble[:-1], capture_output=True).stdout == b""


def test_reports_are_found_wherever_the_stream_is_cut():
    data = b"\x1etoken pid 12\n\x1e{}\nno newline\x1etoken exit 7\n"
    for cut in range(len(data)):
        reports = Reports("token")
        assert reports.without_reports(data[:cut]) + reports.without_reports(data[cut:]) == b"\x1e{}\nno newline"
        assert (reports.pid, reports.exit_code) == (12, 7)
