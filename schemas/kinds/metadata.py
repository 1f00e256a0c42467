"""What every Kubernetes object has, and what every fact keeps of it."""

from typing import Annotated, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from deadreckon.schemas.base import Identifier, Int64, Json, Name, Schema, parse_time, quoted
from deadreckon.schemas.quantity import Quantity


def _numeric(text: str) -> str:
    if text and not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) < 2**63):
        raise ValueError(f"{quoted(text)} is not a resourceVersion: expected digits")
    return text


def _a_time(text: str) -> str:
    parse_time(text)
    return text


ResourceVersion = Annotated[str, AfterValidator(_numeric)]
Time = Annotated[str, AfterValidator(_a_time)]
Strings = Annotated[dict[str, str], Field(default_factory=dict)]
Quantities = Annotated[dict[str, Quantity], Field(default_factory=dict)]
Port = Annotated[int, Field(ge=0, le=65535)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
# Starts the UID given to a manifest that has none.
DERIVED_UID = "manifest:"


class Owner(Schema):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Schema):
    name: Name
    namespace: Identifier = ""
    uid: Identifier = ""
    resource_version: ResourceVersion = ""
    generation: Int64 = 0
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: Int64 | None = None
    labels: Strings
    annotations: Strings
    owner_references: tuple[Owner, ...] = ()


class Condition(Schema):
    type: str
    status: str | bool = ""
    reason: str = ""

    @property
    def holds(self) -> bool:
        return self.status in ("True", True)


class KubeObject(Schema):
    metadata: Metadata


class ObjectFact(TypedDict):
    """An object as the journal keeps it: flat, defaulted, and a plain dict, so that replay needs no validation."""

    name: str
    uid: str
    version: int
    # The tagged list that this observation is part of.
    list: NotRequired[str]


def declared_identity(metadata: Metadata, is_deleted: bool) -> Json:
    """For the events of a custom resource of ours. A manifest that no API server has stored has only its name."""
    if not metadata.uid:
        return {"name": metadata.name}
    return {"name": metadata.name, "uid": metadata.uid} | ({} if is_deleted else {"generation": metadata.generation})


def identity_of(metadata: Metadata, namespace: str = "") -> ObjectFact:
    return {
        "name": metadata.name,
        "uid": metadata.uid or f"{DERIVED_UID}{namespace}/{metadata.name}",
        "version": int(metadata.resource_version or 0),
    }
