import asyncio
import json
from collections import defaultdict

import pytest

from deadreckon.schemas.events import INPUT_TOPICS
from tests.e2e.game import Game
from tests.support import manifests
from tests.support.kafka import records_of
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import fleet_crd
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

PASSWORD = "hush-hush-password"


@pytest.fixture
def game(kube, deployment):
    kube.install(fleet_crd())
    for name in "abcd":
        kube.create(manifests.node(name, cpu="8"))
    with Kubelet(kube, on_change=(played := Game(deployment.url, "arena"))):
        yield played


def apply(kube, replicas, version, **spec):
    fleet = manifests.fleet("arena", replicas, f"game:{version}", {"PASSWORD": PASSWORD}, version=version, **spec)
    kube.kubectl("apply", "-f", "-", stdin=json.dumps(fleet))


def reaches(kube, **wanted):
    def has_it():
        return wanted.items() <= kube.get("Fleet", "arena").get("status", {}).items()

    eventually(has_it, f"the fleet's status has {wanted}", 180)


def most_unconfirmed_deletions(deployment):
    deleted_at = defaultdict(list)
    for command in deployment.commands("room.delete"):
        deleted_at[command.offset].append(command.data["room"])
    unconfirmed, most = set(), 0
    for entry in deployment.entries():
        for fact in entry.events:
            if fact["type"] == "pod.deleted" or fact["data"].get("terminating"):
                unconfirmed.discard(fact["data"]["name"])
        unconfirmed.update(deleted_at[entry.offset])
        most = max(most, len(unconfirmed))
    return most


def test_fifty_rooms_roll_to_a_new_version_under_allocations_and_no_match_is_touched(kube, deployment, game):
    deployment.up()
    apply(kube, 50, "v1", maxSurge="20%", downSurge=3)
    reaches(kube, ready=50, state="Steady")
    long_match = game.start_match()

    with game.players(8):
        eventually(lambda: len(game.matches) > 8, "matches are under way")
        apply(kube, 50, "v2", maxSurge="20%", downSurge=3)
        old = "labelSelector=deadreckon.io/fleet-version=v1"
        eventually(lambda: len(kube.items("Pod", query=old)) == 1, "only the long match is left on v1", 180)
        eventually(lambda: game.matches[-1]["metadata"]["labels"]["deadreckon.io/fleet-version"] == "v2", "play on v2")
    assert kube.items("Pod", query=old)[0]["metadata"]["uid"] == long_match["metadata"]["uid"]
    game.end_match(long_match)
    reaches(kube, version="v2", replicas=50, updated=50, ready=50, state="Steady")

    assert game.violations == []
    assert 50 < game.most_rooms <= 60
    assert game.fewest_serving >= 50
    assert 0 < most_unconfirmed_deletions(deployment) <= 3
    deployment.verify()


def test_a_fleet_is_scaled_survives_a_bad_edit_and_goes_only_after_its_last_match(kube, deployment, game):
    deployment.up()
    apply(kube, 2, "v1")
    reaches(kube, ready=2)
    kube.kubectl("scale", "fleet/arena", "--replicas=3")
    reaches(kube, ready=3, state="Steady")
    header, row = (line.split() for line in kube.kubectl("get", "fleets").splitlines())
    assert header[:7] == ["NAME", "VERSION", "DESIRED", "READY", "OCCUPIED", "UPDATED", "STATE"]
    assert row[:7] == ["arena", "v1", "3", "3", "0", "3", "Steady"]

    kube.patch("Fleet", "arena", {"spec": {"version": "v2", "template": {"spec": {"overhead": {"cpu": "lots"}}}}})
    reaches(kube, state="Refused", version="v1")
    assert "template.spec.overhead.cpu" in kube.get("Fleet", "arena")["status"]["message"]
    lost = kube.items("Pod")[0]["metadata"]["name"]
    kube.delete("Pod", lost)
    eventually(lambda: len(kube.items("Pod", query="fieldSelector=status.phase=Running")) == 3, "a room of v1 again")
    assert all(PASSWORD in json.dumps(pod["spec"]) for pod in kube.items("Pod"))

    match = eventually(game.start_match, "a room is given")
    eventually(lambda: kube.items("PodDisruptionBudget"), "the match is shielded")
    refusal = kube.kubectl(
        "drain", match["spec"]["nodeName"], "--force", "--dry-run=server", "--timeout=1s", check=False
    )
    assert "disruption budget" in refusal
    kube.kubectl("delete", "fleet/arena", "--wait=false")
    eventually(lambda: len(kube.items("Pod")) == 1, "the idle rooms go")
    reaches(kube, state="Deleting", occupied=1)
    game.end_match(match)
    eventually(lambda: kube.get("Fleet", "arena") is None, "the Fleet goes")
    assert not kube.items("Pod")
    assert not kube.items("PodDisruptionBudget")
    assert game.violations == []

    deployment.roles[0].stop()
    credential = next(each["value"] for each in match["spec"]["containers"][0]["env"] if "/as/" in each["value"])
    topics = (*INPUT_TOPICS, "journal", "commands", "snapshots", "dead-letters", "table-pods", "table-rooms")
    stored = b"".join(
        record.value or b"" for topic in topics for record in asyncio.run(records_of(deployment.connection, topic))
    )
    assert b"example.invalid/game:v1" in stored
    for secret in (PASSWORD, credential.rpartition("/")[2]):
        assert secret.encode() not in stored
        assert secret not in deployment.roles[0].log.read_text()
