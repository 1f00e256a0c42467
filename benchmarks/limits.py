"""What extreme input costs beside plain input: the ratio of their CPU times, through intake, steps and checkpoints.

python -m benchmarks.limits [--pods 4000] [--logic N] [CASE ...]
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import orjson

from benchmarks.synthetic import HOST, START, ZONE, deleted, node, nodes, pod, shape
from deadreckon.core.model import GC_THRESHOLDS, Model
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC

NODES = 200
BATCH = 250
ROUNDS = 3
REQUIRED, PREFERRED = (
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
)

# Each entry's events, and the seconds since the one before.
Script = list[tuple[list[Json], float]]


def _script(first: Iterable[Json], then: list[Json]) -> Script:
    batches = [(then[start : start + BATCH], 0.01) for start in range(0, len(then), BATCH)]
    return [([*nodes(NODES), *first], 0), *batches]


def _replica(number: int, replicas: int = 4, **spec: Any) -> Json:
    return pod(f"pod-{number}", shape(number // replicas), f"app-{number // replicas}", **spec)


def plain(pods: int, first: Iterable[Json] = ()) -> Script:
    return _script(first, [_replica(number) for number in range(pods)])


def charts(pods: int, *, by_namespace: bool = False, key: str = HOST, replicas: int = 4) -> Script:
    events = []
    for number in range(pods):
        release = f"release-{number // replicas}"
        labels = {"component": "redis"} | ({} if by_namespace else {"instance": release})
        term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
        event = _replica(number, replicas, affinity={"podAntiAffinity": {REQUIRED: [term]}})
        event["data"]["metadata"] |= {"labels": labels, "namespace": release if by_namespace else "default"}
        events.append(event)
    return _script((), events)


def many_terms(terms: int, pods: int) -> Script:
    """One running pod, each of whose terms selects every other pod."""
    selectors = ({"matchExpressions": [{"key": f"k{n}", "operator": "DoesNotExist"}]} for n in range(terms))
    found = [{"topologyKey": HOST, "labelSelector": selector} for selector in selectors]
    preferred = [{"weight": 1, "podAffinityTerm": term} for term in found[terms // 2 :]]
    affinity = {"podAntiAffinity": {REQUIRED: found[: terms // 2], PREFERRED: preferred}}
    return plain(pods, [pod("odd", shape(0), "odd", "node-00000", affinity=affinity)])


def fleet(ports: int, pods: int) -> Script:
    container = {"name": "server", "ports": [{"containerPort": 1000 + number} for number in range(ports)]}
    data = {"name": "duel", "version": "v1", "replicas": 100, "template": {"spec": {"containers": [container]}}}
    return plain(pods, [{"type": "fleet.declared", "data": data}])


def room_pods(ports: int, pods: int) -> Script:
    rooms = [pod(f"room-{number}", shape(0), "duel") for number in range(100)]
    for number, room in enumerate(rooms):
        taken = [{"hostPort": 7000 + (number * ports + each) % 1001} for each in range(ports)]
        room["data"]["spec"]["containers"][0]["ports"] = taken
    return plain(pods, rooms)


def crowd(hosts: int, pods: int) -> Script:
    """They all run, and every checkpoint writes the rows of their nodes again."""
    return _script((), [_replica(number, on=f"node-{number % hosts:05}") for number in range(pods)])


def long_images(count: int, length: int, pods: int) -> Script:
    """On one node, whose row every later checkpoint writes again."""
    events = [pod(f"odd-{number}", shape(0), "odd", "node-00000") for number in range(count)]
    for number, event in enumerate(events):
        event["data"]["spec"]["containers"][0]["image"] = f"{number}".ljust(length, "x")
    script = plain(pods, events)
    for batch, _ in script[1:]:
        batch.append(pod("neighbour", shape(0), "odd", "node-00000"))
    return script


def churn(pods: int, first: Iterable[Json] = (), then: Iterable[Json] = ()) -> Script:
    """While one pod waits for space, the others come and go."""
    script = plain(pods, [pod("waiting", {"cpu": "1000"}, "waiting"), *first])
    script.insert(1, (list(then), 0.01))
    return script + [([deleted(each) for each in batch], 0.01) for batch, _ in script[2:]]


def deleted_resources(kind: str, pods: int) -> Script:
    amounts = {f"example.com/r{number}": "1" for number in range(1000)}
    odd = pod("odd", amounts, "odd") if kind == "pod" else node("odd", amounts)
    return churn(pods, [odd], [deleted(odd)])


def tick(seconds: float, pods: int) -> Script:
    """No bind is answered, so each is repeated for as long as time passes."""
    return [*plain(pods), ([{"type": "clock.ticked", "data": {}}], seconds)]


# name: (the extreme input, the plain one)
CASES: dict[str, tuple[Callable[[int], Script], Callable[[int], Script]]] = {
    "1,000 ports a room": (partial(fleet, 1000), partial(fleet, 1)),
    "128 ports a room": (partial(fleet, 128), partial(fleet, 1)),
    "100 pods of 128 ports": (partial(room_pods, 128), partial(room_pods, 1)),
    "every pod on one node": (partial(crowd, 1), partial(crowd, NODES)),
    "14 images of 1.3 MB": (partial(long_images, 14, 1_300_000), partial(long_images, 14, 20)),
    "100 images of 60 kB": (partial(long_images, 100, 60_000), partial(long_images, 100, 20)),
    "shared and release label": (charts, plain),
    "one selector, many namespaces": (partial(charts, by_namespace=True), plain),
    "a replica too many for the zones": (partial(charts, key=ZONE, replicas=6), plain),
    "300 affinity terms": (partial(many_terms, 300), plain),
    "32 affinity terms": (partial(many_terms, 32), plain),
    "deleted pod, 1,000 resources": (partial(deleted_resources, "pod"), churn),
    "deleted node, 1,000 resources": (partial(deleted_resources, "node"), churn),
    "100 years ahead": (partial(tick, 100 * 365 * 86400), partial(tick, 1)),
}


def cost(script: Script, logic: int) -> float:
    model, now = Model("bench"), START
    gc.collect()
    began = time.process_time()
    for offset, (events, seconds) in enumerate(script):
        now += round(seconds * SECOND)
        facts = [as_of(logic, admit(event).fact) for event in events]
        for command in model.step(Entry("bench", offset, now, facts, logic=logic)):
            orjson.dumps(command.to_json())
        model.changed_rows()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=4000)
    parser.add_argument("--logic", type=int, default=LOGIC, help="below 4, `100 years ahead` does not finish")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the fastest counts")
    parser.add_argument("cases", nargs="*", help="a part of a case's name")
    options = parser.parse_args()
    gc.set_threshold(*GC_THRESHOLDS)
    cost(plain(BATCH), options.logic)
    for name, builders in CASES.items():
        if not options.cases or any(part in name for part in options.cases):
            scripts = [build(options.pods) for build in builders]
            rounds = [[cost(script, options.logic) for script in scripts] for _ in range(options.rounds)]
            extreme, usual = map(min, zip(*rounds, strict=True))
            print(f"{name:34} {extreme / usual:6.1f} times  ({extreme:.2f} s, plain {usual:.2f} s)", flush=True)


if __name__ == "__main__":
    main()
