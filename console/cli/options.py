"""Options that several commands share. Importing this is cheap: Kafka's client loads only in `connect`."""

from typing import TYPE_CHECKING, Annotated

import typer

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput

if TYPE_CHECKING:
    from deadreckon.streams.connection import Connection

DEFAULT_CLUSTER = names.DEFAULT_CLUSTER
DEFAULT_PREFIX = "deadreckon."
DEFAULT_LISTEN = "127.0.0.1:8080"

_BROKER = typer.Option(
    "--broker", envvar="DEADRECKON_BROKER", metavar="HOST:PORT", help="Kafka's address; several with commas between."
)


def _cluster_name(name: str | None) -> str | None:
    if name is not None and not (name.isprintable() and 0 < len(name) <= 253):
        raise BadInput("--cluster", "a cluster's name has 1 to 253 printable characters")
    return name


_CLUSTER = typer.Option(
    "--cluster", envvar="DEADRECKON_CLUSTER", metavar="NAME", callback=_cluster_name, help="The cluster's name."
)

Broker = Annotated[str, _BROKER]
OptionalBroker = Annotated[str | None, _BROKER]
Cluster = Annotated[str, _CLUSTER]
Prefix = Annotated[
    str,
    typer.Option("--prefix", envvar="DEADRECKON_PREFIX", metavar="TEXT", help="What every topic's name starts with."),
]
InputTopics = Annotated[
    list[str] | None,
    typer.Option("--input-topic", metavar="TOPIC", help="An existing topic to read events from as well. Repeatable."),
]
IgnoreKeys = Annotated[
    bool,
    typer.Option(
        "--ignore-keys",
        envvar="DEADRECKON_IGNORE_KEYS",
        help="The records of every --input-topic belong to --cluster, whatever their keys.",
    ),
]
Listen = Annotated[
    str,
    typer.Option(
        "--listen",
        envvar="DEADRECKON_LISTEN",
        metavar="HOST:PORT",
        help="Where to serve HTTP. Beyond loopback, writes need the bearer token in DEADRECKON_TOKEN.",
    ),
]
Namespace = Annotated[str, typer.Option("--namespace", "-n", metavar="NAME", help="The Kubernetes namespace.")]
KeepNodes = Annotated[
    list[str] | None,
    typer.Option("--keep-node", metavar="NODE", help="A node that --pool does not take the place of. Repeatable."),
]
JsonOutput = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def connect(
    broker: str, prefix: str = DEFAULT_PREFIX, *, input_topics: list[str] | None = None, wait: bool = True
) -> "Connection":
    """The flags, completed from the environment. A role waits for its broker; other commands give up."""
    from deadreckon.console.settings import read_settings
    from deadreckon.streams.connection import Connection

    settings = read_settings()
    oauth = settings.oauth()
    usual_mechanism = "OAUTHBEARER" if oauth else "PLAIN" if settings.kafka_username else None
    extra_topics = (topic.strip() for each in input_topics or [settings.input_topics] for topic in each.split(","))
    return Connection(
        broker.replace(" ", ""),
        prefix,
        partitions=settings.partitions,
        retention_hours=settings.retention_hours,
        extra_topics=tuple(filter(None, extra_topics)),
        session_seconds=settings.session_seconds,
        patience=None if wait else settings.patience_seconds,
        tls=settings.kafka_tls,
        ca_file=settings.kafka_ca_file,
        cert_file=settings.kafka_cert_file,
        key_file=settings.kafka_key_file,
        sasl_mechanism=settings.kafka_sasl_mechanism or usual_mechanism,
        username=settings.kafka_username,
        password=settings.secret("kafka_password"),
        oauth=oauth,
        replicas=settings.replicas,
        min_insync_replicas=settings.min_insync_replicas,
        max_message_bytes=settings.max_message_bytes,
        compression=settings.compression,
    )
