"""Choosing commands by type, namespace and subject."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from deadreckon.core.explain.answer import WORKLOAD_KINDS, Subject
from deadreckon.core.explain.owners import workloads_of
from deadreckon.core.model import Model
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.commands import COMMAND_TYPES, Command
from deadreckon.schemas.stored.entry import Entry

_FAMILIES = sorted({name.partition(".")[0] for name in COMMAND_TYPES})
_WARNED_KINDS = {"NodePool": "pool"}


class CommandFilter:
    """A command must meet every criterion that is given, by any one of its values. Raises BadInput.

    A type is a command's, such as `pod.bind`, or a family, such as `node`. Either takes in shadow commands too.
    A subject is spelt as for `why`. If it names no namespace, it is looked for in `namespaces`, else in `default`.
    Commands do not name a pod's workload, so show the filter the pods, with `note_model` or `note_entry`.
    """

    def __init__(self, types: Iterable[str] = (), namespaces: Iterable[str] = (), subjects: Iterable[str] = ()) -> None:
        self.types = tuple(dict.fromkeys(map(_checked_type, types)))
        self.namespaces = tuple(dict.fromkeys(namespaces))
        if "" in self.namespaces:
            raise BadInput("", "a namespace cannot be empty")
        homes = self.namespaces or ("default",)
        self.subjects = tuple(dict.fromkeys(Subject.parse(text, default=home) for text in subjects for home in homes))
        self._workloads = {subject for subject in self.subjects if subject.kind in WORKLOAD_KINDS}
        self._wanted = set(self.subjects)

    def __bool__(self) -> bool:
        return bool(self.types or self.namespaces or self.subjects)

    def note_model(self, model: Model) -> None:
        for pod in model.state.pods.values() if self._workloads else ():
            self._note_pod(pod.fact)

    def note_entry(self, entry: Entry) -> None:
        """Before its commands are matched."""
        for event in entry.events if self._workloads else ():
            if event["type"] in ("pod.observed", "pod.deleted"):
                self._note_pod(event["data"])

    def _note_pod(self, fact: Mapping[str, Any]) -> None:
        pod = Subject("pod", fact["namespace"], fact["name"])
        if not self._workloads.isdisjoint(workloads_of(fact)):
            self._wanted.add(pod)
        elif pod not in self.subjects:
            self._wanted.discard(pod)

    def matches(self, command: Command) -> bool:
        return all(met for _, met in self.verdicts(command))

    def verdicts(self, command: Command) -> Iterator[tuple[str, bool]]:
        """For each criterion that is given, `type`, `namespace` or `subject`: whether the command meets it."""
        if self.types:
            names = (command.type, command.type.partition(".")[0])
            spellings = (*names, "shadow", *(f"shadow.{name}" for name in names)) if command.shadow else names
            yield "type", any(name in self.types for name in spellings)
        if self.namespaces:
            named = {command.data.get("namespace"), *(subject.namespace for subject in subjects_of(command))}
            yield "namespace", not named.isdisjoint(self.namespaces)
        if self.subjects:
            yield "subject", not self._wanted.isdisjoint(subjects_of(command))


def _checked_type(text: str) -> str:
    """A misspelt type would match nothing, without a word."""
    name = text.removesuffix(".*")
    if name == "shadow" or name.removeprefix("shadow.") in (*COMMAND_TYPES, *_FAMILIES):
        return name
    word = name.removeprefix("shadow.")[:64].lower()
    similar = [each for each in COMMAND_TYPES if each.endswith(f".{word}")]
    similar = similar or get_close_matches(word, [*COMMAND_TYPES, *_FAMILIES], n=1)
    hint = f"did you mean {' or '.join(similar)}?" if similar else f"the families are {', '.join(_FAMILIES)}"
    raise BadInput("", f"{quoted(text)} is not a command type; {hint}")


def subjects_of(command: Command) -> Iterator[Subject]:
    """Whatever it names that `why` can be asked about."""
    data, family = command.data, command.type.partition(".")[0]
    namespace = data.get("namespace", "")
    if family in ("pod", "vm"):
        # A room has the name of its pod.
        yield from (Subject(kind, namespace, data["name"]) for kind in ("pod", "room"))
    elif family == "podgroup":
        yield Subject("podgroup", namespace, data["name"])
    elif command.type == "object.warn":
        yield Subject(_WARNED_KINDS.get(data["kind"], data["kind"].lower()), namespace, data["name"])
    for key, kind in (("room", "room"), ("room", "pod"), ("fleet", "fleet"), ("requestedFleet", "fleet")):
        if data.get(key):
            yield Subject(kind, namespace, data[key])
    if data.get("request"):
        yield Subject("request", namespace, data["request"])
    yield from (Subject(kind, "", data[kind]) for kind in ("node", "pool", "launch") if data.get(kind))
    yield from (Subject("node", "", node) for node in (data.get("nominated"), *(data.get("replaces") or ())) if node)
    for pod in (data.get("pod"), data.get("preemptor"), *data.get("pods", ()), *data.get("moves", ())):
        if pod:
            its_namespace, _, name = pod.partition("/")
            yield Subject("pod", its_namespace, name)
