import cProfile
import pstats
import sys

import pytest

from deadreckon.console.cli.tables import paragraph_lines, table_lines

NAME = "default/a-name-that-is-longer-than-a-narrow-terminal"
MESSAGE = "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint."


def test_a_pipe_gets_whole_plain_lines_whatever_the_environment_asks_for(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    rows = [["[red]a[/] :smile:", "", "7", MESSAGE], ["日本\x1b[2J\n", "", "1,000", ""]]
    assert table_lines(["POD", "EMPTY", "N", "MESSAGE"], rows, "  ", right_aligned=[2]) == [
        "  POD                    N  MESSAGE",
        f"  [red]a[/] :smile:      7  {MESSAGE}",
        r"  日本\x1b[2J\n      1,000",
    ]
    assert paragraph_lines(MESSAGE, "  ") == [f"  {MESSAGE}"]


def test_a_table_without_heads_has_no_head_line_and_one_without_rows_has_none_at_all():
    assert table_lines(["", ""], [["a", "b"]]) == ["a  b"]
    assert table_lines(["POD"], []) == []


@pytest.mark.parametrize("columns", [1, 40, 80, 100])
def test_a_terminal_wraps_phrases_but_no_name_and_loses_nothing(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = table_lines(["", ""], [[NAME, MESSAGE]], "  ")
    assert " ".join(lines).split() == [NAME, *MESSAGE.split()]
    assert max(map(len, lines)) <= max(columns, 80)


def test_wide_characters_and_long_words_wrap_within_their_column(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert table_lines(["", "", ""], [["a", f"{'日' * 13} {'x' * 25}", "z"]]) == [
        f"a  {'日' * 12}  z",
        "   日",
        f"   {'x' * 24}",
        "   x",
    ]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_row_costs_few_calls(monkeypatch, is_terminal):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    rows = [[f"default/web-{number}", "stuck", MESSAGE] for number in range(2000)]
    table_lines(["POD", "STAGE", "MESSAGE"], rows[:1])
    with cProfile.Profile() as profile:
        table_lines(["POD", "STAGE", "MESSAGE"], rows)
    assert pstats.Stats(profile).total_calls < 60 * len(rows)
