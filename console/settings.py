"""The DEADRECKON_* environment: settings that have no flag. Secrets have none, since `ps` shows flags to everyone."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from deadreckon.console.logs import conceal
from deadreckon.schemas.base import BadInput

ENV_PREFIX = "DEADRECKON_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    partitions: int | None = Field(None, ge=1, le=10_000)
    retention_hours: float = Field(7 * 24, ge=1, le=10**6)
    input_topics: str = ""
    session_seconds: float = Field(6, ge=0.5, le=1800)
    patience_seconds: float = Field(10, ge=0, le=10**6)

    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_sasl_mechanism: str | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_password_file: Path | None = None

    token: SecretStr | None = None
    token_file: Path | None = None
    room_secret: SecretStr | None = None
    room_secret_file: Path | None = None
    allowed_hosts: str = ""
    page_memory_mib: int | None = Field(None, ge=1, le=10**7)

    def secret(self, name: Literal["kafka_password", "token", "room_secret"]) -> str | None:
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

    def secret_for_rooms(self) -> str | None:
        return self.secret("room_secret") or self.secret("token")


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{ENV_PREFIX}{first['loc'][0]}".upper(), first["msg"].removeprefix("Input ")) from None
