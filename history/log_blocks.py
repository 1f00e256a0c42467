"""The containers' logs that `kubectl cluster-info dump` prints between its documents."""

import re

from deadreckon.history.text import fault

_START = re.compile(r"^==== START (logs for container \S+ of pod \S+ ====)", re.MULTILINE)


class LogBlocks:
    """Give it a file's text in order, in pieces of whole lines, and then call `check_ended`."""

    def __init__(self, name: str, first_line: int = 1) -> None:
        self._name, self._line = name, first_line
        # What ends the open block, if there is one. It need not start a line, since a log may lack its last newline.
        self._end_mark = ""
        self._opened_on = 0

    def blanked(self, text: str) -> str:
        """Only the newlines of each block are left, so that every line keeps its number."""
        if not self._end_mark and "==== START" not in text:
            self._line += text.count("\n")
            return text
        pieces, position = [], 0
        while position < len(text):
            if self._end_mark:
                found = text.find(self._end_mark, position)
                end = len(text) if found < 0 else found + len(self._end_mark)
                pieces.append("\n" * text.count("\n", position, end))
                self._end_mark = self._end_mark if found < 0 else ""
            else:
                start = _START.search(text, position)
                end = start.start() if start else len(text)
                pieces.append(text[position:end])
                self._end_mark = f"==== END {start[1]}" if start else ""
                self._opened_on = self._line + pieces[-1].count("\n")
            self._line += pieces[-1].count("\n")
            position = end
        return "".join(pieces)

    def check_ended(self) -> None:
        if self._end_mark:
            raise fault(self._name, self._opened_on, "the dump is cut short in the log that starts here")
