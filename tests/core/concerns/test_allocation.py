"""Which room a request gets."""

import random

import pytest

from deadreckon.core.concerns.fleets.bitmap_index import BitmapIndex
from deadreckon.core.inventory.selectors import satisfies
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, as_of
from tests.core.explain.asking import why
from tests.support.story import Story, ask, event, fleet, gone, node, ping, room_pod, serving


def given(story):
    return {each.request: each.room for each in story.sent("room.allocate")}


def refusal(story):
    return story.sent("room.unavailable")[-1].message


def players(count, capacity=10):
    return {"players": {"count": count, "capacity": capacity}}


def of_fleet(name, *events):
    for each in events:
        data = each["data"]
        if "metadata" in data:
            data["metadata"]["labels"]["deadreckon.io/fleet"] = name
        else:
            data["fleet" if "fleet" in data else "name"] = name
    return events


def test_selectors_are_tried_in_order_across_fleets_and_see_every_source_of_labels():
    on_dust = room_pod("a")
    on_dust["data"]["metadata"]["labels"]["map"] = "dust"
    canary = of_fleet("canary", *serving("c"), fleet("v1", 1))
    story = Story(
        node("n1"), on_dust, ping("a"), room_pod("b"), ping("b", labels={"map": "nuke"}), fleet("v1", 2), *canary
    )
    wanted = [{"matchLabels": {"map": "nuke"}}, {"fleet": "canary"}, {"matchLabels": {"map": "dust"}}]
    story.at(1, *(ask(f"q{n}", selectors=wanted, metadata={"labels": {"party": str(n)}}) for n in range(4)))
    assert given(story) == {"q0": "b", "q1": "c", "q2": "a"}
    assert story.sent("room.allocate", request="q1", fleet="canary", requestedFleet="duel", node="n1", number=1)
    story.at(2, ask("friend", selectors=[{"fleet": "*", "state": "occupied", "matchLabels": {"party": "1"}}]))
    assert story.sent("room.allocate", request="friend", room="c", backfill=True, number=2)


def test_a_refusal_says_what_ruled_out_each_selectors_rooms():
    story = Story(node("n1"), *serving("a", "b"), *serving("c", status="occupied"), fleet("v1", 3))
    story.at(1, ping("a", labels={"map": "dust"}, counters=players(0, 2)))
    wanted = [{"matchLabels": {"map": "dust"}}, {"state": "occupied"}, {"fleet": "lobby"}]
    story.at(2, ask("q", selectors=wanted, counters={"players": {"add": 3}}))
    assert refusal(story) == (
        "selector 1: of 2 ready rooms, 1 lacks the label map=dust, 1 has too little space in players; "
        "selector 2: of 1 occupied room, 1 has no counter players; selector 3: there is no fleet 'lobby'"
    )
    assert why(story, "request/q")["headline"] == f"It got no room: {refusal(story)}."
    assert refusal(story) in why(story, "fleet/duel")["commands"][-1]["summary"]
    assert story.at(3, ask("other", selectors=wanted[2:])).sent("room.unavailable")[-1].code == "NoSuchFleet"


def test_a_leaving_node_comes_after_an_old_version_and_an_unreachable_one_never():
    rooms = *serving("a", version="v2"), *serving("b", version="v2", on="n2"), *serving("c", on="n3")
    story = Story(node("n1"), node("n2"), node("n3"), *rooms, *serving("d", version="v2", on="n3"), fleet("v2", 4))
    lost = node("n1", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    story.at(1, ping("a", "occupied"), lost, node("n2", unschedulable=True))
    story.at(2, *(ask(f"q{n}") for n in range(4)))
    assert given(story) == {"q0": "d", "q1": "c", "q2": "b"}
    story.at(3, *(ping(name, "terminated") for name in "bcd"), ask("seat", selectors=[{"state": "occupied"}]))
    assert refusal(story) == "of 1 occupied room, 1 is on unreachable nodes"


@pytest.mark.parametrize(
    ("policy", "of_the_fleet", "of_the_request", "rooms"),
    [("pack", None, None, "bdf"), ("pack", "spread", None, "abc"), ("spread", "spread", "pack", "bdf")],
)
def test_matches_gather_or_scatter(policy, of_the_fleet, of_the_request, rooms):
    ready = *serving("a", "c", "e"), *serving("b", "d", "f", on="n2"), *serving("z", on="n2", status="occupied")
    declared = fleet("v1", 7, scheduling=of_the_fleet)
    story = Story(node("n1"), node("n2"), *ready, declared, placement={"strategy": policy})
    story.at(1, *(ask(f"q{n}", scheduling=of_the_request) for n in range(3)))
    assert "".join(given(story).values()) == rooms


def test_a_reserved_or_starting_room_is_not_offered_and_a_reserved_one_outlasts_a_rollout_until_it_is_silent():
    story = Story(node("n1"), *serving("a", status="reserved"), *serving("b", status="starting"), fleet("v1", 2))
    story.at(1, ask("q", selectors=[{}, {"state": "occupied"}]), fleet("v1", 0))
    assert refusal(story) == "selector 1: no room is ready; selector 2: no room is occupied"
    assert "reserved by its server" in why(story, "room/a")["headline"]
    assert story.at(300).firsts("room.delete", "room") == {"b": 1, "a": 240}


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (ask("q", selectors=[{"matchlabels": {}}]), "selectors[0].matchlabels: is not a known field"),
        (ask("q", selectors=[], metdata={}), "metdata is not a known field"),
        (ask("q", matchLabels={"map": "dust"}), "matchLabels is not a known field"),
        (ask("q", selectors=[{}] * 17), "at most 16"),
        (ask("q", selectors=[{"matchExpressions": [{"key": "a", "operator": "In"}]}]), "at least one value"),
        (ask("q", selectors=[{"lists": {"a": {"minAvailable": 2, "maxAvailable": 1}}}]), "is above maxAvailable"),
        (ask("q", metadata={"annotations": {"a": "x" * 40_000}}), "limit of 32768 bytes"),
        (ping("a", seen=0, counter={}), "counter is not a known field"),
        (ping("a", annotations={"a": "x" * 140_000}), "limit of 131072 bytes"),
    ],
)
def test_what_is_not_understood_or_too_large_is_refused(sent, problem):
    with pytest.raises(BadInput) as error:
        admit(sent)
    assert problem in str(error.value)


def test_an_older_producer_may_add_fields_and_an_older_logic_takes_no_selector():
    assert admit(ask("q", traceId="7")).fact == admit(ask("q")).fact
    with pytest.raises(BadInput, match="selectors: needs logic 5"):
        as_of(4, admit(ask("q", selectors=[{}])).fact)
    story = Story(node("n1"), *serving("a", "b"), fleet("v1", 2), logic=4).at(1, ask("old"))
    assert not story.sent("room.status")
    story.logic = 5
    story.at(2, ask("old"), event("room.requested", fleet="*", request="new"))
    assert given(story) == {"old": "a", "new": "b"}


@pytest.mark.parametrize("on_one_node", [0, 18])
def test_the_index_chooses_as_a_scan_of_every_room_would(on_one_node):
    dice = random.Random(1)
    homes = {f"r{n:02}": f"n{n % 5 if n >= on_one_node else 0}" for n in range(24)}
    rooms, seen = {}, dict.fromkeys(homes, 0)
    story = Story(*map(node, sorted(set(homes.values()))), fleet("v1", 24))

    def changed(name):
        if name in rooms and dice.random() < 0.2:
            del rooms[name]
            return [gone(room_pod(name, on=homes[name], uid=uids.pop(name)))]
        uids.setdefault(name, f"{name}-{dice.random()}")
        labels = {"map": dice.choice("xyz")} if dice.random() < 0.8 else {}
        values = dice.sample("abcdef", dice.randint(0, 3))
        rooms[name] = room = dice.choice(("ready", "occupied")), labels, dice.randint(0, 9), values
        contents = {
            "labels": labels,
            "counters": players(room[2], 9),
            "lists": {"l": {"values": values, "capacity": 3}},
        }
        return [room_pod(name, on=homes[name], uid=uids[name]), ping(name, room[0], seen=seen[name], **contents)]

    def scan(selector, seats, joining, packs, descending):
        def rank(name):
            matches = sum(homes[other] == homes[name] and rooms[other][0] == "occupied" for other in rooms)
            fullness = rooms[name][2] * (1 if descending else -1)
            return (-matches, fullness, name) if packs else (fullness, matches, name)

        [expression], bounds = selector["matchExpressions"], selector["counters"]["players"]
        suitable = (
            name
            for name, (state, labels, count, values) in rooms.items()
            if state == selector["state"]
            and satisfies(labels.get("map"), expression["operator"], expression["values"])
            and bounds["minCount"] <= count <= 9 - seats
            and 9 - count <= bounds["maxAvailable"]
            and len({*values, *joining}) <= 3
        )
        return min(suitable, key=rank, default=None)

    uids, chosen = {}, None
    for turn in range(40):
        names = homes if turn == 0 else dict.fromkeys([*dice.sample(sorted(homes), 3), *filter(None, [chosen])])
        events = [each for name in names for each in changed(name)]
        operator = dice.choice(("In", "NotIn", "Exists", "DoesNotExist"))
        selector = {
            "state": dice.choice(("ready", "occupied")),
            "matchExpressions": [{"key": "map", "operator": operator, "values": ["x", "y"] * operator.endswith("In")}],
            "counters": {"players": {"minCount": dice.randint(0, 4), "maxAvailable": dice.randint(3, 20)}},
        }
        seats, joining, packs, descending = dice.randint(1, 4), dice.sample("abcdef", 2), turn % 2, turn % 3
        request = ask(
            str(turn),
            selectors=[selector],
            counters={"players": {"add": seats}},
            lists={"l": {"add": joining}},
            scheduling="pack" if packs else "spread",
            priorities=[{"key": "players", "order": "descending" if descending else "ascending"}],
        )
        chosen = given(story.at(0, *events, request)).get(str(turn))
        assert chosen == scan(selector, seats, joining, packs, descending)
        if chosen:
            seen[chosen] += 1
    assert 10 < len(given(story)) < 40


def test_bitmaps_agree_with_plain_sets_as_tags_become_common_and_rare_again():
    dice, index = random.Random(1), BitmapIndex()
    names = dice.sample([f"r{n:02}" for n in range(40)], 40)
    bits = {name: 1 << index.add(name) for name in names}
    having, numbers = set(), dict.fromkeys(names, 0)
    for name in (*names, *dice.sample(names, 40), *names[:3]):
        index.flip(bits[name].bit_length() - 1, ["tag"])
        having ^= {name}
        before, numbers[name] = numbers[name], dice.choice((0, dice.randrange(4), dice.randrange(300)))
        index.renumber(bits[name], "n", before, numbers[name])
        members, least = index.tagged("tag"), dice.choice(list(numbers.values()))
        assert members == sum(bits[each] for each in having)
        assert index.at_least(members, "n", least) == sum(bits[each] for each in having if numbers[each] >= least)
        for pick in (min, max) if having else ():
            best = min(each for each in having if numbers[each] == pick(map(numbers.get, having)))
            assert index.first(index.extreme(members, "n", highest=pick is max)) == (best, bits[best])
            assert index.first(members)[0] == min(having)


def test_bounds_hold_at_the_ends_of_the_range_of_numbers():
    index, numbers = BitmapIndex(), {"c": 0, "b": 1, "a": 2**63 - 1}
    for name, number in numbers.items():
        index.renumber(1 << index.add(name), "n", 0, number)
    assert [index.at_least(0b111, "n", least) for least in (0, 1, 2, 2**63 - 1, 2**63)] == [7, 6, 4, 4, 0]
    assert [index.at_most(0b111, "n", most) for most in (-1, 0, 2**63 - 1)] == [0, 1, 7]
    assert index.first(0b011) == ("b", 0b010)
