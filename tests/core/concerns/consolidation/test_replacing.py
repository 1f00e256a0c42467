import itertools
import random

import pytest

from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.savings import run_to_the_end
from deadreckon.schemas.names import CAPACITY_TYPE
from tests.core.concerns.consolidation.played import Played
from tests.core.explain.asking import why
from tests.support.pools import TYPES, kind, pool
from tests.support.story import event, fleet, gone, node, ping, room_pod

OVERSIZED = {"old": ("xl", 3)}
PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}


def priced(**prices):
    return [kind(name, cpu, prices.get(name, price)) for name, (cpu, price) in TYPES.items()]


def test_nothing_is_touched_until_the_replacement_is_ready():
    played = Played(pool(), nodes=OVERSIZED, boot=None).run(200)
    [create] = played.bought
    assert (create.data["type"], create.reason) == ("m", "to replace old")
    assert why(played.story, "node/old")["headline"] == (
        "It is being replaced by m, which saves 0.51 an hour. It goes on serving until the new nodes are ready."
    )
    played.run(230, played.join(create, status={"conditions": [{"type": "Ready", "status": "False"}]}))
    assert not played.story.sent("node.cordon")
    played.run(300, played.join(create))
    assert played.story.firsts("node.cordon", "node") == {"old": 230}
    assert (played.kinds, played.story.placed) == (["m"], {"old-0.0": create.launch})


@pytest.mark.parametrize(
    ("types", "nodes", "after", "evictions"),
    [
        pytest.param(priced(), {"a": ("xl", 4, 4, 2)}, ["m", "m", "s"], 3, id="one by several"),
        pytest.param(priced(l=0.2), dict.fromkeys("abcd", ("s", 2)), ["l"], 4, id="several by one"),
        pytest.param(priced(), {"a": ("l", 3, 2), "b": ("m", 1)}, ["m", "s"], 2, id="partly onto free space"),
        pytest.param(priced(l=0.2), {"a": ("l", 2, 2, 2), "b": ("s", 1)}, ["l"], 1, id="no copy of a node is bought"),
        pytest.param(priced(l=0.29), dict.fromkeys("ab", ("m", 4)), ["m", "m"], 0, id="too small a saving"),
    ],
)
def test_moves(types, nodes, after, evictions):
    played = Played(pool(types=types), nodes=nodes).run(1500)
    assert (played.kinds, len(played.story.sent("pod.evict"))) == (after, evictions)
    assert all(each["on"] for each in played.pods.values())


def test_a_set_larger_than_the_budget_is_bought_for_at_once_and_drained_in_turn():
    played = Played(pool(types=priced(l=0.2)), nodes=dict.fromkeys("abcd", ("s", 2))).run(400)
    cordons, removals = (sorted(played.story.firsts(each, "node").values()) for each in ("node.cordon", "node.remove"))
    assert (len(played.bought), len(cordons)) == (1, 4)
    assert all(removed <= cordoned for removed, cordoned in zip(removals, cordons[1:], strict=False))


@pytest.mark.parametrize(
    ("declared", "nodes", "because"),
    [
        (pool(), {"old": ("m", 4)}, "no cheaper nodes would hold its pods"),
        (pool(disruption={"minSavingPercent": 80}), OVERSIZED, "and the disruption is worth 0.528"),
        (pool(limits={"cpu": 16}), OVERSIZED, "old and new nodes exist together for a while, and pool main is limited"),
        (pool(budgets=[{"nodes": 0}]), OVERSIZED, "but a budget of the pool main lets 0 nodes be disrupted at once"),
        (pool(headroom={"count": 3, "requests": {"cpu": 4}}, types=priced(xl=0.5)), OVERSIZED, "not replaced either"),
    ],
)
def test_why_says_what_keeps_a_node(declared, nodes, because):
    played = Played(declared, nodes=nodes).run(700)
    assert played.bought == []
    assert because in why(played.story, "node/old")["headline"]


def test_pods_move_to_spot_only_if_they_may_run_there():
    def after(**spec):
        played = Played(pool(types=[*priced(), kind("m", 4, 0.01, capacityType="spot")]), nodes={"old": ("xl",)})
        return [each.capacityType for each in played.run(100, played.add_pod("a", 3, on="old", **spec)).bought]

    assert after() == ["spot"]
    assert after(nodeSelector={CAPACITY_TYPE: "on-demand"}) == ["on-demand"]


def test_a_sold_out_type_gives_way_to_the_next_cheapest():
    played = Played(pool(), nodes=OVERSIZED, boot=None).run(70)
    played.boot = 20
    played.run(200, event("node.failed", launch=played.bought[0].launch, code="NoCapacity"))
    assert played.kinds == ["l"]


def test_a_replacement_that_never_joins_is_tried_ever_more_rarely():
    played = Played(pool(), nodes=OVERSIZED, boot=None, provisioning={"joinSeconds": 20}).run(2500)
    assert [round(each.second, -2) for each in played.bought] == [100, 400, 1000, 2200]
    assert len(played.warnings("ReplacementFailed")) == 4
    assert not played.story.sent("node.cordon")


def test_a_blocker_that_comes_meanwhile_has_the_launch_abandoned():
    played = Played(pool(), nodes=OVERSIZED, boot=100).run(70)
    played.run(900, played.add_pod("keep", 1, on="old", annotations=PROTECTED))
    assert (played.kinds, len(played.bought), len(played.story.sent("node.abandon"))) == (["xl"], 1, 1)


def test_a_pod_that_came_and_fits_nowhere_else_keeps_the_old_node_and_the_new_one_goes():
    played = Played(pool(), nodes=OVERSIZED).run(70)
    played.run(300, played.add_pod("big", 12, on="old"))
    assert (played.kinds, played.story.sent("pod.evict")) == (["xl"], [])


def test_a_price_that_rises_during_the_launch_calls_it_off():
    played = Played(pool(), nodes=OVERSIZED).run(70).run(200, pool(types=priced(m=1)))
    assert (played.kinds, played.story.sent("pod.evict")) == (["xl"], [])


def test_flapping_prices_move_pods_ever_more_rarely():
    played = Played(pool(), nodes={"old": ("m", 3)}, revision={"maxQuietSeconds": 3000})
    for turn in range(16):
        played.run(900 * turn + 900, pool(types=priced(m=0.5) if turn % 2 == 0 else priced()))
    assert [each.data["type"] for each in played.bought] == ["l", "m", "l"]


def test_after_lost_history_the_new_node_is_used_or_removed():
    played = Played(pool(), nodes=OVERSIZED).run(85)
    listed = [make() for make in played.nodes.values()], [played.add_pod(n, **p) for n, p in played.pods.items()]
    played.story.at(86, event("history.lost", reason="a test"))
    played.second = 86
    assert played.run(600, pool(), *listed[0], *listed[1]).kinds == ["m"]


def test_an_idle_room_is_replaced_on_the_new_node_and_an_occupied_one_keeps_its_node():
    def playing(status):
        played = Played(
            pool(),
            nodes={"old": ("xl",)},
            consolidation={"quietSeconds": 1, "recheckSeconds": 1, "intervalSeconds": 1},
            boot=2,
        )
        return played.run(8, room_pod("r", on="old"), fleet("v1", 1), ping("r", status))

    assert playing("occupied").bought == []
    played = playing("ready")
    [create] = played.story.sent("room.create")[:1]
    played.run(9, room_pod(create.room, on=None))
    assert played.story.placed == {create.room: played.bought[0].launch}
    played.run(10, room_pod(create.room, on=played.bought[0].launch), ping(create.room))
    assert played.run(12, gone(room_pod("r", on="old"))).kinds == ["s"]
    assert (list(played.story.firsts("room.delete", "room")), played.story.sent("pod.evict")) == (["r"], [])


@pytest.mark.parametrize("dry", [[pool(dryRun=True)], [pool(), event("mode.changed", mode="shadow")]])
def test_a_dry_run_says_once_what_would_be_replaced(dry):
    played = Played(*dry, nodes=OVERSIZED).run(700)
    [plan] = played.story.sent("node.plan")
    assert (plan.replaces, plan.saving, plan.moves) == (["old"], 0.51, {"default/old-0": "new/1"})
    assert plan.newNodes == [{"pool": "main", "type": "m", "zone": "a", "capacityType": "on-demand", "price": 0.15}]
    assert (played.bought, played.story.state["consolidation"]["dryRun"]) == ([], ["old"])


def test_a_deleted_pools_nodes_are_only_emptied_onto_others():
    played = Played(pool(), pool("other"), event("pool.deleted", name="main"), nodes=OVERSIZED).run(400)
    assert (played.kinds, played.run(500, node("spare")).kinds, played.bought) == (["xl"], [], [])


def test_a_quiet_cluster_is_not_searched_again():
    played = Played(pool(), nodes={"a": ("m", 4), "b": ("m", 4)}).run(400)
    records = played.story.model.concern(Consolidation).pools.ages.rows
    played.run(4000)
    assert [row.searched_at < played.story.model.state.now - 3600 * 10**6 for row in records.values()] == [True, True]


def test_savings_counts_money_and_replacements():
    model = Played(pool(), nodes={**OVERSIZED, "idle": ("s",)}).story.model
    answer = run_to_the_end(model.parts.context, model.concern(Consolidation), lambda _: None)
    assert answer.facts["price"] == {"now": 0.74, "after": 0.15, "saved": 0.59}
    assert [(each["oldNodes"], each["saving"]) for each in answer.facts["replacements"]] == [(["old"], 0.51)]
    assert (answer.facts["emptied"], answer.facts["unlabelled"], answer.facts["kept"]) == (["idle"], [], {})


@pytest.mark.parametrize("seed", range(4))
def test_random_clusters_settle_for_less_and_stay_settled(seed):
    rng = random.Random(seed)
    prices = {name: round(price * rng.uniform(0.7, 1.3), 3) for name, (_, price) in TYPES.items()}
    nodes = {}
    for number, name in enumerate(rng.choices(sorted(TYPES), k=4)):
        nodes[f"n{number}"] = (name, *(f"{rng.randrange(1, TYPES[name][0] * 5)}00m" for _ in range(2)))
    headroom = {"count": seed % 2, "requests": {"cpu": 1}}
    played = Played(pool(types=priced(**prices), headroom=headroom), nodes=nodes)
    before = sum(prices[name] for name in played.kinds)
    settled = len(played.run(2400).story.commands)
    later = {each.type for each in played.run(6000).story.commands[settled:]}
    assert later <= {"machines.list"}
    assert sum(prices[name] for name in played.kinds) < before
    assert all(each.reason.startswith("to replace") for each in played.bought)
    assert all(each["on"] for each in played.pods.values())


def test_no_pod_is_moved_onto_a_node_that_is_better_replaced_too():
    played = Played(pool(), nodes={"a": ("xl", 1), "b": ("xl", 1)}).run(1500)
    assert (played.kinds, sorted(played.story.firsts("pod.evict"))) == (["s"], ["a-0", "b-0"])


def test_a_new_node_is_merged_with_a_dearer_one_that_was_searched_for_while_it_rested():
    played = Played(pool(types=priced(l=0.2)), nodes={"old": ("m", 4)}).run(100)
    assert played.run(130, played.add_pod("a", 2)).kinds == ["m", "s"]
    assert played.run(1500).kinds == ["l"]


def test_a_search_that_finds_nothing_is_repeated_ever_more_rarely():
    played, times = Played(pool(), nodes={"a": ("m", 4)}), set()
    for second in range(100, 2100, 50):
        played.run(second, node(f"other-{second}", 0))
        times.add(played.story.model.concern(Consolidation).pools.ages.rows["a"].searched_at // 10**6)
    assert [later - earlier for earlier, later in itertools.pairwise(sorted(times))] == [120, 240, 480, 960]


@pytest.mark.parametrize(("cpu", "left"), [(None, []), (1, ["s"])])
def test_a_pod_that_can_never_run_does_not_keep_a_node_that_was_just_bought(cpu, left):
    played = Played(pool(), nodes={})
    played.run(100, played.add_pod("huge", 99), played.add_pod("big", 7), *([played.add_pod("p", cpu)] if cpu else ()))
    assert played.kinds == ["l"]
    assert played.run(600, played.end_pod("big")).kinds == left
