"""The figures of `report`, on stories with their commands on record, on files, and on every released recording."""

import json
from dataclasses import replace

import pytest

from deadreckon.api import InvalidInput, load
from deadreckon.console.report.outline import with_words
from deadreckon.console.report.page import report_html
from deadreckon.console.report.text import report_lines
from deadreckon.history.history import History, Start
from deadreckon.history.replay import read_history, replay
from deadreckon.history.report.money import Pricing
from deadreckon.history.report.report import report
from deadreckon.schemas.base import SECOND, BadInput
from tests.agents.test_activity import counted
from tests.core.explain.asking import why
from tests.history.samples import lines, saved
from tests.support.pools import bought, joins, kind, node_pool, pool
from tests.support.programs import ROOT
from tests.support.story import EPOCH, Story, answer, event, fleet, gone, listed, node, pod, room_pod, serving, stamp

SHADOW = event("mode.changed", mode="shadow")
CHECKED = {"deadreckon.io/checks": "smoke", "app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "v1"}
PRICES = "name,cpu,memory_gib,price\nbig,8,32,1\n"


def history_of(story, recorded=True):
    unrecorded = History("test", lambda: iter(story.entries))
    commands = [command for _, caused in replay(unrecorded) for command in caused] if recorded else []
    return replace(unrecorded, commands=lambda: iter(commands))


def report_on(story, recorded=True, since=None):
    return with_words(
        report(replace(history_of(story, recorded), since=EPOCH + since * SECOND if since else 0), Pricing())
    )


def said(found, topic):
    return next(each["finding"] for each in found["findings"] if each["topic"] == topic)


def columns(listing, *names):
    return [tuple(row[name] for name in names) for row in listing["rows"]]


def test_a_wait_runs_from_creation_to_the_observed_bind():
    story = Story(node("n"), pod("old", created=-3600), pod("running", on="n", created=-9000))
    for number in range(1, 11):
        fields = {"created": 100 * number, "owner": "StatefulSet/db", "cpu": "100m"}
        story.at(100 * number + 0.5, pod(f"p{number}", **fields))
        story.at(101 * number + 0.5, *(pod(f"p{number}", on="n", **fields) for _ in "twice"))
    story.at(2000, pod("old", on="n", created=-3600), pod("huge", 99, created=1990), quitter := pod("quitter", 99))
    found = report_on(story.at(2050, gone(quitter), pod("relisted", on="n", created=2010)))
    assert found["waitSeconds"] == {"p50": 5, "p90": 9, "p99": 10, "max": 10}
    waits = found["waits"]
    assert waits["leftOut"] == {"createdEarlier": 1, "firstSeenBound": 1, "endedUnbound": 1, "untimed": 0}
    assert waits["longestEarlierSeconds"] == 5600
    assert columns(waits["byWorkload"], "workload", "pods") == [("statefulset/default/db", 10)]
    assert waits["worst"][0]["pod"] == "default/p10"
    assert columns(waits["stillWaiting"], "pod", "seconds", "reason") == [
        ("default/huge", 60, "0/1 nodes are available: 1 Insufficient cpu.")
    ]
    assert sum(found["series"]["binds"]) == sum(each["pods"] for each in waits["histogram"]) == 10
    assert report_on(story, since=750)["waits"]["pods"] == 3


def test_an_accepted_bind_ends_a_wait_and_a_command_alone_does_not():
    story = Story(node("n")).at(1, pod("p"), pod("q")).at(3, answer("succeeded", "p", "n")).at(50, pod("p", on="n"))
    found = report_on(story)
    assert (found["waits"]["pods"], found["waitSeconds"]["max"]) == (1, 2)
    assert columns(found["waits"]["stillWaiting"], "pod") == [("default/q",)]


@pytest.mark.parametrize(
    ("seen", "accepted", "started", "waited"),
    [(10.5, None, None, 49.5), (11.5, None, None, 49), (13, None, None, 50), (10.5, 14, None, 3.5), (10, None, 19, 10)],
)
def test_the_report_why_and_the_metric_give_one_wait(seen, accepted, started, waited):
    fields = {"created": 10, "owner": "Job/j"}
    story = Story(node("n")).at(seen, pod("p", **fields))
    if accepted:
        story.at(accepted, answer("succeeded", "p", "n"))
    bound = pod("p", on="n", **fields)
    if started:
        bound["data"]["status"]["startTime"] = stamp(started)
    story.at(60, bound)
    assert report_on(story)["waitSeconds"]["max"] == waited
    assert why(story, "pod/p")["wait"]["seconds"] == why(story, "job/j")["waits"]["longest"] == waited
    assert counted(story).waited_seconds == waited


def preempting():
    victims = [pod(name, 4, on="n") for name in ("goes", "stays")]
    story = Story(node("n"), *victims).at(1, pod("urgent", 8, priority=9)).at(70)
    return story.at(71, pod("goes", 4, on="n", terminating=True)).at(75, gone(victims[0]))


def test_an_eviction_counts_once_and_only_if_it_was_sent_and_the_pod_left():
    story = preempting()
    found = report_on(story)
    assert found["evictions"] == 1
    assert found["evicted"]["commands"] == len(story.sent("pod.evict")) > 2
    assert found["evicted"]["byCause"] == [{"cause": "preemption", "sent": 2, "carriedOut": 1}]
    assert said(found, "evictions") == "We evicted 1 pod: preemption (1). Told to go, and not seen to leave: 1."
    assert report_on(story.at(9000), since=8000)["evicted"]["sent"] == 0


def test_what_is_only_recomputed_did_not_happen():
    found = report_on(preempting(), recorded=False)
    assert (found["evictions"], found["evicted"]["sent"], found["evicted"]["recomputed"]) == (None, 0, 2)


def test_the_record_counts_where_a_replay_differs():
    history = history_of(preempting())
    commands = [
        replace(each, data={**each.data, "reason": "as it was sent"}) if each.type == "pod.evict" else each
        for each in history.commands()
    ]
    found = with_words(report(replace(history, commands=lambda: iter(commands)), Pricing()))
    assert columns(found["evicted"]["pods"], "reason") == [("as it was sent",)] * 2
    assert "a replay decides otherwise" in found["caveats"][0]


def test_nodes_that_were_there_are_not_added_even_after_lost_history():
    story = Story(*listed("Node", node("a"), node("b"), node("c"))).at(5, late := node("late")).at(9, gone(late))
    story.at(20, event("history.lost", reason="a test")).at(21, *listed("Node", node("a"), node("b")))
    nodes = report_on(story)["nodes"]
    assert (nodes["atStart"], nodes["atEnd"]) == (3, 2)
    assert columns(nodes["changes"], "node", "change") == [("late", "added"), ("late", "removed"), ("c", "removed")]


def test_a_launch_is_counted_by_its_outcome():
    story = Story(pool(), pod("p")).at(5)
    failure = event("node.failed", launch=bought(story)[0].launch, code="NoCapacity")
    story.at(6, failure).at(7, failure).at(30).at(31, joins(bought(story)[1]))
    mac = node("mac", labels={"kubernetes.io/os": "darwin"})
    story.at(40, mac, pod("build", on="mac")).at(41, *[event("vm.failed", uid="build", reason="no disk")] * 2)
    found = report_on(story)
    assert found["nodes"]["addedByCause"] == {"bought": 1, "other": 1}
    assert columns(found["failedLaunches"], "kind", "where", "code", "message", "launches") == [
        ("node", "main", "NoCapacity", "", 1),
        ("vm", "mac", "", "no disk", 1),
    ]
    assert report_on(story, recorded=False)["nodes"]["addedByCause"] == {"other": 2}


def test_checks_that_failed_or_timed_out():
    def verdict(status, sequence):
        return event("check.reported", workload="cart", version="v1", check="load", status=status, sequence=sequence)

    story = Story(
        node("n"), pod("p", annotations=CHECKED), pod("q", annotations=CHECKED), permits={"timeoutSeconds": 9}
    )
    story.at(20, verdict("failed", 1), verdict("failed", 1)).at(21, verdict("succeeded", 2), verdict("failed", 1))
    assert columns(report_on(story)["failedChecks"], "check", "outcome", "pods", "succeededLater") == [
        ("smoke", "timedOut", 2, False),
        ("load", "failed", 0, True),
    ]
    assert report_on(story, recorded=False)["failedChecks"]["timedOut"] == 0


def web(name, version, **fields):
    return pod(name, on="n", owner=f"ReplicaSet/web-{version}", labels={"pod-template-hash": version}, **fields)


def test_a_deployments_rollouts_are_read_from_its_pods():
    story = Story(node("n"), a := web("a", "v1")).at(10, web("b", "v2", ready=False)).at(12, again := web("a2", "v1"))
    story.at(20, gone(a), gone(again)).at(30, web("b", "v2"))
    story.at(40, bad := web("c", "v3", ready=False)).at(45, gone(bad)).at(50, web("d", "v4", ready=False)).at(58)
    assert columns(report_on(story)["rollouts"], "from", "to", "outcome", "seconds") == [
        ("v2", "v4", "underWay", 8),
        ("v2", "v3", "rolledBack", 5),
        ("v1", "v2", "completed", 20),
    ]
    assert report_on(story, since=35)["rollouts"]["total"] == 2


def test_a_room_that_a_rollout_replaces_is_an_eviction():
    story = Story(node("n1"), fleet("v1", 1), *serving("old")).at(5, fleet("v2", 1))
    story.at(6, *serving(story.sent("room.create")[-1].room, version="v2")).at(8, gone(room_pod("old")))
    found = report_on(story)
    assert found["evicted"]["byCause"] == [{"cause": "rollout", "sent": 1, "carriedOut": 1}]
    assert columns(found["rollouts"], "workload", "outcome") == [("fleet/default/duel", "completed")]


def test_a_fleet_whose_new_version_never_starts_has_stalled_and_is_not_rolled_back():
    story = Story(node("n1"), fleet("v1", 1), *serving("old"), rooms={"silenceSeconds": 9000}).at(5, fleet("v2", 1))
    name = story.sent("room.create")[-1].room
    story.at(6, room_pod(name, "v2", ready=False)).at(7, failed := room_pod(name, "v2", phase="Failed"))
    story.at(8, gone(failed))
    assert columns(report_on(story)["rollouts"], "outcome")[0][0] in ("underWay", "stalled")
    assert columns(report_on(story.at(3000))["rollouts"], "to", "outcome") == [("v2", "stalled")]
    assert columns(report_on(story.at(3001, fleet("v1", 1)).at(3005))["rollouts"], "outcome") == [("rolledBack",)]


def test_drains_are_told_apart_by_their_cause():
    found = report(read_history([ROOT / "tests/corpus/format-4-logic-6/seed-109.export.jsonl.gz"]), Pricing())
    assert {each["cause"] for each in found["evicted"]["byCause"]} == {"replacement", "drain", "drift"}
    assert found["nodes"]["removedByCause"].keys() == {"replacement", "drain", "drift", "abandoned", "other"}


def test_agreement_is_that_of_why_and_covers_running_pods():
    disk = [{"name": "d", "rbd": {"image": "x"}}]
    story = Story(SHADOW, node("a"), node("b"), node("shut", unschedulable=True), pod("old", on="shut", volumes=disk))
    for second, (name, real) in enumerate({"equal": "b", "lower": "b", "same": "a", "refused": "shut"}.items()):
        story.at(second + 1, pod(name)).at(second + 1.5, pod(name, on=real))
    story.at(8, pod("held", annotations=CHECKED)).at(9, pod("held", on="a", annotations=CHECKED))
    found = report_on(story)
    agreement = found["agreement"]
    assert [agreement[grade] for grade in ("same", "equal", "lower", "refused", "unplaceable")] == [1] * 5
    assert (agreement["agreeShare"], agreement["allowShare"]) == (0.4, 0.6)
    assert columns(agreement["unplaceableWorkloads"], "pod", "code", "pods", "running") == [
        ("default/held", "ChecksPending", 1, 1),
        ("default/old", "Unsupported", 0, 1),
    ]
    assert [each["topic"] for each in found["findings"][:3]] == ["agreement", "unplaceable", "money"]


def test_a_history_from_a_snapshot_reports_as_the_same_window_of_the_whole():
    story = Story(node("n"), web("a", "v1"), pod("early", created=0)).at(10)
    rows, whole = dict(story.rows), story.at(11, pod("p", created=11)).at(14, pod("p", on="n"), pod("early", on="n"))
    history = replace(history_of(whole.at(15, node("m"), web("b", "v2"))), since=EPOCH + 10 * SECOND)
    later = replace(history, start=Start(1, EPOCH + 10 * SECOND, rows.items))
    assert report(later, Pricing()) == report(history, Pricing())


def priced(name, type_="big"):
    return node(name, labels={"node.kubernetes.io/instance-type": type_})


def money_of(tmp_path, *events, **options):
    found = load(saved(tmp_path, lines(*events))).report(**options)
    return found["money"], said(found, "money")


def half_empty(type_="big"):
    return [priced("a", type_), priced("b", type_), pod("p", 3, on="a"), pod("q", on="b")]


def test_money_is_the_price_of_the_nodes_that_would_go(tmp_path):
    money, finding = money_of(tmp_path, *half_empty(), prices=saved(tmp_path, PRICES, "prices.csv"))
    assert (money["savedPerMonth"], money["atEnd"]["costPerMonth"]) == (730, 1460)
    assert finding == (
        "Consolidation would save an estimated 730 a month, 50% of the 1,460 that the nodes cost. "
        "It rests on one moment of load."
    )


def test_the_finding_on_money_names_idle_and_unpriced_nodes(tmp_path):
    prices = saved(tmp_path, PRICES + "gpu,8,32,10\n", "prices.csv")
    others = priced("spare", "gpu"), priced("odd", "odd"), pod("full", 8, on="odd")
    money, finding = money_of(tmp_path, priced("a", "big"), pod("p", 8, on="a"), *others, prices=prices)
    assert "That leaves out 1 of 3 nodes, for want of a price." in finding
    consolidation = money["atEnd"]["consolidation"]
    assert columns(consolidation["givenUp"], "type", "idleNodes", "perMonth", "node") == [("gpu", 1, 7300, "spare")]
    assert "It gives up 1 idle node at 7,300 a month" in finding
    assert columns(consolidation["kept"], "nodes", "node") == [(2, "a")]


def test_without_a_price_the_saving_is_unknown_and_not_zero(tmp_path):
    money, finding = money_of(tmp_path, *half_empty())
    assert (money["savedPerMonth"], money["spent"], money["atEnd"]["consolidation"]["nodes"]) == (None, None, 1)
    assert "Give --prices" in finding
    money, finding = money_of(tmp_path, *half_empty("odd"), prices=saved(tmp_path, PRICES, "prices.csv"))
    assert (money["savedPerMonth"], money["unpricedTypes"]["rows"]) == (None, [{"type": "odd", "nodes": 2}])
    assert "instance-type" in finding


def test_a_pool_saves_only_if_it_runs_the_same_pods(tmp_path):
    pools = node_pool(types=[kind("big", 8, 1), kind("small", 4, 0.25)])
    money, _ = money_of(tmp_path, SHADOW, *half_empty(), pools=pools)
    assert (money["atEnd"]["basis"], money["savedPerMonth"]) == ("pool", 1.75 * 730)
    money, _ = money_of(tmp_path, *half_empty(), pod("picky", on="a", nodeSelector={"disk": "ssd"}), pools=pools)
    assert (money["atEnd"]["pool"]["perMonth"], money["atEnd"]["pool"]["morePending"]) == (None, 1)


def test_a_pod_that_gains_a_node_does_not_hide_one_that_the_pool_cannot_serve(tmp_path):
    pools = node_pool(types=[kind("big", 8, 1), kind("vast", 32, 0.25)])
    picky = pod("picky", 8, on="a", nodeSelector={"disk": "ssd"})
    money, finding = money_of(tmp_path, priced("a", "big"), picky, pod("waiting", 20), pools=pools)
    assert (money["atEnd"]["pool"]["perMonth"], money["atEnd"]["pool"]["morePending"]) == (None, 1)
    assert columns(money["atEnd"]["pool"]["unserved"], "pod", "node") == [("default/picky", "a")]
    assert finding.endswith("The pool's saving is unknown, because it cannot serve 1 pod.")


def test_a_saving_in_a_trough_is_not_promised_for_the_peak(tmp_path):
    busy = pod("busy", 7, on="b")
    events = [{**each, "time": "2030-01-01T00:00:00Z"} for each in (*half_empty(), busy)]
    events.append({**gone(busy), "time": "2030-01-01T03:00:00Z"})
    money, finding = money_of(tmp_path, *events, prices=saved(tmp_path, PRICES, "prices.csv"))
    assert (money["savedPerMonth"], money["savedPerMonthAtMost"], money["spent"]) == (0, 730, 6)
    assert "and nothing at peak load" in finding


def test_a_dump_shows_its_pending_pods_and_no_bind(tmp_path):
    objects = {"Node": node("n"), "Pod": pod("p", created=0)}
    items = [{"apiVersion": "v1", "kind": name, **each["data"]} for name, each in objects.items()]
    saved(tmp_path, json.dumps({"kind": "List", "items": items}), "dump.json")
    found = load(tmp_path).report()
    assert (found["waitSeconds"]["p50"], found["waits"]["stillWaiting"]["pods"], found["nodes"]["added"]) == (
        None,
        1,
        0,
    )
    assert "one moment" in found["caveats"][0]


def test_bad_input_is_named(tmp_path):
    with pytest.raises(BadInput, match="--since: this history ends earlier"):
        report_on(Story(node("n")), since=5)
    with pytest.raises(InvalidInput, match="no events"):
        load(saved(tmp_path, "")).report()
    with pytest.raises(InvalidInput, match=r"prices\.csv"):
        money_of(
            tmp_path, node("n"), prices=saved(tmp_path, "name,cpu,memory_gib,price\nbig,8,32,dear\n", "prices.csv")
        )
    with pytest.raises(InvalidInput, match="No such file"):
        money_of(tmp_path, node("n"), html=tmp_path / "none" / "report.html")


def test_the_html_file_replaces_a_report_and_no_other_file(tmp_path):
    source, html = saved(tmp_path, lines(node("n"))), tmp_path / "report.html"
    html.touch()
    for _ in "twice":
        load(source).report(html=html)
    with pytest.raises(InvalidInput, match="is not HTML"):
        load(source).report(html=source)
    assert load(source).report()["money"]["atEnd"]["nodes"] == 1


def test_a_price_list_of_two_columns_is_told_what_it_lacks(tmp_path):
    with pytest.raises(InvalidInput, match="cpu: is required"):
        money_of(tmp_path, node("n"), prices=saved(tmp_path, "name,price\nbig,1\n", "prices.csv"))


def test_its_size_does_not_grow_with_the_history(tmp_path):
    events = [{**node("n"), "time": "2030-01-01T00:00:00Z"}]
    for number in range(300):
        time = f"2030-01-{1 + number // 24:02}T{number % 24:02}:00:00Z"
        events += [
            {**each, "time": time}
            for each in (pod(f"p{number}", 99), pod(f"q{number}", 0), pod(f"q{number}", 0, on="n"))
        ]
    found = load(saved(tmp_path, lines(*events))).report()
    assert (found["waits"]["stillWaiting"]["total"], len(found["waits"]["stillWaiting"]["rows"])) == (300, 50)
    series = found["series"]
    assert (series["stepSeconds"], len(series["nodes"]), sum(series["binds"])) == (21600, 50, 299)
    assert series["waitingPods"][:3] == [6, 12, 18]


RECORDINGS = sorted((ROOT / "tests" / "corpus").glob("*/*.export.jsonl.gz"))


@pytest.mark.parametrize(
    "path",
    [each for each in RECORDINGS if each.name.startswith(("east", "south", "seed-13."))],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_released_recording_is_reported_by_its_commands(path):
    history = read_history([path])
    found = report(history, Pricing())
    evicted = {each.data["uid"] for each in history.commands() if each.type == "pod.evict" and not each.shadow}
    assert found["source"]["disputedFrom"] is None, "looking on changed a decision"
    assert found["evictions"] <= found["evicted"]["sent"] >= len(evicted)
    assert found["nodes"]["atStart"] >= 0
    assert all(each["finding"] in "\n".join(report_lines(found)) for each in with_words(found)["findings"])
    assert report_html(found).startswith("<!doctype html>")
