"""Real Apache Kafka in KRaft mode on loopback: one broker, not replicated.

The JVM runs under a guardian process in a session of its own. So Ctrl-C reaches our roles first, and they can finish
their writes; and when we die in any way, the guardian stops the JVM. The guardian also holds the data folder's lock
until the JVM is gone, so a start right after a kill waits for it. Every method blocks.
"""

import base64
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

import psutil
from filelock import lock_descriptor

from deadreckon.schemas.base import BadInput
from deadreckon.streams import guardian
from deadreckon.streams.kafka_jars import find_java, kafka_jars

HOST = "127.0.0.1"

_START_SECONDS = 180
STARTED = "Kafka Server started"
_JVM_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    # The quick compiler and the simple collector start sooner, and leave the cores to the scheduler.
    "-XX:TieredStopAtLevel=1",
    # At everyday load a request's code would stay interpreted for minutes.
    "-XX:CompileThresholdScaling=0.1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
SINGLE_BROKER_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    # A killed broker is let back in only after its session has run out.
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "4000",
    # The controller would write an empty record twice a second, to show other brokers that it is alive.
    "metadata.max.idle.interval.ms": "0",
    "group.coordinator.threads": "1",
    "group.coordinator.append.linger.ms": "0",
    "num.network.threads": "2",
    "num.io.threads": "2",
    "background.threads": "2",
    "log.cleaner.dedupe.buffer.size": str(16 * 2**20),
    "log.index.size.max.bytes": str(2**20),
    "log.segment.bytes": str(128 * 2**20),
}


class LocalBroker:
    """Port 0 picks a free port, which then stays the same through restarts.

    `settings` are added to server.properties. `listeners` are further ones, by name, each with its port and protocol.
    `format_options` go to Kafka's storage tool on the first start.
    """

    def __init__(
        self,
        data_dir: Path,
        port: int = 0,
        *,
        settings: Mapping[str, str] | None = None,
        listeners: Mapping[str, tuple[int, str]] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        self.data_dir = Path(data_dir).absolute()
        self.port = port
        self.log_file = self.data_dir / "kafka.log"
        self._settings = settings or {}
        self._listeners = listeners or {}
        self._format_options = format_options
        self._guardian: subprocess.Popen[bytes] | None = None
        self._jvm: psutil.Process | None = None

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def pid(self) -> int | None:
        """The JVM's."""
        return self._jvm.pid if self._jvm and self.running else None

    @property
    def running(self) -> bool:
        return self._guardian is not None and self._guardian.poll() is None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the broker serves requests."""
        java = [find_java(), *_JVM_OPTIONS, "-cp", f"{kafka_jars()}/*"]
        try:
            with self._lock() as lock:
                self.port = _claim_port(self.port)
                properties = self._write_properties()
                self._format(java, properties)
                self._spawn([*java, "kafka.Kafka", str(properties)], lock)
            self._wait_until_started()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._guardian and self._guardian.stdin:
            self._guardian.stdin.close()
            self._guardian.wait()
        self._guardian = self._jvm = None

    def kill(self) -> None:
        """Stop it as a crash would."""
        if self._jvm and self.running:
            self._jvm.kill()
        self.stop()

    def _lock(self) -> IO[str]:
        try:
            self.data_dir.mkdir(parents=True, exist_ok=True)
            lock = (self.data_dir / "lock").open("w")
        except OSError as error:
            raise BadInput("", f"cannot keep Kafka's data in {self.data_dir}: {error.strerror}") from None
        deadline = time.monotonic() + guardian.GRACE_SECONDS + 2
        while time.monotonic() < deadline:
            # Not a FileLock, whose release would also take the lock from the guardian that inherits the descriptor.
            if lock_descriptor(lock.fileno(), blocking=False):
                return lock
            time.sleep(0.1)
        lock.close()
        raise BadInput("", f"another local Kafka uses {self.data_dir}: stop it, or choose another --data-dir")

    def _write_properties(self) -> Path:
        controller = f"{HOST}:{_claim_port(0)}"
        clients = {"PLAINTEXT": (self.port, "PLAINTEXT"), **self._listeners}
        addresses = ",".join(f"{name}://{HOST}:{port}" for name, (port, _) in clients.items())
        protocols = ",".join(f"{name}:{protocol}" for name, (_, protocol) in clients.items())
        settings = {
            **SINGLE_BROKER_SETTINGS,
            "listeners": f"{addresses},CONTROLLER://{controller}",
            "advertised.listeners": addresses,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            # Relative to the JVM's working folder: Kafka would split a path that has a comma.
            "log.dirs": "logs",
            **self._settings,
        }
        properties = self.data_dir / "server.properties"
        properties.touch(0o600)
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        return properties

    def _format(self, java: list[str], properties: Path) -> None:
        if (self.data_dir / "logs" / "meta.properties").exists():
            return
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config", str(properties)]
        tool += self._format_options
        with self.log_file.open("wb") as log:
            if subprocess.run(tool, cwd=self.data_dir, stdout=log, stderr=log, check=False).returncode:
                raise self._failure("could not format its storage")

    def _spawn(self, command: list[str], lock: IO[str]) -> None:
        if self.log_file.exists():
            os.replace(self.log_file, self.log_file.with_suffix(".previous.log"))
        with self.log_file.open("wb") as log:
            self._guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, *command],
                cwd=self.data_dir,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        assert self._guardian.stdout
        with self._guardian.stdout as announcement:
            try:
                self._jvm = psutil.Process(int(announcement.readline()))
            except (ValueError, psutil.NoSuchProcess):
                raise self._failure("did not start") from None

    def _wait_until_started(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while STARTED not in self.log_file.read_text(errors="replace"):
            if not self.running:
                raise self._failure("stopped while starting")
            if time.monotonic() > deadline:
                raise self._failure(f"did not start within {_START_SECONDS} s")
            time.sleep(0.05)

    def _failure(self, what: str) -> BadInput:
        lines = self.log_file.read_text(errors="replace").splitlines()
        causes = [line for line in lines if "Exception" in line or "Error" in line] or lines or ["no output"]
        return BadInput("", f"the local Kafka {what}: {causes[-1].strip()[:200]} (see {self.log_file})")


def _claim_port(port: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise BadInput("", f"the local Kafka cannot listen on {HOST}:{port}: {error.strerror}") from None
        return int(probe.getsockname()[1])
