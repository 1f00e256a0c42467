"""The chart's roles, against what the watcher and the actuator need."""

import json

from deadreckon.cluster.actuator.routes import actuator_needs
from deadreckon.cluster.rights import Right
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from tests.deploy.chart import render

TEMPLATE = "deploy/helm/deadreckon/templates/rbac.yaml"


def rule_lines(rights):
    verbs = {}
    for each in sorted(rights):
        verbs.setdefault((each.group, f"{each.plural}/{each.subresource}".rstrip("/")), []).append(each.verb)
    return "".join(
        f"\n  - {{apiGroups: [{json.dumps(group)}], resources: [{resource}], verbs: [{', '.join(allowed)}]}}"
        for (group, resource), allowed in verbs.items()
    )


def granted_by(name):
    roles = [each for each in render() if each["kind"] == "ClusterRole"]
    [role] = [each for each in roles if each["metadata"]["name"].endswith(f"-{name}")]
    return {
        Right(group, *resource.partition("/")[::2], verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_read_role_grants_list_and_watch_for_exactly_what_the_watcher_reads():
    granted, needed = granted_by("read"), {right for _, right in watcher_needs()}
    assert not needed - granted, f"add to the rules of the read role in {TEMPLATE}:{rule_lines(needed - granted)}"
    assert not granted - needed, f"the watcher does not need these; take them out of the read role in {TEMPLATE}"


def test_the_act_role_grants_exactly_what_the_routes_need_beyond_that():
    granted = granted_by("act")
    needed = {right for _, right in actuator_needs(has_remove_hook=True, has_provider=True)} - granted_by("read")
    assert not needed - granted, f"add to the rules of the act role in {TEMPLATE}:{rule_lines(needed - granted)}"
    assert not granted - needed, f"no route needs these; take them out of the act role in {TEMPLATE}"
