"""Rendering the Helm chart, and acting on a real API server as one of its ServiceAccounts."""

import json
import subprocess

import yaml

from tests.support.programs import ROOT, eventually, program

CHART = ROOT / "deploy" / "helm" / "deadreckon"
_ACCESS = ("ServiceAccount", "ClusterRole", "Role", "ValidatingAdmission")


def helm(*args, **values):
    values = {"kafka": {"broker": "127.0.0.1:1"}, **values}
    command = [program("helm"), *map(str, args), "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=120)


def render(namespace="deadreckon", **values):
    done = helm("template", "deadreckon", CHART, "--namespace", namespace, **values)
    assert done.returncode == 0, done.stderr
    return [manifest for manifest in yaml.safe_load_all(done.stdout) if manifest]


def pods_of(rendered):
    """The pod templates, by role."""
    pods = [each["spec"]["template"] for each in rendered if "template" in each.get("spec", {})]
    return {pod["spec"]["containers"][0]["name"]: pod for pod in pods}


def selects(selector, labels):
    holds = {"Exists": lambda rule: rule["key"] in labels, "In": lambda rule: labels.get(rule["key"]) in rule["values"]}
    rules = selector.get("matchExpressions", ())
    return selector.get("matchLabels", {}).items() <= labels.items() and all(holds[r["operator"]](r) for r in rules)


def kubeconfig_as(plane, account="deadreckon", namespace="deadreckon", **values):
    """Apply the chart's access rules alone. Use a namespace of its own for each set of values."""
    plane.namespace(namespace)
    access = [manifest for manifest in render(namespace, **values) if manifest["kind"].startswith(_ACCESS)]
    plane.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(access))
    user = f"--as=system:serviceaccount:{namespace}:{account}"
    eventually(
        lambda: plane.kubectl("auth", "can-i", "list", "pods", "-A", user, check=False).startswith("yes"), "RBAC"
    )
    return plane.write_kubeconfig(f"{namespace}-{account}", plane.token_of(account, namespace))
