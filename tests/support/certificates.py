"""A CA of the tests' own, and the client certificates that it signs."""

import subprocess

from tests.support.programs import program


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self.certificate, self._key = self._make("ca", "/CN=ca")

    def sign(self, name, subject, *options):
        """The certificate's file and its key's."""
        return self._make(name, subject, "-CA", self.certificate, "-CAkey", self._key, *options)

    def _make(self, name, subject, *options):
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command = [
            program("openssl", "install it"),
            *new.split(),
            "-subj",
            subject,
            "-keyout",
            key,
            "-out",
            certificate,
        ]
        subprocess.run([*command, *options], check=True, capture_output=True)
        return certificate, key
