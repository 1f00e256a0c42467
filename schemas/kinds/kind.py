"""All that deadreckon needs to know to watch, journal, store and read one Kubernetes kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact
from deadreckon.schemas.stored.fields import fields_after


class KindApi(NamedTuple):
    """One of several APIs whose objects are read as one kind. Their facts have its name as `api`."""

    name: str
    # As that API calls it.
    kind: str
    # The first that the cluster serves is watched.
    versions: tuple[str, ...]
    plural: str


@dataclass(frozen=True, kw_only=True)
class Kind:
    # As in Kubernetes. It also names the kind's row section, so it never changes.
    name: str
    # The first word of its event types.
    word: str
    # The first is watched; files may have any.
    api_versions: tuple[str, ...] = ("v1",)
    plural: str
    # Each is watched by itself, and its lists, of the kind KIND.API, say nothing of the others' objects.
    apis: tuple[KindApi, ...] = ()
    # The input topic of its events, and the table of its rows.
    topic: Literal["nodes", "pods"] = "pods"
    # The fields that we read. No others are published.
    model: type[KubeObject]
    fact: type
    # From the parsed object, and the raw one, to its fact.
    to_fact: Callable[[Any, Json], ObjectFact]
    # The logic that it came with. Until a cluster has that, its objects stay out of the journal.
    since_logic: int = 1
    # Acting waits for its first list to start, and placement for each later one to end. Any kind's first list, once
    # started, is waited for.
    is_needed: bool = False
    # A cluster's feed may never list it, so the raise to its logic does not wait for a list.
    is_optional: bool = False
    # Given the readable part of an object: what to publish for it, erring on the safe side. Its identity is added.
    stand_in: Callable[[Json], Json] = lambda _: {}
    # Amends the trimmed copy, given that copy, the parsed object and the raw one.
    trim_further: Callable[[Json, Any, Json], None] = lambda *_: None
    # The fact for an older logic that read one of its fields otherwise. Fields that it lacks are taken out after this.
    as_read_by: Callable[[Json, int], Json] = lambda fact, _: fact

    def gains_between(self, older: int, newer: int) -> bool:
        """Whether the newer logic reads anything of it that stayed out of the journal under the older."""
        if older < self.since_logic:
            return self.since_logic <= newer
        return fields_after(self.fact, older) != fields_after(self.fact, newer)

    @property
    def api_group(self) -> str:
        return self.api_versions[0].rpartition("/")[0]
