"""Fleets' rooms by version, over time. When it is full, every other sample goes."""

from collections import Counter
from itertools import islice

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.model import Model
from deadreckon.history.travel.seen_rooms import living_rooms
from deadreckon.schemas.base import SECOND, Json

_MOST_SAMPLES = 300
MOST_FLEETS = 24


class Series:
    def __init__(self, has_record: bool = True) -> None:
        self._has_record = has_record
        self._samples: list[Json] = []
        self._interval = SECOND // 10

    def sample(self, model: Model, next_time: int) -> None:
        """Call before each entry: the model then stands as it did for the whole gap."""
        samples = self._samples
        if model.offset < 0 or (samples and next_time < samples[-1]["until"] + self._interval):
            return
        samples.append({**_sample(model, self._has_record), "until": next_time})
        if len(samples) > _MOST_SAMPLES:
            self._samples = samples[::2]
            self._interval = max(self._interval, (next_time - samples[0]["time"]) // (_MOST_SAMPLES // 2))

    def with_latest(self, model: Model) -> list[Json]:
        earlier = [sample for sample in self._samples if sample["time"] != model.time]
        latest = [_sample(model, self._has_record)] if model.offset >= 0 else []
        return sorted([*earlier, *latest], key=lambda sample: sample["time"])


def _sample(model: Model, has_record: bool) -> Json:
    fleets = {}
    for key in islice(sorted(model.concern(Fleets).declarations.rows), MOST_FLEETS):
        versions = Counter[str]()
        for (version, _), count in living_rooms(model, key, has_record).items():
            versions[version] += count
        fleets[key] = dict(versions)
    return {"time": model.time, "fleets": fleets}
