"""`deadreckon schema`: the contracts, for code generators and validators."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import contracts, options
from deadreckon.console.http.openapi import openapi
from deadreckon.schemas.base import Json


class SchemaKind(StrEnum):
    EVENTS = "events"
    COMMANDS = "commands"
    POLICY = "policy"
    ROWS = "rows"
    OPENAPI = "openapi"
    ASYNCAPI = "asyncapi"


def command(document: Annotated[SchemaKind, typer.Argument()], prefix: options.Prefix = options.DEFAULT_PREFIX) -> None:
    """Print the JSON Schema of events, commands, the policy or table rows; or the OpenAPI or AsyncAPI document."""
    makers: dict[SchemaKind, Callable[[], Json]] = {
        SchemaKind.EVENTS: contracts.events_schema,
        SchemaKind.COMMANDS: contracts.commands_schema,
        SchemaKind.POLICY: contracts.policy_schema,
        SchemaKind.ROWS: contracts.rows_schema,
        SchemaKind.OPENAPI: openapi,
        SchemaKind.ASYNCAPI: lambda: contracts.asyncapi(prefix),
    }
    print(orjson.dumps(makers[document](), option=orjson.OPT_INDENT_2).decode())
