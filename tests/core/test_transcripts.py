"""Whole transcripts: a script, and everything that it leads to. REWRITE=1 rewrites them, for the diff to be reviewed.

A block is a directive, its events, `----`, and the output up to an empty line. Events are Python expressions over
`tests.support.story`, one a line.

    start [live] [logic=N]    the first entry, at second 0
    at SECOND [logic=N]       a further entry
    why SUBJECT | savings
"""

import json
import os
from pathlib import Path

import pytest

from deadreckon.history.savings import savings
from tests.core.explain.asking import why
from tests.support import story as vocabulary

TRANSCRIPTS = sorted(Path(__file__).with_name("transcripts").glob("*.txt"))


class Reader:
    def __init__(self):
        self.names = dict(vars(vocabulary))
        self.story = None

    def run(self, script):
        directive, *lines = (line for line in script.splitlines() if not line.startswith("#"))
        word, *arguments = directive.split()
        if word == "why":
            return list(answer_lines(why(self.story, *arguments)))
        if word == "savings":
            return list(answer_lines(savings("test", self.story.model.rows()).to_json()))
        events = [event for line in lines for event in eval(f"[{line}]", self.names)]
        options = {name: int(value) for name, value in (each.split("=") for each in arguments if "=" in each)}
        seen = len(self.story.commands) if self.story else 0
        if word == "start":
            self.story = vocabulary.Story(*events, live="live" in arguments, **options)
        else:
            assert word == "at", f"{word} is no directive"
            self.story.logic = options.get("logic", self.story.logic)
            self.story.at(float(arguments[0]), *events)
        return [command_line(sent) for sent in self.story.commands[seen:]]


def command_line(sent):
    fields = " ".join(f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in sent.data.items())
    return f"{sent.second:g} {'shadow.' * sent.shadow}{sent.type} {fields}"


def answer_lines(answer):
    yield f"[{answer['state']}] {answer['headline']}"
    # The trail of events only repeats the transcript.
    for section in (each for each in answer["sections"] if not each["title"].startswith("Events")):
        yield f"{section['title']}:"
        yield from (f"  {note}" for note in section["notes"])
        for row in section["rows"]:
            yield "  " + " | ".join(cell if isinstance(cell, str) else cell["name"] for cell in row).strip()


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_a_script_leads_to_its_transcript(path):
    reader = Reader()
    scripts = [block.partition("\n----")[0] for block in path.read_text().strip().split("\n\n")]
    found = "\n\n".join("\n".join([script, "----", *reader.run(script)]) for script in scripts) + "\n"
    if os.environ.get("REWRITE"):
        path.write_text(found)
    assert found == path.read_text(), "if this is meant, gate it by a logic, and run this test with REWRITE=1"
