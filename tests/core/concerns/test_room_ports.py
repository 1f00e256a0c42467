import pytest

from deadreckon.cluster.actuator.room_pods import room_pod as pod_for
from deadreckon.schemas.base import BadInput, validate
from deadreckon.schemas.fleet_commands import RoomCreate
from deadreckon.schemas.fleet_objects import digest_of, fleet_event
from deadreckon.schemas.fleets import FleetDeclared
from tests.support import manifests
from tests.support.story import Story, ask, event, fleet, gone, node, observed, ping, pod, room_pod


def daemon(number, on="n1"):
    ports = [{"containerPort": 80, "hostPort": number}]
    return pod(f"agent-{on}-{number}", "100m", on=on, owner="DaemonSet/agent", ports=ports)


def declared(replicas=1, listed=(), spec=None, **fields):
    template = {"spec": {"containers": [{"name": "server", "image": "game", "ports": list(listed)}], **(spec or {})}}
    return event("fleet.declared", name="duel", version="v1", replicas=replicas, template=template, **fields)


def numbers(story):
    return [[port["hostPort"] for port in create.ports] for create in story.sent("room.create")]


def pending(create, **fields):
    ports = [{"containerPort": 7777, "hostPort": port["hostPort"]} for port in create.ports]
    return room_pod(create.room, on=None, ports=ports, **fields)


def made(create):
    fields = {name: getattr(create, name) for name in ("namespace", "fleet", "room", "version", "ports", "template")}
    order = validate(RoomCreate, {**fields, "expires": "2030-01-01T00:00:00Z", "reason": ""})
    return pod_for(order, create.template, None, [])


def answer_once_running(story, manifest):
    metadata = manifest["metadata"]
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    details = {"labels": metadata["labels"], "annotations": metadata["annotations"], "status": status}
    seen = observed("pod", metadata["name"], spec={**manifest["spec"], "nodeName": "n1"}, **details)
    [given] = story.at(1, seen, ping(metadata["name"])).at(2, ask("r")).sent("room.allocate")
    return [(port["name"], port["port"], port["protocol"]) for port in given.ports]


def variables(manifest):
    return {each["name"]: each.get("value") for each in manifest["spec"]["containers"][0]["env"]}


@pytest.mark.parametrize(("logic", "expected"), [(5, [7001, 7002, 7001]), (4, [7000, 7001, 7002])])
def test_a_port_that_another_pod_holds_is_not_given(logic, expected):
    story = Story(node("n1"), daemon(7000), fleet("v1", 3, portRange="7000-7002"), logic=logic)
    assert numbers(story) == [[each] for each in expected]


def test_a_port_is_given_again_once_its_holder_has_gone():
    story = Story(node("n1"), daemon(7000), fleet("v1", 1, portRange="7000-7001"))
    assert numbers(story.at(1, gone(daemon(7000)), fleet("v1", 2, portRange="7000-7001"))) == [[7001], [7000]]


def test_a_room_is_not_given_its_own_static_port_again():
    listed = [{"containerPort": 80, "hostPort": 7000}, {"containerPort": 7777}]
    assert numbers(Story(node("n1"), declared(listed=listed))) == [[7001]]


@pytest.mark.parametrize(("logic", "expected"), [(5, [7000, 7000, 7001]), (4, [7000, 7001, 7002])])
def test_a_port_of_the_template_has_one_number_for_tcp_and_udp(logic, expected):
    listed = [{"containerPort": 7777}, {"containerPort": 7777, "protocol": "UDP"}, {"containerPort": 80}]
    assert numbers(Story(node("n1"), declared(listed=listed), logic=logic)) == [expected]


def test_a_room_whose_port_was_taken_later_is_made_again_once():
    story = Story(node("n1"), fleet("v1", 1))
    [first] = story.sent("room.create")
    story.at(1, daemon(7000), daemon(7001), pending(first)).at(7)
    [deleted], second = story.sent("room.delete"), story.sent("room.create")[1]
    assert (deleted.room, deleted.reason) == (first.room, "another pod holds its port 7000 on n1, where it would fit")
    story.at(8, gone(pending(first)), pending(second)).at(25)
    assert (numbers(story), story.placed) == ([[7000], [7002]], {second.room: "n1"})


def test_when_every_port_is_held_somewhere_the_room_gets_one_that_is_free_where_it_fits():
    held = daemon(7000), daemon(7001, "full"), daemon(7001, "full2")
    story = Story(node("n1"), node("full", "100m"), node("full2", "100m"), *held, fleet("v1", 1, portRange="7000-7001"))
    assert numbers(story.at(1, pending(story.sent("room.create")[0])).at(7)) == [[7000], [7001]]
    assert story.sent("object.warn", code="Stalled") == []


@pytest.mark.parametrize(("port_range", "wants"), [("7000-7000", {}), ("7000-7009", {"memory": "1Ti"})])
def test_a_room_that_other_ports_would_not_help_is_left_waiting(port_range, wants):
    story = Story(node("n1"), fleet("v1", 1, portRange=port_range))
    story.at(1, daemon(7000), pending(story.sent("room.create")[0], wants=wants)).at(300)
    assert (numbers(story), story.sent("room.delete")) == ([[7000]], [])
    assert story.sent("fleet.status")[-1].state == "Stalled"


def test_no_more_rooms_are_made_again_than_there_are_free_ports():
    story = Story(node("n1"), fleet("v1", 3, portRange="7000-7003"))
    story.at(1, *map(daemon, (7000, 7001, 7002)), *map(pending, story.sent("room.create"))).at(7)
    story.at(8, pending(story.sent("room.create")[-1])).at(25)
    assert numbers(story) == [[7000], [7001], [7002], [7003]]


def test_each_policy_reaches_the_pod_the_server_and_the_answer():
    ports = [
        {"name": "game", "protocol": "TCPUDP", "containerPort": 7777},
        {"name": "a-name-too-long-for-a-pod", "policy": "passthrough", "range": {"start": 9000, "end": 9009}},
        {"name": "rcon", "policy": "static", "protocol": "TCP", "containerPort": 25, "hostPort": 7000},
        {"name": "direct", "policy": "none", "containerPort": 4000},
    ]
    story = Story(node("n1"), declared(listed=[{"name": "metrics", "containerPort": 9090}], ports=ports))
    manifest = made(story.sent("room.create")[0])
    assert manifest["spec"]["containers"][0]["ports"] == [
        {"name": "metrics", "containerPort": 9090},
        {"containerPort": 7777, "protocol": "TCP", "hostPort": 7001},
        {"containerPort": 9002, "protocol": "UDP", "hostPort": 9002},
        {"containerPort": 25, "protocol": "TCP", "hostPort": 7000},
        {"containerPort": 4000, "protocol": "UDP"},
        {"containerPort": 7777, "protocol": "UDP", "hostPort": 7001},
    ]
    assert variables(manifest)["DEADRECKON_PORT_A_NAME_TOO_LONG_FOR_A_POD"] == "9002"
    assert answer_once_running(story, manifest) == [
        ("game-tcp", 7001, "TCP"),
        ("a-name-too-long-for-a-pod", 9002, "UDP"),
        ("rcon", 7000, "TCP"),
        ("direct", 4000, "UDP"),
        ("game-udp", 7001, "UDP"),
    ]


def test_on_the_nodes_network_rooms_share_no_port_and_players_are_not_told_the_sidecars():
    ports = [{"name": "game", "policy": "passthrough"}]
    story = Story(node("n1"), declared(2, spec={"hostNetwork": True}, ports=ports, sdk="agones"))
    assert numbers(story) == [[7000, 7001, 7002], [7003, 7004, 7005]]
    manifest = made(story.sent("room.create")[1])
    told = variables(manifest)
    assert (told["AGONES_SDK_GRPC_PORT"], told["AGONES_SDK_HTTP_PORT"]) == ("7004", "7005")
    assert answer_once_running(story, manifest) == [("game", 7003, "UDP")]


def test_on_the_nodes_network_the_templates_own_ports_are_the_answer():
    listed = [{"name": "game", "containerPort": 7000, "protocol": "UDP"}]
    story = Story(node("n1"), declared(listed=listed, spec={"hostNetwork": True}, sdk="agones"))
    assert numbers(story) == [[7001, 7002]]
    assert answer_once_running(story, made(story.sent("room.create")[0])) == [("game", 7000, "UDP")]


GAME = {"name": "game", "containerPort": 7777}
STATIC = {**GAME, "policy": "static", "hostPort": 7000}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"ports": [{"name": "game"}]}, "containerPort is required with the policy dynamic"),
        ({"ports": [{**GAME, "policy": "passthrough"}]}, "containerPort cannot be given"),
        ({"ports": [{**GAME, "policy": "static"}]}, "hostPort is required"),
        ({"ports": [{**GAME, "portPolicy": "Static"}]}, "portPolicy: is not a known field"),
        ({"ports": [{**GAME, "container": "other"}]}, "no container of the template"),
        ({"ports": [GAME, {**GAME, "name": "Game"}]}, "two names give the variable DEADRECKON_PORT_GAME"),
        ({"ports": [STATIC, {**STATIC, "name": "b"}]}, "has the host port 7000/UDP, as another port does"),
        ({"ports": [STATIC, {**GAME, "name": "b"}], "portRange": "7000-7000"}, "too small for a room's 2 ports"),
        ({"ports": [GAME], "spec": {"hostNetwork": True}}, "with hostNetwork, 'game' must be passthrough"),
        ({"container": "other"}, "the template has no container 'other'"),
        ({"health": {}}, "health: needs `sdk`"),
        ({"counters": {"players": {"count": 3, "capacity": 2}}}, "count 3 is above capacity 2"),
        ({"lists": {"ids": {"values": [f"{n:0128}" for n in range(200)]}}}, "over 16384 bytes"),
    ],
)
def test_settings_that_no_room_could_have_are_refused(fields, problem):
    with pytest.raises(BadInput, match=problem):
        validate(FleetDeclared, declared(**fields)["data"])


def test_only_what_shapes_a_room_changes_the_default_version():
    def version(**spec):
        return fleet_event(manifests.fleet("f", 1, **spec), deleted=False)["data"]["version"]

    assert version() == version(scheduling="pack", timeouts={"holdSeconds": 1})
    assert version() == digest_of(manifests.fleet("f", 1)["spec"]["template"])
    shaping = [{}, {"container": "main"}, {"sdk": "agones"}, {"sdk": "agones", "health": {"disabled": True}}]
    shaping += [{"ports": []}, {"counters": {"a": {}}}, {"lists": {"a": {}}}]
    assert len({version(**each) for each in shaping}) == len(shaping)
