"""A released import path. The code is in `history.files`."""

from deadreckon.history.files import events_in, is_export_header, read_events, read_policy

__all__ = ["events_in", "is_export_header", "read_events", "read_policy"]
