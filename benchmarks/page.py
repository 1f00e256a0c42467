"""The page's answers and jumps in time on a full cluster, in CPU seconds and as a share of one whole replay.

python -m benchmarks.page [--nodes 5000]
"""

import argparse
import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import closing

import orjson
import psutil

from benchmarks.core import PODS_PER_NODE, _batches, _life_cycles
from benchmarks.synthetic import Driver, nodes, pod, shape
from deadreckon.console.page.queries import PageQueries
from deadreckon.core.model import GC_THRESHOLDS
from deadreckon.history.history import History
from deadreckon.history.travel.sources import HistoryCopy
from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.entry import Entry


def _events(driver: Driver, size: int) -> Iterator[list[Json]]:
    """The cluster is listed, and then six pods for each node come, are placed, run and go."""
    yield from _batches(nodes(size))
    for number in range(0, size, 10):
        numbers = range(number * PODS_PER_NODE, min(number + 10, size) * PODS_PER_NODE)
        yield [pod(f"old-{i}", shape(i), f"app-{i % 600}", f"node-{i // PODS_PER_NODE:05}") for i in numbers]
    yield from _life_cycles(driver, 0, 6 * size)


def recording(size: int) -> HistoryCopy:
    def entries() -> Iterator[Entry]:
        driver = Driver()
        for events in _events(driver, size):
            yield (entry := driver.entry(events, after=1))
            driver.model.step(entry)

    return HistoryCopy(History("bench", entries))


async def measure(source: HistoryCopy, size: int) -> None:
    queries = PageQueries(source, "bench")

    async def ask(question: str, **query: object) -> Json:
        while True:
            status, body = await queries.ask(question, {"resource": "cpu", **query})
            assert status == 200, body
            answer: Json = orjson.loads(body)
            if answer.get("caughtUp", True):
                return answer

    began = time.process_time()
    frame = await ask("state")
    whole = time.process_time() - began
    print(f"{'the first replay':36} {whole:6.2f} s")

    def at(share: float) -> int:
        return int(frame["first"]) + round(share * int(frame["last"] - frame["first"]))

    questions: list[tuple[str, str, Json]] = [
        ("why, a node", "why", {"subject": "node/node-00007"}),
        ("why, a pod that was listed", "why", {"subject": "pod/old-77"}),
        *(
            (f"why, a pod placed in fifth {n + 1}", "why", {"subject": f"pod/pod-{size * (6 * n + 3) // 5}"})
            for n in (4, 2, 0)
        ),
        ("the same, without its placement", "why", {"subject": "pod/pod-1", "quick": True}),
        ("a pod that was asked about before", "why", {"subject": f"pod/pod-{size * 3 // 5}"}),
        *((f"a jump to {share:.0%}", "state", {"time": at(share)}) for share in (0.95, 0.8, 0.65)),
        ("a second later", "state", {"time": at(0.65) + 10**6}),
        ("why, a node at that time", "why", {"subject": "node/node-00007", "time": at(0.65) + 10**6}),
        ("search", "search", {"text": "pod-12"}),
        ("decisions of one pod", "decisions", {"subject": "pod/pod-12"}),
    ]
    for title, question, query in questions:
        began = time.process_time()
        await ask(question, **query)
        spent = time.process_time() - began
        print(
            f"{title:36} {spent:6.2f} s {spent / whole:6.1%} {psutil.Process().memory_info().rss / 2**20:6.0f} MiB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    size = parser.parse_args().nodes
    gc.set_threshold(*GC_THRESHOLDS)
    with closing(recording(size)) as source:
        gc.collect()
        asyncio.run(measure(source, size))


if __name__ == "__main__":
    main()
