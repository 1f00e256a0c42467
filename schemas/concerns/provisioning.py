"""The policy of provisioning, and the list of its events, commands and rows."""

from pydantic import Field

from deadreckon.schemas.declarations import ConcernSchemas, EventType, Period, PolicySection, Seconds
from deadreckon.schemas.pools.commands import MachinesList, NodeAbandon, NodeCreate, NodePropose
from deadreckon.schemas.pools.declaration import PoolDeclared, PoolName
from deadreckon.schemas.pools.events import MachinesListed, NodeCreated, NodeFailed, NodeInterrupted, PoolRefused
from deadreckon.schemas.pools.rows import POOLS, PURCHASES


class ProvisioningPolicy(PolicySection):
    dry_run: bool = Field(False, description="For every pool: say what would be bought, and buy nothing.")
    quiet_seconds: Seconds = Field(1, description="Plan once no pod has joined the batch for this long.")
    max_batch_seconds: Seconds = Field(10, description="Plan after this long, whether it is quiet or not.")
    join_seconds: Period = Field(900, description="Abandon a launch whose node is not ready after this long.")
    sold_out_seconds: Period = Field(180, description="Leave a type alone in a zone where it is sold out.")


MARKET = ConcernSchemas(rows=(POOLS, PURCHASES))

PROVISIONING = ConcernSchemas(
    events={
        "pool.declared": EventType(PoolDeclared, "nodes", "What a pool may buy.", since_logic=6),
        "pool.refused": EventType(
            PoolRefused, "nodes", "A NodePool object is invalid; the pool stays as it was.", since_logic=6
        ),
        "pool.deleted": EventType(PoolName, "nodes", "Buy no more for this pool.", since_logic=6),
        # On the actuator's topic.
        "node.created": EventType(NodeCreated, "bindings", "This launch has a machine.", since_logic=6),
        "node.failed": EventType(NodeFailed, "bindings", "No machine exists for this launch, or will.", since_logic=6),
        "machines.listed": EventType(MachinesListed, "bindings", "All machines that a pool has.", since_logic=6),
        "node.interrupted": EventType(
            NodeInterrupted, "nodes", "Its machine is about to be taken away.", since_logic=6
        ),
    },
    commands=(NodeCreate, NodeAbandon, NodePropose, MachinesList),
    policy=ProvisioningPolicy,
)
