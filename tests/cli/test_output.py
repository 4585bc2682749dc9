import pytest

from foldline._cli.output import plain, spelled_out, table


def test_chinese_takes_two_columns_a_character():
    rows = [["model", "calls"], ["通义千问", "7"], ["gpt", "十二"]]
    assert table(rows) == ["model     calls", "通义千问  7", "gpt       十二"]
    assert table(rows, figures=True) == ["model     calls", "通义千问      7", "gpt        十二"]


def test_a_cell_is_text_and_never_markup_or_an_escape_code(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    cells = ["[bold]a[/bold] [/x] :smile:", "\x1b[2J\n\t\ud800"]
    assert table([cells]) == [r"[bold]a[/bold] [/x] :smile:  \x1b[2J\n\t\ud800"]


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_row_is_never_wrapped_or_cut(monkeypatch, term):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setenv("COLUMNS", "20")
    long = "word " * 2000 + "end"
    assert table([["id", long, "x"]]) == [f"id  {long}  x"]


def test_an_empty_column_takes_no_room():
    assert table([["", "", "bill"], ["a", "", "1"]], gap=1, figures=True) == ["  bill", "a    1"]


def test_prose_keeps_its_joiners_and_text_to_approve_shows_them():
    text = "a\u200db\u202e\r\n\t折\u3000线"
    assert plain(text) == "a\u200db\\u202e\n\t折\u3000线"
    assert spelled_out(text) == "a\\u200db\\u202e\\r\n\t折\u3000线"
