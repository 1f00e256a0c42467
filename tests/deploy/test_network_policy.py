"""Which connections the chart's NetworkPolicies let pass, by Kubernetes' rules. Nothing enforces them here."""

from ipaddress import ip_address, ip_network

import pytest

from deadreckon.schemas import names
from tests.deploy.chart import CHART, helm, pods_of, render, selects

ROLES = {"worker", "watcher", "actuator"}
EVERY_POD = ROLES | {"settings", "upgrade"}
NAMESPACE_NAME = "kubernetes.io/metadata.name"


def namespace(name):
    return {"namespaceSelector": {"matchLabels": {NAMESPACE_NAME: name}}}


def is_peer(peer, other):
    """`other` is an address, or a pod's namespace and labels."""
    if isinstance(other, str) or "ipBlock" in peer:
        return isinstance(other, str) and "ipBlock" in peer and ip_address(other) in ip_network(peer["ipBlock"]["cidr"])
    namespaces = peer.get("namespaceSelector", namespace("deadreckon")["namespaceSelector"])
    return selects(namespaces, {NAMESPACE_NAME: other[0]}) and selects(peer.get("podSelector", {}), other[1])


def allowed(rendered, direction, other, port, protocol="TCP"):
    """The roles that may have this connection."""

    def admits(rule):
        peers, ports = rule.get("from") or rule.get("to"), rule.get("ports")
        has_port = not ports or (port, protocol) in [(each["port"], each.get("protocol", "TCP")) for each in ports]
        return has_port and (not peers or any(is_peer(peer, other) for peer in peers))

    policies = [each["spec"] for each in rendered if each["kind"] == "NetworkPolicy"]
    found = set()
    for role, pod in pods_of(rendered).items():
        own = [each for each in policies if selects(each["podSelector"], pod["metadata"]["labels"])]
        rules = [each.get(direction.lower(), ()) for each in own if direction in each["policyTypes"]]
        if not rules or any(admits(rule) for each in rules for rule in each):
            found.add(role)
    return found


def test_rooms_and_clients_reach_the_workers_prometheus_reaches_every_role_and_nobody_else_any():
    network = {"enabled": True, "clients": [namespace("lobby")], "monitoring": [namespace("monitoring")]}
    rendered = render(networkPolicy=network, http={"port": 8443})
    for caller, port, reached in [
        (("games", {names.FLEET: "arena"}), 8443, {"worker"}),
        (("lobby", {}), 8443, {"worker"}),
        (("monitoring", {}), 8443, ROLES),
        (("monitoring", {}), 8080, set()),
        (("games", {}), 8443, set()),
        ("192.0.2.1", 8443, set()),
    ]:
        assert allowed(rendered, "Ingress", caller, port) & ROLES == reached, caller
    assert allowed(rendered, "Egress", "192.0.2.1", 1) == EVERY_POD


def test_empty_lists_admit_nobody_rather_than_everybody():
    rendered = render(networkPolicy={"enabled": True, "rooms": []})
    assert not allowed(rendered, "Ingress", ("games", {names.FLEET: "arena"}), 8080) & ROLES


def test_each_role_may_call_what_it_needs_and_no_more():
    kafka = {"broker": "a:9093, [::1]:9094", "oauth": {"tokenUrl": "https://issuer:8444/token", "secret": "oidc"}}
    egress = {"enabled": True, "hooks": [{"to": [{"ipBlock": {"cidr": "198.51.100.0/24"}}]}]}
    rendered = render(kafka=kafka, actuator={"removeHook": "x"}, networkPolicy={"enabled": True, "egress": egress})
    for target, callers in [
        (("192.0.2.1", 53, "UDP"), EVERY_POD),
        *((("192.0.2.1", port), EVERY_POD) for port in (53, 9093, 9094, 8444)),
        *((("192.0.2.1", port), {"watcher", "actuator"}) for port in (443, 6443)),
        (("198.51.100.1", 80), {"actuator"}),
        (("192.0.2.1", 80), set()),
    ]:
        assert allowed(rendered, "Egress", *target) == callers, target


def test_given_rules_replace_the_defaults_and_the_jobs_have_theirs_before_they_start():
    egress = {"enabled": True, "kafka": [{"to": [namespace("kafka")]}], "other": [{"ports": [{"port": 3128}]}]}
    rendered = render(kafka={"broker": "a:9093"}, networkPolicy={"enabled": True, "egress": egress})
    assert allowed(rendered, "Egress", "192.0.2.1", 9093) == set()
    assert allowed(rendered, "Egress", ("kafka", {}), 9095) == allowed(rendered, "Egress", "::1", 3128) == EVERY_POD
    hooks = [(each["kind"], each["metadata"].get("annotations")) for each in rendered]
    [policy] = [notes for kind, notes in hooks if kind == "NetworkPolicy" and notes]
    for job in (notes for kind, notes in hooks if kind == "Job"):
        assert set(job["helm.sh/hook"].split(",")) <= set(policy["helm.sh/hook"].split(","))
        assert int(policy["helm.sh/hook-weight"]) < int(job.get("helm.sh/hook-weight", 0))


CLOSED = {"enabled": True, "egress": {"enabled": True}}


@pytest.mark.parametrize(
    ("network", "values", "named"),
    [
        ({"enabled": True}, {"http": {"serviceMonitor": {"enabled": True}}}, "networkPolicy.monitoring"),
        (CLOSED, {"actuator": {"providerHook": {"configMap": "hook"}}}, "networkPolicy.egress.hooks"),
        (CLOSED, {"kafka": {"broker": "a:1", "oauth": {"tokenCommand": "x"}}}, "networkPolicy.egress.issuer"),
        ({"egress": {"enabled": True}}, {}, "needs networkPolicy.enabled"),
        ({"clients": [{"podSelector": {"app": "lobby"}}]}, {}, "'app'"),
        ({"egress": {"kafka": [{"to": []}]}}, {}, "kafka/0/to"),
    ],
)
def test_a_policy_that_would_cut_off_what_is_enabled_or_open_everything_by_mistake_is_refused(network, values, named):
    done = helm("template", CHART, networkPolicy=network, **values)
    assert (done.returncode, named in done.stderr) == (1, True), done.stderr
