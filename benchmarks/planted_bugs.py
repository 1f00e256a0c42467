"""How many bugs does the simulation catch? Each is planted alone, in a temporary copy of the package.

    python -m benchmarks.planted_bugs [--seeds 500] [--only NAME]...

A bug counts as caught by the first seed that fails with it and passes without it.
"""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson

from deadreckon.schemas.base import Json
from deadreckon.simulation.faults.scenario import FIRST_SEED_WITH_NEEDS

PACKAGES = ("agents", "cluster", "console", "core", "history", "schemas", "simulation", "streams")


@dataclass(frozen=True)
class Bug:
    name: str
    story: str
    file: str
    right: str
    wrong: str
    first_seed: int = 1


BUGS = (
    Bug(
        "assumption-expires",
        "An unconfirmed bind is given up on a timer",
        "core/scheduling/assumptions.py",
        'self._send_bind(pod, pod.scheduling, "not yet seen bound")',
        'self.move(pod, "queued")',
    ),
    Bug(
        "terminating-is-free",
        "A terminating pod's space is given away at once",
        "core/inventory/pods.py",
        "return self.scheduling.target if self.scheduling else self.home",
        'return self.scheduling.target if self.scheduling else "" if self.terminating else self.home',
    ),
    Bug(
        "relist-keeps-ghosts",
        "A relist does not delete the pods that it lacked",
        "core/inventory/modeler.py",
        "for pod in sorted(lacked, key=lambda pod: pod.uid):",
        "for pod in lacked[:0]:",
    ),
    Bug(
        "no-tombstones",
        "A late observation brings a deleted pod back",
        "core/inventory/modeler.py",
        'if fact["uid"] in state.tombstones:',
        "if False:",
    ),
    Bug(
        "slot-freed-early",
        "A slot is freed when the pod ends, not when its VM does",
        "core/concerns/launches/slots.py",
        "elif self._state.cluster.shadow:",
        "elif True:",
    ),
    Bug(
        "failed-vm-leaks",
        "`vm.failed` does not free the slot",
        "core/concerns/launches/slots.py",
        "self.vm_stopped(data, failed=True)",
        "pass",
    ),
    Bug(
        "verdict-of-any-version",
        "Verdicts are stored without their version",
        "core/concerns/permits/verdicts.py",
        "orjson.dumps((namespace, workload, version))",
        "orjson.dumps((namespace, workload))",
    ),
    Bug(
        "late-ready-frees-room",
        "A room's reports count whatever their sequence",
        "core/concerns/fleets/rooms.py",
        "or sequence >= room.sequence:",
        "or True:",
    ),
    Bug(
        "allocation-holds-nothing",
        "An allocated room stays ready until it reports a match",
        "core/concerns/fleets/pending.py",
        "        self._rooms.hold(key, request)\n        row.allocations =",
        "        row.allocations =",
    ),
    Bug(
        "report-forgets-backfill",
        "Any report accounts for the players who are on their way",
        "core/concerns/fleets/room_values.py",
        'rest["add"] = max(rest.get("add", 0) - accounted, 0)',
        'rest["add"] = 0',
    ),
    Bug(
        "rollout-ends-matches",
        "A rollout deletes old rooms that are busy",
        "core/concerns/fleets/rollout.py",
        'tally.keys("ready", old=True)',
        'tally.keys("ready", "busy", old=True)',
    ),
    Bug(
        "row-not-marked",
        "A changed row is left out of the checkpoint",
        "core/concerns/fleets/rooms.py",
        "        self.rows.touch(key)\n        self.on_refresh(",
        "        self.on_refresh(",
    ),
    Bug(
        "digest-unchecked",
        "Tables are restored without checking their digest",
        "agents/decider/recovery.py",
        "intact = digests_of[name].digest == cluster.saved.digest",
        "intact = True",
    ),
    Bug(
        "catch-up-is-silent",
        "Commands are not published while catching up",
        "agents/decider/recovery.py",
        "publish_from=saved.position",
        "publish_from=end",
    ),
    Bug(
        "acknowledged-early",
        "Inputs are committed before their entry is durable",
        "agents/sequencer/inputs.py",
        "        self._drained.set()\n        return taken",
        "        self._drained.set()\n        self.advance(taken)\n        await self.commit()\n        return taken",
    ),
    Bug(
        "zombie-skips-entries",
        "A decider jumps over another sequencer's entries",
        "agents/decider/decider.py",
        "await self.catch_up(record.offset)",
        "self.fold.position = record.offset",
    ),
    Bug(
        "unknown-is-rejected",
        "A bind with no clear answer is reported as rejected",
        "cluster/actuator/binding.py",
        'bind_outcome(command, order, "unknown", ',
        'bind_outcome(command, order, "rejected", ',
    ),
    Bug(
        "conflict-is-rejected",
        "A 409 is reported as rejected without reading the pod",
        "cluster/actuator/binding.py",
        "if node == order.node:",
        "if False:",
    ),
    Bug(
        "bind-without-uid",
        "A bind names its pod without the UID",
        "cluster/actuator/binding.py",
        '"name": order.name, "uid": order.uid, "annotations"',
        '"name": order.name, "annotations"',
    ),
    Bug(
        "no-grace-for-vms",
        "`vm.stop` is answered before the kubelet's VM is down",
        "cluster/actuator/vm_stops.py",
        "        await asyncio.sleep(stop.grace_seconds + self._margin)\n        stopped",
        "        stopped",
    ),
    Bug(
        "launches-are-free",
        "A launch in flight does not count against its pool's limits",
        "core/buying/limits.py",
        "usage.update(use)",
        "pass",
    ),
    Bug(
        "unknown-is-failed",
        "A create with no clear answer is reported as failed",
        "cluster/actuator/machine_actions.py",
        "            memory.unknown_outcomes += 1\n",
        '            return self._failed(order, "ProviderError", str(failure))\n',
    ),
    Bug(
        "late-create-starts",
        "A create is applied however late it comes",
        "cluster/actuator/machine_actions.py",
        "                check_expiry(calls.command, self._now())\n                if memory.is_unwanted:",
        "                if memory.is_unwanted:",
    ),
    Bug(
        "strays-are-kept",
        "An audit never abandons a machine that has no Node",
        "core/concerns/provisioning/discrepancies.py",
        "overdue.append(launch)",
        "pass",
    ),
    Bug(
        "dead-nodes-stay",
        "An audit never removes a Node that has no machine",
        "core/concerns/provisioning/discrepancies.py",
        "lost.append(launch)",
        "pass",
    ),
    Bug(
        "removal-takes-neighbour",
        "A drained node's removal deletes the newest launch's machine",
        "cluster/actuator/machine_actions.py",
        "UnwantedMachine(pool, launch, provider, node)",
        "UnwantedMachine(pool, max(self._launches), provider, node)",
    ),
    Bug(
        "drain-before-ready",
        "A replacement evicts at once, as an interruption does",
        "core/concerns/consolidation/pools/replacements.py",
        "state.set_offered_last(name, BEING_REPLACED, True)",
        "self._drains.evacuate(name, state.now)",
    ),
    Bug(
        "replaces-at-any-price",
        "A node is replaced though that saves nothing",
        "core/concerns/consolidation/pools/appraisal.py",
        "return max(share, price * (turns - 1) // _TURNS_TO_REPAY, 1)",
        "return 0",
    ),
    Bug(
        "drift-unseen",
        "A node of an older revision of its pool is kept",
        "core/concerns/consolidation/pools/ages.py",
        "if (has := labels.get(names.POOL_REVISION, wanted)) != wanted:",
        "if (has := wanted) != wanted:",
    ),
    Bug(
        "write-keeps-no-devices",
        "An allocation on its way keeps its devices only while its pod waits",
        "core/concerns/devices/allocations.py",
        "allocation=allocation, reason=reason), (*things,))",
        "allocation=allocation, reason=reason))",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "devices-free-at-pods-end",
        "A device is given away before its last claim is deallocated",
        "core/placement/devices/holdings.py",
        "if Thing(CLAIM, key) in ledger.holders or key in self.in_use:\n            return False",
        "if key not in self.in_use:\n            return Thing(CLAIM, key) not in ledger.holders",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "bind-before-volume",
        "A pod is bound as soon as its claim has a selected node",
        "core/concerns/volumes/waits.py",
        'if "selectedNode" in claim:\n        return Awaited(_PROVISIONING)',
        'if "selectedNode" in claim:\n        return None',
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "bind-before-reservation",
        "A pod is bound once a shared claim has devices, reserved for it or not",
        "core/concerns/devices/allocations.py",
        '"allocation" in claim and any(uid == pod.uid for *_, uid in claim["reservedFor"])',
        '"allocation" in claim',
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "attach-limit-per-pod",
        "Only a pod's own volumes count against the attach limit",
        "core/placement/rules/attach_limits.py",
        "scene.ledger.stock(AttachedDisks).over_limit(driver, disks)",
        "scene.ledger.grid.present & (len(disks) > 1)",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "single-pod-once-bound",
        "A `ReadWriteOncePod` claim is in use only by a pod that is seen bound",
        "core/placement/rules/single_pod_claims.py",
        "if owner.uses_claims)",
        'if owner.uses_claims and owner.standing == "confirmed")',
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "gang-starts-short",
        "A gang starts with one member too few",
        "core/concerns/gangs/terms.py",
        "return Quorum(terms.size, terms.tasks, is_start=True)",
        "return Quorum(terms.size - 1, terms.tasks, is_start=True)",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "drain-takes-member",
        "A drain moves a gang's member",
        "core/concerns/consolidation/blockers.py",
        'if "gang" in stated:',
        "if False:",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "write-never-settles",
        "A write is settled only when its object goes",
        "core/scheduling/writes.py",
        ' and 0 < found.fact["version"] <= row.data["version"]:',
        ":",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "withdrawal-unseen",
        "A write is not settled by a version that changes nothing else",
        "core/scheduling/preparations.py",
        "if self.writes.rows and self.writes.settle(kind, key):",
        "if False:",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "reservation-leaks",
        "A claim stays reserved for a pod that fits nowhere",
        "core/concerns/devices/releases.py",
        "self._writes.send(Write(release))",
        "pass",
        FIRST_SEED_WITH_NEEDS,
    ),
    Bug(
        "half-gang-stays",
        "A gang that is bound in part is never released",
        "core/concerns/gangs/recovery.py",
        "self._release(gang, row)",
        "pass",
        FIRST_SEED_WITH_NEEDS,
    ),
)


def source_of(file: str) -> Path:
    package, _, rest = file.partition("/")
    return Path(importlib.import_module(f"deadreckon.{package}").__path__[0], rest)


def planted(bug: Bug) -> str:
    """The file's text with the bug in it."""
    text = source_of(bug.file).read_text()
    if (count := text.count(bug.right)) != 1:
        raise SystemExit(f"{bug.name} no longer applies: {bug.file} has {bug.right!r} {count} times, not once")
    return text.replace(bug.right, bug.wrong)


@contextmanager
def copy_with(bug: Bug | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="deadreckon-planted-") as folder:
        root = Path(folder, "deadreckon")
        for package in PACKAGES:
            shutil.copytree(source_of(package), root / package, ignore=shutil.ignore_patterns("__pycache__"))
        (root / "__init__.py").touch()
        if bug:
            (root / bug.file).write_text(planted(bug))
        yield Path(folder)


def simulate(copy: Path, seeds: str) -> "closing[Generator[Json, None, None]]":
    def outcomes() -> Generator[Json, None, None]:
        command = [sys.executable, "-m", "deadreckon.console", "simulate", "--json", "--seed", seeds]
        environment = {**os.environ, "PYTHONPATH": str(copy)}
        with (
            (copy / "errors").open("w+") as errors,
            subprocess.Popen(command, cwd=copy, env=environment, stdout=subprocess.PIPE, stderr=errors) as child,
        ):
            assert child.stdout
            try:
                yield from map(orjson.loads, child.stdout)
                # The caller stops at the first failure that it is shown, so this one was not a verdict.
                if child.wait():
                    raise SystemExit(f"the simulation itself failed:\n{(copy / 'errors').read_text()}")
            finally:
                child.kill()

    return closing(outcomes())


def first_catch(bug: Bug, seeds: int, clean: Path) -> Json | None:
    with copy_with(bug) as copy, simulate(copy, f"{bug.first_seed}-{bug.first_seed + seeds - 1}") as outcomes:
        failure = next((outcome for outcome in outcomes if outcome["violation"]), None)
    if failure:
        with simulate(clean, str(failure["seed"])) as outcomes:
            if next(outcomes)["violation"]:
                raise SystemExit(f"seed {failure['seed']} fails with no bug planted; fix that first")
    return failure


def main() -> None:
    parser = argparse.ArgumentParser(description="Plant bugs one at a time, and see which the simulation catches.")
    parser.add_argument("--seeds", type=int, default=500, help="give up on a bug after this many seeds")
    parser.add_argument("--only", action="append", choices=[bug.name for bug in BUGS], metavar="NAME")
    arguments = parser.parse_args()
    bugs = [bug for bug in BUGS if not arguments.only or bug.name in arguments.only]
    for bug in bugs:
        planted(bug)
    print("| planted bug | in | caught at seed | invariant |\n| --- | --- | --- | --- |", flush=True)
    caught = 0
    with copy_with(None) as clean:
        for number, bug in enumerate(bugs, start=1):
            print(f"{number} of {len(bugs)}: {bug.name}", file=sys.stderr, flush=True)
            failure = first_catch(bug, arguments.seeds, clean)
            caught += bool(failure)
            verdict = f"{failure['seed']} | {failure['violation']['invariant']}" if failure else "not caught |"
            print(f"| {bug.story} | `{bug.file}` | {verdict} |", flush=True)
    print(f"\nCaught {caught} of {len(bugs)} within {arguments.seeds} seeds each.")


if __name__ == "__main__":
    main()
