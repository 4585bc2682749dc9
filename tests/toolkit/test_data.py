import csv
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldline import FoldlineError
from foldline._base import tokenizer
from foldline.toolkit._preview import preview

from .conftest import Loop

ROWS = [{"id": n, "city": ("Oslo", "Lima")[n % 2], "price": n * 1.5} for n in range(3000)]


@pytest.mark.parametrize("tokens", [100, 250, 2000])
def test_the_slice_is_the_largest_that_fits(kit, tokens):
    text = kit.bound({"rows": ROWS, "total": 3000}, tokens)
    line, note = text.split("\n")
    count = len(json.loads(line)["rows"])
    assert json.loads(line) == {"rows": ROWS[:count], "total": 3000}
    assert note.startswith(f"[Preview: the first {count} of 3000 items at rows.")
    longer = json.dumps({"rows": ROWS[: count + 1], "total": 3000}, separators=(",", ":"))
    assert tokenizer.count(text) <= tokens < tokenizer.count(f"{longer}\n{note}")


def test_long_cells_give_way_before_rows_and_keep_both_ends(kit):
    rows = [{"id": n, "body": f"start {'word ' * 3000}finish"} for n in range(3)]
    shown = json.loads(kit.bound(json.dumps(rows, indent=2), 1000).split("\n")[0])
    assert [row["id"] for row in shown] == [0, 1, 2]
    assert re.fullmatch(r"start .{600,}\[…\d+ characters…\].{300,}finish", shown[2]["body"])


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5).map(lambda text: text * 150),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: items * 4)
        | st.dictionaries(st.text(max_size=200), inner, max_size=4)
    ),
    max_leaves=8,
)


@given(VALUES, st.integers(100, 400))
@settings(max_examples=25)
def test_any_preview_fits_is_valid_and_says_when_it_is_not_all(value, tokens):
    text = preview(value, tokens, 400, "More.")
    line, *note = text.split("\n")
    assert tokenizer.count(text) <= tokens
    assert (json.loads(line) == value) != bool(note)


def test_the_model_queries_the_whole_behind_a_preview(kit):
    kit.tool(lambda: ROWS, name="orders")
    kit.tool(lambda: {"few": [1, 2]}, name="few")
    loop = Loop(kit)
    shown, _ = loop.call(("orders", {}), ("few", {}))
    source = re.search(r"the whole is (\S+)\]", shown)[1]
    dearest = {"source": source, "expression": "max_by([?city=='Oslo'], &price).id"}
    assert loop.call(("query", dearest)) == ["2998"]
    assert loop.call(("query", {"source": "m4", "expression": "few[1]"})) == ["2"]


TABLE = [{"name": "Ann, B", "age": 31, "zip": "0150"}, {"name": "李", "age": None, "zip": "9"}]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.csv", 'name,age,zip\n"Ann, B",31,0150\n李,,9\n'),
        ("A.CSV", '\ufeffname,age,zip\r\n"Ann, B",31,0150\r\n李,,9\r\n,,\r\n\r\n'),
        ("a.csv", "sep=|\nname|age|zip\nAnn, B|31|0150\n李||9"),
        ("a.csv", "name;age;zip\nAnn, B;31;0150\n李;;9"),
        ("a.csv", 'name, age, zip\n"Ann, B", 31, 0150\n李, , 9'),
        ("a.csv", 'name,age,zip\n"Ann, B",3.1E+01,0150\n李 ,N/A,9'),
        ("a.csv", 'name,age,zip,\n"Ann, B",３１,0150,\n李,,9,\n'),
        ("a.csv", '```csv\nname,age,zip\n"Ann, B",31,0150\n李,,9\n```\n'),
        ("a.tsv", "name\tage\tzip\nAnn, B\t31\t0150\n李\t\t9\n"),
        ("a.json", "\ufeff" + json.dumps(TABLE, indent=1).replace("\n", "\r\n")),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, TABLE))),
        ("a.log", "\n".join(map(json.dumps, TABLE)) + "\n"),
    ],
)
def test_every_way_of_saving_a_table_gives_the_same_rows(kit, root, name, saved):
    (root / name).write_bytes(saved.encode())
    assert json.loads(kit.query(name)) == TABLE


@pytest.mark.parametrize("top", ["Staff\n\nMarch\n", "Staff, March\n", "Staff;;\n;;\n"])
def test_titles_above_a_heading_are_left_out_with_a_note(kit, root, top):
    (root / "a.csv").write_text(f"{top}name;age;zip\nAnn, B;31;0150\n李;;9", "utf-8")
    rows, note = kit.query("a.csv").split("\n")
    assert json.loads(rows) == TABLE and note.startswith("[Title lines")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "table",
    [
        [["sku", "sizes"], ["a", "S;M;L"], ["b", "M"], ["c", "L"]],
        [["sku", "sizes"], ["a", "S"], ["b", "M"], ["c", "S;M;L;XL"], ["d", "L"]],
        [["sku", "sizes"], ["a", "S;M;L"], ["b", "M;L;XL"], ["c", "S;L;XL"]],
        [["shop", "place"], ["North", "Dock 4, 0150, Oslo"], ["South", "Pier 9, 5003, Bergen"]],
        [["shop", "owner"], ["North", "Berg, Ann"], ["South", "Dahl, Bo"]],
        [["shop", "owner", "town"], ["North", "", ""], ["South", "Bo", "Oslo"]],
        [["sizes"], ["S"], ["M"], ["S;M;L"], ["L"]],
    ],
)
def test_other_separators_inside_cells_cost_no_row(kit, root, table, separator):
    with (root / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table)
    assert json.loads(kit.query("a.csv")) == [
        dict(zip(table[0], row, strict=True)) for row in table[1:]
    ]


@pytest.mark.parametrize("top", ["Stock\n", "Stock,\n\n", "Stock\n\n"])
def test_two_columns_may_have_a_title(kit, root, top):
    (root / "a.csv").write_text(f"{top}item,count\ntea,4\n")
    note = '[Title lines above the heading are left out: "Stock".]'
    assert kit.query("a.csv") == f'[{{"item":"tea","count":4}}]\n{note}'


def test_text_that_is_not_utf8_is_named_and_never_passed_off_as_read(kit, root):
    for name in ("a.csv", "a.json", "AGENTS.md"):
        (root / name).write_bytes(("town\n" * 3000 + "München\n").encode("cp1252"))
    for name in ("a.csv", "a.json"):
        with pytest.raises(FoldlineError, match=f"{name} is not UTF-8 at line 3001"):
            kit.query(name)
    found = kit.startup_files()
    assert not found.text
    assert found.cuts == ("Left out: AGENTS.md is not UTF-8 at line 3001; save it as UTF-8.",)
    kit.tool(lambda: b"M\xfcnchen", name="town")
    assert "not UTF-8" in Loop(kit).call(("town", {}))[0]


def test_an_answer_that_may_mislead_says_why(kit, root):
    (root / "a.csv").write_bytes(b'item,code,price\ntea,1e5,9\nrice,NA,"1,200"\ncafe,NA,80')
    dearest, *notes = kit.query("a.csv", "max_by([].{cost: price}, &cost).cost").split("\n")
    assert dearest == '"9"'
    assert notes == ['["price" compares and sorts as text: it holds "1,200".]']
    assert kit.query("a.csv", "[].code") == '["1e5","NA","NA"]'


@pytest.mark.parametrize(
    ("saved", "note"),
    [
        ("item,cost\ntea,4\nrice,−1\nsalt,2\n", None),
        ("item,cost\ntea,4\nrice,-1\nsalt,2\nTotal,5\n", "last row may be a total"),
        ("item,cost\n,$\ntea,4\nrice,-1\nsalt,2\n", "first row may be units"),
        ("What,Paid\nitem,cost\ntea,4\nrice,-1\nsalt,2\n", "a second heading"),
    ],
)
def test_a_row_that_may_not_be_data_is_kept_with_a_note(kit, root, saved, note):
    (root / "a.csv").write_text(saved, "utf-8")
    count, _, notes = kit.query("a.csv", "length(@)").partition("\n")
    if note:
        assert count == "4" and note in notes
    else:
        assert kit.query("a.csv", "sum([].cost)") == "5"


def test_no_column_or_cell_is_lost(kit, root):
    (root / "a.csv").write_text("x,x,,x_2\n1,2,3,4\n5\n")
    assert json.loads(kit.query("a.csv", "[0]")) == {"x": 1, "x_2": 2, "column_3": 3, "x_2_2": 4}
    (root / "b.csv").write_text("note\n" + "long." * 50_000)
    assert kit.query("b.csv", "length([0].note)") == "250000"
    (root / "c.tsv").write_text('title\tyear\n"Heat" again\t1995\n')
    assert kit.query("c.tsv", "[0].year") == "1995"


@pytest.mark.parametrize(
    ("name", "saved", "expression", "cause"),
    [
        ("a.json", '{"a": 1,}', "@", "not JSON.*line 1"),
        ("a.jsonl", "1\n{\n", "@", "Line 2 of a.jsonl"),
        ("a.json", "[" * 200 + "]" * 200, "@", "nested more than 100"),
        ("a.json", "[" * 100_000, "@", "nested more than 100"),
        ("a.csv", "a,b\n1,2,3\n", "@", "line 2.*3 cells"),
        ("a.csv", 'a,b\n"1,2\n3,4\n', "@", "Cannot read line"),
        ("a.csv", "sku,\nA,\nB,late\nC,\n", "@", "either line 1.*or line 3"),
        ("a.csv", "name,\nAnn,x\nBob,3\nCy,4\n", "@", "either line 1.*or line 2"),
        ("a.csv", "a,b;c\n1,2;3\n", "@", "as evenly at commas as at semicolons"),
        ("a.csv", "owner\nCy\nBerg, Ann\nDahl, Bo\n", "@", "one column.*title above line 3"),
        ("a.csv", "sizes\nS;M;L\nM;L;XL\n", "@", "one column whose cells hold semicolons"),
        ("a.json", "[1]", ".[0]", "JMESPath"),
        ("a.json", "[1]", "[?名前=='李']", "Quote names"),
        ("a.csv", "Unit price,b\n1,2", "[].price", 'no column "price", only "Unit price", "b"'),
        ("a.csv", "a;b\n1,5;2", "[?a > `1`]", 'as text: it holds "1,5"'),
        ("a.json", '[1, "a"]', "[?@ > `0`]", "JMESPath"),
        ("a.json", json.dumps(ROWS[:99]), "abs(@)", "for a value, expected one of"),
        ("a.json", "[1]", "[@,@]|" * 60 + "to_string(@)", "too many selections"),
        ("a.json", "[1]", "(" * 499 + "@" + ")" * 499, "JMESPath"),
        ("a.json", "1" + " " * 300_000, "@", "over the limit of 300,000"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_data_and_expressions_name_their_cause(kit, root, name, saved, expression, cause):
    kit.limits.data_bytes = 300_000
    (root / name).write_text(saved, "utf-8")
    with pytest.raises(FoldlineError, match=cause):
        kit.query(name, expression)
