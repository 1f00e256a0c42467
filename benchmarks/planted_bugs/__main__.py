"""python -m benchmarks.planted_bugs [--seeds 60] [--only NAME]..."""

import argparse
import os
import sys

from benchmarks.planted_bugs import BUGS
from benchmarks.planted_bugs.search import first_catch, seeds_for


def main() -> None:
    parser = argparse.ArgumentParser(description="Plant bugs one at a time, and see which the simulation catches.")
    parser.add_argument("--seeds", type=int, default=60, help="give up on a bug after this many seeds")
    parser.add_argument("--only", action="append", choices=[bug.name for bug in BUGS], metavar="NAME")
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    bugs = [bug for bug in BUGS if not arguments.only or bug.name in arguments.only]
    for bug in bugs:
        bug.source()
    print("| planted bug | in | seed | seeds tried | invariant |\n| --- | --- | --- | --- | --- |", flush=True)
    missed = []
    for number, bug in enumerate(bugs, start=1):
        seeds = seeds_for(bug, arguments.seeds)
        if catch := first_catch(bug, seeds):
            verdict = f"{catch.seed} | {seeds.index(catch.seed) + 1} | {catch.invariant}"
        else:
            verdict = f"not caught | {len(seeds)} |"
            missed.append(bug.name)
        print(f"{number} of {len(bugs)}, {bug.name}: {catch.detail if catch else 'not caught'}", file=sys.stderr)
        print(f"| {bug.story} | `{bug.file}` | {verdict} |", flush=True)
    print(f"\nCaught {len(bugs) - len(missed)} of {len(bugs)} within {arguments.seeds} seeds each.")
    sys.exit(f"Not caught: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
