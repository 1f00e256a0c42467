"""The heartbeats of a role that applies commands: an actuator or a launcher."""

from collections.abc import Callable

from deadreckon.cluster import metrics
from deadreckon.cluster.heartbeat import keep_beating
from deadreckon.cluster.metered_feed import MeteredFeed
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.schemas.heartbeats import RoleName
from deadreckon.streams import watchdog
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.ports import EventSink

_NO_RIGHT = "it lacks a right that it needs; its log says which"


class Duty:
    """The role must read its commands from `feed`."""

    def __init__(self, role: RoleName, feed: KafkaFeed, sink: EventSink, node: str = "") -> None:
        self._role, self._kafka_feed, self._sink, self._node = role, feed, sink, node
        self.feed = MeteredFeed(feed, role)

    async def keep_beating(self, api_problem: Callable[[], str], rights: RightsCheck | None = None) -> None:
        def problem() -> str:
            lacks_rights = rights and not rights.granted.is_set()
            # A feed that Kafka has stopped serving shows as a stall.
            return api_problem() or (_NO_RIGHT if lacks_rights else self.feed.problem() or watchdog.report())

        def is_leading() -> bool:
            return self._kafka_feed.leading

        metrics.LEADING.labels(self._role).set_function(is_leading)
        await keep_beating(self._role, self._sink.send, problem, is_on_duty=is_leading, node=self._node)
