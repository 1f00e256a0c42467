"""What a reader of events should be told about their source, a sentence each."""

from collections import Counter
from collections.abc import Sequence

_MOST_KINDS = 1000


def some_of(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class SourceNotes:
    def __init__(self) -> None:
        self._sentences: dict[str, None] = {}
        self._skipped_kinds = Counter[str]()
        self._files_left_out: list[str] = []

    def add(self, sentence: str) -> None:
        self._sentences[sentence] = None

    def skipped(self, kind: str) -> None:
        if kind in self._skipped_kinds or len(self._skipped_kinds) < _MOST_KINDS:
            self._skipped_kinds[kind] += 1

    def left_out(self, file: str) -> None:
        self._files_left_out.append(file)

    def sentences(self) -> list[str]:
        sentences = list(self._sentences)
        if self._files_left_out:
            sentences.append(f"Left out files with neither events nor objects: {some_of(self._files_left_out, 5)}.")
        if kinds := [f"{kind} ({count:,})" for kind, count in sorted(self._skipped_kinds.items())]:
            sentences.append(f"Skipped kinds that are not read: {some_of(kinds, 50)}.")
        return sentences
