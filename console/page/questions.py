"""What the page may ask. The routes check a query against these, and the OpenAPI document is made from them."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from deadreckon.schemas.base import Json, Schema

# The question's name and its checked parameters, to an HTTP status and a JSON body.
Ask = Callable[[str, Json], Awaitable[tuple[int, bytes]]]

REPLAY_FAILURES = {
    400: "The query is invalid, or that history cannot be replayed.",
    429: "Too many questions are waiting.",
    503: "The replay process has stopped; the message says why.",
    504: "The replay took too long.",
}


class Clusters(Schema):
    """The clusters in the journal."""


class OfCluster(Schema):
    cluster: str | None = Field(None, min_length=1, max_length=253, description="Default: the server's own.")
    time: int | None = Field(None, ge=0, lt=2**58, description="Microseconds since the epoch. Default: the latest.")


class StateQuery(OfCluster):
    """What the page draws: nodes, pools, VM slots, waiting pods, fleets and the latest decisions."""

    resource: str = Field("cpu", max_length=512, description="The resource whose load is given for each node.")
    have: int | None = Field(None, description="If the model is still at this offset, it is not sent again.")


class Why(OfCluster):
    """As `deadreckon why --json`. 404 if the history has nothing of that name."""

    subject: Annotated[str, Field(max_length=1100, description="KIND/[NAMESPACE/]NAME.")]
    quick: bool = Field(False, description="Leave out a placement that takes seconds to replay, and set `tracing`.")


class Search(OfCluster):
    """Whatever `why` can be asked about and has a text in its name, even if it is gone. Exact names come first."""

    text: Annotated[str, Field(max_length=1100, description="Case does not matter.")]


class Decisions(OfCluster):
    """Up to 60 decisions, newest first. The filters are those of `deadreckon replay`; commas separate their values."""

    type: str = Field("", max_length=1100, description="A command's type, such as pod.bind, or a family, such as node.")
    namespace: str = Field("", max_length=1100)
    subject: str = Field("", max_length=1100, description="KIND/[NAMESPACE/]NAME.")
    before: str | None = Field(
        None, pattern=r"^[0-9]{1,18}/[0-9]{1,18}$", description="OFFSET/INDEX: the `next` of the page before."
    )
    after: int = Field(-1, ge=-1, lt=2**62, description="Only of entries after this offset: an earlier `settled`.")


class Savings(OfCluster):
    """As `deadreckon savings --json`."""

    have: int | None = Field(None, description="If the model is still at this offset, newer entries are left out.")


QUESTIONS: dict[str, type[Schema]] = {
    "clusters": Clusters,
    "state": StateQuery,
    "why": Why,
    "search": Search,
    "decisions": Decisions,
    "savings": Savings,
}
