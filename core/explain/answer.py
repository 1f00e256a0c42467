"""What is asked about, and the answer: facts for programs, and the same in sections for the terminal and the page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.concerns.registry import CONCERN_SCHEMAS

WORKLOAD_KINDS = ("deployment", "statefulset", "job", "replicaset", "daemonset")
KINDS = ("pod", "node", *WORKLOAD_KINDS, *(kind for concern in CONCERN_SCHEMAS for kind in concern.subjects))
_SPELLINGS = {**{word: kind for kind in KINDS for word in (kind, f"{kind}s")}, "po": "pod", "no": "node"}
_SPELLINGS |= {"nodepool": "pool", "nodepools": "pool", "launches": "launch", "pg": "podgroup", "gang": "podgroup"}
_SPELLINGS |= {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "ds": "daemonset"}
# As `kubectl get -o name` prints them.
_SPELLINGS |= {
    f"{word}.{'batch' if kind == 'job' else 'apps'}": kind
    for word, kind in _SPELLINGS.items()
    if kind in WORKLOAD_KINDS
}
_WITHOUT_NAMESPACE = ("node", "pool", "launch")
ROWS_SHOWN = 20


class Subject(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str, namespace: str | None = None, *, default: str = "default") -> "Subject":
        """It must be in `namespace`, if that is given. If neither that nor the text names one, it is in `default`."""
        if namespace is not None and (not namespace or "/" in namespace):
            raise BadInput("", f"{quoted(namespace)} is not the name of a namespace")
        subject = cls._parse(text, namespace or default)
        if namespace and subject.namespace != namespace:
            problem = f"is in {quoted(subject.namespace)}" if subject.namespace else "has no namespace"
            raise BadInput("", f"{quoted(text)} {problem}, but the namespace {quoted(namespace)} is given")
        return subject

    @classmethod
    def _parse(cls, text: str, default: str) -> "Subject":
        word, _, rest = text.partition("/")
        kind = _SPELLINGS.get(word.lower())
        namespace, slash, name = rest.partition("/")
        has_namespace = kind not in _WITHOUT_NAMESPACE
        if not (has_namespace and slash):
            namespace, name = default if has_namespace else "", rest
        if kind is None or not name or (has_namespace and not namespace):
            raise BadInput("", f"{quoted(text)} is not KIND/[NAMESPACE/]NAME, where KIND is one of {', '.join(KINDS)}")
        return cls(kind, namespace, name)

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind}/{self.full_name}"


class Link(str):
    """A name that can be asked about in turn."""

    kind: str

    def __new__(cls, kind: str, name: str) -> "Link":
        link = super().__new__(cls, name)
        link.kind = kind
        return link


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    heads: Sequence[str] = ()
    rows: list[Sequence[str]] = field(default_factory=list)
    # Rows that were left out.
    more: int = 0

    def table(self, heads: Sequence[str], rows: Iterable[Sequence[str]], total: int) -> "Section":
        self.heads, self.rows = heads, list(islice(rows, ROWS_SHOWN))
        self.more = total - len(self.rows)
        return self


@dataclass
class Answer:
    # One word for programs, such as `pending` or `blocked`.
    state: str = ""
    headline: str = ""
    facts: Json = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)

    def conclude(self, state: str, headline: str) -> None:
        self.state, self.headline = state, headline

    def add(self, title: str, *notes: str) -> Section:
        self.sections.append(Section(title, [note for note in notes if note]))
        return self.sections[-1]

    def to_json(self) -> Json:
        sections = [
            {**vars(section), "rows": [[_cell(cell) for cell in row] for row in section.rows]}
            for section in self.sections
        ]
        return {"state": self.state, "headline": self.headline, **self.facts, "sections": sections}


def _cell(cell: str) -> Json | str:
    return {"kind": cell.kind, "name": str(cell)} if isinstance(cell, Link) else cell
