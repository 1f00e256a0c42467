"""Fleets' rooms by version, over time. When it is full, every other sample goes."""

from collections import Counter
from itertools import islice

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.fleets.tally import LIVING
from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND, Json

_MOST_SAMPLES = 300
MOST_FLEETS = 24


class Series:
    def __init__(self) -> None:
        self._samples: list[Json] = []
        self._interval = SECOND // 10

    def sample(self, model: Model, next_time: int) -> None:
        """Call before each entry: the model then stands as it did for the whole gap."""
        samples = self._samples
        if model.offset < 0 or (samples and next_time < samples[-1]["until"] + self._interval):
            return
        samples.append({**_sample(model), "until": next_time})
        if len(samples) > _MOST_SAMPLES:
            self._samples = samples[::2]
            self._interval = max(self._interval, (next_time - samples[0]["time"]) // (_MOST_SAMPLES // 2))

    def with_latest(self, model: Model) -> list[Json]:
        earlier = [sample for sample in self._samples if sample["time"] != model.time]
        return sorted([*earlier, _sample(model)], key=lambda sample: sample["time"]) if model.offset >= 0 else earlier


def _sample(model: Model) -> Json:
    fleets = {}
    for key in islice(sorted(model.concern(Fleets).declarations.rows), MOST_FLEETS):
        versions = Counter[str]()
        for bucket, rooms in model.concern(Fleets).rooms.buckets.get(key, {}).items():
            if bucket.state in LIVING:
                versions[bucket.version] += len(rooms)
        fleets[key] = dict(versions)
    return {"time": model.time, "fleets": fleets}
