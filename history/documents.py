"""The documents in a file, JSON or YAML, each able to say on which line one of its parts stands."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from deadreckon.history.json_documents import json_documents
from deadreckon.history.log_blocks import LogBlocks
from deadreckon.history.text import MAX_CHARACTERS, TextFile, fault
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.json_positions import lines_down_to
from deadreckon.streams.limits import MAX_NESTING
from deadreckon.streams.records import check_nesting

# YAML may start with a bracket too, but then its first key is seldom in double quotes.
_LOOKS_LIKE_JSON = re.compile(r"""(?:[\s\ufeff\x1e]|(?:\#|//)[^\n]*\n)*+(?:\[\s*+)*+(?:\{\s*+["}]|\]|\{?\s*\Z)""")
_LOOK_AHEAD = 2**16


@dataclass(slots=True)
class Document:
    value: Any
    file: str
    line: int
    # Finding a part's line reads this text again, so only a fault pays for it.
    text: str
    # None for JSON. For YAML, the document's position among those in `text`, which is the whole file.
    yaml_index: int | None = None

    def holds(self, part: object) -> bool:
        return _path_to(part, self.value) is not None

    def fault(self, error: BadInput | str, *parts: object) -> BadInput:
        """A complaint on the line of the first of `parts` that is in this document."""
        paths = (_path_to(part, self.value) for part in parts)
        return self.fault_at(next((path for path in paths if path is not None), []), error)

    def fault_at(self, path: Sequence[str | int], error: BadInput | str) -> BadInput:
        """A complaint on the line of the value at `path`, or of as much of the path as exists."""
        if self.yaml_index is None:
            return fault(self.file, self.line + lines_down_to(self.text, path), error)
        from deadreckon.history.yaml_documents import line_of

        return fault(self.file, line_of(self.text, self.yaml_index, path) or self.line, error)

    def check_depth(self) -> None:
        """Call this before handing the value to code that recurses."""
        if self.yaml_index is None and self.text.count("{") + self.text.count("[") <= MAX_NESTING:
            return
        try:
            check_nesting(self.value)
        except BadInput as error:
            raise self.fault(error) from None


def read_documents(file: TextFile, unread: tuple[str, ...] = ()) -> Iterator[Document]:
    """`unread` is as for `json_documents`."""
    with file.open() as stream:
        is_json = _LOOKS_LIKE_JSON.match(stream.read(_LOOK_AHEAD))
    with file.open() as stream:
        if is_json:
            for value, line, text in json_documents(file.name, stream, unread):
                yield Document(value, file.name, line, text)
            return
        # Importing the YAML parser would slow every replay of JSON.
        from deadreckon.history.yaml_documents import yaml_documents

        text = stream.read(MAX_CHARACTERS)
        if stream.read(1):
            raise BadInput("", f"{file.name}: is longer than {MAX_CHARACTERS:,} characters; split it")
        # `cat` leaves byte order marks between documents, and DOS a mark at the end.
        text = text.replace("\n\ufeff", "\n").removesuffix("\x1a")
        if text.startswith("```"):
            raise fault(file.name, 1, "is a Markdown code fence; remove it, and the one at the end")
        logs = LogBlocks(file.name)
        text = logs.blanked(text)
        logs.check_ended()
        for index, (value, line) in enumerate(yaml_documents(file.name, text)):
            if value is not None:
                yield Document(value, file.name, line, text, index)


def _path_to(part: object, whole: object) -> list[str | int] | None:
    if whole is part:
        return []
    children: Any = whole.items() if isinstance(whole, dict) else enumerate(whole) if isinstance(whole, list) else ()
    for step, child in children:
        if (path := _path_to(part, child)) is not None:
            return [step, *path]
    return None
