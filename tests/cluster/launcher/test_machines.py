"""Supervisors and their real child processes."""

import fcntl
import json
import subprocess

import psutil
import pytest

from deadreckon.cluster.launcher import machines as machines_module
from deadreckon.cluster.launcher.machines import open_machines
from deadreckon.cluster.launcher.recipe import Recipe
from deadreckon.cluster.launcher.records import Progress
from deadreckon.schemas.base import BadInput
from tests.cluster.launcher.test_recipe import launch
from tests.cluster.launcher.vms import is_alive, logged
from tests.support.programs import eventually


@pytest.fixture
def machines(tmp_path):
    with open_machines(tmp_path / "data", "default", "mac-1") as opened:
        yield opened


def start(machines, yard, image="macos", main=None, **recipe):
    recipe = {"prepare": [yard.noting("prepared")], "cleanup": [yard.noting("cleaned")], "settle_seconds": 0, **recipe}
    machines.add(Recipe(main or yard.main, **recipe).plan(launch("a", uid="u", image=image, graceSeconds=1), 0))
    machines.start(machines.get("u").plan)


def ended(machines):
    eventually(lambda: machines.tend() or machines.get("u").progress.phase == "ended", "the VM's end")
    return machines.get("u").progress


def running(yard):
    return eventually(lambda: "started a" in yard.notes() and yard.pid("a"), "the VM's start")


def test_commands_run_in_order_and_never_twice_for_one_uid(machines, yard):
    start(machines, yard)
    running(yard)
    start(machines, yard)
    yard.finish("a")
    assert (ended(machines).exit_code, ended(machines).failed) == (0, False)
    machines.mark_reported("u")
    start(machines, yard)
    assert ended(machines).exit_code == 0
    assert yard.notes() == ["prepared a", "started a", "cleaned a"]


def test_a_failed_prepare_skips_the_main_command_but_not_the_clean_up(machines, yard):
    start(
        machines,
        yard,
        prepare=[["sh", "-c", "echo fetching; echo no such image >&2; exit 3"]],
        cleanup=[["false"], yard.noting("cleaned")],
    )
    progress = ended(machines)
    assert (progress.failed, progress.exit_code, progress.started) == (True, 3, None)
    assert progress.message == (
        "prepare step 1: sh exited with code 3: no such image; clean-up step 1: false exited with code 1"
    )
    assert logged(machines.folder_of("u").pod_log) == {"stdout": b"fetching\n", "stderr": b"no such image\n"}
    assert yard.notes() == ["cleaned a"]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_removal_that_fails_is_repeated_until_it_succeeds(tmp_path, yard, monkeypatch, restarted):
    monkeypatch.setattr(machines_module, "_FIRST_REMOVAL_SECONDS", 600 if restarted else 0)
    remove = ["sh", "-c", 'echo "tried $1" >> "$0/notes"; [ -e "$0/mended" ]', str(yard.folder), "{name}"]
    with open_machines(tmp_path / "data", "default", "mac-1") as machines:
        start(machines, yard, main=["true"], prepare=[], cleanup=[yard.noting("cleaned"), remove])
        message = ended(machines).message
        machines.stop("u", 0)
        machines.mark_reported("u")
        assert machines.count_left_behind() == 1
    (yard.folder / "mended").touch()
    if restarted:
        folder = machines.folder_of("u").path
        eventually(
            lambda: not any(str(folder) in each.cmdline() for each in running_children()), "the supervisor's end"
        )
        machines = machines_module.LocalMachines(folder.parent, machines.identity)
        assert machines.count_left_behind() == 1
    eventually(lambda: machines.tend() or machines.count_left_behind() == 0, "the removal")
    assert (yard.notes(), ended(machines).message) == (["cleaned a", "tried a-u", "tried a-u"], message)


def running_children():
    return [each for each in psutil.Process().children() if is_alive(each.pid)]


def test_a_removal_that_could_hit_a_later_vm_is_not_repeated():
    def is_repeated(*cleanup):
        return Recipe(["vm"], cleanup=cleanup).plan(launch("a", uid="0f3c9a71-55aa"), 0).can_repeat_removal

    assert [is_repeated(["rm", word]) for word in ("{name}", "/vms/{uid}", "{pod}", "vm")] == [True, True, False, False]
    assert not is_repeated()


def test_a_prepare_that_hangs_is_ended(machines, yard):
    start(machines, yard, prepare=[["sleep", "600"]], cleanup=[], step_seconds=0.2)
    assert (ended(machines).failed, ended(machines).message) == (
        True,
        "prepare step 1: sleep took more than 0.2 seconds",
    )


def test_a_vm_that_dies_at_once_never_counts_as_started(machines, yard):
    start(machines, yard, "broken", settle_seconds=60)
    assert (ended(machines).failed, ended(machines).exit_code, ended(machines).started) == (True, 7, None)


def test_a_missing_program_is_a_failure(machines, yard):
    start(machines, yard, main=[str(yard.folder / "absent")])
    assert ended(machines).message == "absent could not be run: No such file or directory"


def test_a_vm_that_ignores_term_is_killed_after_its_grace(machines, yard):
    start(machines, yard, "stubborn")
    running(yard)
    machines.stop("u", 600)
    eventually(lambda: "ignored a" in yard.notes(), "TERM")
    assert machines.get("u").progress.phase == "running"
    machines.stop("u", 0)
    assert (ended(machines).exit_code, ended(machines).failed, yard.alive()) == (137, False, set())
    assert yard.notes()[-1] == "cleaned a"


def test_a_vm_has_not_ended_while_a_process_of_its_group_lives(machines, yard):
    start(machines, yard, "forking")
    running(yard)
    yard.finish("a")
    assert ended(machines).exit_code == 0
    assert not is_alive(yard.pid("a", "child"))


def test_an_exit_code_is_kept_while_no_launcher_runs(tmp_path, yard):
    with open_machines(tmp_path / "data", "default", "mac-1") as first:
        start(first, yard)
    running(yard)
    yard.finish("a", 42)
    eventually(lambda: "cleaned a" in yard.notes(), "the clean-up")
    with open_machines(tmp_path / "data", "default", "mac-1") as second:
        assert [vm.plan.uid for vm in second.unreported()] == ["u"]
        assert (ended(second).exit_code, ended(second).failed) == (42, True)


def test_a_supervisor_keeps_the_lock_that_it_inherits(machines, yard):
    start(machines, yard)
    running(yard)
    with (machines.folder_of("u").path / "lock").open() as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_no_supervisor_is_started_while_one_of_an_earlier_release_holds_its_flock(machines, yard, monkeypatch):
    machines.add(Recipe(yard.main).plan(launch("a", uid="u", image="macos"), 0))
    with (machines.folder_of("u").path / "lock").open("w") as lock, monkeypatch.context() as patch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a second supervisor was started"))
        machines.start(machines.get("u").plan)
    machines.tend()
    assert running(yard)


@pytest.mark.parametrize("leader_too", [False, True])
def test_a_vm_whose_supervisor_was_killed_is_found_and_can_be_stopped(machines, yard, leader_too):
    start(machines, yard, "forking")
    leader = running(yard)
    yard.kill_supervisor_of("a")
    if leader_too:
        yard.finish("a")
        eventually(lambda: not is_alive(leader), "the leader's end")
    machines.stop("u", 0)
    assert ended(machines).exit_code is None
    assert not is_alive(leader)
    assert not is_alive(yard.pid("a", "child"))
    assert yard.notes() == ["prepared a", "started a", "cleaned a"]


def test_a_stranger_that_has_the_recorded_pid_is_left_alone(machines, yard):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            machines.add(Recipe(yard.main).plan(launch("a", uid="u"), 0))
            machines.folder_of("u").save_progress(Progress("running", group=stranger.pid, birth="an earlier boot/1"))
            machines.stop("u", 0)
            assert "lost" in ended(machines).message
            assert (stranger.poll(), yard.notes()) == (None, [])
        finally:
            stranger.kill()


def test_commands_do_not_inherit_the_launchers_credentials(machines, yard, monkeypatch):
    monkeypatch.setenv("DEADRECKON_KAFKA_PASSWORD", "made-up")
    start(machines, yard, main=["sh", "-c", 'echo "$DEADRECKON_POD_UID:$DEADRECKON_KAFKA_PASSWORD"'])
    ended(machines)
    assert machines.folder_of("u").log.read_text() == "u:\n"


def test_old_records_are_removed(machines, yard, monkeypatch):
    for uid in ("old", "waiting"):
        machines.add(Recipe(yard.main).plan(launch(uid=uid), 0))
    machines.cancel("old", "never mind", failed=False)
    machines.mark_reported("old")
    monkeypatch.setattr(machines_module, "KEEP_ENDED_SECONDS", -1)
    machines.tend()
    assert (machines.get("old"), machines.get("waiting").progress.phase) == (None, "waiting")


def test_a_data_folder_serves_one_launcher_and_one_node(tmp_path):
    with open_machines(tmp_path, "default", "mac-1"), pytest.raises(BadInput, match="another launcher"):
        open_machines(tmp_path, "default", "mac-1").__enter__()
    with pytest.raises(BadInput, match="belongs to node 'mac-1'"):
        open_machines(tmp_path, "default", "mac-2").__enter__()


def test_the_records_of_release_0_3_are_carried_on(tmp_path):
    with open_machines(tmp_path / "data", "default", "mac-1") as first:
        (path := first.folder_of("u").path).mkdir()
    commands = {"prepare": [["true"]], "main": ["sh", "-c", "exit 5"], "cleanup": [["true"]]}
    seconds = {"grace_seconds": 1, "step_seconds": 60, "settle_seconds": 0}
    (path / "plan.json").write_text(
        json.dumps({"uid": "u", "pod": "ci/a", "accepted": 0, "refusal": "", **commands, **seconds})
    )
    unknown = dict.fromkeys(("group", "started", "finished", "exit_code"))
    progress = {"phase": "preparing", "step": 1, "birth": "", "failed": False, "message": "", **unknown}
    (path / "progress.json").write_text(json.dumps(progress))
    with open_machines(tmp_path / "data", "default", "mac-1") as second:
        assert (ended(second).message, ended(second).failed) == ("sh exited with code 5", True)
