"""The Kafka ACLs that each role needs when its topics are made by hand. None may create, alter or delete a topic."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from deadreckon.schemas.events import INPUT_TOPICS
from deadreckon.streams.connection import Connection
from deadreckon.streams.topics import LAYOUT, TOPICS, changelog_topics

ROLES = {
    "worker": "`worker`, with the HTTP API and the page that it serves",
    "watcher": "`watch`",
    "actuator": "`actuate`",
    "launcher": "`launcher`",
    "writer": "commands that send events, such as `send`, `check`, `pause`, `policy apply` and `upgrade`",
    "reader": "commands that only read, such as `state`, `why`, `verify`, `export` and `view`",
}

_HISTORY = ("journal", "commands", "snapshots", "dead-letters")
# Of the roles that follow the commands in a consumer group of their own.
_WRITES = {
    "watcher": ("nodes", "pods", "rooms", "control"),
    "actuator": ("bindings", "vms", "control"),
    "launcher": ("vms",),
}


@dataclass(frozen=True)
class Acl:
    resource: Literal["topic", "group"]
    names: tuple[str, ...]
    # Read and Write each imply Describe.
    operations: tuple[str, ...]
    pattern: Literal["literal", "prefixed"] = "literal"


def acls_of(role: str, connection: Connection) -> list[Acl]:
    def on(topics: Iterable[str], *operations: str) -> Acl:
        return Acl("topic", tuple(map(connection.topic, topics)), operations)

    workers = (connection.topic("workers"),)
    if role == "worker":
        ours = (*map(connection.topic, (*TOPICS, LAYOUT)), *changelog_topics(connection))
        extra = [Acl("topic", connection.extra_topics, ("Read",))] if connection.extra_topics else []
        return [Acl("topic", ours, ("Read", "Write", "DescribeConfigs")), *extra, Acl("group", workers, ("Read",))]
    # Whoever writes checks first that all topics exist, with one partition count.
    see_all = on((*TOPICS, LAYOUT), "Describe")
    if role in _WRITES:
        # A group's name goes on with the cluster's, and for a launcher with its node's.
        groups = Acl("group", (connection.topic(f"{role}."),), ("Read",), "prefixed")
        return [see_all, on(_WRITES[role], "Write"), on(["commands"], "Read"), groups]
    reading = [on(_HISTORY, "Read"), Acl("group", workers, ("Describe",))]
    return {"reader": reading, "writer": [see_all, on(INPUT_TOPICS, "Write"), *reading]}[role]
