"""The chapter on money."""

from collections.abc import Iterator

from deadreckon.console.report.chapters import Bars, Chapter, Plot, Share, amount, moment, percent, seconds
from deadreckon.core import words
from deadreckon.history.report.money import HOURS_A_MONTH
from deadreckon.schemas.base import Json

_WAYS = {"consolidation": "With consolidation", "pool": "Bought from the pool"}
# Load follows the hour of the day, so a shorter window has probably missed the peak.
_A_DAY = 86_400


def money(report: Json) -> Chapter:
    found = report["money"]
    end, peak = found["atEnd"], found["atPeak"]
    chapter = _finding(found)
    chapter.finding = " ".join([chapter.finding, *_reservations(found, report["seconds"])])
    if consolidation := end["consolidation"]:
        chapter.remarks.append(" ".join(_consolidation(consolidation, end["nodes"])))
        _tell_given_up(chapter, "What consolidation would remove", consolidation)
        kept = ([each["node"], each["reason"], each["nodes"]] for each in consolidation["kept"]["rows"])
        heads = "Such as|Because|#Nodes like it"
        chapter.table("What keeps the other nodes", heads, kept, consolidation["kept"]["total"])
    if pool := end["pool"]:
        chapter.remarks.append(" ".join(_pool(pool)))
        unserved = ([each["pod"], each["node"], each["reason"]] for each in pool["unserved"]["rows"])
        chapter.table(
            "Pods that the pool cannot serve", "Pod|Its node now|Because", unserved, pool["unserved"]["total"]
        )
        _tell_given_up(chapter, "What the pool would take the place of", pool)
        bought = map(_bought, pool["bought"]["rows"])
        chapter.table("What the pool would buy at the end", "Type|#Nodes|#A month", bought, pool["bought"]["total"])
    if found["spent"]:
        chapter.remarks.append(f"Within this window the priced nodes cost {amount(found['spent'])}.")
    whens = {"at the end": end, **({f"at {moment(peak['time'], report)}": peak} if peak else {})}
    costs = {when: list(_costs(each)) for when, each in whens.items() if each["costPerMonth"]}
    for when, shares in costs.items():
        dearest = max(share.value for each in costs.values() for share in each)
        title = f"A month, {when}: {whens[when]['requestedCpu']:,.0f} CPUs"
        chapter.bars.append(Bars(title, shares, dearest))
    if consolidation and report["seconds"]:
        chapter.plots.append(Plot("CPUs", {"Allocatable": "allocatableCpu", "Requested": "requestedCpu"}, "steps"))
    if found["hasPrices"]:
        types = found["unpricedTypes"]
        rows = ([each["type"] or "no instance type label", each["nodes"]] for each in types["rows"])
        chapter.table("Nodes without a price, left out of every amount", "Type|#Nodes", rows, types["total"])
    again = ", and again within 10% of its peak" if peak else ""
    chapter.method = (
        f"An estimate from the cluster at the window's end{again}, as if that "
        f"load lasted for a month of {HOURS_A_MONTH} hours. It goes by requests, not usage. Amounts are in the "
        "currency of the prices, without discounts, disks or traffic. Consolidation is run to its end as by "
        "`deadreckon savings`, and saves money only if emptied nodes are given back. An idle node runs only daemons."
    )
    if pool:
        chapter.method += (
            " The pool's figure is a fresh plan for the same pods, as by `deadreckon whatif --pool`, with no churn and "
            "nothing sold out. The two do not add up; the better one counts."
        )
    return chapter


def _finding(found: Json) -> Chapter:
    least, most, end, peak = (found[key] for key in ("savedPerMonth", "savedPerMonthAtMost", "atEnd", "atPeak"))
    chapter = Chapter("money", "Saving a month", "Unknown", f"The saving is unknown: {found['missing']}.", "unknown")
    if most is None:
        return chapter
    cost = f"the {amount(end['costPerMonth'] or 0)} that the {'priced ' * bool(found['unpricedNodes'])}nodes cost"
    if most <= 0:
        chapter.figure, chapter.tone, chapter.finding = "None", "plain", f"No saving was found on {cost} a month."
        if _doubt_of_pool(end):
            chapter.figure, chapter.tone = "Unknown", "unknown"
            chapter.finding = f"Consolidation would save nothing of {cost} a month."
        return chapter
    bases = dict.fromkeys(each["basis"] for each in (end, peak) if each and (each["savedPerMonth"] or 0) > 0)
    how = " or ".join("consolidation" if each == "consolidation" else "buying from the pool" for each in bases)
    chapter.tone, chapter.figure, chapter.beside = "good", amount(most), "estimated"
    if least == most:
        saving = f"an estimated {amount(most)} a month, {percent(most, max(end['costPerMonth'] or 0, most))} of {cost}"
    else:
        chapter.figure = f"{amount(least)} to {amount(most)}" if least > 0 else f"Up to {amount(most)}"
        at_peak, at_end = (
            amount(each) if each > 0 else "nothing" for each in (peak["savedPerMonth"], end["savedPerMonth"])
        )
        at_peak = "nothing that we can show" if peak["savedPerMonth"] <= 0 and _doubt_of_pool(peak) else at_peak
        saving = f"{at_end} of {cost} a month at the window's end, and {at_peak} at peak load"
    chapter.finding = f"{how.capitalize()} would save {saving}."
    return chapter


def _reservations(found: Json, window: float) -> Iterator[str]:
    """The finding is what gets quoted, so it carries whatever would change its reader's mind."""
    end, peak = found["atEnd"], found["atPeak"]
    if found["savedPerMonth"] is None:
        return
    if unpriced := found["unpricedNodes"]:
        yield f"That leaves out {unpriced:,} of {words.counted(end['nodes'], 'node')}, for want of a price."
    if doubt := _doubt_of_pool(end):
        yield f"The pool's saving is unknown, because {doubt}."
    elif peak and (doubt := _doubt_of_pool(peak)):
        yield f"At peak load the pool's saving is unknown, because {doubt}."
    if end["savedPerMonth"] > 0 and (way := end[end["basis"]])["idlePerMonth"]:
        idle = words.counted(way["idleNodes"], "idle node")
        yield f"It gives up {idle} at {amount(way['idlePerMonth'])} a month, which you may keep on purpose."
    if found["savedPerMonthAtMost"] > 0 and window < _A_DAY:
        yield f"It rests on {f'only {seconds(window)}' if window else 'one moment'} of load."


def _doubt_of_pool(estimate: Json) -> str:
    pool = estimate["pool"]
    if pool is None or pool["perMonth"] is not None:
        return ""
    if pool["morePending"]:
        return f"it cannot serve {words.counted(pool['morePending'], 'pod')}"
    return f"there is no price for {words.counted(pool['unpricedNodes'], 'node')} that it replaces"


def _tell_given_up(chapter: Chapter, title: str, way: Json) -> None:
    rows = (
        [
            each["type"] or "no instance type label",
            each["nodes"],
            each["idleNodes"],
            "" if each["perMonth"] is None else amount(each["perMonth"]),
            each["node"],
        ]
        for each in way["givenUp"]["rows"]
    )
    chapter.table(title, "Type|#Nodes|#Idle|#A month|Such as", rows, way["givenUp"]["total"])


def _costs(estimate: Json) -> Iterator[Share]:
    cost = estimate["costPerMonth"]
    yield Share("As it is", cost, amount(cost), "quiet")
    for way, label in _WAYS.items():
        if estimate[way] and (saved := estimate[way]["perMonth"]) is not None:
            yield Share(label, cost - saved, amount(cost - saved), "good" if saved > 0 else "first")


def _bought(kind: Json) -> list[object]:
    monthly = kind["price"] * kind["count"] * HOURS_A_MONTH
    return [words.node_type(kind["type"], kind["capacityType"]), kind["count"], amount(monthly)]


def _consolidation(found: Json, nodes: int) -> Iterator[str]:
    replaced = f" and replace {found['replacedNodes']:,} by cheaper ones" if found["replacedNodes"] else ""
    moving = f", by moving {words.counted(found['movedPods'], 'pod')}" if found["movedPods"] else ""
    saving = f" That saves {amount(found['perMonth'])} a month." if found["perMonth"] else ""
    if saving and found["unpricedNodes"]:
        saving += f" It leaves out {found['unpricedNodes']:,} of them, for want of a price."
    removed = f"{found['nodes'] or 'none'} of {words.counted(nodes, 'node')}"
    yield f"At the end, consolidation would remove {removed}{replaced}{moving}.{saving}"
    if found["nodes"]:
        yield from found["notes"]


def _pool(found: Json) -> Iterator[str]:
    plan = (
        f"The pool would buy {words.counted(found['boughtNodes'], 'node')} for {amount(found['boughtPerMonth'])} "
        f"a month, in place of {found['replacedNodes']:,}."
    )
    if found["morePending"]:
        more = words.counted(found["morePending"], "more pod")
        yield f"{plan} That is not for the same work, so it is no saving: {more} would stay pending."
        yield "Keep the nodes of pods that it cannot serve with --keep-node."
    elif found["unpricedNodes"]:
        yield f"{plan} The saving is unknown, because {found['unpricedNodes']:,} of those have no price; add --prices."
    else:
        yield f"{plan} That {'saves' if found['perMonth'] >= 0 else 'adds'} {amount(abs(found['perMonth']))} a month."
    if found["inferredDaemonSets"]:
        yield "The source has no DaemonSets, so they are taken from their pods, without node affinity."
