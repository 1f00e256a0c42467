"""The Helm chart, against helm, a real API server, and the real command line."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import subprocess
from dataclasses import replace

import pytest

from deadreckon.console.cli.publishing import DEFAULT_WAIT
from deadreckon.history.broker import read_journal
from deadreckon.history.replay import final_model
from deadreckon.schemas.stored.versions import LOGIC
from tests.deploy.chart import CHART, helm, kubeconfig_as, pods_of, render
from tests.deploy.command_line import check_accepted
from tests.e2e.deployment import Role, http_request
from tests.support import manifests
from tests.support.kafka import start_on_logic
from tests.support.programs import eventually, free_port, output, program

CRD = "fleets.deadreckon.io"
EVERYTHING = {
    "cluster": "east",
    "policy": {"placement": {"strategy": "pack"}, "permits": {"retentionSeconds": 6_048_000}},
    "kafka": {
        "broker": "127.0.0.1:1",
        "tls": {"caSecret": "ca", "clientSecret": "client"},
        "sasl": {"secret": "kafka"},
    },
    "http": {"secret": "api"},
    "actuator": {"removeHook": "echo {node}"},
    "launchers": ["mac-1"],
    "env": {"DEADRECKON_PARTITIONS": 4},
    "podLabels": {"team": "infra"},
    "affinity": {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 1, "preference": {"matchExpressions": [{"key": "system", "operator": "Exists"}]}}
            ]
        }
    },
    "extraEnv": [{"name": "SSL_CERT_DIR", "value": "/authorities"}],
    "extraVolumes": [{"name": "authorities", "configMap": {"name": "authorities"}}],
    "extraVolumeMounts": [{"name": "authorities", "mountPath": "/authorities", "readOnly": True}],
    "networkPolicy": {
        "enabled": True,
        "clients": [{"ipBlock": {"cidr": "192.0.2.0/24"}}],
        "monitoring": [{"podSelector": {"matchLabels": {"app": "prometheus"}}}],
        "egress": {"enabled": True, "hooks": [{"ports": [{"port": 443}]}]},
    },
}


def containers(rendered):
    return {role: pod["spec"]["containers"][0] for role, pod in pods_of(rendered).items()}


def test_the_chart_passes_lint_and_refuses_what_it_cannot_use():
    done = helm("lint", "--strict", CHART, **EVERYTHING)
    assert done.returncode == 0, done.stdout
    assert "set kafka.broker" in helm("template", CHART, kafka={}).stderr
    assert "shadwo" in helm("template", CHART, shadwo=True).stderr


def test_workers_are_told_of_an_existing_watchers_topics():
    arguments = containers(render(worker={"inputTopics": ["pods", "nodes"], "ignoreKeys": True}))["worker"]["args"]
    assert arguments[2:5] == ["--input-topic=pods", "--input-topic=nodes", "--ignore-keys"]
    check_accepted(arguments, {"DEADRECKON_BROKER": "127.0.0.1:1"})


def test_every_containers_arguments_and_environment_are_ones_that_its_command_reads():
    found = containers(render(**EVERYTHING))
    assert found.keys() == {"worker", "watcher", "actuator", "settings", "upgrade"}
    for container in found.values():
        check_accepted(container["args"], {each["name"]: each.get("value", "secret") for each in container["env"]})
    secrets = {each["name"] for each in found["actuator"]["env"] if "valueFrom" in each}
    assert secrets == {f"DEADRECKON_{name}" for name in ("KAFKA_USERNAME", "KAFKA_PASSWORD", "TOKEN", "ROOM_SECRET")}


def test_the_provider_hook_and_its_credentials_reach_the_actuator_and_no_other_role():
    key = {"name": "CLOUD_KEY", "valueFrom": {"secretKeyRef": {"name": "cloud", "key": "key"}}}
    mount, volume = {"name": "cloud", "mountPath": "/cloud"}, {"name": "cloud", "secret": {"secretName": "cloud"}}
    given = {
        "providerHook": {"configMap": "my-hook", "concurrency": 4},
        "image": "with-tools:1",
        "env": [key],
        "envFrom": [{"secretRef": {"name": "cloud"}}],
        "volumes": [volume],
        "volumeMounts": [mount],
        "serviceAccountAnnotations": {"eks.amazonaws.com/role-arn": "arn:role"},
        "podLabels": {"azure.workload.identity/use": "true"},
    }
    plain, rendered = render(), render(actuator=given)
    account, deployment = sorted((each for each in rendered if each not in plain), key=lambda each: "spec" in each)
    assert (account["kind"], account["metadata"]["annotations"]) == (
        "ServiceAccount",
        given["serviceAccountAnnotations"],
    )
    pod = deployment["spec"]["template"]
    assert pod["spec"]["serviceAccountName"] == account["metadata"]["name"]
    selector = deployment["spec"]["selector"]["matchLabels"]
    assert pod["metadata"]["labels"] == {"azure.workload.identity/use": "true", **selector}
    script = {"name": "provider-hook", "configMap": {"name": "my-hook", "defaultMode": 0o555}}
    assert pod["spec"]["volumes"][-2:] == [volume, script]

    [actuator] = pod["spec"]["containers"]
    assert (actuator["image"], actuator["envFrom"], actuator["env"][-1]) == ("with-tools:1", given["envFrom"], key)
    assert actuator["volumeMounts"][-2] == mount
    variables = {each["name"]: each.get("value", "secret") for each in actuator["env"]}
    hook = check_accepted(actuator["args"], variables)["provider_hook"]
    assert hook == f"{actuator['volumeMounts'][-1]['mountPath']}/hook"
    assert variables["DEADRECKON_PROVIDER_HOOK_CONCURRENCY"] == "4"
    assert variables["DEADRECKON_SIDECAR_IMAGE"].startswith("deadreckon:")
    assert "PROVIDER_HOOK" not in json.dumps(plain)


def test_shadow_mode_gets_no_cloud_identity():
    assert "arn:role" not in json.dumps(render(shadow=True, actuator={"serviceAccountAnnotations": {"a": "arn:role"}}))


def test_a_managed_kafka_and_guarded_http_reach_every_container_probe_and_scrape():
    oauth = {"tokenUrl": "https://127.0.0.1:1/token", "secret": "oidc", "extensions": {"a": "1", "b": "2"}}
    limits = {"replicas": 3, "minInsyncReplicas": 2, "maxMessageBytes": 2_000_000, "compression": "gzip"}
    kafka = {"broker": "127.0.0.1:1", **limits, "oauth": oauth, "roleSecrets": {"worker": "w", "writer": "jobs"}}
    monitor = {"enabled": True, "labels": {"release": "prometheus"}}
    http = {"secret": "api", "readSecret": "read", "tls": {"secret": "cert"}, "podMonitor": monitor}
    rendered = render(kafka=kafka, http=http)

    logins = {}
    for role, container in containers(rendered).items():
        env = {
            each["name"]: each.get("value") or each["valueFrom"]["secretKeyRef"]["name"] for each in container["env"]
        }
        check_accepted(container["args"], env)
        logins[role] = env["DEADRECKON_KAFKA_OAUTH_CLIENT_ID"]
        assert (env["DEADRECKON_MAX_MESSAGE_BYTES"], env["DEADRECKON_KAFKA_OAUTH_EXTENSIONS"]) == ("2000000", "a=1,b=2")
        mounts = {each["mountPath"] for each in container["volumeMounts"]}
        assert {os.path.dirname(value) for name, value in env.items() if name.endswith("_FILE")} <= mounts
        if role not in ("settings", "upgrade"):
            assert {each["httpGet"]["scheme"] for name, each in container.items() if name.endswith("Probe")} == {
                "HTTPS"
            }
            assert (env["DEADRECKON_READ_TOKEN"], "DEADRECKON_HTTP_CERT_FILE" in env) == ("read", True)
        if role == "actuator":
            assert env["DEADRECKON_API_URL"] == "https://deadreckon.deadreckon.svc:8080"
            assert (env["DEADRECKON_SIDECAR_IMAGE"], env["DEADRECKON_SIDECAR_CA"]) == (container["image"], "cert")
    assert logins == {"worker": "w", "watcher": "oidc", "actuator": "oidc", "settings": "jobs", "upgrade": "jobs"}
    [found] = [each for each in rendered if each["kind"] == "PodMonitor"]
    [scrape] = found["spec"]["podMetricsEndpoints"]
    assert (scrape["scheme"], scrape["authorization"]["credentials"]["name"]) == ("https", "read")
    assert found["metadata"]["labels"]["release"] == "prometheus"

    projected = render(kafka={"broker": "127.0.0.1:1", "oauth": {"audience": "kafka"}})
    assert json.dumps(projected).count('{"serviceAccountToken": {"audience": "kafka", "path": "token"}}') == 5
    assert "not both" in helm("template", CHART, kafka=kafka | {"sasl": {"secret": "s"}}).stderr


def test_values_reused_from_a_chart_that_knew_no_managed_kafka_give_the_defaults():
    kafka = dict.fromkeys(("replicas", "minInsyncReplicas", "maxMessageBytes", "compression", "oauth", "roleSecrets"))
    http = dict.fromkeys(("readSecret", "tls", "podMonitor"))
    assert render(kafka={"broker": "127.0.0.1:1", **kafka}, http=http) == render()


def test_the_logic_is_raised_after_an_upgrade_once_every_replica_is_new_and_never_by_a_rollback():
    [job] = [each for each in render(worker={"replicas": 3}) if each["metadata"]["name"] == "deadreckon-upgrade"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "post-install,post-upgrade"
    container = containers([job])["upgrade"]
    given = check_accepted(container["args"], {each["name"]: each["value"] for each in container["env"]})
    assert (given["all_clusters"], given["workers"]) == (True, 3)
    helms_timeout = 300
    assert given["wait"] + DEFAULT_WAIT < job["spec"]["activeDeadlineSeconds"] < helms_timeout
    assert job["spec"]["backoffLimit"] == 0


def test_the_logic_is_left_alone_when_it_is_held_or_the_workers_are_another_releases():
    assert "upgrade" not in containers(render(holdLogic=True))
    assert "upgrade" not in containers(render(worker={"replicas": 0}))


def test_values_reused_from_a_chart_that_had_none_about_the_logic_give_the_defaults():
    assert render(holdLogic=None, logicWaitSeconds=None) == render()
    assert "--wait=900" in containers(render(logicWaitSeconds=900))["upgrade"]["args"]


def test_every_pod_can_be_left_to_another_scheduler():
    def names(rendered):
        return {
            each["spec"]["template"]["spec"].get("schedulerName")
            for each in rendered
            if "template" in each.get("spec", ())
        }

    assert (names(render()), names(render(schedulerName="bootstrap"))) == ({None}, {"bootstrap"})


def test_shadow_mode_has_no_actuator_and_no_rule_that_writes():
    rendered = render(**EVERYTHING, shadow=True)
    assert "actuator" not in containers(rendered)
    verbs = {verb for each in rendered for rule in each.get("rules", ()) for verb in rule["verbs"]}
    assert verbs == {"get", "list", "watch"}


@pytest.mark.integration
def test_helm_installs_it_into_a_namespace_that_enforces_the_restricted_pod_standard(kube):
    level = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    where = ("--namespace", kube.namespace("restricted", level), "--kubeconfig", kube.kubeconfig)
    had_crd = kube.get("CustomResourceDefinition", CRD)
    # No kubelet would ever run the hook's Job, so that is applied as a dry run.
    done = helm("install", "deadreckon", CHART, "--no-hooks", *where, **EVERYTHING)
    try:
        assert done.returncode == 0, done.stderr
        assert "PodSecurity" not in done.stderr
        hooks = [each for each in render("restricted", **EVERYTHING) if "annotations" in each["metadata"]]
        policies = kube.kubectl("get", "networkpolicies", "-n", "restricted", "-o", "name")
        assert (len(hooks), len(policies.split())) == (4, 3)
        monitored = render("restricted", http={"serviceMonitor": {"enabled": True}})
        [service] = [each for each in monitored if each["metadata"]["name"] == "deadreckon-metrics"]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": [*hooks, service]})
        kube.kubectl("create", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=listed)
        assert kube.get("CustomResourceDefinition", CRD)
        eventually(lambda: len(kube.items("Pod", "restricted")) == 3, "the Deployments' pods")
    finally:
        subprocess.run([program("helm"), "uninstall", "deadreckon", "--no-hooks", *map(str, where)], check=False)
        if not had_crd:
            kube.kubectl("delete", "crd", CRD, "--ignore-not-found")


@pytest.mark.integration
def test_a_launchers_account_can_change_only_its_own_node_and_pods(kube):
    account = kubeconfig_as(kube, "deadreckon-launcher-mac-1", "deadreckon-launchers", launchers=["mac-1", "mac-2"])

    def tries(*args, stdin=None):
        return kube.kubectl(f"--kubeconfig={account}", *args, "--dry-run=server", stdin=stdin, check=False)

    def deleting(name):
        return tries("delete", "pod", name, "--wait=false")

    for name, where in (("own", {"nodeName": "mac-1"}), ("others", {"nodeName": "mac-2"}), ("unbound", {})):
        kube.create(manifests.pod(name, **where))
    eventually(lambda: "only its own" in deleting("others"), "the admission policy")
    assert "only its own" in deleting("unbound")
    assert "deleted" in deleting("own")
    assert "created" in tries("create", "-f", "-", stdin=json.dumps(manifests.node("mac-1")))
    assert "only its own" in tries("create", "-f", "-", stdin=json.dumps(manifests.node("mac-2")))


def test_no_account_may_read_secrets_unless_namespaces_are_named():
    assert "secrets" not in json.dumps([each.get("rules") for each in render(**EVERYTHING)])
    assert render(**EVERYTHING, launcherNamespaces=None) == render(**EVERYTHING)
    assert "without launchers" in helm("template", CHART, launcherNamespaces=["ci"]).stderr


@pytest.mark.integration
def test_a_launcher_may_get_secrets_and_config_maps_by_name_and_only_in_the_named_namespaces(kube):
    values = {"launchers": ["mac-1"], "launcherNamespaces": [kube.namespace("granted")]}
    kubeconfig_as(kube, "deadreckon-launcher-mac-1", "deadreckon-secrets", **values)

    def may(verb, resource, namespace):
        user = "system:serviceaccount:deadreckon-secrets:deadreckon-launcher-mac-1"
        spec = {"user": user, "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace}}
        return kube.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"][
            "allowed"
        ]

    eventually(lambda: may("get", "secrets", "granted"), "the Role")
    verbs, namespaces = ("get", "list", "watch", "create", "patch"), ("granted", "default", "deadreckon-secrets", "")
    allowed = {asked for asked in itertools.product(verbs, ("secrets", "configmaps"), namespaces) if may(*asked)}
    assert allowed == {("get", "secrets", "granted"), ("get", "configmaps", "granted")}


@pytest.mark.integration
def test_the_rendered_containers_run_together_bind_a_pod_and_raise_the_logic(kube, connection, tmp_path):
    kafka = {"broker": connection.broker, "prefix": connection.prefix}
    values = {"cluster": "east", "policy": EVERYTHING["policy"], "kafka": kafka, "http": {"secret": "api"}}
    rendered = render(**values, worker={"replicas": 1}, env={"DEADRECKON_PARTITIONS": 1})
    found = containers(rendered)
    [settings] = [each["data"] for each in rendered if each["kind"] == "ConfigMap"]
    (tmp_path / "events.json").write_text(settings["events.json"])
    accounts = {"watcher": kubeconfig_as(kube, "deadreckon-watcher"), "actuator": kubeconfig_as(kube)}

    def as_here(name):
        """With its mounts in our folder, and without the address that it would listen on."""
        mounts = "|".join(mount["mountPath"] for mount in found[name]["volumeMounts"])
        words = [re.sub(mounts, str(tmp_path), word) for word in found[name]["args"] if "--listen" not in word]
        env = {each["name"]: each.get("value", "a-made-up-secret") for each in found[name]["env"]}
        return words, {**os.environ, **env, "KUBECONFIG": str(accounts.get(name, tmp_path / "none"))}

    words, env = as_here("settings")
    output(*words, env=env)
    asyncio.run(start_on_logic(replace(connection, partitions=1), 1, "east"))
    kube.create(manifests.node("n1"))
    kube.create(manifests.pod("a"))
    with contextlib.ExitStack() as stack:
        roles = []
        for name in ("worker", "watcher", "actuator"):
            words, env = as_here(name)
            roles.append(Role(words, free_port(), env, tmp_path / f"{name}.log"))
            stack.callback(roles[-1].kill)
        for role in roles:
            role.ready()
            assert http_request("GET", f"{role.url}/healthz")[0] == 200
        eventually(lambda: kube.get("Pod", "a")["spec"].get("nodeName") == "n1", "the bind")
        words, env = as_here("upgrade")
        assert output(*words, env=env) == f"Cluster east is raised from logic 1 to {LOGIC}.\n"
    assert all(json.loads(line) for role in roles for line in role.log.read_text().splitlines())
    policy = final_model(asyncio.run(read_journal(connection, "east"))).policy
    assert (policy.placement.strategy, policy.permits.retention_seconds) == ("pack", 6_048_000)
