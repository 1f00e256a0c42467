"""What consolidation would save, worked out on a copy of a model."""

from collections.abc import Callable, Iterable

from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.savings import run_to_the_end
from deadreckon.core.explain.answer import Answer
from deadreckon.core.model import Model
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.streams.plugins import installed_plugin


def savings(
    cluster: str,
    rows: Iterable[tuple[RowKey, bytes]],
    progress: Callable[[int], None] = lambda _: None,
    policy: Policy | None = None,
) -> Answer:
    """`rows` are a model's. `progress` is told of each node tried. `policy` takes the place of the model's own."""
    model = Model.restore(cluster, rows, installed_plugin)
    if policy is not None:
        model.parts.control.policy_changed(policy.stated())
    return run_to_the_end(model.parts.context, model.concern(Consolidation), progress)
