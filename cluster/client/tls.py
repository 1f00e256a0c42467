"""The TLS settings of a connection to the API server."""

import ssl
import tempfile
from dataclasses import dataclass
from typing import Any

from deadreckon.schemas.base import BadInput


class _NamingContext(ssl.SSLContext):
    """Expects `tls-server-name` here, because the SOCKS connector passes on no name but the address's."""

    server_name = ""

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


@dataclass(frozen=True, repr=False)
class TlsSettings:
    """Holds contents and no file names, so that a certificate that is renewed in place compares as different."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""
    server_name: str = ""
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        # Not the default context: since Python 3.13 its strict mode refuses cluster CAs that Go accepts.
        context = _NamingContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            if self.insecure:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif self.authority:
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            else:
                context.load_default_certs()
            if self.certificate:
                # OpenSSL reads a key only from a file. Without a password it would ask the terminal for one.
                with tempfile.NamedTemporaryFile(buffering=0) as pair:
                    pair.write(self.certificate + b"\n" + self.key)
                    context.load_cert_chain(pair.name, password="")
        except (OSError, ValueError) as error:
            raise BadInput("", f"a certificate or key cannot be read: {error}") from None
        return context
