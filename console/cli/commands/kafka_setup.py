"""`deadreckon kafka-setup`: the topics and ACLs to make by hand. It connects to nothing."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.streams.acls import ROLES, acls_of
from deadreckon.streams.connection import Connection
from deadreckon.streams.replication import USUAL_REPLICAS
from deadreckon.streams.topics import DEFAULT_PARTITIONS, changelog_topics, our_topics

Principals = Annotated[
    list[str] | None,
    typer.Option(
        "--principal",
        metavar="[ROLE=]TYPE:NAME",
        help=f"Who a role logs in as; without ROLE, every other role. By default User:deadreckon-ROLE. Repeatable. "
        f"The roles: {', '.join(ROLES)}.",
    ),
]
CommandConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Passed on to Kafka's tools: an administrator's client properties.")
]


def command(
    broker: options.Broker = "localhost:9092",
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    input_topics: options.InputTopics = None,
    principal: Principals = None,
    command_config: CommandConfig = None,
    as_json: options.JsonOutput = False,
) -> None:
    """Print the topics and each role's ACLs, as a script of kafka-topics.sh and kafka-acls.sh lines.

    It follows DEADRECKON_PARTITIONS, _REPLICAS, _MIN_INSYNC_REPLICAS, _MAX_MESSAGE_BYTES and _RETENTION_HOURS, and
    needs no broker.
    """
    if as_json and command_config:
        raise BadInput("--command-config", "is for the script, and --json prints none")
    connection = options.connect(broker, prefix, input_topics=input_topics)
    setup = _setup(connection, _principals(principal or []))
    if as_json:
        print(orjson.dumps(setup, option=orjson.OPT_INDENT_2).decode())
    else:
        login = ["--command-config", str(command_config)] if command_config else []
        print("\n".join(_script(setup, ["--bootstrap-server", connection.broker, *login])))


def _principals(given: list[str]) -> dict[str, str]:
    stated: dict[str | None, str] = {}
    for each in given:
        match = re.fullmatch(r"(?:([^=:]+)=)?([^=:]+:.+)", each)
        if not match or not each.isprintable():
            raise BadInput("--principal", f"{quoted(each)} should be like worker=User:alice, or User:alice")
        if match[1] not in (None, *ROLES):
            raise BadInput("--principal", f"{quoted(match[1])} is not one of {', '.join(ROLES)}")
        if stated.setdefault(match[1], match[2]) != match[2]:
            raise BadInput("--principal", f"{match[1] or 'every role'} is given twice")
    return {role: stated.get(role) or stated.get(None) or f"User:deadreckon-{role}" for role in ROLES}


def _setup(connection: Connection, principals: dict[str, str]) -> Json:
    replicas = connection.replicas or max(USUAL_REPLICAS, connection.min_insync_replicas or 0)
    layout = {"partitions": connection.partitions or DEFAULT_PARTITIONS, "replicas": replicas}
    topics = our_topics(connection, changelog_topics(connection))
    return {
        "topics": [{"name": topic.name, **layout, "config": topic.settings(replicas)} for topic in topics],
        "roles": {
            role: {"principal": principal, "acls": [asdict(acl) for acl in acls_of(role, connection)]}
            for role, principal in principals.items()
        },
    }


def _script(setup: Json, reach: list[str]) -> Iterator[str]:
    yield from ("#!/bin/sh", "set -e", "", "# Topics")
    for topic in setup["topics"]:
        words = ["--create", "--if-not-exists", "--topic", topic["name"], "--partitions", str(topic["partitions"])]
        words += ["--replication-factor", str(topic["replicas"])]
        words += [word for name, value in topic["config"].items() for word in ("--config", f"{name}={value}")]
        yield shlex.join(["kafka-topics.sh", *reach, *words])
    for role, rights in setup["roles"].items():
        yield from ("", f"# The {role}: {ROLES[role]}")
        for acl in rights["acls"]:
            words = ["--add", "--allow-principal", rights["principal"], "--resource-pattern-type", acl["pattern"]]
            words += [word for operation in acl["operations"] for word in ("--operation", operation)]
            words += [word for name in acl["names"] for word in (f"--{acl['resource']}", name)]
            yield shlex.join(["kafka-acls.sh", *reach, *words])
