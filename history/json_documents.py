"""The JSON documents in a text: one a line, pretty-printed, or simply one after another."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

import orjson

from deadreckon.history.log_blocks import LogBlocks
from deadreckon.history.text import MAX_CHARACTERS, check_decoded, fault

UNREAD = object()
_CHUNK = 2**20
# Also byte order marks left by `cat`, record separators, a DOS end mark, comment lines and YAML's document marks.
_BETWEEN_DOCUMENTS = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?:#|//)[^\n]*|---|\.\.\.)*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def json_documents(name: str, stream: TextIO, unread: tuple[str, ...] = ()) -> Iterator[tuple[object, int, str]]:
    """Each document's value, first line and text. An object on a line that starts with one of `unread` is UNREAD."""
    number = 0
    while line := stream.readline(MAX_CHARACTERS):
        number += 1
        if unread and line.startswith(unread) and line.endswith("}\n"):
            yield UNREAD, number, line
            continue
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError:
            if _skip(_BETWEEN_DOCUMENTS, line, 0) < len(line):
                yield from _across_lines(name, stream, line, number)
                return
        else:
            yield value, number, line


def _across_lines(name: str, stream: TextIO, text: str, line: int) -> Iterator[tuple[object, int, str]]:
    """The slower way. `text` always ends with a whole line, so no token is cut in two."""
    logs = LogBlocks(name, line)
    text, position = logs.blanked(text), 0
    while True:
        start = _skip(_BETWEEN_DOCUMENTS, text, position)
        line += text.count("\n", position, start)
        try:
            # This parser finds the end. orjson reads the value, so that both ways accept the same documents.
            end = _DECODER.raw_decode(text, start)[1]
        except RecursionError:
            raise fault(name, line, "is nested too deeply") from None
        except json.JSONDecodeError as error:
            if len(text) - start >= MAX_CHARACTERS:
                raise fault(name, line, f"is longer than {MAX_CHARACTERS:,} characters; split it") from None
            if error.pos < len(text):
                check_decoded(name, text[start : error.pos + 1], line)
                raise _not_json(name, line, text.count("\n", start, error.pos), error) from None
            more = stream.read(max(_CHUNK, len(text) - start)) + stream.readline(MAX_CHARACTERS)
            if more:
                text, position = text[start:] + logs.blanked(more), 0
                continue
            if start < len(text):
                raise fault(name, line, "the JSON document that starts here is cut short") from None
            logs.check_ended()
            return
        document = text[start:end]
        try:
            value = orjson.loads(document)
        except orjson.JSONDecodeError as error:
            check_decoded(name, document, line)
            raise _not_json(name, line, error.lineno - 1, error) from None
        yield value, line, document
        line += document.count("\n")
        position = end


def _not_json(name: str, first_line: int, lines_down: int, error: json.JSONDecodeError) -> Exception:
    problem = f"is not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
    context = f" (in the document that starts on line {first_line})" if lines_down else ""
    return fault(name, first_line + lines_down, problem + context)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
