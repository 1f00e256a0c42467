"""The policy of provisioning, and the list of its events, commands and rows."""

from pydantic import Field

from deadreckon.schemas.concerns.preparation import HoldsRow
from deadreckon.schemas.declarations import ConcernSchemas, EventType, Period, PolicySection, RowSection, Seconds
from deadreckon.schemas.pools.commands import MachinesList, NodeAbandon, NodeCreate, NodePropose
from deadreckon.schemas.pools.declaration import PoolDeclared, PoolName
from deadreckon.schemas.pools.events import MachinesListed, NodeCreated, NodeDelayed, NodeFailed, PoolRefused
from deadreckon.schemas.pools.plans import BATCH, HEADROOM, ROUND, ROUND_PODS, ROUND_PROBLEM
from deadreckon.schemas.pools.rows import POOL_STATUSES, POOLS, PURCHASES
from deadreckon.schemas.pools.status import PoolStatus
from deadreckon.schemas.pools.supply_rows import PAST_LAUNCHES, SUPPLY_ROWS


class ProvisioningPolicy(PolicySection):
    dry_run: bool = Field(False, description="For every pool: say what would be bought, and buy nothing.")
    quiet_seconds: Seconds = Field(1, description="Plan once no pod has joined the batch for this long.")
    max_batch_seconds: Seconds = Field(10, description="Plan after this long, whether it is quiet or not.")
    keep_preferences: bool = Field(
        True,
        description="Meet preferred node affinity and soft spread over zones, even at a higher price.",
    )
    join_seconds: Period = Field(900, description="Abandon a launch whose node is not ready after this long.")
    sold_out_seconds: Period = Field(180, description="Leave a type alone in a zone where it is sold out.")
    unneeded_seconds: Period = Field(30, description="Abandon a launch that nothing has needed for this long.")
    max_launches: int = Field(1000, ge=1, le=10_000, description="The most that one pool may have in flight.")
    failure_pause_seconds: Period = Field(30, description="A pool's pause after its second failure. It doubles.")
    max_failure_pause_seconds: Period = Field(600, description="The longest such pause.")
    back_off_seconds: Period = Field(
        60, description="Buy nothing for this long for pods that did not land on their node. It doubles."
    )
    max_back_off_seconds: Period = Field(3600, description="The longest such back-off.")
    audit_seconds: Period = Field(300, description="List each pool's machines this often.")
    max_audit_removals: int = Field(
        10, ge=0, description="An audit that would remove more machines or Nodes than this removes none, and warns."
    )


PLANNED_HOLDS = RowSection("planned_holds", "nodes", HoldsRow)

MARKET = ConcernSchemas(rows=(POOLS, PURCHASES, PLANNED_HOLDS, *SUPPLY_ROWS))

PROVISIONING = ConcernSchemas(
    events={
        "pool.declared": EventType(PoolDeclared, "nodes", "What a pool may buy.", since_logic=6),
        "pool.refused": EventType(
            PoolRefused, "nodes", "A NodePool object is invalid; the pool stays as it was.", since_logic=6
        ),
        "pool.deleted": EventType(PoolName, "nodes", "Buy no more for this pool.", since_logic=6),
        # On the actuator's topic.
        "node.created": EventType(NodeCreated, "bindings", "This launch has a machine.", since_logic=6),
        "node.delayed": EventType(
            NodeDelayed, "bindings", "Its provider failed, and this launch may have a machine.", since_logic=6
        ),
        "node.failed": EventType(NodeFailed, "bindings", "No machine exists for this launch, or will.", since_logic=6),
        "machines.listed": EventType(MachinesListed, "bindings", "All machines that a pool has.", since_logic=6),
    },
    commands=(NodeCreate, NodeAbandon, NodePropose, MachinesList, PoolStatus),
    rows=(PAST_LAUNCHES, POOL_STATUSES, BATCH, ROUND, ROUND_PODS, ROUND_PROBLEM, HEADROOM),
    policy=ProvisioningPolicy,
    subjects=("pool", "launch"),
)
