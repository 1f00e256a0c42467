import pytest

from deadreckon.cluster.actuator.calls import CallRefused
from deadreckon.cluster.actuator.room_pods import room_pod
from deadreckon.cluster.actuator.sidecars import add_sidecar
from deadreckon.cluster.sdk.environment import SidecarOptions, read_environment
from deadreckon.schemas.base import validate
from deadreckon.schemas.fleet_commands import RoomCreate
from tests.support.story import Story, node, pod

ADDRESS = "http://api/as/credential"
OPTIONS = SidecarOptions("example.invalid/deadreckon:1", "PEM")


def pod_with(env=(), address=ADDRESS, options=OPTIONS, annotations=None, ports=(), **spec):
    containers = [{"name": "logs"}, {"name": "game", "env": list(env)}]
    template = {"metadata": {"annotations": annotations}, "spec": {"containers": containers, **spec}}
    names = {"namespace": "games", "fleet": "f", "room": "r", "version": "v1"}
    rest = {"reason": "", "expires": "2026-01-01T00:00:00Z", "ports": ports, "template": template}
    order = validate(RoomCreate, {**names, **rest, "sidecar": {"container": "game", "health": {"disabled": True}}})
    made = room_pod(order, template, address, [])
    add_sidecar(made, order, address, options)
    return made


def variables(container):
    return {each["name"]: each["value"] for each in container["env"]}


def test_the_sidecar_starts_first_reads_back_its_setup_and_shares_the_servers_ports_with_every_container():
    port = {"name": "AGONES_SDK_HTTP_PORT", "value": "8000"}
    spec = pod_with([port], annotations={"motd": "$(HOME) $$"}, initContainers=[{"name": "maps"}])["spec"]
    sidecar, maps = spec["initContainers"]
    assert (sidecar["restartPolicy"], sidecar["image"], maps["name"]) == ("Always", OPTIONS.image, "maps")
    assert "$" not in "".join(variables(sidecar).values())
    found = read_environment(variables(sidecar))
    assert (found.room_url, found.http_port, found.api_ca) == (f"{ADDRESS}/scheduler/f/rooms/r", 8000, "PEM")
    assert (found.setup.namespace, found.setup.health.disabled) == ("games", True)
    assert found.setup.annotations["motd"] == "$(HOME) $$"
    for container in (maps, *spec["containers"]):
        ports = [each["value"] for each in container["env"] if each["name"].startswith("AGONES")]
        assert ports == ["9357", "8000"]


def test_the_sidecar_takes_the_ports_that_the_model_chose_for_it_and_shows_only_the_players():
    chosen = [("AGONES_SDK_GRPC_PORT", 7001, "sdk"), ("AGONES_SDK_HTTP_PORT", 7002, "sdk"), ("play", 7003, "dynamic")]
    ports = [
        {"container": "game", "name": name, "containerPort": port, "hostPort": port, "protocol": "TCP", "policy": kind}
        for name, port, kind in chosen
    ]
    found = read_environment(variables(pod_with(ports=ports, hostNetwork=True)["spec"]["initContainers"][0]))
    assert (found.grpc_port, found.http_port, found.setup.ports) == (7001, 7002, [("play", 7003)])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"options": SidecarOptions()}, "DEADRECKON_SIDECAR_IMAGE"),
        ({"address": None}, "--api-url"),
        ({"env": [{"name": "AGONES_SDK_GRPC_PORT", "valueFrom": {"fieldRef": {}}}]}, "AGONES_SDK_GRPC_PORT: should"),
        ({"annotations": {"large": "x" * 130_000}}, "the template's metadata"),
    ],
)
def test_a_room_whose_sidecar_could_not_work_is_refused(fault, message):
    with pytest.raises(CallRefused, match=message):
        pod_with(**fault)


def test_the_scheduler_counts_the_sidecars_requests():
    sidecars = pod_with()["spec"]["initContainers"]
    story = Story(node("n1", 4), pod("fits", 3, initContainers=sidecars), pod("no-longer-fits", 1))
    assert story.placed == {"fits": "n1"}
