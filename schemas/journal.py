"""A released import path. The code is in `schemas.stored`."""

from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import FORMAT, LOGIC, check_format

__all__ = ["FORMAT", "LOGIC", "Entry", "check_format"]
