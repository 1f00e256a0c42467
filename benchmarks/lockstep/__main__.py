"""CPU time of this tree against a commit's. Two processes take the same rounds in turns, so drift slows both alike.

python -m benchmarks.lockstep COMMIT [--nodes 5000] [LOAD ...]
"""

import argparse
import contextlib
import multiprocessing
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.lockstep.loads import LOADS, Call
from benchmarks.lockstep.side import serve

_HERE = Path(__file__).parents[2]


@contextlib.contextmanager
def _side(tree: str) -> Iterator[Call]:
    # A spawned process does not import a package's `__main__`, so it has none of this tree's code loaded.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(tree, theirs), daemon=True)
    process.start()
    theirs.close()

    def call(*request: object) -> Any:
        ours.send(request)
        return ours.recv()

    try:
        yield call
    finally:
        process.kill()
        process.join()


def compare(name: str, tree: str, size: int) -> str:
    load, unit, stages = LOADS[name]
    before: Any = Counter()
    after: Any = Counter()
    with _side(tree) as old, _side(str(_HERE)) as new:
        count = sum(each for each, _ in zip(load(old, size), load(new, size), strict=True))
        before.update(old("spent"))
        after.update(new("spent"))
    was, now = (sum(seconds[stage] for stage in stages) / count * 1e6 for seconds in (before, after))
    parts = ", ".join(f"{s} {before[s] / count * 1e6:.1f} > {after[s] / count * 1e6:.1f}" for s in stages if after[s])
    return f"{was / now:.2f} times as fast: {was:.1f} > {now:.1f} µs for each {unit} ({parts})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=", ".join(LOADS))
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.loads) - set(LOADS):
        parser.error(f"no such load: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as tree:
        archive = subprocess.run(["git", "archive", arguments.commit], cwd=_HERE, stdout=subprocess.PIPE, check=False)
        if archive.returncode:
            parser.error(f"git cannot read the commit {arguments.commit}")
        subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
        for name in arguments.loads or LOADS:
            print(f"{name:20} {compare(name, tree, arguments.nodes)}", flush=True)


if __name__ == "__main__":
    main()
