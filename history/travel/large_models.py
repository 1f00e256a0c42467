"""Building and freeing a model without the cycle collector, which takes seconds to walk a large one."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from deadreckon.core.model import Model

_MANY_OBJECTS = 200_000


@contextmanager
def uncollected() -> Iterator[None]:
    """For a restore, which makes millions of objects and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_OBJECTS:
            # They join the oldest generation unexamined. Otherwise the next two collections would walk them all.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def dismantle(model: Model) -> None:
    """Its parts refer to each other. With those emptied, its pods and nodes are freed at once. It is useless then."""
    state, parts = model.state, model.parts
    concerns = [each for concern in parts.concerns.all for each in (concern, *concern.listeners)]
    inventory = state.store, state.ledger.census, state.ledger.grid, state.ledger, state.queue, state.pods
    for part in (*concerns, *inventory, state, parts):
        if isinstance(part, dict):
            part.clear()
        getattr(part, "__dict__", {}).clear()
