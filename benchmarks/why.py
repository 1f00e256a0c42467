"""The CPU time of `deadreckon why`, start-up included, on exports of a large cluster.

python -m benchmarks.why [--nodes 5000] [--folder DIR] [SUBJECT ...]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.core import BATCH, PODS_PER_NODE
from benchmarks.synthetic import Driver, nodes, pod, shape
from deadreckon.history.exports import write_export
from deadreckon.history.history import History, Start
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

REPLICAS = 50
RECENT_PODS = 1000
SUBJECTS = ("pod/recent-7", "pod/huge", "node/node-00007", "replicaset/recent")
SOURCES = ("snapshot", "journal")
_ONLY_PARSING = "import sys, orjson\nfor line in open(sys.argv[1], 'rb'): orjson.loads(line)"


def write_exports(folder: Path, size: int) -> None:
    """The same cluster from its first list on, and from a snapshot before its last placements."""
    driver, entries, commands = Driver(), list[Entry](), list[Command]()

    def step(events: list[Json]) -> list[Command]:
        entries.append(Entry.decode((entry := driver.entry(events, 0.01)).encode(), entry.offset))
        commands.extend(decided := driver.model.step(entry))
        return decided

    step(nodes(size))
    for start in range(0, size * PODS_PER_NODE, BATCH):
        apps = {number: number // REPLICAS for number in range(start, min(start + BATCH, size * PODS_PER_NODE))}
        step([pod(f"pod-{i}", shape(app), f"app-{app}", f"node-{i % size:05}") for i, app in apps.items()])
    rows, listed = list(driver.model.rows()), len(entries)
    snapshot = Start(driver.model.offset, driver.model.time, lambda: rows)
    for number in range(RECENT_PODS):
        [bind] = step([pod(f"recent-{number}", shape(0), "recent")])
        step([pod(f"recent-{number}", shape(0), "recent", bind.data["node"])])
    step([pod("huge", {"cpu": "63"}, "recent")])
    histories = {
        "journal": History("bench", lambda: iter(entries), lambda: iter(commands)),
        "snapshot": History("bench", lambda: iter(entries[listed:]), lambda: iter(commands), snapshot),
    }
    for name, history in histories.items():
        with (folder / f"{name}.jsonl").open("wb") as out:
            write_export(history, out)


def cpu_seconds(*arguments: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--folder", type=Path, help="keep the exports here, and use those that are there")
    parser.add_argument("subjects", nargs="*", default=SUBJECTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "snapshot.jsonl").exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_exports(folder, options.nodes)
        for source in SOURCES:
            export = folder / f"{source}.jsonl"
            parsing = cpu_seconds("-c", _ONLY_PARSING, export)
            print(f"{source}: {export.stat().st_size / 2**20:.0f} MiB, whose lines take {parsing:.2f} s to parse")
            for subject in options.subjects:
                print(f"  {subject:<20} {cpu_seconds('-m', 'deadreckon.console', 'why', subject, export):.2f} s")


if __name__ == "__main__":
    main()
