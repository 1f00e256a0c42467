"""Logs on standard error, as text or JSON lines, with every known secret blotted out."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime

import orjson

from deadreckon.schemas.base import BadInput, quoted

_LEVELS = ("debug", "info", "warning", "error")
# aiokafka logs every failed attempt of an outage that we name once. Its debug level would print SASL messages.
_LIBRARY_LEVELS = {"aiokafka": logging.CRITICAL, "faust": logging.ERROR, "mode": logging.ERROR}
_FALSE_ALARMS = re.compile(
    # uvloop's, when a TLS handshake ends just as we give it up.
    r"(?s)^Fatal error on SSL protocol.*closed=True"
    # Faust's, when a frozen process is thawed, and when a rebalance overtakes the recovery after the last.
    r"|Thread keepalive is not responding"
    r"|^Task exception was never retrieved.*Consumer\.perform_seek.*IllegalStateError"
)
_STANDARD_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
# Blotting out anything shorter would garble ordinary words, and so give the secret away.
_SHORTEST_SECRET = 6

_secrets: set[str] = set()


def conceal(secret: str) -> None:
    if len(secret) >= _SHORTEST_SECRET:
        for spelling in (secret, repr(secret)[1:-1]):
            _secrets.update((spelling, json.dumps(spelling, ensure_ascii=False)[1:-1]))


def _concealed(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def printable(text: str) -> str:
    """Text of any origin, made unable to forge a line or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class TextFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        line = f"{self.formatTime(record, '%H:%M:%S')} {level}{printable(_concealed(record.getMessage()))}"
        return f"{line}\n{_concealed(self.formatException(record.exc_info))}" if record.exc_info else line


class JsonFormat(logging.Formatter):
    """What is passed as `extra` becomes fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return _concealed(orjson.dumps(line, default=str, option=orjson.OPT_NON_STR_KEYS).decode())


def configure_logs() -> None:
    """By DEADRECKON_LOG_FORMAT and DEADRECKON_LOG_LEVEL. Calling it again does no harm."""
    level = _choice("DEADRECKON_LOG_LEVEL", "info", _LEVELS)
    handler = logging.StreamHandler(sys.stderr)
    as_json = _choice("DEADRECKON_LOG_FORMAT", "text", ("text", "json")) == "json"
    handler.setFormatter(JsonFormat() if as_json else TextFormat())
    handler.addFilter(_is_worth_reading)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("deadreckon").setLevel(level.upper())
    for library, usual in _LIBRARY_LEVELS.items():
        logging.getLogger(library).setLevel(logging.INFO if level == "debug" else usual)


def _is_worth_reading(record: logging.LogRecord) -> bool:
    return not (record.name.startswith(("asyncio", "faust")) and _FALSE_ALARMS.search(record.getMessage()))


def _choice(variable: str, default: str, choices: tuple[str, ...]) -> str:
    chosen = (os.environ.get(variable) or default).lower()
    if chosen not in choices:
        raise BadInput(variable, f"{quoted(chosen)} is not one of {', '.join(choices)}")
    return chosen
