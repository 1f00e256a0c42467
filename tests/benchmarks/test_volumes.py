import pytest

from benchmarks.volumes import run


@pytest.mark.parametrize(("case", "bound"), [("", 12), ("local", 12), ("scarce", 6), ("dynamic", 12)])
def test_each_case_binds_the_pods_that_its_storage_allows(case, bound):
    assert run(case, 6, 12)[0] == bound
