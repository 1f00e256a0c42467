"""Kills and freezes every role at random, and reports the longest gap in decisions.

    python -m benchmarks.soak [--faults 200] [--silences 10] [--seed 1] [--keep FOLDER]

Two workers, a watcher, two actuators and a launcher run on three brokers with Kafka's own timeouts, and on a real API
server. Pods arrive all the time, beside preemptions, checks, VMs, matches, rollouts and drains. A fault comes as soon
as a new pod is bound after the last, and strikes any kind of role that is whole again. The time that its victim is
held down counts towards the gap. At a silence, a proxy before each broker stops passing anything on every open
connection. It exits 1 if a promise was broken.
"""

import argparse
import asyncio
import contextlib
import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.soak.roles import Roles
from benchmarks.soak.workload import POLICY, Workload
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.commands import Command
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import read_commands
from tests.support.kafka_cluster import KAFKAS_OWN_TIMEOUTS, three_brokers
from tests.support.kube_servers import KubeServers
from tests.support.programs import deadreckon, eventually

PROMISED_SECONDS = 45
# Long enough to outlast the sessions of a worker (6 s) and of a broker (9 s).
_LONGEST_FREEZE_SECONDS, _LONGEST_BROKER_FREEZE_SECONDS = 9, 15
_LONGEST_DEATH_SECONDS = 1
_PATIENCE_SECONDS = 300
# Each concern must have sent these for the run to count.
_EXPECTED = ("pod.bind", "pod.evict", "vm.launch", "room.create", "room.delete", "room.allocate", "node.remove")


@dataclass(frozen=True)
class Fault:
    role: str
    action: str
    began: float


def _strike(action: str, roles: Roles, workload: Workload, chance: random.Random) -> Fault:
    """Returns once pods are bound again."""
    if action == "silence":
        fault = Fault("all connections", action, time.time())
        print(f"{time.strftime('%T')} silence", flush=True)
        roles.go_silent()
        workload.await_a_bind(_PATIENCE_SECONDS)
        return fault
    role = chance.choice(eventually(roles.recovered, "some role is whole", _PATIENCE_SECONDS))
    fault = Fault(role, action, time.time())
    victim = chance.choice(roles.by_kind[fault.role])
    longest_freeze = _LONGEST_BROKER_FREEZE_SECONDS if role == "broker" else _LONGEST_FREEZE_SECONDS
    down = chance.uniform(0.5, longest_freeze if action == "freeze" else _LONGEST_DEATH_SECONDS)
    print(f"{time.strftime('%T')} {action} {victim.name} for {down:.1f} s", flush=True)
    with victim.frozen() if action == "freeze" else victim.dead():
        time.sleep(down)
    workload.await_a_bind(_PATIENCE_SECONDS)
    return fault


async def _commands(connection: Connection) -> list[Command]:
    return list({each.id: each async for each in read_commands(connection, "default")}.values())


def _longest_gaps(times: list[float], faults: list[Fault]) -> dict[Fault, float]:
    """A gap belongs to the last fault that began before it ended."""
    gaps = dict.fromkeys(faults, 0.0)
    for before, after in pairwise(sorted(times)):
        if fault := next((each for each in reversed(faults) if each.began < after), None):
            gaps[fault] = max(gaps[fault], after - before)
    return gaps


def _print_gaps(faults: list[Fault], decided: dict[Fault, float], applied: dict[Fault, float]) -> None:
    kinds = defaultdict(list)
    for fault in faults:
        kinds[fault.role, fault.action].append(fault)
    print("\n| fault | times | median gap in decisions | longest | longest between pods bound |\n" + "| --- " * 5 + "|")
    for (role, action), those in sorted(kinds.items()):
        gaps = [decided[each] for each in those]
        figures = (median(gaps), max(gaps), max(applied[each] for each in those))
        print(f"| {action} {role} | {len(those)} | {' | '.join(f'{each:.1f} s' for each in figures)} |")


def _judge(roles: Roles, workload: Workload, faults: list[Fault], ended: float) -> list[str]:
    commands = asyncio.run(_commands(roles.connection))
    binds = [each.time / SECOND for each in commands if each.type == "pod.bind"]
    decided, applied = (
        _longest_gaps([*(each for each in times if each < ended), ended], faults)
        for times in (binds, workload.bound_at)
    )
    _print_gaps(faults, decided, applied)
    counts = Counter(each.type for each in commands)
    print(
        f"\nlongest gap in decisions: {max(decided.values()):.1f} s; between pods bound: {max(applied.values()):.1f} s"
    )
    print("commands:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    print("done:", ", ".join(f"{count} {name}" for name, count in workload.done.most_common()))
    verified = deadreckon("verify", "--json", env=roles.environment, timeout=600)
    print("verify:", " ".join(verified.stdout.split()) or verified.stderr)

    broken = [*workload.broken_promises(), *roles.complaints()]
    broken += [f"no {name} was ever sent" for name in _EXPECTED if not counts[name]]
    if verified.returncode or not json.loads(verified.stdout)["verified"]:
        broken.append("the journal does not verify")
    if max(applied.values()) > PROMISED_SECONDS:
        broken.append(f"no pod was bound for more than {PROMISED_SECONDS} s")
    return broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--silences", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the logs and data")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(three_brokers(folder, KAFKAS_OWN_TIMEOUTS))
        kube = stack.enter_context(KubeServers())
        roles = Roles(kafka, kube, folder)
        workload = Workload(kube, roles.urls, roles.vm_notes)
        stack.enter_context(roles.running(POLICY))
        with workload.running():
            workload.await_a_bind(_PATIENCE_SECONDS)
            chance = random.Random(arguments.seed)
            actions = chance.choices(["kill", "freeze"], k=arguments.faults) + ["silence"] * arguments.silences
            faults = [_strike(action, roles, workload, chance) for action in chance.sample(actions, len(actions))]
            ended = time.time()
            eventually(lambda: roles.recovered() == list(roles.by_kind), "every role is back", _PATIENCE_SECONDS)
        broken = _judge(roles, workload, faults, ended)
    print("\n".join(f"BROKEN: {each}" for each in broken) or "no promise was broken")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
