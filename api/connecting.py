"""The arguments that name a cluster on a broker, completed from the environment as a command's are."""

import dataclasses
import os

from deadreckon.api.errors import InvalidInput, public_errors
from deadreckon.console.cli import options
from deadreckon.schemas.intake import admit
from deadreckon.streams.connection import Connection


def connection_to(broker: str | None, prefix: str | None, patience: float | None) -> Connection:
    if not (broker := broker or os.environ.get("DEADRECKON_BROKER")):
        raise InvalidInput("broker", "is required, unless DEADRECKON_BROKER is set")
    if patience is not None and not patience >= 0:
        raise InvalidInput("patience", "should be 0 seconds or more")
    if prefix is None:
        prefix = os.environ.get("DEADRECKON_PREFIX") or options.DEFAULT_PREFIX
    with public_errors():
        connection = options.connect(broker, prefix, wait=False)
    return connection if patience is None else dataclasses.replace(connection, patience=patience)


def cluster_named(name: str | None) -> str:
    name = name or os.environ.get("DEADRECKON_CLUSTER") or options.DEFAULT_CLUSTER
    with public_errors():
        return admit({"type": "clock.ticked"}, name).cluster
