"""The alert rules and the dashboard, judged by promtool and by the roles' own lists of metrics."""

import json
import re
import subprocess
from collections import Counter
from itertools import product

import pytest
import yaml

from deadreckon.agents.runtime.activity_metrics import activity_metrics
from deadreckon.agents.runtime.metrics import metric_names
from deadreckon.cluster.metrics import role_metric_names
from deadreckon.console.http.health import STALLED
from tests.support.programs import ROOT, program

ALERTS = ROOT / "deploy" / "monitoring" / "alerts.yaml"
DASHBOARD = ROOT / "deploy" / "monitoring" / "dashboard.json"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}

# One sample a minute.
ZERO, ONE, RISING = "0x90", "1x90", "0+60x90"
HEALTHY = {
    'deadreckon_partition_ready{partition="0"}': ONE,
    'deadreckon_partition_ready{partition="1"}': ONE,
    'deadreckon_input_lag_records{partition="0"}': "3x90",
    'deadreckon_halted{cluster="c"}': ZERO,
    'deadreckon_acting{cluster="c"}': ONE,
    'deadreckon_paused{cluster="c"}': ZERO,
    'deadreckon_stale{cluster="c"}': ZERO,
    'deadreckon_silent{cluster="c",role="watcher"}': ZERO,
    'deadreckon_silent{cluster="c",role="actuator"}': ZERO,
    'deadreckon_silent{cluster="c",role="launcher"}': ZERO,
    'deadreckon_role_healthy{role="watcher"}': " ".join(["1 1 0"] * 30),
    "deadreckon_stalled": ZERO,
    'deadreckon_assumed_pods{cluster="c"}': " ".join(["0 4 2"] * 30),
    'deadreckon_rooms{cluster="c"}': "5x90",
    'deadreckon_rooms_ready{cluster="c"}': ONE,
    'deadreckon_fleet_stalled{cluster="c",fleet_namespace="n",fleet="f"}': " ".join(["1 1 0"] * 30),
    'deadreckon_decision_latency_seconds_bucket{le="0.1"}': RISING,
    'deadreckon_decision_latency_seconds_bucket{le="2.5"}': RISING,
    'deadreckon_decision_latency_seconds_bucket{le="+Inf"}': RISING,
    'deadreckon_provider_calls_total{outcome="ok",provider="hook",verb="create"}': RISING,
    'deadreckon_provider_calls_total{outcome="failed",provider="hook",verb="create"}': RISING,
    'deadreckon_pool_launches_total{outcome="joined",cluster="c",pool="p"}': RISING,
    'deadreckon_pool_launches_total{outcome="failed",cluster="c",pool="p"}': RISING,
    'deadreckon_pool_oldest_launch_seconds{cluster="c",pool="p"}': "900x90",
    'deadreckon_pod_wait_seconds_bucket{cluster="c",le="300.0"}': RISING,
    'deadreckon_pod_wait_seconds_bucket{cluster="c",le="600.0"}': RISING,
    'deadreckon_pod_wait_seconds_bucket{cluster="c",le="+Inf"}': RISING,
    'deadreckon_pod_wait_seconds_count{cluster="c"}': RISING,
    'deadreckon_pods{cluster="c"}': "200x90",
    'deadreckon_evictions_total{cluster="c",cause="drain"}': "0+1x90",
    'deadreckon_hook_failures_total{cluster="c",hook="permit"}': "0x60 2x30",
    'deadreckon_remove_hook_calls_total{outcome="ok"}': RISING,
    'deadreckon_remove_hook_calls_total{outcome="failed"}': RISING,
    "deadreckon_dead_letters_total": "7x90",
    "deadreckon_histories_lost_total": ZERO,
}
# Changes to the series that start with a given text, and exactly the alerts that then fire.
TROUBLES = [
    ({}, []),
    ({"partition_ready": ZERO}, ["NoWorker", "PartitionNotReady", "PartitionNotReady"]),
    # An old worker holds a raised partition, beside a new worker that serves the other.
    ({'partition_ready{partition="1"': ZERO}, ["PartitionNotReady"]),
    ({"halted": ONE, "acting": ZERO}, ["ClusterHalted"]),
    ({"acting": ZERO}, ["NotActing"]),
    # Its worker is gone or blocked, while another goes on reporting its own partitions.
    ({"acting": "1x40 stale"}, ["ClusterUnserved"]),
    ({"stale": ONE, 'silent{cluster="c",role="w': ONE, "acting": ZERO, "assumed": ONE}, ["Stale"]),
    ({'silent{cluster="c",role="a': ONE}, ["ActuatorSilent"]),
    ({'silent{cluster="c",role="l': "3x90"}, ["LauncherSilent"]),
    ({"role_healthy": ZERO}, ["RoleUnhealthy"]),
    ({"stalled": ONE}, ["Stalled"]),
    ({"paused": ONE, "acting": ZERO, "assumed": ONE}, ["Paused"]),
    ({"assumed": ONE}, ["BindsUnconfirmed"]),
    ({"input_lag": "5000x90"}, ["InputLag"]),
    ({'decision_latency_seconds_bucket{le="0.1"': ZERO}, ["SlowDecisions"]),
    ({"dead_letters": RISING}, ["DeadLetters"]),
    ({"histories_lost": "0x40 1x50"}, ["HistoryLost"]),
    ({'provider_calls_total{outcome="ok"': ZERO}, ["ProviderFailing"]),
    ({"rooms_ready": ZERO}, ["NoReadyRooms"]),
    ({"rooms": ZERO}, []),
    ({"fleet_stalled": ONE}, ["FleetStalled"]),
    ({'pool_launches_total{outcome="joined': ONE}, ["PoolFailing"]),
    ({"pool_launches": ONE}, []),
    ({"pool_oldest": RISING}, ["LaunchUnanswered"]),
    ({'pod_wait_seconds_bucket{cluster="c",le="300': ZERO}, ["LongWaits"]),
    ({"evictions": "0+2x90"}, ["ManyEvictions"]),
    ({"hook_failures": "0+1x90"}, ["HookFailing"]),
    ({'remove_hook_calls_total{outcome="ok"': ZERO}, ["RemoveHookFailing"]),
]


def promtool(*args):
    path = program(
        "promtool", "it comes with Prometheus (Debian, Ubuntu: `apt install prometheus`; `brew install prometheus`)"
    )
    done = subprocess.run([path, *map(str, args)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_for_its_trouble_and_no_other(tmp_path):
    assert {f"Deadreckon{name}" for _, names in TROUBLES for name in names} == RULES.keys()
    cases = []
    for changes, firing in TROUBLES:
        series = dict(HEALTHY)
        for start, values in changes.items():
            series |= {name: values for name in HEALTHY if name.startswith(f"deadreckon_{start}")}
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "80m",
            "exp_samples": [
                {"labels": f'{{alertname="Deadreckon{name}"}}', "value": count}
                for name, count in Counter(firing).items()
            ],
        }
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        cases.append({"interval": "1m", "input_series": inputs, "promql_expr_test": [check]})
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "cases.yaml")


def test_the_dashboards_queries_are_valid(tmp_path):
    queries = [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "5m")} for n, query in enumerate(queries)]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yaml")


def test_the_dashboard_shows_the_mode_and_every_metric_of_activity():
    named = re.findall(r"deadreckon_\w+", DASHBOARD.read_text())
    shown = {re.sub(r"_(total|bucket)$", "", name) for name in named}
    assert {"deadreckon_mode", *(family.name for family in activity_metrics({}))} <= shown


def test_no_two_panels_share_an_id_or_a_place():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    cells = [
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert (len({panel["id"] for panel in panels}), len(set(cells))) == (len(panels), len(cells))


@pytest.mark.parametrize("path", [ALERTS, DASHBOARD], ids=lambda path: path.name)
def test_every_metric_that_is_named_exists(path):
    named = set(re.findall(r"deadreckon_\w+", path.read_text()))
    assert named
    assert named <= metric_names() | role_metric_names() | {family.name for family in STALLED.describe()}


def test_a_worker_and_the_other_roles_share_no_metric_name_since_up_runs_them_all():
    assert not metric_names() & role_metric_names()
