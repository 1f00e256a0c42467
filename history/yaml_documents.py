"""The YAML documents in a text, as JSON values that still say what their author wrote.

YAML 1.1 reads `1.10` as 1.1, `010` as 8, `no` as false and `12:30` as 750. Here a plain scalar becomes a number only
if the number prints as the same text, and a boolean only if it is `true` or `false`. The rest stay text, and the
schema converts them where a field wants a number or a boolean.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import yaml
from yaml.composer import Composer

from deadreckon.history.text import check_decoded, fault
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.streams.limits import MAX_NESTING

# Values that aliases may add to one document.
MAX_ALIASED = 1_000_000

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
_TEXT_TAG = "tag:yaml.org,2002:str"


def yaml_documents(name: str, text: str) -> Iterator[tuple[object, int]]:
    """Each document's value and first line. An empty document is None."""
    check_decoded(name, text, 1)
    loader = _JsonLoader(text)
    try:
        while loader.check_node():
            yield loader.get_node(), loader.first_line
    except BadInput as error:
        raise fault(name, loader.line, error) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else loader.line
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise fault(name, line, f"is not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise fault(name, line, "holds a control character, so it is neither JSON nor YAML") from None


def line_of(text: str, index: int, path: Sequence[str | int]) -> int | None:
    """The line of the value at `path` in a document that `yaml_documents` has read."""
    try:
        node = next(islice(yaml.compose_all(text, yaml.CBaseLoader), index, None))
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


class _JsonLoader(Composer, yaml.CBaseLoader):
    """PyYAML's composer over libyaml's parser. libyaml's own composer has no limits, and crashes on deep nesting.

    Each node becomes its value as soon as it is composed, since a whole tree of nodes takes several times the memory.
    """

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)
        self.line = self.first_line = 1

    def compose_document(self) -> Any:
        # For each collection being read: whether it holds only text, and its keys so far.
        self._open: list[tuple[bool, set[str]]] = []
        self._anchor_sizes: dict[str, int] = {}
        self._values = self._aliased = 0
        return super().compose_document()

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        # For a scalar, the second flag says that it is quoted or a block, and has no tag.
        return _TEXT_TAG if kind is yaml.ScalarNode and implicit[1] else ""

    def compose_node(self, parent: Any, index: Any) -> Any:
        """`index` is a position in a sequence, a key in a mapping, or None for a key itself."""
        event: Any = self.peek_event()
        self.line = event.start_mark.line + 1
        if parent is None:
            self.first_line = self.line
        self._values += 1
        node = self._aliased_node(event) if isinstance(event, yaml.AliasEvent) else self._new_node(event, parent, index)
        if parent is not None and index is None:
            return self._key(node)
        if not isinstance(node, yaml.ScalarNode) or node.tag == _TEXT_TAG:
            return node.value
        if self._open and self._open[-1][0]:
            return None if node.value and node.value in _NULLS else node.value
        return _plain(node.value, index)

    def _new_node(self, event: Any, parent: Any, index: Any) -> Any:
        # Named only once it is whole, so that it cannot contain itself, and a name can be used again.
        anchor, event.anchor = event.anchor, None
        values_before = self._values
        is_scalar = isinstance(event, yaml.ScalarEvent)
        if not is_scalar:
            if len(self._open) >= MAX_NESTING:
                raise BadInput("", f"nested deeper than the limit of {MAX_NESTING} levels")
            self._open.append((index in _TEXT_COLLECTIONS, set()))
        node: Any = super().compose_node(parent, index)
        if not is_scalar:
            self._open.pop()
        if isinstance(node, yaml.MappingNode):
            self.line = event.start_mark.line + 1
            node.value = _merged(dict(node.value))
        if anchor:
            self.anchors[anchor] = node
            self._anchor_sizes[anchor] = 1 if is_scalar else self._values - values_before
        return node

    def _aliased_node(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise BadInput("", f"the alias {quoted(event.anchor)} comes before the end of its anchor, or has none")
        self._values += self._anchor_sizes[event.anchor]
        self._aliased += self._anchor_sizes[event.anchor]
        if self._aliased > MAX_ALIASED:
            raise BadInput("", f"aliases expand to more than {MAX_ALIASED:,} values")
        return super().compose_node(None, 0)

    def _key(self, node: Any) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            raise BadInput("", "a key should be text; is this a template that was never rendered?")
        if node.value in (keys := self._open[-1][1]):
            raise BadInput("", f"the key {quoted(node.value)} appears twice; put a line `---` between two objects")
        keys.add(node.value)
        return node.value


def _merged(mapping: dict[str, object]) -> dict[str, object]:
    merged = mapping.pop(_MERGE, [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise BadInput(_MERGE, "should be a mapping or a list of mappings")
        for key, value in defaults.items():
            mapping.setdefault(key, value)
    return mapping


def _plain(text: str, key: str | int | None) -> object:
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
