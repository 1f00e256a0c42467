"""What a pool says about the disruption of its nodes."""

from typing import Literal, get_args

from pydantic import Field

from deadreckon.schemas.declarations import PolicySection, Seconds
from deadreckon.schemas.disruption import NodeLimit, WeeklyWindow

BudgetReason = Literal["empty", "underused", "drifted", "expired"]
BUDGET_REASONS: tuple[BudgetReason, ...] = get_args(BudgetReason)


class PoolBudget(PolicySection):
    nodes: NodeLimit = Field(description="A count, or a percentage of the pool's nodes, rounded up.")
    reasons: tuple[BudgetReason, ...] = Field(BUDGET_REASONS, min_length=1, description="The nodes that it counts.")
    windows: tuple[WeeklyWindow, ...] = Field((), max_length=20, description="If there are any, it applies only then.")


class PoolDisruption(PolicySection):
    consolidate: Literal["underused", "empty", "never"] = Field(
        "underused", description="Which nodes may go to save money. `underused` includes the empty ones."
    )
    quiet_seconds: Seconds | None = Field(
        None, description="A node may go once its pods are unchanged for this long. By default, as in the policy."
    )
    min_saving_percent: int = Field(
        5, ge=0, le=100, description="Replace nodes only to save at least this share of their price."
    )
