"""How long the broker may hold a worker's fetch that finds nothing.

A record ends the wait at once, so a long one costs no latency, and spares an idle worker and its broker most requests.
But a seek or a resumed partition is noticed only when the fetch under way returns.
"""

import time

from aiokafka import AIOKafkaConsumer

from deadreckon.streams.aiokafka_private import set_fetch_wait

# Faust seeks and resumes several times in a recovery.
REBALANCING_WAIT_SECONDS = 0.1
# While a shortcut has paused a partition.
PAUSED_WAIT_SECONDS = 0.5
SETTLED_WAIT_SECONDS = 1.0
# One rebalance is often followed by another.
SETTLED_AFTER_SECONDS = 5


class FetchPace:
    def __init__(self) -> None:
        self.wait_seconds = REBALANCING_WAIT_SECONDS
        self._rebalanced_at = time.monotonic()

    def note(self, *, is_rebalancing: bool) -> bool:
        """Whether that has changed the wait."""
        now, before = time.monotonic(), self.wait_seconds
        if is_rebalancing:
            self._rebalanced_at = now
        is_settled = now - self._rebalanced_at >= SETTLED_AFTER_SECONDS
        self.wait_seconds = SETTLED_WAIT_SECONDS if is_settled else REBALANCING_WAIT_SECONDS
        return self.wait_seconds != before

    def apply(self, consumer: AIOKafkaConsumer) -> None:
        """On the consumer's thread."""
        has_paused = consumer.assignment() and consumer.paused()
        set_fetch_wait(consumer, min(self.wait_seconds, PAUSED_WAIT_SECONDS) if has_paused else self.wait_seconds)
