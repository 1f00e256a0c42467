import pytest

from tests.support.programs import deadreckon, free_port


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["watch"], "absent.yaml: no such file"),
        (["watch", "--listen=nowhere"], "--listen: 'nowhere' is not"),
        (["actuate", "--api-url=deadreckon:8080"], "--api-url: 'deadreckon:8080' is not an address"),
    ],
)
def test_a_bad_argument_ends_the_role_with_one_line_before_kafka_is_needed(tmp_path, arguments, expected):
    done = deadreckon(*arguments, f"--kubeconfig={tmp_path}/absent.yaml", f"--broker=127.0.0.1:{free_port()}")
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert expected in line
