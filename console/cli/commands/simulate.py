"""`deadreckon simulate`."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.exporting import save_export
from deadreckon.schemas.base import BadInput, Json
from deadreckon.simulation.faults.campaign import parse_seeds, run_seeds
from deadreckon.simulation.faults.run import Run, RunResult
from deadreckon.simulation.faults.scenario import Scenario

Seeds = Annotated[str, typer.Option("--seed", metavar="N|FIRST-LAST", help="One seed, or a range such as 1-100.")]
Jobs = Annotated[int, typer.Option("--jobs", min=1, max=256, metavar="N", help="Processes to share a range between.")]
Trace = Annotated[bool, typer.Option("--trace", help="Print every fault, change, entry and command of one seed.")]
Save = Annotated[
    str | None, typer.Option("--save", metavar="FILE", help="Export one seed's history, for `why` and `view`.")
]

_PROGRESS_SECONDS = 5
_TOLD = (
    ("Journaled", ("events", "entries", "checkpoints", "rebuilds", "repairs")),
    ("Decided", ("commands", "pod.bind", "pod.evict", "vm.launch", "pod.reject", "room.allocate", "node.remove")),
    ("Bought", ("machines", "sold out", "machines that never join", "lost provider replies", "interruptions")),
    ("Nodes", ("replaced by price", "replaced on drift", "replaced on expiry")),
    (
        "Survived",
        (
            "crashes",
            "zombies",
            "upgrades",
            "outages",
            "clock jumps",
            "lost replies",
            "expired watches",
            "repeated writes",
        ),
    ),
)


def command(
    seed: Seeds = "1", jobs: Jobs = 1, trace: Trace = False, save: Save = None, as_json: options.JsonOutput = False
) -> None:
    """Run the control plane in virtual time under seeded faults. Exits 1 if an invariant is broken."""
    seeds = parse_seeds(seed)
    if len(seeds) > 1 and (trace or save):
        raise BadInput("--trace" if trace else "--save", "needs one seed, not a range")
    if len(seeds) == 1:
        run = Run(
            Scenario.of(seeds[0]),
            (lambda line: print(line, file=sys.stderr if as_json else sys.stdout)) if trace else None,
        )
        outcome = run.execute()
        if save:
            save_export(run.history(), save, "--save")
        failures = _report([outcome], as_json, alone=True)
    else:
        with closing(run_seeds(seeds, min(jobs, len(seeds)))) as outcomes:
            failures = _report(_with_progress(outcomes, len(seeds)), as_json, alone=False)
    raise typer.Exit(1 if failures else 0)


def _with_progress(outcomes: Iterable[RunResult], total: int) -> Iterator[RunResult]:
    began = shown = time.monotonic()
    for done, outcome in enumerate(outcomes, start=1):
        yield outcome
        if (now := time.monotonic()) - shown >= _PROGRESS_SECONDS:
            shown, left = now, (now - began) / done * (total - done)
            print(f"{done:,} of {total:,} seeds, about {left:,.0f} s left", file=sys.stderr, flush=True)


def _report(outcomes: Iterable[RunResult], as_json: bool, alone: bool) -> int:
    tally: Counter[str] = Counter()
    runs = failures = 0
    seconds = 0.0
    for outcome in outcomes:
        runs, failures, seconds = runs + 1, failures + bool(outcome.violation), seconds + outcome.seconds
        tally.update(outcome.tally)
        scenario = outcome.scenario
        if as_json:
            print(orjson.dumps(_to_json(outcome), option=orjson.OPT_SORT_KEYS).decode(), flush=True)
            continue
        if alone:
            print(f"Seed {scenario.seed}, digest {outcome.digest}")
            print(f"Concerns: {', '.join(scenario.concerns)}\nFaults: {', '.join(scenario.faults)}")
            print(f"Surroundings: {', '.join(scenario.surroundings) or 'none'}")
            print(f"Needs: {', '.join(scenario.needs) or 'none'}")
        if outcome.violation:
            print(f"Seed {scenario.seed} FAILED at {outcome.seconds:.1f} s: {outcome.violation}", flush=True)
    if not as_json:
        for title, counted in _TOLD:
            print(f"{title}: {', '.join(f'{tally[name]:,} {name}' for name in counted if tally[name]) or 'nothing'}")
        span = f"{runs:,} seed{'s' * (runs != 1)} and {seconds:,.0f} simulated seconds"
        print(
            f"{failures:,} failed in {span}; see one with --seed N --trace."
            if failures
            else f"Every invariant held in {span}."
        )
    return failures


def _to_json(outcome: RunResult) -> Json:
    scenario, violation = outcome.scenario, outcome.violation
    return {
        "seed": scenario.seed,
        "concerns": scenario.concerns,
        "surroundings": scenario.surroundings,
        "needs": scenario.needs,
        "faults": scenario.faults,
        "seconds": round(outcome.seconds, 3),
        "digest": outcome.digest,
        "counts": outcome.tally,
        "violation": violation and {"invariant": violation.invariant, "detail": violation.detail},
    }
