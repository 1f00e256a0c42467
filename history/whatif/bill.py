"""What a cluster's machines cost over time, at the prices that pools state."""

from collections import Counter
from collections.abc import Iterable, Mapping

from deadreckon.core.buying.offers import OfferKey, key_of_node, offers_of
from deadreckon.history.whatif.workload import Recording
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.pools.declaration import as_price

_HOUR = 3600 * SECOND
# How the managed node groups of EKS, GKE and AKS mark a spot node.
_SPOT_LABELS = {
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
}


class Bill:
    def __init__(self, price_lists: Iterable[Json]) -> None:
        """A machine has its own pool's price. Failing that, `price_lists` count before other pools."""
        self._price_lists = [_prices(each) for each in price_lists]
        self._pools: dict[str, dict[tuple[str, str], dict[str, int]]] = {}
        # By launch id or node name.
        self._machines: dict[str, OfferKey] = {}
        self._prices: dict[str, int] = {}
        self._unpriced: dict[str, OfferKey] = {}
        self._per_hour = 0
        self._now: int | None = None
        # Millionths an hour, times microseconds.
        self._total = 0
        self._steps: list[tuple[int, int]] = []

    def declare(self, declared: Json) -> None:
        self._pools[declared["name"]] = _prices(declared)
        for key in self._machines:
            self._price(key)

    def begin(self, key: str, labels: Mapping[str, str]) -> None:
        offer = key_of_node(labels)
        if not _SPOT_LABELS.isdisjoint(labels.items()):
            offer = offer._replace(capacity_type="spot")
        if self._machines.get(key) != offer:
            self._machines[key] = offer
            self._price(key)

    def cease(self, key: str) -> None:
        self._machines.pop(key, None)
        self._per_hour -= self._prices.pop(key, 0)

    def price_of(self, key: str) -> float | None:
        """An hour."""
        return as_price(self._prices[key]) if key in self._prices else None

    def _price(self, key: str) -> None:
        """A type that no pool lists any longer keeps its last price."""
        offer = self._machines[key]
        lists = (self._pools.get(offer.pool, {}), *self._price_lists, *self._pools.values())
        if by_zone := next(filter(None, (each.get((offer.type, offer.capacity_type)) for each in lists)), None):
            price = by_zone.get(offer.zone, min(by_zone.values()))
            self._per_hour += price - self._prices.get(key, 0)
            self._prices[key] = price
            self._unpriced.pop(key, None)
        elif key not in self._prices:
            self._unpriced[key] = offer

    def advance(self, time: int) -> None:
        if self._now is not None and time > self._now:
            self._note_step()
            self._total += self._per_hour * (time - self._now)
        self._now = max(time, self._now or time)

    def close(self) -> None:
        """The history has ended. What is bought later counts only in the cost an hour at the end."""
        if self._now is not None:
            self._note_step()

    def _note_step(self) -> None:
        assert self._now is not None
        if not self._steps or self._steps[-1][1] != self._per_hour:
            self._steps.append((self._now, self._per_hour))

    def to_json(self) -> Json:
        kinds = Counter(
            (offer.type, offer.capacity_type, self._prices[key])
            for key, offer in self._machines.items()
            if key in self._prices
        )
        return {
            "total": as_price(self._total // _HOUR),
            "perHourAtEnd": as_price(self._per_hour),
            "perHour": [{"time": format_time(time), "price": as_price(price)} for time, price in self._steps],
            "nodesAtEnd": by_type(kinds),
            "unpriced": [
                {"node": key, "type": offer.type, "capacityType": offer.capacity_type}
                for key, offer in sorted(self._unpriced.items())
            ],
        }


def by_type(counts: Mapping[tuple[str, str, int], int]) -> list[Json]:
    return [
        {"type": kind, "capacityType": capacity_type, "price": as_price(price), "count": count}
        for (kind, capacity_type, price), count in sorted(counts.items())
    ]


def _prices(declared: Json) -> dict[tuple[str, str], dict[str, int]]:
    """By type and capacity type, then by zone."""
    prices: dict[tuple[str, str], dict[str, int]] = {}
    for offer in offers_of(declared):
        prices.setdefault((offer.key.type, offer.key.capacity_type), {})[offer.key.zone] = offer.price
    return prices


def recorded_bill(recording: Recording, price_lists: Iterable[Json]) -> Bill:
    """Of the machines that there really were."""
    bill = Bill(price_lists)
    for moment in recording.moments[:1]:
        bill.advance(moment.time)
    for time, change, key, data in recording.rentals:
        bill.advance(time)
        if change == "declared":
            bill.declare(data)
        elif change == "began":
            bill.begin(key, data)
        else:
            bill.cease(key)
    for moment in recording.moments[-1:]:
        bill.advance(moment.time)
    bill.close()
    return bill
