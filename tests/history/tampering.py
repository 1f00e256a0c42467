"""Copies of a recorded export whose commands are not the ones that its entries lead to."""

import gzip

import orjson

from tests.corpus.files import CORPUS

_SIMULATED = sorted(CORPUS.glob("*/seed-*.export.jsonl.gz"))
# Each story, and some of the simulated runs. tests/corpus verifies them all.
EXPORTS = sorted({*CORPUS.glob("*/*.export.jsonl.gz")} - {*_SIMULATED}) + _SIMULATED[::10]
EAST = CORPUS / "format-1-logic-1" / "east.export.jsonl.gz"


def lines_of(path):
    return [orjson.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def recorded(command_id):
    return next(line for line in lines_of(EAST) if line.get("id") == command_id)


def altered(command_id, new_id=None, **data):
    command = recorded(command_id)
    return {**command, "id": new_id or command_id, "data": {**command["data"], **data}}


def tampered(folder, *, changed=(), removed=(), added=(), **header):
    """Added commands go last, where a restarted decider would publish them."""
    first, *lines, end = lines_of(EAST)
    replacements = {command["id"]: command for command in changed}
    kept = [replacements.get(line.get("id"), line) for line in lines if line.get("id") not in removed]
    path = folder / "tampered.jsonl"
    path.write_bytes(b"\n".join(map(orjson.dumps, [first | header, *kept, *added, end])))
    return path
