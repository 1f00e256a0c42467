"""Reads an object field by field, so that every field that nobody read can be named."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_snake

from deadreckon.history.documents import Document
from deadreckon.schemas.base import BadInput, Json, field_path, first_problem

FieldPath = tuple[str | int, ...]
Strings = dict[str, str]

REQUIRED: Any = object()


class Remark(NamedTuple):
    # The file and the object.
    subject: str
    field: str
    text: str
    # False for what is carried over with a difference, or never had an effect.
    is_loss: bool

    def __str__(self) -> str:
        verdict = "not carried over" if self.is_loss else "note"
        return ": ".join(filter(None, (self.subject, self.field, verdict, self.text)))


@dataclass
class SourceObject:
    """An object of the input, and what there is to say about it."""

    document: Document
    # Within the document, which may be a list.
    path: FieldPath
    title: str
    remarks: list[Remark] = field(default_factory=list)

    def remark(self, path: FieldPath, text: str, is_loss: bool) -> None:
        self.remarks.append(Remark(f"{self.document.file}: {self.title}", field_path(path), text, is_loss))

    def fault(self, path: FieldPath, error: BadInput) -> BadInput:
        return self.document.fault_at([*self.path, *path], f"{self.title}: {error}")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))


class Fields:
    """A null is an absent field, as in Kubernetes. Protobuf's JSON may spell a name in snake case."""

    def __init__(self, source: SourceObject, value: Json, path: FieldPath = (), *, is_protobuf: bool = False) -> None:
        self.source = source
        self._path = path
        self._is_protobuf = is_protobuf
        self._unread = {key: item for key, item in value.items() if item is not None}
        self._children: list[Fields] = []

    def _spelt(self, key: str) -> str:
        return to_snake(key) if self._is_protobuf and key not in self._unread and to_snake(key) in self._unread else key

    def __contains__(self, key: str) -> bool:
        return self._spelt(key) in self._unread

    def keys(self) -> list[str]:
        return list(self._unread)

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        key = self._spelt(key)
        if key not in self._unread:
            if default is REQUIRED:
                raise self.fault(key, "is required")
            return default
        try:
            return _adapter(kind).validate_python(self._unread.pop(key))
        except ValidationError as error:
            problem = first_problem(error).within(field_path((*self._path, key)))
            raise self.source.fault((*self._path, key), problem) from None

    def take_each(self, **kinds: Any) -> Json:
        """Those that are there."""
        return {key: self.take(key, kind) for key, kind in kinds.items() if key in self}

    def rest(self) -> Json:
        """Takes all that is unread."""
        rest, self._unread = self._unread, {}
        return rest

    def child(self, key: str, default: Any = None) -> "Fields":
        return self._adopt(self.take(key, Json, default) or {}, key)

    def children(self, key: str) -> list["Fields"]:
        return [self._adopt(item, key, index) for index, item in enumerate(self.take(key, list[Json], []))]

    def _adopt(self, value: Json, *steps: str | int) -> "Fields":
        self._children.append(Fields(self.source, value, (*self._path, *steps), is_protobuf=self._is_protobuf))
        return self._children[-1]

    def lose(self, key: str, why: str) -> None:
        """If it is there, and says anything."""
        if self.take(key, Any) not in (None, "", [], {}):
            self.lost(key, why)

    def lose_rest(self, why: str) -> None:
        for key in self.keys():
            self.lose(key, why)

    def lost(self, key: str | None, why: str) -> None:
        self._remark(key, why, True)

    def note(self, key: str | None, text: str) -> None:
        self._remark(key, text, False)

    def _remark(self, key: str | None, text: str, is_loss: bool) -> None:
        self.source.remark(self._path if key is None else (*self._path, key), text, is_loss)

    def leave_out(self, *keys: str) -> Iterator[str]:
        """The paths of those that were there."""
        for key in keys:
            if self.take(key, Any) is not None:
                yield field_path((*self._path, key))

    def fault(self, key: str, problem: str) -> BadInput:
        path = (*self._path, key)
        return self.source.fault(path, BadInput(field_path(path), problem))

    def checked(self, key: str, convert: Callable[[str], Any], default: Any = None) -> Any:
        """Takes a text, for a `convert` that raises ValueError."""
        text = self.take(key, str, default)
        try:
            return None if text is None else convert(text)
        except ValueError as error:
            raise self.fault(key, str(error)) from None

    def name_unread(self) -> None:
        for key in self._unread:
            self.lost(key, "import knows no such field")
        self._unread = {}
        for child in self._children:
            child.name_unread()


def without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
