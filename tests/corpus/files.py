"""The corpus on disk: a folder for each stored format and logic."""

import gzip
from base64 import b64decode, b64encode
from pathlib import Path

import orjson

from deadreckon.schemas.commands import COMMAND_TYPES
from deadreckon.schemas.stored.rows import SECTIONS
from deadreckon.streams.log import Message

CORPUS = Path(__file__).parent
RECORDINGS = sorted(CORPUS.glob("format-*-logic-*/"))


def write_gzipped(path, content):
    path.write_bytes(gzip.compress(content, mtime=0))


def write_records(path, records):
    """Each record's bytes, in the order of writing. A snapshot's chunks are compressed, and the rest is text."""

    def line(record):
        is_chunk = record.topic == "snapshots" and not record.key.startswith(b"\0")
        value = {"base64": b64encode(record.value).decode()} if is_chunk else {"text": _text(record.value)}
        return orjson.dumps({"topic": record.topic, "key": record.key.decode(), **value}) + b"\n"

    write_gzipped(path, b"".join(map(line, records)))


def _text(value):
    return None if value is None else value.decode()


def read_records(path):
    """Pairs of a topic and a message."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    for line in map(orjson.loads, content.splitlines()):
        if "topic" in line:
            value = b64decode(line["base64"]) if "base64" in line else line["text"] and line["text"].encode()
            yield line["topic"], Message(line["key"].encode(), value)


def left_out(folder):
    """The commands and row sections of this release that a recording lacks."""
    records = list(read_records(folder / "topics.jsonl.gz"))
    commands = {
        orjson.loads(each.value)["type"].removeprefix("shadow.") for topic, each in records if topic == "commands"
    }
    keys = (message.key.decode() for topic, message in records if topic.startswith("table-"))
    sections = {key.partition("\0")[2].partition("/")[0] for key in keys}
    return sorted(COMMAND_TYPES.keys() - commands) + sorted(SECTIONS.keys() - sections)
