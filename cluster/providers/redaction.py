"""Takes credentials out of a hook's message, which is published."""

import re
from collections.abc import Mapping

# Replacing anything shorter would garble ordinary words.
_SHORTEST_VALUE = 6
# For credentials that the hook read from a file or was issued: a URL's user and password, and long unbroken codes.
_CREDENTIAL = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)|(?<=Bearer )\S+|[A-Za-z0-9+/_=-]{40,}|[A-Za-z0-9]{32,}")


def redacted(text: str, environment: Mapping[str, str]) -> str:
    """A variable's value gives way to its name, which keeps the message readable where it was no secret."""
    for name, value in sorted(environment.items(), key=lambda each: -len(each[1])):
        if len(value := value.strip()) >= _SHORTEST_VALUE:
            text = text.replace(value, f"${name}")
    return _CREDENTIAL.sub("***", text)
