"""What `why` says of a room's contents, and of the answer that a request got."""

from deadreckon.core import words
from deadreckon.core.concerns.fleets.contents import Contents
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.fleet_rows import ContentsRow


def explain_contents(answer: Answer, contents: Contents, key: str, now: int) -> None:
    row, values = contents.row(key), contents.values(key)
    answer.facts["room"] |= {**values._asdict(), "allocations": row.allocations, "seen": row.seen}
    rows = [
        *(
            ["counter", name, f"{each['count']} of {each['capacity']}"]
            for name, each in sorted(values.counters.items())
        ),
        *(["list", name, _list(each)] for name, each in sorted(values.lists.items())),
        *(["label", name, value] for name, value in sorted(values.labels.items())),
        *(["annotation", name, quoted(value)] for name, value in sorted(values.annotations.items())),
    ]
    notes = [_awaited(row, now)]
    if row.unsure_until_at:
        wait = words.duration(row.unsure_until_at - now)
        notes.append(f"What an allocation changed was lost with history, so it takes no backfill for {wait}.")
    if contents.is_backlogged(key):
        notes.append("It takes no allocation until its server has reported more of them.")
    if row.allocations or row.labels or values.annotations or values.counters or values.lists:
        answer.add("Contents", *notes).table(["Kind", "Name", "Value"], rows, len(rows))


def _list(held: Json) -> str:
    size = f"{len(held['values'])} of {held['capacity']}"
    return f"{size}: {words.listed(held['values'])}" if held["values"] else size


def _awaited(row: ContentsRow, now: int) -> str:
    if not row.pending:
        return ""
    counted = f"This includes {words.counted(len(row.pending), 'allocation')} that its server has not reported yet"
    if row.seen is not None:
        return f"{counted}: it has seen {row.seen} of {row.allocations}."
    return f"{counted}; the last hold lapses in {words.duration(max(each['until'] for each in row.pending) - now)}."


def explain_answers(answer: Answer, namespace: str, answers: dict[str, Json]) -> None:
    """`answers` are those of one idempotency key, by the fleet that was asked."""
    answer.facts["answers"] = answers
    verdicts = [
        f"It got {'seats in ' if each.get('backfill') else ''}the room {each['room']}."
        if "room" in each
        else f"It got no room: {each.get('message', each['code'])}."
        for each in answers.values()
    ]
    answer.conclude("allocated" if any("room" in each for each in answers.values()) else "refused", " ".join(verdicts))
    rows = (
        [fleet, Link("room", f"{namespace}/{each['room']}") if "room" in each else each["code"]]
        for fleet, each in answers.items()
    )
    section = answer.add("Answer", "The same key gets this answer again. Ask anew with another key.")
    section.table(["Fleet asked", "Answer"], rows, len(answers))
