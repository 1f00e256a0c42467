"""Runs in a new process, and plants a bug as its module is imported. No file changes."""

import faulthandler
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType
from typing import NamedTuple

from benchmarks.planted_bugs.bug import ROOT, Bug

# A bug may make one step loop for ever, which virtual time cannot see.
_LONGEST_SEED_SECONDS = 300


class Catch(NamedTuple):
    seed: int
    invariant: str
    detail: str


class _Planter(SourceFileLoader):
    def __init__(self, bug: Bug) -> None:
        super().__init__(bug.module, str(ROOT / bug.file))
        self._bug = bug
        self.has_planted = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def get_code(self, _: str) -> CodeType:
        self.has_planted = True
        return compile(self._bug.source(), self.path, "exec")


def first_failure(bug: Bug, seeds: Sequence[int]) -> Catch | None:
    sys.meta_path.insert(0, planter := _Planter(bug))
    gc.disable()
    from deadreckon.simulation.faults.run import run_seed

    gc.freeze()
    for seed in seeds:
        faulthandler.dump_traceback_later(_LONGEST_SEED_SECONDS, exit=True)
        violation = run_seed(seed).violation
        if not planter.has_planted:
            raise RuntimeError(f"{bug.name} was not planted: {bug.module} was imported before, or never")
        if violation:
            return Catch(seed, violation.invariant, violation.detail)
    return None
