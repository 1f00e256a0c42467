"""TLS and SASL for Kafka's clients, and finding out why a login fails."""

import asyncio
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import SaslAuthenticateRequest

from deadreckon.schemas.base import BadInput, quoted
from deadreckon.streams.oauth import NoToken, OAuth, token_provider

OAUTHBEARER = "OAUTHBEARER"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", OAUTHBEARER)

_DIAGNOSE_SECONDS = 3
_REFUSED_LOGIN = (
    errors.SaslAuthenticationFailed,
    errors.AuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


@dataclass(frozen=True)
class Security:
    tls: bool
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None
    mechanism: str | None
    username: str | None
    password: str | None = field(repr=False)
    oauth: OAuth | None

    def check(self) -> None:
        """Raises BadInput for settings that do not go together."""
        setting = "DEADRECKON_KAFKA_SASL_MECHANISM"
        if self.mechanism not in (None, *MECHANISMS):
            raise BadInput(setting, f"{quoted(self.mechanism)} is not one of {', '.join(MECHANISMS)}")
        if self.oauth:
            if self.mechanism != OAUTHBEARER:
                raise BadInput(setting, f"should be {OAUTHBEARER}, since DEADRECKON_KAFKA_OAUTH_* is set")
            if self.username or self.password:
                raise BadInput("", f"{OAUTHBEARER} takes no DEADRECKON_KAFKA_USERNAME or _PASSWORD")
        elif self.mechanism == OAUTHBEARER:
            raise BadInput("", f"{OAUTHBEARER} needs DEADRECKON_KAFKA_OAUTH_TOKEN_URL, _TOKEN_FILE or _TOKEN_COMMAND")
        elif self.mechanism and not (self.username and self.password):
            raise BadInput("", "SASL needs DEADRECKON_KAFKA_USERNAME and DEADRECKON_KAFKA_PASSWORD")

    @cached_property
    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca_file or self.cert_file):
            return None
        reading = self.ca_file
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if reading := self.cert_file:
                context.load_cert_chain(reading, self.key_file, password="")
        except OSError as error:
            raise BadInput("", f"cannot use {reading} for TLS to Kafka: {error.strerror}") from None
        return context

    def client_options(self) -> dict[str, Any]:
        transport = "SSL" if self.ssl_context else "PLAINTEXT"
        if not self.mechanism:
            return {"security_protocol": transport, "ssl_context": self.ssl_context}
        return {
            "security_protocol": f"SASL_{transport}",
            "ssl_context": self.ssl_context,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
            "sasl_oauth_token_provider": token_provider(self.oauth) if self.oauth else None,
        }

    async def diagnose(self, broker: str) -> str | None:
        """Why a client could not start, which aiokafka only logs. Raises BadInput if waiting will not mend it.

        Raises OSError if the first broker cannot be reached.
        """
        try:
            async with asyncio.timeout(_DIAGNOSE_SECONDS):
                await self._log_in(broker)
        except NoToken as failure:
            if failure.is_final:
                raise BadInput("", failure.cause) from None
            return failure.cause
        except _REFUSED_LOGIN as error:
            login = f"{self.mechanism} login" + (f" of {quoted(self.username)}" if self.username else "")
            refusal = f"Kafka at {broker} refused the {login} ({type(error).__name__})"
            if self.oauth and isinstance(error, errors.SaslAuthenticationFailed):
                token_provider(self.oauth).discard()
                refusal += "; check the token's issuer, audience and scope, and DEADRECKON_KAFKA_OAUTH_EXTENSIONS"
            raise BadInput("", refusal) from None
        except ssl.SSLCertVerificationError as error:
            problem = f"{error.verify_message}; set DEADRECKON_KAFKA_CA_FILE to its authority's certificate"
            raise BadInput("", f"the certificate of Kafka at {broker} is not trusted: {problem}") from None
        except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
            return "it hung up; check the TLS and SASL settings"
        return None

    async def _log_in(self, broker: str) -> None:
        host, port, _ = collect_hosts(broker, randomize=False)[0]
        link = await create_conn(host, port, **self.client_options())
        try:
            # A broker challenges a bad token, and aiokafka takes that for success. Only once the challenge is answered
            # does the broker refuse (RFC 7628, section 3.2.3). After a good token this gets another error.
            if self.oauth:
                answer = await link.send(SaslAuthenticateRequest(b"\x01"))
                if answer.error_code == errors.SaslAuthenticationFailed.errno:
                    raise errors.SaslAuthenticationFailed
        finally:
            link.close()
