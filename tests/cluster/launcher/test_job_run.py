"""Jobs under real supervisors, in the Tart stand-in's VMs."""

import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from deadreckon.cluster.launcher.guest import IP_PLACEHOLDER, GuestJob
from deadreckon.cluster.launcher.machines import open_machines
from deadreckon.cluster.launcher.tart import RECIPE
from tests.cluster.launcher.test_machines import ended, machines as machines
from tests.cluster.launcher.test_recipe import launch
from tests.cluster.launcher.vms import logged
from tests.support.programs import eventually
from tests.support.tart import IP

SECRET = "made-up-s3cret"
UNTIL_TOLD = "echo ready; until [ -e go ]; do sleep 0.1; done"


def start(machines, script, image="macos", quotes_stderr=True, **recipe):
    plan = replace(RECIPE, settle_seconds=0, **recipe).plan(
        launch("a", uid="u", image=image, graceSeconds=600), time.time()
    )
    machines.add(plan)
    job = script and GuestJob(
        ["sh", "-c", script], {"TOKEN": SECRET, "IP": IP_PLACEHOLDER}, secrets=[SECRET], quotes_stderr=quotes_stderr
    )
    machines.start(replace(plan, has_job=bool(job)), job)


def log(machines):
    return logged(machines.folder_of("u").pod_log)


def ready(machines):
    eventually(lambda: b"ready" in log(machines)["stdout"], "the job's start")


def tell(tart):
    (tart.home / "vms" / "a-u" / "go").touch()


def test_a_job_runs_once_the_vm_answers_and_the_vm_is_then_stopped_in_order(machines, tart):
    start(machines, 'echo "$IP ${#TOKEN}"; printf unfinished >&2; sleep 600 &')
    progress = ended(machines)
    assert (progress.exit_code, progress.failed, progress.reason, progress.ip) == (0, False, "", IP)
    assert log(machines) == {"stdout": f"{IP} 14\n".encode(), "stderr": b"unfinished"}
    assert [call for call in tart.calls() if not call.startswith(("ip", "exec"))] == [
        "clone macos a-u",
        "set a-u --cpu 3",
        "set a-u --memory 8192",
        "run --no-graphics a-u",
        "stopped a-u",
        "delete a-u",
    ]


def test_a_red_build_is_not_the_hosts_fault_and_its_secret_is_in_no_argument_or_record(machines, tart, tmp_path):
    start(machines, f'{UNTIL_TOLD}; echo "bad token $TOKEN" >&2; exit 255')
    ready(machines)
    (supervisor,) = tart.supervisors()
    for process in [supervisor, *supervisor.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            assert SECRET not in " ".join(process.cmdline())
    tell(tart)
    progress = ended(machines)
    assert (progress.exit_code, progress.failed, progress.message) == (255, False, "the job exited with code 255")
    assert progress.job_stderr == "bad token ***"
    holders = [path.name for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert holders == ["pod.log"]


def test_stderr_that_may_not_be_quoted_stays_in_the_log(machines, tart):
    start(machines, 'printf %.9s "$TOKEN" >&2; exit 1', quotes_stderr=False)
    assert (ended(machines).job_stderr, log(machines)["stderr"]) == ("", b"made-up-s")


@pytest.mark.parametrize("script", [UNTIL_TOLD, None])
def test_a_vm_that_stops_with_an_error_has_failed_although_tart_exits_with_0(machines, tart, script):
    start(machines, script)
    eventually(lambda: machines.get("u").progress.started, "the start")
    tart.crash("a")
    progress = ended(machines)
    assert (progress.exit_code, progress.failed, progress.reason, progress.disrupted) == (None, True, "VMDied", False)
    assert "tart run exited with code 0: guest has stopped the virtual machine due to error" in progress.message
    assert b"the stand-in crashed" in log(machines)["stdout"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"exec": ["sh", "-c", "echo no agent >&2; exit 1"]}, "sh exited with code 1: no agent"),
        ({"exec": ["true"]}, "true ran nothing"),
    ],
)
def test_a_vm_that_does_not_answer_fails_without_running_the_job(machines, tart, changes, said):
    start(machines, "true", boot_seconds=0.5, ip=["echo", IP], **changes)
    progress = ended(machines)
    assert (progress.exit_code, progress.failed, progress.started) == (None, True, None)
    assert progress.message.startswith("the VM did not answer within 0.5 seconds: ")
    assert said in progress.message
    assert tart.vms() == []


def test_a_job_that_cuts_its_own_connection_fails_without_blaming_the_host(machines, tart):
    start(machines, "kill -KILL $PPID")
    progress = ended(machines)
    assert (progress.exit_code, progress.failed, progress.reason) == (None, False, "ConnectionLost")


def test_a_stop_reaches_the_job_while_its_vm_still_runs(machines, tart):
    start(machines, f"trap 'test -e running && echo saved; exit 3' TERM; {UNTIL_TOLD}")
    ready(machines)
    machines.stop("u", 600)
    assert (ended(machines).exit_code, ended(machines).failed) == (3, False)
    assert log(machines) == {"stdout": b"ready\nsaved\n", "stderr": b""}


def test_a_job_that_ignores_term_is_killed_after_its_grace(machines, tart):
    start(machines, f"trap 'echo ignored' TERM; {UNTIL_TOLD}")
    ready(machines)
    machines.stop("u", 600)
    eventually(lambda: b"ignored" in log(machines)["stdout"], "TERM")
    machines.stop("u", 0)
    assert (ended(machines).exit_code, ended(machines).failed, tart.calls()[-2]) == (137, False, "stopped a-u")


def test_a_deadline_fails_the_pod_whatever_the_job_exits_with(machines, tart):
    start(machines, f"trap 'exit 0' TERM; {UNTIL_TOLD}")
    ready(machines)
    machines.folder_of("u").set_deadline(time.time())
    assert (ended(machines).reason, ended(machines).failed) == ("DeadlineExceeded", False)


def test_a_job_keeps_its_output_and_exit_code_through_the_loss_of_launcher_and_supervisor(tmp_path, tart):
    with open_machines(tmp_path / "data", "default", "mac-1") as first:
        start(first, f"{UNTIL_TOLD}; echo unwatched; touch said; until [ ! -e go ]; do sleep 0.1; done; exit 4")
        ready(first)
    (supervisor,) = tart.supervisors()
    supervisor.kill()
    tell(tart)
    eventually((tart.home / "vms" / "a-u" / "said").exists, "output with no supervisor")
    with open_machines(tmp_path / "data", "default", "mac-1") as second:
        eventually(lambda: second.tend() or b"unwatched" in log(second)["stdout"], "the next supervisor")
        (tart.home / "vms" / "a-u" / "go").unlink()
        assert (ended(second).exit_code, ended(second).failed, log(second)["stdout"]) == (
            4,
            False,
            b"ready\nunwatched\n",
        )


def test_a_job_lost_to_a_reboot_is_a_disruption_and_is_not_run_again(machines, tart):
    start(machines, UNTIL_TOLD)
    ready(machines)
    tart.reboot()
    progress = ended(machines)
    assert (progress.exit_code, progress.failed, progress.disrupted) == (None, True, True)
    assert (log(machines)["stdout"], tart.vms()) == (b"ready\n", [])
