import json

import pytest
from typer.testing import CliRunner

from deadreckon.console.cli.commands.pool import command
from tests.support.cluster_api import PROVIDER, machine_deployment

PRICES = "name,price,cpu,memory,zones\ns,0.1,2,8Gi,a b\nm,0.2,4,16Gi,a\nunsold,0.01,8,32Gi,a b\n"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io"


def noted(deployment, **capacity):
    deployment["metadata"]["annotations"] |= {f"{CAPACITY}/{key}": value for key, value in capacity.items()}
    return deployment


def printed(tmp_path, *deployments):
    (tmp_path / "prices.csv").write_text(PRICES)
    (tmp_path / "in.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": deployments}))
    arguments = ["cluster-api", "main", f"{tmp_path}/in.json", f"--catalogue={tmp_path}/prices.csv", "--event"]
    return CliRunner().invoke(command, arguments)


def test_the_pool_offers_only_what_its_deployments_sell(tmp_path):
    own = [machine_deployment("s", most=3), machine_deployment("s-b", "s", "b", most=4), machine_deployment("m")]
    noted(own[2], labels="disk=ssd, topology.kubernetes.io/zone=a")
    tainted = [noted(each, taints="games=yes:NoSchedule") for each in own]
    pool = json.loads(printed(tmp_path, *tainted, machine_deployment("unsold", pool="other")).stdout)["data"]
    assert [(each["name"], each["zones"], each["price"], each["maxNodes"]) for each in pool["types"]] == [
        ("s", ["a"], 0.1, 7),
        ("s", ["b"], 0.1, 7),
        ("m", ["a"], 0.2, 10),
    ]
    assert pool["types"][2]["labels"] == {"disk": "ssd"}
    assert pool["taints"] == [{"key": "games", "value": "yes", "effect": "NoSchedule"}]
    assert pool["provider"]["clusterApi"].items() >= PROVIDER["clusterApi"].items()


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (machine_deployment("m", zone="b"), "MachineDeployment m sells m as on-demand in b, which the catalogue lacks"),
        (machine_deployment("m", zone=None), "needs the label topology.kubernetes.io/zone"),
        (machine_deployment("m", most=""), "needs the annotations"),
        (machine_deployment("m", cluster="other"), "differs from s"),
        (machine_deployment("m") | {"spec": {}}, "spec.clusterName"),
        (machine_deployment("twin", "s"), "s is stated twice"),
    ],
)
def test_a_deployment_that_the_pool_could_not_use_is_refused(tmp_path, other, said):
    assert said in str(printed(tmp_path, machine_deployment("s"), other).exception)
