"""A broker as a managed service runs it: logins, the StandardAuthorizer, and messages of 1 MB at most.

Its plain listener is the administrator's. Each role logs in with PLAIN as `deadreckon-ROLE`, or with an unsigned JWT.
"""

import shlex
import subprocess
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.kafka import environment, require_java
from tests.support.programs import free_port, output

PASSWORD = "correct-horse-battery"
MAX_MESSAGE_BYTES = 1_000_000


@dataclass(frozen=True)
class GuardedKafka:
    # The administrator's, the roles', and the one for OAUTHBEARER.
    address: str
    sasl_address: str
    oauth_address: str
    tools: subprocess.Popen
    tools_log: Path

    def connection(self, **settings):
        """The administrator's, with a topic prefix that nothing else has."""
        from deadreckon.streams.connection import Connection

        defaults = {"partitions": 1, "session_seconds": 3, "replicas": 1, "max_message_bytes": MAX_MESSAGE_BYTES}
        return Connection(self.address, **{"prefix": f"t{uuid.uuid4().hex[:8]}.", **defaults, **settings})

    def login(self, connection, role):
        login = {"sasl_mechanism": "PLAIN", "username": f"deadreckon-{role}", "password": PASSWORD}
        return replace(connection, broker=self.sasl_address, **login)

    def environment(self, connection, role=None):
        """What makes a `deadreckon` subprocess use this connection's topics, as that role or as the administrator."""
        login = {"BROKER": self.sasl_address, "KAFKA_USERNAME": f"deadreckon-{role}", "KAFKA_PASSWORD": PASSWORD}
        stated = {"REPLICAS": "1", "MAX_MESSAGE_BYTES": str(connection.max_message_bytes), **(login if role else {})}
        return environment(connection) | {f"DEADRECKON_{name}": value for name, value in stated.items()}

    def setup_lines(self, connection, *arguments):
        """The commands that `deadreckon kafka-setup` prints. Leave some out to withhold a right."""
        script = output("kafka-setup", *arguments, env=self.environment(connection))
        return [line for line in script.splitlines() if line.startswith("kafka-")]

    def run(self, *lines):
        """Lines of kafka-topics.sh and kafka-acls.sh, through Kafka's own tools. It blocks."""
        for line in lines:
            print("\t".join(shlex.split(line)), file=self.tools.stdin, flush=True)
            assert self.tools.stdout.readline() == "done\n", f"{line}\n{self.tools_log.read_text()[-3000:]}"


def tools_classpath():
    from jgo.maven import MavenContext
    from jgo.parse import Coordinate

    from deadreckon.streams.kafka_jars import KAFKA_VERSION, kafka_jars

    cache = kafka_jars().parent
    jar = cache / f"kafka-tools-{KAFKA_VERSION}.jar"
    with FileLock(cache / "kafka-tools.lock", timeout=300):
        if not jar.exists():
            maven = MavenContext(repo_cache=cache / f"fetching-{uuid.uuid4().hex}")
            wanted = maven.create_dependency(Coordinate("org.apache.kafka", "kafka-tools", KAFKA_VERSION))
            wanted.artifact.resolve().rename(jar)
    return f"{jar}:{kafka_jars()}/*"


@pytest.fixture(scope="session")
def guarded_kafka(tmp_path_factory):
    from deadreckon.streams.acls import ROLES
    from deadreckon.streams.local_broker import LocalBroker

    java, folder = require_java(), tmp_path_factory.mktemp("guarded-kafka")
    ports = {"SASL": free_port(), "OAUTH": free_port()}
    module = "org.apache.kafka.common.security"
    users = " ".join(f'user_deadreckon-{role}="{PASSWORD}"' for role in ROLES)
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin",
        "message.max.bytes": str(MAX_MESSAGE_BYTES),
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": f"{module}.plain.PlainLoginModule required {users};",
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f'{module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin" '
            'unsecuredValidatorRequiredScope="kafka";'
        ),
        # With this, the broker closes a connection whose token has expired.
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": "3600000",
    }
    quick = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    command = [java, *quick, "-cp", tools_classpath(), Path(__file__).with_name("KafkaTools.java")]
    listeners = {name: (port, "SASL_PLAINTEXT") for name, port in ports.items()}
    with (
        (folder / "tools.log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as tools,
        LocalBroker(folder, settings=settings, listeners=listeners) as broker,
    ):
        addresses = (f"127.0.0.1:{port}" for port in ports.values())
        yield GuardedKafka(broker.address, *addresses, tools, folder / "tools.log")
