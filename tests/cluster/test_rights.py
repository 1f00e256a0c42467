"""Which gaps in a role keep it from being ready, against a real API server with RBAC."""

import json

import pytest

from deadreckon.cluster.actuator.actuator import Actuator
from deadreckon.cluster.actuator.routes import RIGHTS, actuator_needs
from deadreckon.cluster.client.api import FLEETS, NODES, PODS, Reply
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights import Feature, Right, right_for
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from deadreckon.schemas import names
from deadreckon.schemas.base import validate
from deadreckon.schemas.policy import Policy
from tests.cluster.support import Feed, Meddler, Sink
from tests.support import manifests
from tests.support.limited_user import LimitedUser

NEEDS = watcher_needs() + actuator_needs(has_remove_hook=False)
integration = pytest.mark.integration


def rights_of(*features):
    return {right for feature, right in NEEDS if feature in features}


@pytest.fixture
def user(kube):
    limited = LimitedUser(kube)
    limited.grant(rights_of(Feature.WATCHING))
    return limited


@pytest.fixture
async def limited_api(user):
    async with connect(user.kubeconfig) as client:
        yield client


async def is_granted(check):
    await check.check()
    return check.granted.is_set()


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]


def test_every_route_states_its_rights():
    routed = Actuator(None, Feed(), Sink()).routes.keys()
    assert routed == RIGHTS.keys(), "in cluster/actuator/routes.py, give each route a line in RIGHTS"


@pytest.mark.parametrize(
    ("method", "path", "right", "namespace"),
    [
        ("POST", PODS.path("a", "p", "binding"), "create pods/binding", "a"),
        ("GET", PODS.path(), "list pods", ""),
        ("GET", NODES.path(name="namespaces"), "get nodes", ""),
        ("PATCH", FLEETS.path("a", "f", "status"), "patch fleets.deadreckon.io/status", "a"),
    ],
)
def test_a_request_names_its_right(method, path, right, namespace):
    assert tuple(map(str, right_for(method, path))) == (right, namespace)


@integration
def test_kubectl_reads_a_rights_name_as_that_right(kube, fleets):
    for right in {Right("", "pods", "binding", "create"), Right("deadreckon.io", "fleets", "status", "patch")}:
        verb, resource = str(right).split()
        flags = (f"--verb={verb}", f"--resource={resource}", "--dry-run=client", "-o=json")
        [rule] = json.loads(kube.kubectl("create", "clusterrole", "x", *flags))["rules"]
        resources = [f"{right.plural}/{right.subresource}"]
        assert rule == {"apiGroups": [right.group], "resources": resources, "verbs": [right.verb]}


@integration
async def test_scheduling_needs_its_rights_and_unused_features_only_warn(user, limited_api, caplog):
    check = RightsCheck(limited_api, NEEDS, Policy)
    assert not await is_granted(check)
    assert not await is_granted(check)
    assert errors(caplog) == [
        "not ready: missing rights for scheduling: get pods, create pods/binding, patch pods/status"
    ]
    withdraw = user.grant(rights_of(Feature.SCHEDULING))
    assert await is_granted(check)
    assert "no cluster-wide rights for Events: create events.events.k8s.io" in caplog.messages
    assert "no cluster-wide rights for preemption or consolidation: " in caplog.text
    withdraw()
    assert not await is_granted(check)


class Reviews:
    """Counts the rights that are asked for."""

    def __init__(self, api, is_incomplete):
        self._api, self._is_incomplete, self.count = api, is_incomplete, 0

    async def request(self, method, path, body=None, **options):
        reply = await self._api.request(method, path, body, **options)
        self.count += path.endswith("selfsubjectaccessreviews")
        if self._is_incomplete and path.endswith("selfsubjectrulesreviews"):
            reply.body["status"]["incomplete"] = True
        return reply


@integration
@pytest.mark.parametrize("is_incomplete", [False, True])
async def test_granted_rights_are_asked_again_only_if_the_rules_may_have_changed(user, limited_api, is_incomplete):
    withdraw = user.grant({right for _, right in NEEDS} - rights_of(Feature.WATCHING))
    reviews = Reviews(limited_api, is_incomplete)
    check = RightsCheck(reviews, NEEDS, Policy)
    assert await is_granted(check)
    first = reviews.count
    assert await is_granted(check)
    assert first > 50
    assert reviews.count - first == (first if is_incomplete else 0)
    withdraw()
    assert not await is_granted(check)


@integration
async def test_consolidation_is_in_use_with_a_labelled_node_unless_the_policy_holds_it(kube, user, limited_api, caplog):
    user.grant(rights_of(Feature.SCHEDULING))
    kube.create(manifests.node("n1", labels={names.CONSOLIDATE: "true"}))
    policy = {}
    check = RightsCheck(limited_api, NEEDS, lambda: validate(Policy, {"consolidation": policy}))
    assert not await is_granted(check)
    assert errors(caplog) == [
        "not ready: missing rights for consolidation: get nodes, patch nodes, create pods/eviction"
    ]
    policy = {"dryRun": True}
    assert await is_granted(check)
    policy = {"enabled": False}
    assert await is_granted(check)


@integration
async def test_fleets_are_in_use_once_there_is_one(kube, fleets, user, limited_api, caplog):
    user.grant(rights_of(Feature.SCHEDULING))
    reading = {right for feature, right in watcher_needs() if feature == Feature.FLEETS}
    withdraw_reading = user.grant(reading)
    check = RightsCheck(limited_api, NEEDS, Policy)
    assert await is_granted(check)
    kube.create(manifests.fleet("arena", 1))
    assert not await is_granted(check)
    assert "create pods in namespace default" in errors(caplog)[0]
    user.grant(rights_of(Feature.FLEETS) - reading, "default")
    assert await is_granted(check)
    withdraw_reading()
    assert not await is_granted(check)


@integration
async def test_rights_in_one_namespace_do_unless_every_bind_would_be_refused(kube, user, limited_api, caplog):
    user.grant(rights_of(Feature.SCHEDULING), kube.namespace("games"))
    check = RightsCheck(limited_api, NEEDS, Policy)
    assert await is_granted(check)
    kube.create(manifests.pod("stray"))
    assert not await is_granted(check)
    assert "create pods/binding in namespace default" in errors(caplog)[0]
    kube.create(manifests.pod("placed", namespace="games", nodeName="n1"))
    assert await is_granted(check)
    assert "missing the right to create pods/binding in namespace default" in caplog.text


@integration
async def test_a_refused_request_shows_that_its_right_is_needed_unless_it_is_an_event(kube, user, limited_api, caplog):
    user.grant(rights_of(Feature.SCHEDULING))
    check = RightsCheck(limited_api, NEEDS, Policy)
    api = check.noting_refusals(limited_api)
    assert (await api.request("POST", "/apis/events.k8s.io/v1/namespaces/default/events", {})).status == 403
    assert await is_granted(check)
    assert (await api.request("POST", PODS.path("default", "p", "eviction"), {})).status == 403
    assert not await is_granted(check)
    assert errors(caplog)[0].endswith(": create pods/eviction in namespace default")
    user.grant([Right("", "pods", "eviction", "create")])
    assert await is_granted(check)


@integration
async def test_credentials_that_are_refused_are_not_ready(kube, caplog):
    async with connect(kube.write_kubeconfig("revoked", "revoked")) as api:
        assert not await is_granted(RightsCheck(api, NEEDS))
    assert errors(caplog) == ["not ready: the API server refuses us: 401 Unauthorized"]


@integration
@pytest.mark.parametrize(("status", "granted"), [(403, True), (503, False)])
async def test_a_cluster_that_forbids_reviews_is_trusted_and_one_that_is_failing_is_not(api, caplog, status, granted):
    async def around(send, method, path):
        return Reply(status, {}) if path.endswith("reviews") else await send()

    assert await is_granted(RightsCheck(Meddler(api, around), NEEDS)) == granted
    assert "cannot check our rights" in caplog.text


@integration
async def test_the_pods_of_a_profile_need_rights_in_their_namespace_too(kube, user, limited_api):
    user.grant(rights_of(Feature.SCHEDULING), kube.namespace("games"))
    kube.create(manifests.pod("train", schedulerName="gpu"))
    placement = {}
    check = RightsCheck(limited_api, NEEDS, lambda: validate(Policy, {"placement": placement}))
    assert await is_granted(check)
    placement = {"profiles": [{"schedulerName": "gpu"}]}
    assert not await is_granted(check)
