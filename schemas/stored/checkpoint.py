"""The record that ends a checkpoint, and says what each cluster's rows must add up to.

Nothing makes a checkpoint's writes atomic. A crash between them, or a zombie's late rows, leaves rows that miss the
digest, and whoever reads them next rebuilds instead.
"""

from dataclasses import asdict, dataclass, field

import orjson

from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.upcasters import CHECKPOINT, downcast, upcast
from deadreckon.schemas.stored.versions import OLDEST_FORMAT, TooNew, format_of

# The digest of no rows.
EMPTY = "0" * 32


@dataclass(frozen=True)
class ClusterCheckpoint:
    """One cluster's rows, as of a place in the journal."""

    # The rows hold every entry before this offset.
    position: int
    # Its first entry, or its latest `history.lost`. Nothing earlier is needed to rebuild it.
    origin: int
    digest: str = EMPTY
    # The time of its last entry, and its logic. Zero before the first.
    time: int = 0
    logic: int = 0
    # Policy, mode and pause, which a `history.lost` carries over.
    settings: Json = field(default_factory=dict)
    # Why it waits for a `history.lost`, if it does.
    lost: str = ""


@dataclass(frozen=True)
class Checkpoint:
    """Every cluster of a partition. The commands of all entries before a cluster's position are durable."""

    position: int
    # The newest logic that its writer knows, which tells the writer's release.
    logic: int
    clusters: dict[str, ClusterCheckpoint]
    # Set after journal entries were lost that may have been those of clusters not named here: why, and since when.
    gap: str = ""
    gap_since: int = 0

    @property
    def format(self) -> int:
        """While any of its clusters can go back to an older worker, that worker must be able to read this."""
        return min((format_of(each.logic or 1) for each in self.clusters.values()), default=OLDEST_FORMAT)

    def to_json(self) -> Json:
        return {"format": self.format, **downcast(CHECKPOINT, asdict(self), self.format)}

    def encode(self) -> bytes:
        return orjson.dumps(self.to_json())

    @classmethod
    def decode(cls, stored: bytes | None) -> "Checkpoint | None":
        """None for a missing or damaged one. One of a later format raises TooNew: it is not ours to replace."""
        try:
            found = orjson.loads(stored or b"")
            found = upcast(CHECKPOINT, found, found["format"])
            clusters = {name: ClusterCheckpoint(**saved) for name, saved in found["clusters"].items()}
            return cls(found["position"], found["logic"], clusters, found["gap"], found["gap_since"])
        except TooNew:
            raise
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
