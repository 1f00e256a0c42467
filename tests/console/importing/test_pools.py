"""NodePool manifests from a catalogue, and from Karpenter's."""

import json
from pathlib import Path

import pytest
import yaml

from deadreckon.console.cli.commands import pool as command
from deadreckon.console.importing.conversion import import_manifests
from deadreckon.history.catalogues import read_catalogue
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, unwrap
from tests.schemas.pools.test_catalogue import CLOUD
from tests.support.programs import deadreckon

KARPENTER = str(Path(__file__).with_name("karpenter.yaml"))
LARGE = {
    "name": "m.large",
    "price": 0.4,
    "allocatable": {"cpu": "7910m", "memory": "29000Mi", "pods": "58"},
    "labels": {"kubernetes.io/arch": "amd64"},
}


@pytest.fixture
def prices(tmp_path):
    (tmp_path / "prices.csv").write_text(CLOUD, "utf-16")
    return str(tmp_path / "prices.csv")


def test_a_new_pool_has_the_types_that_it_chooses(prices):
    flags = "--where category=m --where vcpu<=32 --zone a,b --limit nodes=5 --limit cpu=90 --taint gpu:NoSchedule"
    done = deadreckon("pool", "new", "web", "--catalogue", prices, *flags.split())
    assert yaml.safe_load(done.stdout)["spec"] == {
        "zones": ["a", "b"],
        "limits": {"nodes": 5, "cpu": "90"},
        "taints": [{"key": "gpu", "effect": "NoSchedule"}],
        "types": [LARGE],
    }
    assert done.stderr == "web: 1 type. The catalogue's columns that are not used: memory_mib, gpu_model.\n"


def test_a_pool_that_names_a_config_map_expands_to_the_same_event(prices, tmp_path, capsys):
    command.new("web", prices, ["name=m.l*"], config_map="deadreckon/prices")
    (path := tmp_path / "pool.yaml").write_text(capsys.readouterr().out)
    with pytest.raises(BadInput, match=r"pool.yaml, line 8: NodePool web: spec.catalogue.configMap: is read only"):
        command.expand_files([str(path)])
    command.expand_files([str(path)], prices, event=True)
    assert admit(json.loads(capsys.readouterr().out)).fact["data"]["types"] == [LARGE | {"capacityType": "on-demand"}]


def test_karpenters_pool_becomes_ours_and_each_loss_is_named(prices):
    [pool], remarks = import_manifests([KARPENTER], {}, read_catalogue(prices))
    assert pool["metadata"] == {"name": "general"}
    assert pool["spec"] == yaml.safe_load("""
        zones: [a, b]
        labels: {team: web, example.com/tier: front}
        taints: [{key: dedicated, value: web, effect: NoSchedule}]
        provider: {parameters: {nodeClass: default}}
        limits: {cpu: "1000"}
        buysFor: [default-scheduler]
        expireAfterSeconds: 2592000
        disruption: {consolidate: empty, quietSeconds: 90}
        budgets:
          - {nodes: 20%}
          - nodes: 0
            reasons: [underused]
            windows:
              - {days: [Fri, Sat], start: "22:00", end: "24:00"}
              - {days: [Sat, Sun], start: "00:00", end: "06:00"}
          - {nodes: 1}
    """) | {"types": [LARGE]}
    assert [each.field.removeprefix("spec.") for each in remarks if each.is_loss] == [
        "template.spec.requirements[3].minValues",
        "template.spec.requirements[6]",
        "template.spec.nodeClassRef",
        "disruption.budgets[2].schedule",
        "weight",
    ]
    assert admit(next(unwrap(pool))).fact["type"] == "pool.declared"


def test_without_a_catalogue_karpenters_pool_is_named_as_a_loss():
    manifests, [remark] = import_manifests([KARPENTER], {})
    assert (manifests, remark.is_loss) == ([], True)
    assert "--catalogue" in remark.text
