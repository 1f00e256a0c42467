"""`deadreckon schema`: the contracts, for code generators and validators."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import orjson
import typer

from deadreckon.console import contracts, options
from deadreckon.console.api.openapi import openapi
from deadreckon.schemas.base import Json


class Document(StrEnum):
    EVENTS = "events"
    COMMANDS = "commands"
    POLICY = "policy"
    ROWS = "rows"
    OPENAPI = "openapi"
    ASYNCAPI = "asyncapi"


def command(document: Annotated[Document, typer.Argument()], prefix: options.Prefix = options.DEFAULT_PREFIX) -> None:
    """Print the JSON Schema of events, commands, the policy or table rows; or the OpenAPI or AsyncAPI document."""
    makers: dict[Document, Callable[[], Json]] = {
        Document.EVENTS: contracts.events_schema,
        Document.COMMANDS: contracts.commands_schema,
        Document.POLICY: contracts.policy_schema,
        Document.ROWS: contracts.rows_schema,
        Document.OPENAPI: openapi,
        Document.ASYNCAPI: lambda: contracts.asyncapi(prefix),
    }
    print(orjson.dumps(makers[document](), option=orjson.OPT_INDENT_2).decode())
