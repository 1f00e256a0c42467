"""Three real Kafka nodes on loopback, each a broker and a controller, and each also behind a proxy of its own."""

import contextlib
import os
import signal
import uuid
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor

from deadreckon.streams.local_broker import HOST, LocalBroker
from tests.support.kafka import Kafka, require_java
from tests.support.programs import free_port
from tests.support.silent_proxy import SilentProxy

REPLICATED = {
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "min.insync.replicas": "2",
}
# The local broker shortens these.
KAFKAS_OWN_TIMEOUTS = {"broker.heartbeat.interval.ms": "2000", "broker.session.timeout.ms": "9000"}


class KafkaCluster:
    """`brokers` is by node id. `direct` and `proxied` reach the same nodes."""

    def __init__(self, folder, settings=None):
        ports = {node: (free_port(), free_port(), free_port()) for node in (1, 2, 3)}
        voters = ",".join(f"{node}@{HOST}:{controller}" for node, (_, _, controller) in ports.items())
        cluster_id = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.brokers, self.proxies = {}, {}
        for node, (plain, behind, controller) in ports.items():
            proxy = self.proxies[node] = SilentProxy(behind)
            own = {
                "node.id": str(node),
                "controller.quorum.voters": voters,
                "listeners": f"PLAINTEXT://{HOST}:{plain},PROXIED://{HOST}:{behind},CONTROLLER://{HOST}:{controller}",
                "advertised.listeners": f"PLAINTEXT://{HOST}:{plain},PROXIED://{proxy.address}",
            }
            self.brokers[node] = LocalBroker(
                folder / f"node-{node}",
                plain,
                settings={**REPLICATED, **own, **(settings or {})},
                listeners={"PROXIED": (behind, "PLAINTEXT")},
                format_options=[f"--cluster-id={cluster_id}"],
            )
        self.direct = Kafka(",".join(broker.address for broker in self.brokers.values()))
        self.proxied = Kafka(",".join(proxy.address for proxy in self.proxies.values()))

    def start(self):
        """Every node that is down, and at once, since none gets up without a quorum. Frozen ones are thawed."""
        for node, broker in self.brokers.items():
            if broker.running:
                self.thaw(node)
        with ThreadPoolExecutor() as threads:
            list(threads.map(LocalBroker.start, [each for each in self.brokers.values() if not each.running]))

    def freeze(self, node):
        os.kill(self.brokers[node].pid, signal.SIGSTOP)

    def thaw(self, node):
        os.kill(self.brokers[node].pid, signal.SIGCONT)

    def go_silent(self):
        for proxy in self.proxies.values():
            proxy.go_silent()

    async def partitions(self):
        """Kafka's own description of each, by topic and number."""
        async with self.direct.connection().admin() as admin:
            topics = await admin.describe_topics()
        return {(topic["topic"], each["partition"]): each for topic in topics for each in topic["partitions"]}

    async def in_sync(self):
        return all(len(each["isr"]) == len(each["replicas"]) for each in (await self.partitions()).values())


@contextlib.contextmanager
def three_brokers(folder, settings=None):
    require_java()
    cluster = KafkaCluster(folder, settings)
    try:
        cluster.start()
        yield cluster
    finally:
        for node, broker in cluster.brokers.items():
            broker.kill()
            cluster.proxies[node].close()
