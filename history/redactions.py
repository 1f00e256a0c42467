"""Sanitised dumps, in which a placeholder has replaced versions or creation times. Manifests do without both."""

import re

from deadreckon.history.notes import SourceNotes

_PLACEHOLDER = re.compile(r"\D*(redacted|hidden|removed|masked|saniti[sz]ed|\*\*\*|xxx)\D*", re.IGNORECASE)
_LONGEST_PLACEHOLDER = 64
# In the API's spelling, by each spelling.
_FIELDS = {
    **dict.fromkeys(("resourceVersion", "resource_version"), "resourceVersion"),
    **dict.fromkeys(("creationTimestamp", "creation_timestamp"), "creationTimestamp"),
}


def drop_placeholders(value: object, notes: SourceNotes) -> None:
    """From every object in a document. In place, since a fault's line is found by the identity of its part."""
    if isinstance(value, list):
        for item in value:
            drop_placeholders(item, notes)
    elif isinstance(value, dict) and isinstance(metadata := value.get("metadata"), dict) and "items" not in value:
        for key, field in _FIELDS.items():
            text = metadata.get(key)
            if isinstance(text, str) and len(text) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(text):
                del metadata[key]
                notes.add(f"Some objects' {field} is a placeholder, as in a sanitised dump, so they are read without.")
    elif isinstance(value, dict):
        for item in value.values():
            drop_placeholders(item, notes)
