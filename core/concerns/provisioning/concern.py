"""How provisioning takes part in the model."""

from collections.abc import Callable, Mapping

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.provisioning import PROVISIONING


class Provisioning(Concern):
    schemas = PROVISIONING

    def __init__(self, context: Context) -> None:
        self._context = context
        self.market = context.concerns.get(Market)

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        pools = self.market.pools
        return {
            "pool.declared": pools.declared,
            "pool.refused": pools.refused,
            "pool.deleted": pools.deleted,
            "node.created": lambda _: None,
            "node.failed": lambda _: None,
            "machines.listed": lambda _: None,
            "node.interrupted": lambda _: None,
        }
