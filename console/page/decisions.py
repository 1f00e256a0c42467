"""The page's list of decisions: the latest, or a page of those that a filter lets through."""

import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from deadreckon.console.page.questions import Decisions
from deadreckon.console.write_words import what_it_writes
from deadreckon.core import words
from deadreckon.core.explain.answer import WORKLOAD_KINDS
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.launch_history import ORDERS
from deadreckon.history.command_filter import CommandFilter
from deadreckon.history.travel.chronicle import Block, spelt
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.recent import FEED, UNFED
from deadreckon.history.travel.timeline import Timeline, each_paced
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.concerns.permits import CheckReceipt
from deadreckon.schemas.kinds.registry import KINDS

_SCAN_SECONDS = 1.0
_END = (10**17, 0)
_SUBJECT_OF_KIND = {"NodePool": "pool", "Workload": "podgroup"}
_NOT_EXPLAINED = tuple(KINDS.keys() - {"Pod", "Node", "PodGroup"})


def decisions_of(playback: Playback) -> Json:
    """These change when a command is published, even if the model does not."""
    return {
        "feed": [_decision(decision) for decision in reversed(playback.recent.feed())],
        "disputedFrom": playback.recent.disputed_from(),
    }


async def page_of_decisions(timeline: Timeline, query: Decisions) -> Json:
    """`next` leads on, even from a page that ran out of time before it was full. Else `note` says why none follow."""
    wanted = CommandFilter(*map(_values, (query.type, query.namespace, query.subject)))
    before = _END if query.before is None else _place(query.before)
    await timeline.catch_up()
    page = await _page(timeline, wanted, query, before)
    if page["readingBack"]:
        await timeline.read_back()
        page = await _page(timeline, wanted, query, before)
    return page


async def _page(timeline: Timeline, wanted: CommandFilter, query: Decisions, before: tuple[int, int]) -> Json:
    moment = None if query.time is None else max(query.time, timeline.first or 0)
    passed: list[Decision] = []
    async with timeline.at(moment) as playback:
        wanted.note_model(playback.model)
        passed += playback.passed[1] if playback.passed else ()
        settled = playback.recent.reconciler.closed
    blocks = [block for block in timeline.blocks() if block.last_offset > query.after]
    is_reading_back, note = timeline.is_reading_back and query.after < 0, timeline.gap() or _start_of(timeline)
    await _note_pods(wanted, blocks, moment)
    found: list[Decision] = []
    deadline, reached = time.monotonic() + _SCAN_SECONDS, before

    def page(has_more: bool, is_reading_back: bool = False) -> Json:
        place = {"next": "{}/{}".format(*reached) if has_more else None, "note": "" if has_more else note}
        return {"items": list(map(_decision, found)), "settled": settled, "readingBack": is_reading_back, **place}

    async with aclosing(_newest_first(passed, blocks, wanted, before, moment)) as batches:
        async for decisions, start in batches:
            for decision in decisions:
                command = decision.command
                place = command.offset, command.index
                is_shown = decision.is_disputed or command.type not in UNFED or wanted.types
                if query.after < command.offset and place < before and is_shown and wanted.matches(command):
                    # Two contents of one id stay on one page.
                    if len(found) >= FEED and place != reached:
                        return page(True)
                    found.append(decision)
                    reached = place
            if start is not None and start < before:
                reached = start
                if time.monotonic() > deadline:
                    return page(True)
    return page(is_reading_back, is_reading_back)


async def _newest_first(
    passed: list[Decision], blocks: list[Block], wanted: CommandFilter, before: tuple[int, int], moment: int | None
) -> AsyncGenerator[tuple[list[Decision], tuple[int, int] | None]]:
    """The decisions that may be wanted, a block at a time, each time with the place at which the block starts."""
    yield passed[::-1], None
    subjects = [each.name for each in wanted.subjects] * all(
        each.kind not in WORKLOAD_KINDS for each in wanted.subjects
    )
    types = [each.removeprefix("shadow").lstrip(".") for each in wanted.types]
    criteria = [list(map(spelt, words)) for words in (types, wanted.namespaces, subjects) if words]

    def may_match(text: bytes) -> bool:
        return all(any(word in text for word in words) for words in criteria)

    async for block in each_paced(reversed(blocks)):
        if (
            not block.has_decisions
            or block.first_offset > before[0]
            or (moment is not None and block.first_time > moment)
        ):
            continue
        lines = block.lines(text) if may_match(text := block.text()) else []
        lines = [line for line in lines if (moment is None or line.time <= moment) and may_match(line.text)]
        yield [each for line in lines for each in line.decisions()][::-1], (block.first_offset, 0)


async def _note_pods(wanted: CommandFilter, blocks: list[Block], moment: int | None) -> None:
    """A workload's commands are those of its pods, and some of them are gone."""
    names = [spelt(each.name) for each in wanted.subjects if each.kind in WORKLOAD_KINDS]
    async for block in each_paced(blocks if names else ()):
        text = block.text()
        for line in block.lines(text) if any(name in text for name in names) else ():
            if (moment is None or line.time <= moment) and any(name in line.text for name in names):
                wanted.note_entry(line.entry())


def _start_of(timeline: Timeline) -> str:
    if timeline.read_from is None:
        return "The history starts here."
    return f"The history starts here, from a snapshot of {format_time(timeline.read_from)}."


def _values(text: str) -> list[str]:
    return [value.strip() for value in text.split(",") if value.strip()]


def _place(text: str) -> tuple[int, int]:
    offset, index = text.split("/")
    return int(offset), int(index)


def _decision(decision: Decision) -> Json:
    command, data = decision.command, decision.command.data
    # A recorded command of a later release may name things in any way.
    namespace = data.get("namespace", "")
    reason, node = data.get("message") or data["reason"], data.get("node", "") if "name" in data else ""
    if written := what_it_writes(command.type, data):
        subject, node, reason = f"pod/{data['pod']}" if data.get("pod") else "", "", f"{written} ({reason})"
    elif command.type == CheckReceipt.TYPE:
        verdict = "Check {check} of {namespace}/{workload} version {version}: {status}."
        subject, reason = "", f"{verdict.format_map(defaultdict(str, data))} {reason}"
    elif data.get("kind") in _NOT_EXPLAINED and "name" in data:
        subject, reason = "", f"{data['kind']} {'/'.join(filter(None, (namespace, data['name'])))}: {reason}"
    elif "room" in data or "fleet" in data:
        kind = "room" if "room" in data else "fleet"
        subject = f"{kind}/{namespace}/{data[kind]}"
    elif "name" in data:
        kind = _SUBJECT_OF_KIND.get(data.get("kind", "")) or data.get("kind", "pod").lower()
        subject = "/".join(filter(None, (kind, namespace, data["name"])))
    else:
        subject = next((f"{kind}/{data[kind]}" for kind in ("node", "launch", "pool") if kind in data), "")
    return {
        "id": command.id,
        "time": command.time,
        "type": command.type,
        "shadow": command.shadow,
        "provenance": decision.provenance,
        "subject": subject,
        "node": node,
        "reason": f"{words.offer(data)}: {reason}" if command.type in ORDERS else reason,
    }
