"""TLS for HTTP, with a certificate that can be renewed while the server runs."""

import logging
import ssl
from pathlib import Path

from deadreckon.schemas.base import BadInput

log = logging.getLogger(__name__)


def server_context(cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext | None:
    """Without `key_file`, the key is in `cert_file`. Raises BadInput."""
    if cert_file is None:
        if key_file:
            raise BadInput("DEADRECKON_HTTP_KEY_FILE", "needs DEADRECKON_HTTP_CERT_FILE")
        return None
    certificate = _Certificate(cert_file, key_file or cert_file)
    # Every handshake starts with this context, whether or not the client names a server.
    certificate.context.sni_callback = certificate.choose
    return certificate.context


class _Certificate:
    def __init__(self, *files: Path) -> None:
        self._files = files
        self._version = self._version_on_disk()
        self.context = self._load()

    def choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        if (version := self._version_on_disk()) != self._version:
            self._version = version
            try:
                self.context = self._load()
                log.info("serving the renewed certificate in %s", self._files[0])
            except BadInput as error:
                # Perhaps only one of the two files has been replaced so far.
                log.warning("%s; the previous certificate stays in use", error)
        connection.context = self.context

    def _version_on_disk(self) -> object:
        try:
            return [(each.st_ino, each.st_ctime_ns, each.st_size) for each in map(Path.stat, self._files)]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        cert_file, key_file = self._files
        try:
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            is_content = isinstance(error, ssl.SSLError)
            cause = "they are not a PEM certificate and its unencrypted key" if is_content else error.strerror
            raise BadInput("", f"cannot use {cert_file} and {key_file} for HTTPS: {cause}") from None
        return context
