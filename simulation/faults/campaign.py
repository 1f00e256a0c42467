"""Many seeds, in order, on one process or several."""

import gc
import multiprocessing
import re
import signal
from collections.abc import Generator, Sequence

from deadreckon.schemas.base import BadInput, quoted
from deadreckon.simulation.faults.run import RunResult, run_seed

_SEEDS_PER_TASK = 4


def parse_seeds(text: str) -> range:
    """`7`, or `1-100` with both ends included."""
    found = re.fullmatch(r"([0-9]{1,18})(?:(?:-|\.\.)([0-9]{1,18}))?", text.strip())
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise BadInput("--seed", f"{quoted(text)} is neither a number such as 7 nor a range such as 1-100")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _prepare_process() -> None:
    # Ctrl-C reaches the whole process group, and is for the parent alone to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Or each full collection would go through all that the imports made.
    gc.freeze()


def run_seeds(seeds: Sequence[int], jobs: int = 1) -> Generator[RunResult, None, None]:
    """Closing the iterator ends the processes."""
    if jobs == 1:
        yield from map(run_seed, seeds)
        return
    context = multiprocessing.get_context("spawn")
    with context.Pool(jobs, _prepare_process) as pool:
        yield from pool.imap(run_seed, seeds, _SEEDS_PER_TASK)
