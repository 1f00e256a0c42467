"""What the chart's values add to its pods, and the ServiceMonitor."""

import pytest

from tests.deploy.chart import CHART, helm, pods_of, render, selects


def in_zone(zone):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def additions(name):
    return {
        "env": [{"name": name.upper(), "value": "1"}],
        "envFrom": [{"secretRef": {"name": name}}],
        "volumes": [{"name": name, "configMap": {"name": name, "defaultMode": 0o440}}],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"}],
    }


def test_every_pod_gets_what_is_for_all_and_then_what_is_for_its_own_role():
    shared = {f"extra{key[0].upper()}{key[1:]}": value for key, value in additions("all").items()}
    owners = {"worker": "worker", "watcher": "watcher", "actuator": "actuator", "settings": "jobs", "upgrade": "jobs"}
    own = {name: additions(name) | {"podLabels": {"owner": name}} for name in owners.values()}
    own["worker"]["affinity"] = in_zone("b") | {"podAntiAffinity": {}}
    plain = pods_of(render())
    pods = pods_of(render(**shared, **own, podLabels={"team": "infra", "owner": "all"}, affinity=in_zone("a")))
    assert pods.keys() == owners.keys()
    for role, owner in owners.items():
        pod, before = pods[role], plain[role]
        assert pod["metadata"]["labels"] == before["metadata"]["labels"] | {"team": "infra", "owner": owner}
        has, had = (each["spec"] | each["spec"]["containers"][0] for each in (pod, before))
        for key in additions(owner):
            added = [each for each in has[key] if each not in had.get(key, ())]
            assert added == additions("all")[key] + additions(owner)[key]
            assert len(has[key]) == len(had.get(key, ())) + 2
        assert has["affinity"] == (own[owner].get("affinity") or in_zone("a") | had["affinity"])


def test_a_spread_counts_the_pods_of_its_own_role_unless_it_selects_others():
    zones = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    racks = zones | {"topologyKey": "rack", "labelSelector": {"matchLabels": {"team": "infra"}}}
    pods = pods_of(render(topologySpreadConstraints=[zones, racks]))
    for role, pod in pods.items():
        own, stated = pod["spec"]["topologySpreadConstraints"]
        assert (own.items() > zones.items(), stated) == (True, racks)
        assert [name for name, each in pods.items() if selects(own["labelSelector"], each["metadata"]["labels"])] == [
            role
        ]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"podLabels": {"app.kubernetes.io/instance": "x"}}, "app.kubernetes.io/instance"),
        ({"actuator": {"podLabels": {"app.kubernetes.io/component": "worker"}}}, "app.kubernetes.io/component"),
        ({"jobs": {"podLabels": {"spot": True}}}, "spot"),
        ({"affinity": {"nodeAfinity": {}}}, "nodeAfinity"),
        ({"extraEnv": [{"name": "A", "valeu": "1"}]}, "valeu"),
        ({"extraEnv": [{"name": "DEADRECKON_BROKER", "value": "x"}]}, "DEADRECKON_BROKER is already set"),
        ({"watcher": {"env": [{"name": "DEADRECKON_LISTEN", "value": "x"}]}}, "DEADRECKON_LISTEN would be ignored"),
        ({"http": {"secret": "api"}, "worker": {"env": [{"name": "DEADRECKON_TOKEN_FILE"}]}}, "DEADRECKON_TOKEN_FILE"),
        ({"extraVolumes": [{"name": "tmp", "emptyDir": {}}]}, "already have a volume named tmp"),
        ({"worker": {"volumes": [{"name": "tables", "emptyDir": {}}]}}, "already have a volume named tables"),
        ({"extraVolumeMounts": [{"name": "tmp", "mountPath": "/var/lib/deadreckon/"}]}, "at /var/lib/deadreckon"),
        ({"jobs": {"volumeMounts": [{"name": "typo", "mountPath": "/x"}]}}, "no volume named typo"),
        ({"http": {"serviceMonitor": {"enabled": True}, "podMonitor": {"enabled": True}}}, "scraped twice"),
    ],
)
def test_what_would_break_a_pod_or_be_ignored_is_refused_by_name(values, named):
    done = helm("template", CHART, **values)
    assert (done.returncode, named in done.stderr) == (1, True), done.stderr


def test_a_variable_that_the_chart_does_not_set_with_these_values_may_be_given_and_the_older_values_may_override():
    token = {"name": "DEADRECKON_TOKEN_FILE", "value": "/vault/token"}
    image = {"name": "DEADRECKON_SIDECAR_IMAGE", "value": "mine"}
    pod = pods_of(render(extraEnv=[token], actuator={"env": [image]}, env={"DEADRECKON_LOG_FORMAT": "text"}))
    assert pod["actuator"]["spec"]["containers"][0]["env"][-2:] == [token, image]


def test_values_reused_from_a_chart_that_had_none_of_these_give_the_defaults():
    own = dict.fromkeys(("affinity", "podLabels", *additions("")))
    names = "affinity podLabels extraEnv extraEnvFrom extraVolumes extraVolumeMounts jobs networkPolicy"
    unset = dict.fromkeys(names.split()) | {"http": {"serviceMonitor": None}, "worker": own, "watcher": own}
    assert render(**unset) == render()


def test_the_service_monitor_scrapes_every_role_once_with_the_token_and_the_authority():
    asked = {"enabled": True, "labels": {"release": "prometheus"}, "interval": "15s"}
    rendered = render(http={"readSecret": "read", "tls": {"secret": "cert"}, "serviceMonitor": asked})
    [monitor] = [each for each in rendered if each["kind"].endswith("Monitor")]
    assert (monitor["kind"], monitor["metadata"]["labels"]["release"]) == ("ServiceMonitor", "prometheus")
    [scrape] = monitor["spec"]["endpoints"]
    assert scrape == {
        "port": "http",
        "honorLabels": True,
        "scheme": "https",
        "tlsConfig": {"serverName": "deadreckon.deadreckon.svc", "ca": {"secret": {"name": "cert", "key": "ca.crt"}}},
        "authorization": {"credentials": {"name": "read", "key": "token"}},
        "interval": "15s",
    }
    services = [each for each in rendered if each["kind"] == "Service"]
    [service] = [each["spec"] for each in services if selects(monitor["spec"]["selector"], each["metadata"]["labels"])]
    [target] = [each["targetPort"] for each in service["ports"] if each["name"] == scrape["port"]]
    scraped = set()
    for role, pod in pods_of(rendered).items():
        assert "prometheus.io/scrape" not in pod["metadata"]["annotations"]
        ports = [each["name"] for each in pod["spec"]["containers"][0].get("ports", ())]
        if target in ports and selects({"matchLabels": service["selector"]}, pod["metadata"]["labels"]):
            scraped.add(role)
    assert scraped == {"worker", "watcher", "actuator"}
