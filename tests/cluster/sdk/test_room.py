import pytest

from deadreckon.cluster.sdk.contents import RESERVED_UNTIL
from deadreckon.cluster.sdk.environment import RoomSetup
from deadreckon.cluster.sdk.room import LocalRoom, ServerState
from deadreckon.schemas.base import validate
from deadreckon.schemas.names import LAST_ALLOCATED
from tests.cluster.sdk.support import SETUP, status, until


def room_after(*statuses):
    room = LocalRoom(validate(RoomSetup, SETUP))
    for each in statuses:
        room.hear(each)
    return room


def seats(number, add, **more):
    return {"number": number, "counters": {"players": {"add": add}}, **more}


def players(room):
    return room.report()["counters"]["players"]["count"]


def test_each_allocation_counts_once_beside_the_servers_own_changes_and_overrules_a_ready_that_crossed_it():
    room = room_after(status())
    assert room.report() is None
    room.change(lambda contents: contents.update_counter("players", None, None, 2))
    first, second = seats(1, 1, lists={"ids": {"add": ["b"], "remove": ["a"]}}), seats(2, 2)
    room.hear(status("allocated", allocations=1, pending=[first]))
    room.enter(ServerState.READY)
    room.hear(status("allocated", allocations=1, pending=[first]))
    assert (room.report()["status"], room.report()["seen"], players(room)) == ("ready", 1, 3)

    room.hear(status("allocated", allocations=2, pending=[first, second]))
    assert (room.report()["status"], room.report()["seen"], players(room)) == ("occupied", 2, 5)
    assert room.report()["lists"]["ids"]["values"] == ["b"]
    assert LAST_ALLOCATED in room.report()["annotations"]
    room.change(lambda contents: contents.update_counter("players", None, None, -1))
    assert players(room) == 4


def test_an_allocation_and_the_server_take_turns_at_an_sdk_label():
    room, label = room_after(status("ready")), "agones.dev/sdk-free"
    room.change(lambda contents: contents.set_label("free", "true"))
    given = {"labels": {label: "false", "map": "dust"}}
    room.hear(status("allocated", allocations=1, pending=[{"number": 1, "metadata": given}]))
    assert room.report()["labels"] == {label: "false"}


def test_allocations_that_are_no_longer_listed_are_taken_from_the_status():
    room = room_after(
        status("ready"), status("occupied", allocations=3, counters={"players": {"count": 3, "capacity": 4}})
    )
    assert (room.state, room.seen, players(room)) == ("Allocated", 3, 3)


@pytest.mark.parametrize(
    ("found", "allocations", "reported"),
    [
        ("ready", 1, "starting"),
        ("reserved", 0, "reserved"),
        ("allocated", 1, "occupied"),
        ("occupied", 0, "occupied"),
        ("deleting", 1, "occupied"),
        ("deleting", 0, "terminating"),
        ("failed", 0, "terminating"),
    ],
)
def test_a_restarted_sidecar_goes_on_from_the_status(found, allocations, reported):
    labels, counters = {"agones.dev/sdk-mode": "ffa"}, {"players": {"count": 3, "capacity": 8}}
    report = room_after(
        status(found, allocations=allocations, labels=labels | {"pod": "x"}, counters=counters)
    ).report()
    assert (report["status"], report["seen"]) == (reported, allocations)
    assert (report["labels"], report["counters"]) == (labels, counters)


async def test_a_reservation_ends_across_a_restart_but_never_frees_a_match():
    reserved, allocated = room_after(status("ready")), room_after(status("ready"))
    for room in (allocated, reserved):
        room.enter(ServerState.RESERVED, 1)
    allocated.hear(status("allocated", allocations=1, pending=[{"number": 1}]))
    restarted = room_after(status("reserved", annotations=reserved.report()["annotations"]))
    assert restarted.state == "Reserved"
    await until(lambda: reserved.state == restarted.state == "Ready")
    assert allocated.state == "Allocated"
    assert RESERVED_UNTIL not in restarted.report()["annotations"]


def test_deletion_shuts_an_idle_server_down_and_only_warns_one_with_a_match():
    idle, busy = (room_after(status(state), status("deleting")) for state in ("ready", "occupied"))
    assert (idle.state, busy.state) == ("Shutdown", "Allocated")
    assert busy.deleted_at
