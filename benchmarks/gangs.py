"""Gangs in the core alone. Each figure is CPU time in `step`.

python -m benchmarks.gangs [--nodes 5000] [--members 1000]
"""

import argparse
import gc
from collections.abc import Iterator

from benchmarks.synthetic import ZONE, Driver, deleted, node, nodes, observed, pod, shape
from deadreckon.core.model import GC_THRESHOLDS
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command

RACK = "example.com/rack"
RACKS = 20
GPU = "example.com/gpu"
WORKER = {"cpu": "8", "memory": "32Gi", GPU: "2"}
BEFORE_GANGS = 5


def _cluster(size: int, is_full: bool = False) -> Driver:
    """Each node has room for four workers, and a rack for a fifth as many as there are nodes."""
    driver = Driver()
    allocatable = {"cpu": "64", "memory": "256Gi", "pods": "110", GPU: "8"}
    driver.step(
        node(f"node-{i:05}", allocatable, {RACK: f"rack-{i % RACKS}", ZONE: f"zone-{i % 5}"}) for i in range(size)
    )
    driver.step(_tenant(i, is_full) for i in range(size))
    driver.spent()
    return driver


def _tenant(number: int, takes_gpus: bool) -> Json:
    return pod(f"old-{number}", {"cpu": "1", GPU: str(8 * takes_gpus)}, f"app-{number % 60}", f"node-{number:05}")


def _gang(size: int, annotations: Json | None = None, priority: int = 0) -> list[Json]:
    """Of an Indexed Job, so no two members have the same labels."""
    members = [pod(f"train-{i}", WORKER, "train", priority=priority) for i in range(size)]
    for index, each in enumerate(members):
        metadata = each["data"]["metadata"]
        metadata["labels"] |= {names.GROUP_KEYS["coscheduling"]: "train", "index": str(index)}
        metadata["ownerReferences"][0]["kind"] = "Job"
    return [observed("podgroup", "train", {"annotations": annotations or {}}, spec={"minMember": size}), *members]


def _count(commands: list[Command], kind: str) -> int:
    return sum(command.type == kind for command in commands)


def at_once(size: int, members: int, annotations: Json | None = None) -> str:
    driver = _cluster(size)
    bound = [each.data["node"] for each in driver.step(_gang(members, annotations)) if each.type == "pod.bind"]
    assert len(bound) == members
    racks = {driver.model.state.nodes[name]["labels"][RACK] for name in bound}
    assert len(racks) == 1 or not annotations
    return f"{driver.spent():.2f} s"


def one_by_one(size: int, members: int) -> str:
    driver = _cluster(size)
    assert sum(_count(driver.step([each], after=0.01), "pod.bind") for each in _gang(members)) == members
    return f"{driver.spent():.2f} s"


def preempting(size: int, members: int) -> str:
    driver = _cluster(size, is_full=True)
    victims = [each.data["name"] for each in driver.step(_gang(members, priority=10)) if each.type == "pod.evict"]
    planning = driver.spent()
    leaving = [deleted(_tenant(int(name.removeprefix("old-")), True)) for name in victims]
    commands = [each for event in leaving for each in driver.step([event], after=0.02)] + driver.step(after=10)
    assert _count(commands, "pod.bind") == members
    return f"{planning:.2f} s to choose {len(victims)} victims, {driver.spent():.2f} s as they leave one by one"


def waiting(size: int, members: int) -> str:
    """The same churn with and without a gang that does not fit and holds space, in alternating rounds."""
    calm, crowded = _cluster(size, is_full=True), _cluster(size, is_full=True)
    crowded.step(_gang(members))
    crowded.step(after=60)
    assert crowded.model.state.ledger.earmarks
    holding = crowded.spent()
    for first in range(0, 4000, 50):
        for driver in (calm, crowded):
            pods = [pod(f"pod-{i}", shape(i), f"app-{i % 60}") for i in range(first, first + 50)]
            assert _count(driver.step(pods, after=0.5), "pod.bind") == len(pods)
            driver.step(map(deleted, pods), after=0.5)
    return f"{holding:.2f} s to find that and hold; others then take {crowded.spent() / calm.spent():.2f} times as long"


def plain(size: int) -> str:
    """In alternating rounds."""
    drivers = Driver(logic=BEFORE_GANGS), Driver()
    for driver in drivers:
        driver.step(nodes(size))
        driver.spent()
    for first in range(0, 4 * size, 100):
        pods = [pod(f"pod-{i}", shape(i), f"app-{i % 60}") for i in range(first, first + 100)]
        # Otherwise the newer logic would also spread them over zones.
        for each in pods:
            each["data"]["metadata"]["ownerReferences"][0]["kind"] = "Job"
        for driver in drivers[:: 1 if first % 200 else -1]:
            assert _count(driver.step(pods), "pod.bind") == len(pods)
    before, now = (driver.spent() for driver in drivers)
    return f"{now / before:.2f} times the time under logic {BEFORE_GANGS}"


def measures(size: int, members: int) -> Iterator[tuple[str, str]]:
    yield "a gang in one entry", at_once(size, members)
    yield "with a required rack", at_once(size, members, {names.REQUIRED_TOPOLOGY: RACK})
    yield "with a preferred rack", at_once(size, members, {names.PREFERRED_TOPOLOGY: RACK})
    yield "an entry for each member", one_by_one(size, members)
    yield "preempting", preempting(size, members)
    yield "one that does not fit", waiting(size, members)
    yield "plain placement", plain(size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--members", type=int, default=1000)
    arguments = parser.parse_args()
    if not 0 < arguments.members <= 4 * (arguments.nodes // RACKS):
        parser.error("a rack must hold the gang: give 5 nodes or more for each member")
    gc.set_threshold(*GC_THRESHOLDS)
    for name, figure in measures(arguments.nodes, arguments.members):
        print(f"{name:26} {figure}", flush=True)


if __name__ == "__main__":
    main()
