"""How rows are keyed in a changelog and on disk. Every release reads the others' keys, so none of this may change."""

from deadreckon.schemas.stored.rows import RowKey

# No cluster has an empty name, so these two are no row's key.
CHECKPOINT_KEY = b"\0marker"
# On disk only: the last offset of the table's changelog that the database holds.
OFFSET_KEY = b"\0offset"

CHECKPOINT_TABLE = "revision"


def changelog_key(cluster: str, key: str) -> bytes:
    return f"{cluster}\0{key}".encode()


def disk_key(table: str, in_changelog: bytes) -> bytes:
    return f"{table}\0".encode() + in_changelog


def parse_disk_key(stored: bytes) -> tuple[str, RowKey]:
    """The cluster, which is empty for the checkpoint and the offsets, and the row."""
    table, _, rest = stored.decode(errors="replace").partition("\0")
    cluster, _, key = rest.partition("\0")
    return cluster, (table, key)
