"""Selectors: Kubernetes' additions to CEL, the bound on cost, and the same answer in every process."""

import pytest

from deadreckon.core.placement.devices.cel.selector import compiled
from deadreckon.core.placement.devices.pools import Device
from deadreckon.schemas.objects import fact_of
from tests.support.devices import DRIVER, device, gpus

TRAITS = {"model": "H100", "index": 3, "mig": False, "driver": {"version": "2.10.0-rc.2+7"}, "other.io/rack": "r1"}
FACT = fact_of("ResourceSlice", gpus("n", [device("d", memory="80Gi", **TRAITS)])["data"])["devices"][0]
GPU = Device("id", DRIVER, FACT, "n", None)
OWN, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'


@pytest.mark.parametrize(
    "expression",
    [
        f'device.driver == "{DRIVER}" && {OWN}.index == 3 && !{OWN}.mig',
        f'{OWN}.model.lowerAscii().matches("^h[0-9]+$") && {OWN}.model in ["A100", "H100"]',
        f'cel.bind(own, {OWN}, own.model.startsWith("H") && own["index"] > 2)',
        'device.attributes["other.io"].rack == "r1"',
        'device.attributes["unknown.io"].?rack.orValue("none") == "none" && !has(device.capacity.unknown.memory)',
        'size(device.attributes["un" + "known"]) == 0 && !("unknown" in device.attributes)',
        f'"model" in {OWN} && has({OWN}.index) && !has({OWN}.rack)',
        f'{OWN}.map(name, name) == ["driver", "index", "mig", "model"]',
        'device.attributes.exists(domain, device.attributes[domain].exists(name, name == "rack"))',
        f'{MEMORY} == quantity("81920Mi") && {MEMORY}.compareTo(quantity("80G")) == 1',
        f'{MEMORY}.sub(quantity("81Gi")).sign() == -1 && {MEMORY}.add(1).asInteger() == 85899345921',
        'quantity("1n").isLessThan(quantity("1u")) && !quantity("1500m").isInteger()',
        'quantity("-1.5").asApproximateFloat() == -1.5 && isQuantity("1e3") && !isQuantity("1GB")',
        f'{OWN}.driver.isGreaterThan(semver("2.9.0")) && {OWN}.driver.isLessThan(semver("2.10.0"))',
        f'{OWN}.driver == semver("2.10.0-rc.2") && {OWN}.driver.compareTo(semver("2.10.0-rc.10")) == -1',
        f'{OWN}.driver.minor() == 10 && semver("v01.2", true) == semver("1.2.0") && !isSemver("1.2")',
        'sets.contains([1, 2], [2]) && !sets.intersects([1], [2]) && sets.equivalent(["a", "a"], ["a"])',
        '"b,a".split(",").sort().join("") == "ab" && optional.of(1).hasValue()',
    ],
)
def test_what_holds(expression):
    assert compiled(expression).problem == ""
    assert compiled(expression).verdict(GPU) is True
    assert compiled(f"!({expression})").verdict(GPU) is False


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        (f"{OWN}.absent", 'Key not found in map : "absent"'),
        (f"{OWN}.model", "its result is no boolean"),
        ('quantity("lots").sign() == 1', "'lots' is not a quantity"),
        ('semver("1").major() == 1', "'1' is not a semantic version"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "a version is no quantity"),
        ("lists.range(200).all(a, lists.range(200).all(b, true))", "Iteration budget exceeded"),
    ],
)
def test_an_error_is_not_false(expression, error):
    assert error in compiled(expression).verdict(GPU)


def doubled(start, times):
    return (
        f"cel.bind(x, {start}, "
        + "cel.bind(x, x + x + x + x + x + x + x + x, " * times
        + "size(x) > 0"
        + ")" * (times + 1)
    )


@pytest.mark.parametrize(
    "expression",
    [
        doubled('"abcd"', 9),
        doubled("[1]", 9),
        "size(lists.range(100000000)) > 0",
        f"size(lists.range({OWN}.index)) > 0",
        f"{OWN}.all(a, {OWN}.all(b, {OWN}.all(c, {OWN}.all(d, true))))",
        f"size({OWN}.model{f'.replace({chr(34) * 2}, {OWN}.model)' * 5}) > 0",
    ],
)
def test_a_costly_selector_is_never_evaluated(expression):
    assert compiled(expression).problem == "could take more than the limit of 1000000 steps for one device"


def test_what_does_not_compile_is_named():
    assert "undeclared reference to 'findAll'" in compiled('"a".findAll("a") == []').problem
    assert "10240 bytes" in compiled("true" + " " * 10240).problem
    assert "does not compile" in compiled("[" * 200 + "]" * 200).problem


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        ('device.driver == "x"', set()),
        (
            f'cel.bind(own, {OWN}, own.?model.hasValue() && "index" in own) && {MEMORY}.sign() > 0',
            {"model", "index", "memory"},
        ),
        (f"size({OWN}) == 4", None),
        (f'{OWN}["mod" + "el"] == ""', None),
        ('"other.io" in device.attributes', None),
        ('device.attributes[?"other.io"].hasValue()', None),
        (f"[{OWN}][0].mig", None),
    ],
)
def test_verdicts_are_shared_by_devices_that_agree_on_what_is_read(expression, reads):
    assert compiled(expression).reads == reads
