"""What the nodes cost, and what would be saved a month. A figure that no price supports is null, never zero."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.kernel.state import State
from deadreckon.core.model import Model
from deadreckon.history.history import History, Start
from deadreckon.history.report.nodes import NodeChanges
from deadreckon.history.report.reading import Reading, ReportPart, listing
from deadreckon.history.savings import savings
from deadreckon.history.whatif.comparison import compare, record
from deadreckon.history.whatif.opening import opening_entries
from deadreckon.history.whatif.supply import OtherPools
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, format_time
from deadreckon.schemas.intake import admit
from deadreckon.schemas.pools.objects import CatalogueText, pool_event
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.streams.plugins import installed_plugin

HOURS_A_MONTH = 730
# The model is copied each time that its load has grown by this factor, which bounds the number of copies.
_NOTABLY_MORE = 1.1


@dataclass(frozen=True)
class Pricing:
    """What `--prices`, `--pool` and `--keep-node` ask for."""

    price_lists: Sequence[Json] = ()
    pools: OtherPools = OtherPools()  # noqa: RUF009 - it is frozen

    @property
    def all_lists(self) -> list[Json]:
        return [*self.price_lists, *self.pools.declared]


def price_list(catalogue: CatalogueText) -> Json:
    """As the declaration of a pool that has every type."""
    try:
        declared: Json = admit(pool_event({"metadata": {"name": "prices"}, "spec": {}}, catalogue)).fact["data"]
    except BadInput as error:
        # The field is one of a pool that the user never wrote.
        raise BadInput("--prices", f"{catalogue.source}: {error.problem}" if error.field else error.problem) from None
    return declared


class _Peak(NamedTuple):
    requested_cpu: int
    rows: list[tuple[RowKey, bytes]]
    prices: dict[str, float]


class Money(ReportPart):
    """A saving that is worked out in a trough does not last, so the cluster near its busiest is kept as well."""

    def __init__(self, reading: Reading, nodes: NodeChanges, pricing: Pricing) -> None:
        super().__init__(reading)
        self._nodes, self._pricing = nodes, pricing
        self._peak: _Peak | None = None

    @property
    def _has_prices(self) -> bool:
        return self._nodes.has_pools or bool(self._pricing.all_lists)

    def _prices(self) -> dict[str, float]:
        bill = self._nodes.bill
        return {name: price for name in self.reading.state.nodes if (price := bill.price_of(name)) is not None}

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        reading, requested = self.reading, self._nodes.requested_cpu
        is_higher = requested > (self._peak.requested_cpu * _NOTABLY_MORE if self._peak else 0)
        if is_higher and reading.is_open and self._has_prices and not reading.state.missing_lists():
            self._peak = _Peak(requested, list(reading.model.rows()), self._prices())

    def to_json(self, progress: Callable[[int], None]) -> Json:
        model, prices, billed = self.reading.model, self._prices(), self._nodes.bill.to_json()
        unpriced = Counter(
            words.node_type(each["type"], each["capacityType"]) if each["type"] else ""
            for each in billed["unpriced"]
            if each["node"] in model.state.nodes
        )
        at_end, at_peak = _estimate(model, prices, self._pricing, self._nodes.requested_cpu, progress), None
        if (peak := self._peak) and peak.prices and peak.requested_cpu > self._nodes.requested_cpu * _NOTABLY_MORE:
            then, pools = Model.restore(model.cluster, peak.rows, installed_plugin), self._pricing.pools
            pricing = replace(
                self._pricing, pools=replace(pools, keep=[each for each in pools.keep if each in then.state.nodes])
            )
            at_peak = _estimate(then, peak.prices, pricing, peak.requested_cpu, progress)
        known = [each["savedPerMonth"] for each in (at_end, at_peak) if each and each["savedPerMonth"] is not None]
        is_known = at_end["savedPerMonth"] is not None
        return {
            "savedPerMonth": min(known) if is_known else None,
            "savedPerMonthAtMost": max(known) if is_known else None,
            "missing": None if is_known else _missing(model, self._has_prices, prices),
            "spent": billed["total"] or None,
            "hasPrices": self._has_prices,
            "unpricedNodes": unpriced.total(),
            "unpricedTypes": listing([{"type": kind or None, "nodes": n} for kind, n in unpriced.most_common()]),
            "atEnd": at_end,
            "atPeak": at_peak,
        }


def _estimate(
    model: Model, prices: dict[str, float], pricing: Pricing, cpu: int, progress: Callable[[int], None]
) -> Json:
    consolidation = _consolidation(model, prices, progress) if model.state.nodes and model.state.pods else None
    pool = _with_pools(model, prices, pricing) if pricing.pools.declared and consolidation else None
    ways = {"consolidation": consolidation, "pool": pool}
    known = {name: each["perMonth"] for name, each in ways.items() if each and each["perMonth"] is not None}
    basis = max(known, key=lambda name: known[name], default=None)
    return {
        "time": format_time(model.time),
        "nodes": len(model.state.nodes),
        "requestedCpu": cpu / 1000,
        "costPerMonth": _monthly(sum(prices.values())) if prices else None,
        "savedPerMonth": known[basis] if basis else None,
        "basis": basis,
        **ways,
    }


def _monthly(hourly: float) -> float:
    return round(hourly * HOURS_A_MONTH, 2)


def _missing(model: Model, has_prices: bool, prices: Collection[str]) -> str:
    if not model.state.nodes:
        return "the source ends with no nodes"
    if not model.state.pods:
        return "the source ends with no pods, so every node looks empty"
    if not has_prices:
        return "there are no prices. Give --prices with a catalogue of node types, or --pool with a NodePool"
    whose = "the nodes that would go have" if prices else "the nodes have"
    return f"{whose} no price. Each needs a label node.kubernetes.io/instance-type that the prices list"


def _consolidation(model: Model, prices: dict[str, float], progress: Callable[[int], None]) -> Json:
    facts = savings(model.cluster, model.rows(), progress).facts
    emptied, replacements = facts["emptied"], facts.get("replacements", [])
    priced = [prices[name] for name in emptied if name in prices]
    is_known = bool(priced or replacements or (prices and not emptied))
    return {
        "perMonth": _monthly(sum(priced) + sum(each["saving"] for each in replacements)) if is_known else None,
        "nodes": len(emptied),
        "unpricedNodes": len(emptied) - len(priced),
        "unlabelledNodes": len(facts["unlabelled"]),
        "replacedNodes": sum(len(each["oldNodes"]) for each in replacements),
        "movedPods": len(facts["moves"]) + sum(each["pods"] for each in replacements),
        "emptied": listing([{"node": name, "price": prices.get(name)} for name in emptied]),
        **_given_up(model.state, emptied, prices),
        "kept": _kept(facts),
        "notes": facts["notes"],
    }


def _given_up(state: State, nodes: Sequence[str], prices: dict[str, float]) -> Json:
    """By type, the dearest first. An idle node may be kept for work that comes and goes, so it is counted apart."""
    by_type: dict[str, list[str]] = {}
    for name in nodes:
        by_type.setdefault(state.nodes[name]["labels"].get(names.INSTANCE_TYPE, ""), []).append(name)
    idle = {name for name in nodes if all(pod.resident or pod.finished for pod in state.pods.on(name))}

    def cost(some: Collection[str]) -> float | None:
        priced = [prices[name] for name in sorted(some) if name in prices]
        return _monthly(sum(priced)) if priced else None

    rows: list[Json] = [
        {
            "type": kind or None,
            "nodes": len(some),
            "idleNodes": len(idle.intersection(some)),
            "perMonth": cost(some),
            "node": min(some, key=lambda name: (name not in idle, name)),
        }
        for kind, some in sorted(by_type.items())
    ]
    rows.sort(key=lambda row: -(row["perMonth"] or 0))
    return {"givenUp": listing(rows), "idleNodes": len(idle), "idlePerMonth": cost(idle)}


def _kept(savings_facts: Json) -> Json:
    by_code: dict[str, list[str]] = {}
    for name, reason in savings_facts["keptReasons"].items():
        by_code.setdefault(reason["code"], []).append(name)
    return listing(
        [
            {"code": code, "nodes": len(some), "node": some[0], "reason": savings_facts["kept"][some[0]]}
            for code, some in sorted(by_code.items(), key=lambda item: (-len(item[1]), item[0]))
        ]
    )


def _with_pools(model: Model, prices: dict[str, float], pricing: Pricing) -> Json:
    """`whatif --pool` on one moment, as on a dump, so its work does not grow with the history."""
    snapshot = History(model.cluster, lambda: iter(()), start=Start(model.offset, model.time, model.rows))
    moment = [
        replace(entry, live=False, events=[each for each in entry.events if each["type"] != "acting.paused"])
        for entry in opening_entries(snapshot)
    ]
    report = compare(record(History(model.cluster, lambda: iter(moment))), None, (), other_pools=pricing.pools)
    buying, after = report["buying"], report["after"]["cost"]
    replaced = [name for name in buying["replacedNodes"] if name in model.state.nodes]
    unpriced = sum(name not in prices for name in replaced)
    bought = sum(each["price"] * each["count"] for each in after["bought"])
    is_comparable = not (unpriced or buying["morePending"])
    return {
        "perMonth": _monthly(sum(prices[name] for name in replaced) - bought) if is_comparable else None,
        "pools": buying["pools"],
        "replacedNodes": len(replaced),
        "unpricedNodes": unpriced,
        "morePending": buying["morePending"],
        "unserved": listing([_unserved(each) for each in report["pods"] if each["change"] == "pending"]),
        **_given_up(model.state, replaced, prices),
        "boughtNodes": sum(each["count"] for each in after["bought"]),
        "boughtPerMonth": _monthly(bought),
        "bought": listing(after["bought"]),
        "inferredDaemonSets": len(buying["inferredDaemonSets"]),
    }


def _unserved(pod: Json) -> Json:
    node = next(reversed(pod["before"]["nodes"]), None)
    return {"pod": f"{pod['namespace']}/{pod['name']}", "node": node, "reason": pod["after"]["message"]}
