"""The YAML documents in a text, as JSON values that still say what their author wrote.

YAML 1.1 reads `1.10` as 1.1, `010` as 8, `no` as false and `12:30` as 750. Here a plain scalar becomes a number only
if the number prints as the same text, and a boolean only if it is `true` or `false`. The rest stay text, and the
schema converts them where a field wants a number or a boolean.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import yaml

from deadreckon.history.text import check_decoded, fault
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.streams.limits import MAX_NESTING

# Values that aliases may add to one document.
MAX_ALIASED = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?[0-9]{1,16}\.[0-9]{1,16}")
_OCTAL = re.compile(r"0o?[0-7]{1,4}")
# Kubernetes wants text in these, whatever it looks like, and a file's mode is the one place where it means octal.
_TEXT_COLLECTIONS = frozenset({"labels", "annotations", "nodeSelector", "matchLabels", "values", "args", "command"})
_TEXT_FIELDS = frozenset({"value", "name", "version"})
_MODE_FIELDS = frozenset({"mode", "defaultMode"})
_MERGE = "<<"


@dataclass(slots=True)
class _Open:
    """A mapping or sequence that is being read."""

    value: Any
    anchor: str | None
    holds_text: bool
    values_before: int
    # In a mapping: the key whose value comes next.
    key: str | None = None


def yaml_documents(name: str, text: str) -> Iterator[tuple[object, int]]:
    """Each document's value and first line. An empty document is None."""
    check_decoded(name, text, 1)
    builder = _Builder()
    line = 1
    try:
        for event in yaml.parse(text, _LOADER):
            line = event.start_mark.line + 1 if event.start_mark else line
            if isinstance(event, yaml.DocumentEndEvent):
                yield builder.root, builder.first_line
                builder = _Builder()
            else:
                builder.take(event, line)
    except BadInput as error:
        raise fault(name, line, error) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise fault(name, line, f"is not valid YAML: {problem}") from None
    except yaml.YAMLError:
        control = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start()) + 1 if control else line
        raise fault(name, line, "holds a control character, so it is neither JSON nor YAML") from None


def line_of(text: str, index: int, path: Sequence[str | int]) -> int | None:
    """The line of the value at `path` in a document that `yaml_documents` has read."""
    try:
        node = next(islice(yaml.compose_all(text, _LOADER), index, None))
    except yaml.YAMLError:
        # Unlike the standard, PyYAML refuses to build a document that uses an anchor's name twice.
        return None
    mark = node.start_mark
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            mark = node.start_mark
        elif isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == step]):
            mark, node = found[0][0].start_mark, found[0][1]
        else:
            break
    return int(mark.line) + 1


class _Builder:
    """Builds one document from the parser's events, without recursion."""

    def __init__(self) -> None:
        self.root: object = None
        self.first_line = 0
        self._open: list[_Open] = []
        # A collection with its number of values, or a scalar's event: its meaning depends on where it is used.
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def take(self, event: Any, line: int) -> None:
        if isinstance(event, yaml.NodeEvent):
            self.first_line = self.first_line or line
            self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            if event.anchor:
                self._anchors[event.anchor] = (event, 1)
            self._scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._begin({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._end()
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor))

    def _begin(self, value: object, anchor: str | None) -> None:
        if len(self._open) >= MAX_NESTING:
            raise BadInput("", f"nested deeper than the limit of {MAX_NESTING} levels")
        holds_text = bool(self._open) and self._open[-1].key in _TEXT_COLLECTIONS
        self._open.append(_Open(value, anchor, holds_text, self._values))

    def _end(self) -> None:
        closed = self._open.pop()
        if isinstance(closed.value, dict) and _MERGE in closed.value:
            merged = closed.value.pop(_MERGE)
            for defaults in merged if isinstance(merged, list) else [merged]:
                if not isinstance(defaults, dict):
                    raise BadInput(_MERGE, "should be a mapping or a list of mappings")
                for key, value in defaults.items():
                    closed.value.setdefault(key, value)
        if closed.anchor:
            self._anchors[closed.anchor] = (closed.value, self._values - closed.values_before)
        self._add(closed.value)

    def _alias(self, anchor: str) -> None:
        if anchor not in self._anchors:
            raise BadInput("", f"the alias {quoted(anchor)} comes before the end of its anchor, or has none")
        value, size = self._anchors[anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise BadInput("", f"aliases expand to more than {MAX_ALIASED:,} values")
        if isinstance(value, yaml.ScalarEvent):
            self._scalar(value)
        else:
            self._add(value)

    def _scalar(self, event: Any) -> None:
        text = event.value
        parent = self._open[-1] if self._open else None
        if parent and isinstance(parent.value, dict) and parent.key is None:
            if text in parent.value:
                raise BadInput("", f"the key {quoted(text)} appears twice; put a line `---` between two objects")
            parent.key = text
        elif event.tag == "tag:yaml.org,2002:str" or (event.style and not event.tag):
            self._add(text)
        elif parent and parent.holds_text:
            self._add(None if text and text in _NULLS else text)
        else:
            self._add(_plain(text, parent.key if parent else None))

    def _add(self, value: object) -> None:
        if not self._open:
            self.root = value
        elif isinstance((parent := self._open[-1]).value, list):
            parent.value.append(value)
        elif parent.key is None:
            raise BadInput("", "a key should be text; is this a template that was never rendered?")
        else:
            parent.value[parent.key] = value
            parent.key = None


def _plain(text: str, key: str | None) -> object:
    if text in _NULLS:
        return None
    if key in _TEXT_FIELDS:
        return text
    if key in _MODE_FIELDS and _OCTAL.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _BOOLEANS.get(text, text)
