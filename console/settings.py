"""The DEADRECKON_* environment: settings that have no flag. Secrets have none, since `ps` shows flags to everyone."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from deadreckon.console.logs import conceal
from deadreckon.schemas.base import BadInput
from deadreckon.streams.limits import LEAST_MESSAGE_BYTES, MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    from deadreckon.streams.oauth import OAuth
from deadreckon.streams.watchdog import STALL_SECONDS

ENV_PREFIX = "DEADRECKON_"

SecretName = Literal["kafka_password", "kafka_oauth_client_secret", "token", "read_token", "room_secret"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    partitions: int | None = Field(None, ge=1, le=10_000)
    retention_hours: float = Field(7 * 24, ge=1, le=10**6)
    replicas: int | None = Field(None, ge=1, le=100)
    min_insync_replicas: int | None = Field(None, ge=1, le=100)
    max_message_bytes: int = Field(MAX_MESSAGE_BYTES, ge=LEAST_MESSAGE_BYTES, le=MAX_MESSAGE_BYTES)
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] | None = None
    input_topics: str = ""
    session_seconds: float = Field(6, ge=0.5, le=1800)
    stall_seconds: float = Field(STALL_SECONDS, ge=3, le=3600)
    patience_seconds: float = Field(10, ge=0, le=10**6)

    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_sasl_mechanism: str | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_password_file: Path | None = None
    kafka_oauth_token_url: str | None = None
    kafka_oauth_client_id: str | None = None
    kafka_oauth_client_secret: SecretStr | None = None
    kafka_oauth_client_secret_file: Path | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_ca_file: Path | None = None
    kafka_oauth_token_file: Path | None = None
    kafka_oauth_token_command: str | None = None
    kafka_oauth_extensions: str | None = None

    token: SecretStr | None = None
    token_file: Path | None = None
    read_token: SecretStr | None = None
    read_token_file: Path | None = None
    room_secret: SecretStr | None = None
    room_secret_file: Path | None = None
    allowed_hosts: str = ""
    http_cert_file: Path | None = None
    http_key_file: Path | None = None
    http_idle_seconds: float = Field(30, gt=0, le=3600)
    sidecar_image: str | None = None
    sidecar_ca: str | None = None
    provider_hook_seconds: float = Field(120, gt=0, le=3600)
    provider_hook_concurrency: int = Field(16, ge=1, le=256)
    page_memory_mib: int | None = Field(None, ge=1, le=10**7)

    def secret(self, name: SecretName) -> str | None:
        """From its variable, else from the file that NAME_FILE names. From then on it is kept out of the logs."""
        given: SecretStr | None = getattr(self, name)
        path: Path | None = getattr(self, f"{name}_file")
        try:
            value = given.get_secret_value() if given else path.read_text("utf-8-sig") if path else ""
        except (OSError, UnicodeDecodeError) as error:
            problem = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise BadInput(f"{ENV_PREFIX}{name}_file".upper(), f"cannot read {path}: {problem}") from None
        value = value.rstrip("\r\n")
        conceal(value)
        return value or None

    def oauth(self) -> "OAuth | None":
        from deadreckon.streams.oauth import OAuth

        stated = {name.removeprefix("kafka_oauth_"): value for name, value in self if "_oauth_" in name and value}
        if not stated:
            return None
        # A file is read now only to find a fault early, and to keep the secret out of the logs.
        secret = self.secret("kafka_oauth_client_secret")
        stated["client_secret"] = secret if self.kafka_oauth_client_secret else None
        stated["extensions"] = tuple(filter(None, map(str.strip, (self.kafka_oauth_extensions or "").split(","))))
        return OAuth(**stated)

    def secret_for_rooms(self) -> str | None:
        return self.secret("room_secret") or self.secret("token")


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{ENV_PREFIX}{first['loc'][0]}".upper(), first["msg"].removeprefix("Input ")) from None
