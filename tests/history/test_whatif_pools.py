import json

import pytest

from deadreckon import api
from deadreckon.console.cli.whatif_text import describe
from deadreckon.history.history import History
from deadreckon.history.whatif.additions.manifests import read_additions, read_pools
from deadreckon.history.whatif.comparison import compare, record
from deadreckon.history.whatif.supply import OtherPools
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput
from tests.console.page.serving import history_of
from tests.support.pools import bought, daemon_set, joins, kind, node_pool, pool, pool_node
from tests.support.programs import deadreckon
from tests.support.story import Story, event, gone, node, pod

HOUR = 3600
OTHERS = {"schedulerName": "default-scheduler"}


def typed(name, type_, cpu=8, **labels):
    return node(name, cpu, labels={names.INSTANCE_TYPE: type_, **labels})


def whatif(history, *pools, add=(), **options):
    additions = read_additions(add, {})
    return compare(record(history), None, (), additions=additions, other_pools=OtherPools(read_pools(pools), **options))


def counts(kinds):
    return {each["type"]: each["count"] for each in kinds}


def test_a_dump_is_priced_by_instance_type_and_compared_with_what_a_pool_would_buy(tmp_path):
    kinds = {"node": "Node", "pod": "Pod", "daemonset": "DaemonSet"}
    agents = [pod(f"agent-{on}", "500m", on=on, owner="DaemonSet/agent", **OTHERS) for on in "ab"]
    master = node("master", labels={names.CONTROL_PLANE[0]: ""}, taints=[{"key": "master", "effect": "NoSchedule"}])
    seen = [typed("a", "l"), typed("b", "l"), master, daemon_set("agent", "500m"), *agents]
    seen += [pod("web", 1, on="a", **OTHERS), pod("bare", 1, on="b", owner=None, **OTHERS)]
    items = [{"kind": kinds[each["type"].partition(".")[0]], **each["data"]} for each in seen]
    items = [{"apiVersion": "apps/v1" if each["kind"] == "DaemonSet" else "v1", **each} for each in items]
    (dump := tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    (manifest := tmp_path / "pool.json").write_text(json.dumps(node_pool(dryRun=True)))

    report = api.load(dump).whatif(pools=manifest)
    before, after = report["before"]["cost"], report["after"]["cost"]
    # The two pods alone would fit an s.
    assert (before["perHourAtEnd"], after["perHourAtEnd"], counts(after["bought"])) == (0.62, 0.15, {"m": 1})
    assert [each["node"] for each in before["unpriced"]] == ["master"]
    assert (report["buying"]["replacedNodes"], report["buying"]["keptNodes"]) == (["a", "b"], ["master"])
    assert (report["after"]["pendingAtEnd"], report["after"]["waitSeconds"]["max"]) == (0, 0)

    done = deadreckon("whatif", dump, "--pool", manifest, "--keep-node", "a")
    assert done.returncode == 1
    assert "would cost 0.31 an hour in place of 0.62: 50% less" in done.stdout
    assert "they count as free: master (no instance type)" in done.stdout


def test_daemons_are_taken_from_their_pods_where_the_source_has_no_daemon_sets():
    agent = pod("agent-a", "500m", on="a", owner="DaemonSet/agent", **OTHERS)
    report = whatif(history_of((0, typed("a", "l"), agent, pod("web", 2, on="a", **OTHERS))), pool())
    assert counts(report["after"]["cost"]["bought"]) == {"m": 1}
    assert report["buying"]["inferredDaemonSets"] == ["default/agent"]


def test_no_saving_is_claimed_for_unpriced_nodes_or_for_pods_left_pending():
    spot = typed("b", "l", **{"eks.amazonaws.com/capacityType": "SPOT"})
    picky = pod("picky", on="a", nodeSelector={"group": "old"}, **OTHERS)
    report = whatif(history_of((0, typed("a", "l", group="old"), spot, picky)), pool())
    text = "\n".join(describe(report))
    assert "%" not in text
    assert "1 more pod would stay pending" in text
    assert "b (l spot)" in text


def test_a_shadow_journal_gives_the_cost_over_time_and_the_waits_for_new_nodes():
    history = history_of(
        (0, event("mode.changed", mode="shadow"), typed("a", "l"), pod("web", 2, on="a", **OTHERS)),
        (HOUR, pod("late", 3, **OTHERS)),
        (HOUR + 40, typed("b", "xl", 16), pod("late", 3, on="b", **OTHERS)),
        (HOUR + 1800, event("clock.ticked")),
        (2 * HOUR, event("clock.ticked")),
    )
    report = whatif(history, pool(), boot_seconds=30)
    before, after = report["before"], report["after"]
    assert [each["price"] for each in before["cost"]["perHour"]] == [0.31, 0.97]
    assert [each["price"] for each in after["cost"]["perHour"]] == [0, 0.08, 0.23]
    assert before["cost"]["total"] == report["buying"]["recorded"]["total"] == pytest.approx(1.28 - 0.66 / 90, abs=1e-5)
    assert after["cost"]["total"] == pytest.approx(0.31 - 0.23 / HOUR, abs=1e-5)
    assert (before["waitSeconds"]["max"], after["waitSeconds"]["max"]) == (40, 31)


@pytest.fixture(scope="module")
def bought_once():
    """A pool buys an m, whose node really takes 100 s."""
    story = Story(pool(), daemon_set("agent", "500m"), pod("web", 3)).at(2)
    [create] = bought(story)
    story.at(3, event("node.created", launch=create.launch))
    story.at(101, joins(create, "n1"), pod("agent-1", "500m", on="n1", owner="DaemonSet/agent", **OTHERS))
    story.at(102, pod("web", 3, on="n1")).at(600)
    return History("test", lambda: iter(story.entries))


def test_a_rerun_buys_its_own_nodes_in_place_of_those_that_were_bought(bought_once):
    report = whatif(bought_once)
    assert not report["different"]
    cost = report["before"]["cost"]
    assert counts(cost["bought"]) == counts(cost["nodesAtEnd"]) == {"m": 1}
    assert report["buying"]["recorded"]["total"] == pytest.approx(0.15 * 597 / HOUR, abs=1e-5)
    assert (report["before"]["waitSeconds"]["max"], report["fidelity"]) == (61, {"placed": 0, "sameNode": 0})


@pytest.mark.parametrize(("option", "price"), [("pool", 0.2), ("add", 0.15)])
def test_a_pool_takes_the_place_of_the_recorded_ones_and_an_added_one_competes_with_them(bought_once, option, price):
    dear = pool("dear", [kind("big", 4, 0.2)])
    report = whatif(bought_once, dear) if option == "pool" else whatif(bought_once, add=[dear])
    assert (report["before"]["cost"]["perHourAtEnd"], report["after"]["cost"]["perHourAtEnd"]) == (0.15, price)


def test_nodes_outside_the_recorded_pools_stay():
    history = history_of((0, pool(), pool_node("bought", "l"), node("fixed", 1), pod("web", 2, on="bought")))
    report = whatif(history, pool("other"))
    assert (report["buying"]["replacedNodes"], report["buying"]["keptNodes"]) == (["bought"], ["fixed"])


def test_an_added_pool_buys_for_added_workloads_and_their_daemons():
    def workload(kind_, cpu):
        template = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}
        return {"kind": kind_, "metadata": {"name": kind_.lower()}, "spec": {"template": template}}

    history = history_of((0, node("small", 1), pod("old", "100m", on="small")))
    report = whatif(history, add=[node_pool(), workload("DaemonSet", "500m"), workload("Deployment", 2)])
    assert (report["added"]["fits"], counts(report["after"]["cost"]["bought"])) == (True, {"m": 1})


def test_a_source_without_pools_reports_no_money():
    report = whatif(history_of((0, typed("a", "l"), web := pod("web")), (1, gone(web))))
    assert "buying" not in report
    assert "cost" not in report["before"]


@pytest.mark.parametrize(
    ("pools", "options", "message"),
    [
        ([{**node_pool(), "apiVersion": "karpenter.sh/v1"}], {}, "not 'NodePool' of 'karpenter.sh/v1'"),
        ([node_pool(types=[kind("s", 2, -1)])], {}, r"pool\[0\].*spec.types\[0\].price"),
        ([pool()], {"keep": ["b"]}, "--keep-node: the source has no node 'b'"),
        ([], {"keep": ["a"]}, "--keep-node: needs --pool"),
        ([pool()], {"boot_seconds": float("nan")}, "--boot-seconds: should be from 0"),
    ],
)
def test_bad_input_is_named(pools, options, message):
    with pytest.raises(BadInput, match=message):
        whatif(history_of((0, node("a"))), *pools, **options)


def test_a_rerun_replaces_an_oversized_node_and_counts_the_money_and_the_evictions():
    history = history_of((0, pool(), pool_node("old", "xl"), pod("a", 3, on="old")), (HOUR, node("end", 0)))
    after = whatif(history)["after"]
    assert (after["cost"]["perHourAtEnd"], counts(after["cost"]["bought"]), after["evictions"]) == (0.15, {"m": 1}, 1)
