"""The search box: the model's subjects, and those in the chronicle that are gone."""

import heapq
from contextlib import suppress

from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import subjects_in
from deadreckon.history.travel.timeline import Timeline, each_paced
from deadreckon.schemas.base import BadInput, Json

_FOUND = 12
# Of the past subjects, the newest this many exact names are ranked, and as many others.
_RANKED = 1000


class _Wanted:
    """A part of KIND/NAMESPACE/NAME. After a kind, in any spelling that `why` takes, the namespace may be left out."""

    def __init__(self, text: str) -> None:
        self.kind, self.text = "", text.strip().lower()
        self._whole = self.text
        word, slash, rest = self.text.partition("/")
        with suppress(BadInput):
            if slash:
                self.kind, self.text = f"{Subject.parse(f'{word}/name').kind}/", rest

    def is_in(self, subject: str) -> bool:
        # A namespace can be named like a kind.
        subject = subject.lower()
        return self._whole in subject or (subject.startswith(self.kind) and self.text in subject)

    def is_exactly(self, subject: str) -> bool:
        subject = subject.lower()
        return subject.endswith(f"/{self._whole}") or (
            subject.startswith(self.kind) and subject.endswith(f"/{self.text}")
        )


async def search(timeline: Timeline, text: str, moment: int | None) -> Json:
    wanted = _Wanted(text)
    await timeline.read_back()
    moment = None if moment is None else max(moment, timeline.first or 0)
    is_reading_back, gap = timeline.is_reading_back, timeline.gap()
    past = await _past(timeline, wanted, moment)
    async with timeline.at(moment) as playback:
        every = (f"{kind}/{name}" for kind, known in subjects_in(playback.model).items() for name in known)
        present = {subject for subject in every if wanted.text in subject.lower() and wanted.is_in(subject)}

    def rank(subject: str) -> tuple[bool, bool, bool, bool, int, str]:
        is_exact = wanted.is_exactly(subject)
        is_elsewhere = is_exact and subject.count("/") > 1 and "/default/" not in subject
        is_in_name = wanted.text.rpartition("/")[2] in subject.rpartition("/")[2].lower()
        return not is_exact, not is_in_name, subject not in present, is_elsewhere, len(subject), subject

    best = heapq.nsmallest(_FOUND, present | past, key=rank)
    return {
        "subjects": best,
        "exact": [subject for subject in best if wanted.is_exactly(subject)],
        "gone": [subject for subject in best if subject not in present],
        "isSubject": bool(wanted.kind),
        "readingBack": is_reading_back,
        "note": gap,
    }


async def _past(timeline: Timeline, wanted: _Wanted, moment: int | None) -> set[str]:
    exact: set[str] = set()
    others: set[str] = set()
    async for block in each_paced(reversed(timeline.blocks())):
        if moment is not None and block.first_time > moment:
            continue
        text, listed = wanted.text if len(others) < _RANKED else f"/{wanted.text}\n", block.subjects()
        for line in listed.split("\n") if text in listed.lower() else ():
            time, _, subject = line.partition(" ")
            if subject and wanted.is_in(subject) and (moment is None or int(time) <= moment):
                found = exact if wanted.is_exactly(subject) else others
                if len(found) < _RANKED:
                    found.add(subject)
    return exact | others
