"""Kubernetes' own PodGroups. The server is too old for them, so a CRD of another group answers in their place."""

import pytest

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.pacing import Pacing
from deadreckon.cluster.actuator.pod_group_status import write_group_status
from deadreckon.cluster.client.api import wall_clock
from deadreckon.schemas.commands import Command
from deadreckon.schemas.objects import fact_of
from tests.cluster.test_watcher import watching
from tests.support.gangs import KUBERNETES, group_crds, group_path

pytestmark = pytest.mark.integration

STAND_IN = "scheduling.example.com/v1alpha2"


class Redirected:
    def __init__(self, api):
        self._api = api

    def request(self, method, path, *args, **options):
        return self._api.request(method, path.replace(KUBERNETES, STAND_IN), *args, **options)

    def watch(self, path, params):
        return self._api.watch(path.replace(KUBERNETES, STAND_IN), params)


async def test_an_older_version_is_followed_and_its_condition_stays_true_once_it_is(kube, api):
    spec, api = {"schedulingPolicy": {"gang": {"minCount": 3}}}, Redirected(api)
    with group_crds(kube, STAND_IN):
        manifest = {"apiVersion": STAND_IN, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}
        uid = kube.call("POST", group_path(STAND_IN), manifest)["metadata"]["uid"]
        async with watching(api) as (_, sink):
            [seen] = sink.of("podgroup.observed")
        assert {"apiVersion": KUBERNETES, "api": "kubernetes", "minMember": 3}.items() <= fact_of(
            "PodGroup", seen
        ).items()
        assert "PodGroup.kubernetes" in [marker["kind"] for marker in sink.of("list.ended")]
        written = []
        for state in ("blocked", "running", "blocked"):
            data = {"apiVersion": KUBERNETES, "namespace": "default", "name": "g", "uid": uid, "state": state}
            command = Command("podgroup.status", {**data, "message": state, "reason": state}, "c", 0, 0, wall_clock())
            await write_group_status(Calls(api, Pacing(), wall_clock, command, False), command.payload())
            [condition] = kube.call("GET", group_path(STAND_IN, "g"))["status"]["conditions"]
            written.append((condition["type"], condition["status"]))
    assert written == [("PodGroupScheduled", status) for status in ("False", "True", "True")]
