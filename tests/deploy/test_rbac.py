"""The chart's read role, against what the watcher reads."""

import json

from deadreckon.cluster.watcher.subscriptions import subscriptions
from tests.deploy.chart import render

TEMPLATE = "deploy/helm/deadreckon/templates/rbac.yaml"


def rule_lines(grants):
    resources = sorted({(group, plural) for group, plural, _ in grants})
    return "".join(
        f"\n  - {{apiGroups: [{json.dumps(group)}], resources: [{plural}], verbs: [list, watch]}}"
        for group, plural in resources
    )


def test_the_read_role_grants_list_and_watch_for_exactly_what_the_watcher_reads():
    roles = [each for each in render() if each["kind"] == "ClusterRole"]
    [role] = [each for each in roles if each["metadata"]["name"].endswith("-read")]
    granted = {
        (group, plural, verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for plural in rule["resources"]
        for verb in rule["verbs"]
    }
    resources = [each.resource for each in subscriptions()]
    needed = {(each.api_group, each.plural, verb) for each in resources for verb in ("list", "watch")}
    assert not needed - granted, f"add to the rules of the read role in {TEMPLATE}:{rule_lines(needed - granted)}"
    assert not granted - needed, f"the watcher does not need these; take them out of the read role in {TEMPLATE}"
