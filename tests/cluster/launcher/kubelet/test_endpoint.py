"""The options of the kubelet's API."""

import stat

import pytest

from deadreckon.cluster.launcher.kubelet.endpoint import open_endpoint
from deadreckon.schemas.base import BadInput

CA, MISSING = "ca.crt", "missing"


@pytest.mark.parametrize(
    ("listen", "files", "said"),
    [
        ("127.0.0.1:0", (None, None, None), "--kubelet-client-ca: give the CA"),
        (None, (CA, None, None), "--kubelet-listen: the other"),
        ("127.0.0.1:0", (MISSING, None, None), "--kubelet-client-ca: .*No such file"),
        ("127.0.0.1:0", ("ca.key", None, None), "--kubelet-client-ca: .*no certificate"),
        ("127.0.0.1:0", (CA, CA, None), "together with --kubelet-key"),
        ("127.0.0.1:0", (CA, CA, MISSING), "--kubelet-cert: .*No such file"),
        ("0.0.0.0", (MISSING, None, None), "this host's own address"),
        ("[::]:10250", (MISSING, None, None), "this host's own address"),
        ("127.0.0.1:65536", (MISSING, None, None), "should be HOST or HOST:PORT"),
    ],
)
def test_nothing_listens_without_a_client_ca_and_an_address_to_call(cluster_ca, tmp_path, listen, files, said):
    paths = [name and cluster_ca.certificate.with_name(name) for name in files]
    with pytest.raises(BadInput, match=said):
        open_endpoint(listen, *paths, tmp_path)


def test_a_self_signed_certificate_is_kept_and_its_key_is_private(cluster_ca, tmp_path):
    def start():
        endpoint = open_endpoint("localhost:0", cluster_ca.certificate, None, None, tmp_path)
        with endpoint.listener:
            assert endpoint.node_status()["addresses"] == [{"type": "Hostname", "address": "localhost"}]
        return (tmp_path / "kubelet" / "localhost.crt").read_text()

    assert start() == start()
    assert stat.S_IMODE((tmp_path / "kubelet" / "localhost.key").stat().st_mode) == 0o600
