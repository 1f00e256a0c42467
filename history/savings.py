"""What consolidation would save, worked out on a copy of a model."""

from collections.abc import Callable, Iterable

from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.savings import run_to_the_end
from deadreckon.core.explain.answer import Answer
from deadreckon.core.model import Model
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.streams.plugins import installed_plugin


def savings(
    cluster: str, rows: Iterable[tuple[RowKey, bytes]], progress: Callable[[int], None] = lambda _: None
) -> Answer:
    """`rows` are a model's. `progress` is told of each node tried."""
    model = Model.restore(cluster, rows, installed_plugin)
    return run_to_the_end(model.parts.context, model.concern(Consolidation), progress)
