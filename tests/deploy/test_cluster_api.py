import json

from deadreckon.cluster.providers.cluster_api.objects import MANAGEMENT_RIGHTS
from deadreckon.cluster.rights import Right
from tests.deploy.chart import CHART, helm, render


def added_by(**cluster_api):
    plain = render()
    assert "cluster.x-k8s.io" not in json.dumps(plain)
    return {each["kind"]: each for each in render(actuator={"clusterApi": cluster_api}) if each not in plain}


def test_a_cluster_that_manages_itself_gets_exactly_the_rights_in_that_namespace():
    added = added_by(namespace="clusters")
    rules = added["Role"]["rules"]
    granted = {Right(*each["apiGroups"], *each["resources"], "", verb) for each in rules for verb in each["verbs"]}
    assert granted == {right for _, right in MANAGEMENT_RIGHTS}
    assert added["Role"]["metadata"]["namespace"] == added["RoleBinding"]["metadata"]["namespace"] == "clusters"
    assert "cluster.x-k8s.io" not in json.dumps(render(shadow=True, actuator={"clusterApi": {"namespace": "clusters"}}))


def test_another_clusters_kubeconfig_reaches_the_actuator_and_grants_nothing_here():
    [deployment] = added_by(kubeconfigSecret="management").values()
    pod = deployment["spec"]["template"]["spec"]
    [actuator] = pod["containers"]
    path = f"{actuator['volumeMounts'][-1]['mountPath']}/value"
    assert {"name": "DEADRECKON_MANAGEMENT_KUBECONFIG", "value": path} in actuator["env"]
    assert pod["volumes"][-1]["secret"] == {"secretName": "management"}
    both = {"clusterApi": {"namespace": "clusters", "kubeconfigSecret": "management"}}
    assert "not both" in helm("template", "deadreckon", CHART, actuator=both).stderr
