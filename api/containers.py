"""testcontainers classes for Kafka, and for deadreckon with its Kafka. They need `deadreckon[testcontainers]`."""

import contextlib
import secrets
from importlib.metadata import version
from typing import Any, Self

from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from deadreckon.api.control_plane import ControlPlane
from deadreckon.streams.connection import DEFAULT_PREFIX
from deadreckon.streams.kafka_jars import KAFKA_VERSION
from deadreckon.streams.local_broker import SINGLE_BROKER_SETTINGS, STARTED

__all__ = ["ApacheKafkaContainer", "DeadreckonContainer"]

_START_SECONDS = 120
_HOST_PORT, _NETWORK_PORT, _HTTP_PORT = 9092, 19092, 8080
_ALIAS = "kafka"
_INTER_BROKER = "PLAINTEXT://localhost:9094"
_ADVERTISED = "/tmp/advertised-listeners"
_KAFKA_SETTINGS = {
    **SINGLE_BROKER_SETTINGS,
    # The controller's has a name: Kafka 3.9.0 advertises it, and so refuses 0.0.0.0 (KAFKA-18281).
    "listeners": f"{_INTER_BROKER},HOST://:{_HOST_PORT},NETWORK://:{_NETWORK_PORT},CONTROLLER://localhost:9093",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "controller.quorum.voters": "1@localhost:9093",
    "log.dirs": "/var/lib/kafka/data",
}


class ApacheKafkaContainer(DockerContainer):
    """Apache's image, at the local broker's version and with its settings. On a network it is `kafka:19092`."""

    def __init__(self, image: str = f"apache/kafka:{KAFKA_VERSION}", **options: Any) -> None:
        super().__init__(image, **options)
        for name, value in _KAFKA_SETTINGS.items():
            self.env.setdefault(f"KAFKA_{name.upper().replace('.', '_')}", value)
        self.with_exposed_ports(_HOST_PORT).with_network_aliases(_ALIAS)
        # Kafka must advertise the port on the host, which is known only once the container runs.
        script = (
            f"until [ -s {_ADVERTISED} ]; do sleep 0.1; done; "
            f'exec env KAFKA_ADVERTISED_LISTENERS="$(cat {_ADVERTISED})" /etc/kafka/docker/run'
        )
        self.with_command(["sh", "-c", script])

    @property
    def broker(self) -> str:
        """Its address for the tests."""
        return f"{self.get_container_host_ip()}:{self.get_exposed_port(_HOST_PORT)}"

    def start(self) -> Self:
        super().start()
        listeners = f"{_INTER_BROKER},HOST://{self.broker},NETWORK://{_ALIAS}:{_NETWORK_PORT}"
        self.copy_into_container(listeners.encode(), _ADVERTISED)
        LogMessageWaitStrategy(STARTED).with_startup_timeout(_START_SECONDS).wait_until_ready(self)
        return self


class DeadreckonContainer(DockerContainer):
    """A worker and its Kafka, on a network of their own. No image is published: build `image` from deploy/Dockerfile.

    `token` is the bearer token for writes over HTTP.
    """

    def __init__(self, image: str = f"deadreckon:{version('deadreckon')}", **options: Any) -> None:
        super().__init__(image, **options)
        self.network = Network(options.get("docker_client_kw"))
        self.kafka = ApacheKafkaContainer(docker_client_kw=options.get("docker_client_kw"), network=self.network)
        self.token = self.env.setdefault("DEADRECKON_TOKEN", secrets.token_hex(16))
        self._beside = contextlib.ExitStack()
        self.with_network(self.network).with_exposed_ports(_HTTP_PORT)
        self.with_command(["worker", f"--broker={_ALIAS}:{_NETWORK_PORT}", f"--listen=0.0.0.0:{_HTTP_PORT}"])
        self.waiting_for(LogMessageWaitStrategy("serving HTTP at").with_startup_timeout(_START_SECONDS))

    @property
    def broker(self) -> str:
        return self.kafka.broker

    @property
    def url(self) -> str:
        return f"http://{self.get_container_host_ip()}:{self.get_exposed_port(_HTTP_PORT)}"

    def control_plane(self) -> ControlPlane:
        """`with container.control_plane() as plane` gives what the fixture does."""
        return ControlPlane(self.broker, prefix=self.env.get("DEADRECKON_PREFIX", DEFAULT_PREFIX), url=self.url)

    def start(self) -> Self:
        self._beside.enter_context(self.network)
        self._beside.enter_context(self.kafka)
        return super().start()

    def stop(self, force: bool = True, delete_volume: bool = True) -> None:
        with self._beside:
            super().stop(force, delete_volume)
