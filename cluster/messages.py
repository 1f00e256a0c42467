"""Text for an Event, a condition or a status. It quotes what users wrote, and is shown in other people's terminals."""

# The API server refuses an Event with a longer note.
MOST_MESSAGE_BYTES = 1024
_CUT = "..."


def printable(text: str) -> str:
    """One line within the limit, with a space for each control, format or unassigned character."""
    text = text[: MOST_MESSAGE_BYTES + 1]
    encoded = (text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)).encode()
    if len(encoded) <= MOST_MESSAGE_BYTES:
        return encoded.decode()
    return encoded[: MOST_MESSAGE_BYTES - len(_CUT)].decode(errors="ignore") + _CUT
