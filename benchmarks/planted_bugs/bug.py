"""A bug is one replacement in one file."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Bug:
    name: str
    story: str
    file: str
    right: str
    wrong: str
    # Only seeds that have all these concerns, surroundings, needs and faults are tried.
    seeds_with: tuple[str, ...] = ()

    @property
    def module(self) -> str:
        return f"deadreckon.{self.file.removesuffix('.py').replace('/', '.')}"

    def source(self) -> str:
        """The file's text with the bug in it."""
        text = (ROOT / self.file).read_text()
        if (count := text.count(self.right)) != 1:
            raise SystemExit(f"{self.name} no longer applies: {self.file} has {self.right!r} {count} times, not once")
        return text.replace(self.right, self.wrong)
