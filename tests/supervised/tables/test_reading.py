import csv
import datetime
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runkit.errors import UserError
from supervised.tables import files
from supervised.tables.columns import columns_like, typed_columns
from supervised.tables.config import TableConfig
from supervised.tables.table import read_table

ROWS = [["1200.5", "red", "2024-01-31"], ["3.25", "blue", "2024-02-01"], ["", "red", "2023-12-25"], ["-7", "", ""]]
CLEAN = "price,colour,sold\n" + "".join(",".join(row) + "\n" for row in ROWS)
BODY = CLEAN.partition("\n")[2]


def meaning(path, **settings):
    config = TableConfig(**settings)
    table = read_table(path, config)
    found = {}
    for column in typed_columns(table, config):
        values = column.values.tolist()
        if column.kind == "date":
            values = [None if np.isnan(v) else str(np.datetime64(int(v), "s"))[:10] for v in values]
        elif column.kind == "category":
            values = [None if code < 0 else column.labels[code] for code in values]
        found[column.name] = [None if value != value else value for value in values]
    return found


EXPECTED = {
    "price": [1200.5, 3.25, None, -7],
    "colour": ["red", "blue", "red", None],
    "sold": ["2024-01-31", "2024-02-01", "2023-12-25", None],
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", ", "),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "french": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1\u202f200"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "money": CLEAN.replace("1200.5", '"$1,200.50"').replace("3.25", "$3.25").replace("-7", "($7.00)"),
    "units": CLEAN.replace("1200.5", "1200.5 kg").replace("3.25", "3.25kg").replace("-7", "\N{MINUS SIGN}7 kg"),
    "title": "Sales, by colour\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "wide details": "Exported,by,me\n\n" + CLEAN,
    "comments": "# made by hand\n# twice\n" + CLEAN,
    "empty rows": CLEAN.replace("\n3", "\n\n,,\n   \n3") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,3,\n",
    "footnote": CLEAN + "\nSource: the shop\n",
    "joined files": CLEAN.replace("\n3", "\nprice,colour,sold\n3"),
    "gap words": CLEAN.replace("\n,red", "\n#DIV/0!,red").replace("-7,,", "-7,NA,-"),
    "letter case": CLEAN.replace(",red,2023", ", RED ,2023"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024")
    .replace("2024-02-01", "01/02/2024")
    .replace("2023-12-25", "25/12/2023"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24")
    .replace("2024-02-01", "2/1/24")
    .replace("2023-12-25", "12/25/23"),
    "month names": CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", '"February 1, 2024"'),
    "times": CLEAN.replace("-31", "-31T10:00:00.5+01:00").replace("02-01", "02-01 9:30"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_table_means_the_same_however_it_was_saved(saved, text):
    assert meaning(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    ("spelling", "note"),
    [
        ("title", "above the table: row 1"),
        ("total", "row 6 .'Total"),
        ("empty rows", "3 empty rows"),
        ("joined files", "row 3"),
    ],
)
def test_no_row_is_left_out_in_silence(saved, spelling, note):
    assert re.search(note, " ".join(read_table(saved(SPELLINGS[spelling])).notes))
    assert read_table(saved(CLEAN)).notes == []


def test_workbooks_parquet_and_frames_agree_with_csv(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["sold"])
    frame.set_axis([9, 4, 7, 1]).to_parquet(tmp_path / "t [1].PARQUET")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Sales")
    for row in [["Sales"], [], [None, *EXPECTED]]:
        sheet.append(row)
    for price, colour, sold in zip(*EXPECTED.values(), strict=True):
        sheet.append([None, price, colour, sold and datetime.date.fromisoformat(sold)])
    book.save(tmp_path / "t.xlsx")
    for source in (frame, frame.astype({"colour": "category"}), tmp_path / "t [1].PARQUET", tmp_path / "t.xlsx"):
        assert meaning(source) == EXPECTED
    assert read_table(tmp_path / "t.xlsx").row_numbers.tolist() == [4, 5, 6, 7]
    with pytest.raises(UserError, match="It has: Sheet, Sales"):
        meaning(tmp_path / "t.xlsx", sheet="nope")


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["shop", "sold"], ["north", 1], [None, 2], ["south", 3]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    assert meaning(tmp_path / "t.xlsx")["shop"] == ["north", "north", "south"]


def test_a_number_in_a_workbook_is_never_taken_for_thousands(tmp_path):
    pd.DataFrame({"typed": [1.234, 2.5e-3 + 2], "pasted": ["1,5", "2,25"], "both": [1.234, 5.678]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    assert meaning(tmp_path / "t.xlsx")["both"] == [1.234, 5.678]


@pytest.mark.parametrize(
    ("text", "message", "settings", "expected"),
    [
        ('a,b\n"1,234",x\n"5,678",y\n', "Row 2 .* --decimal", {"decimal": "point"}, [1234, 5678]),
        ('a,b\n"1,234",x\n"5,678",y\n', "Row 2 .* --decimal", {"decimal": "comma"}, [1.234, 5.678]),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", "Row 2 .* --dates", {"dates": "day-first"}, ["2024-02-01", "2024-04-03"]),
        ("a,b\n1.5,x\n2.5,x\nabout 3,y\n4.5,y\n", "Row 4 .* 'about 3'", {"gaps": ("about 3",)}, [1.5, 2.5, None, 4.5]),
        ("a,b\n1,x\ninf,y\n", "Row 3 .* 'inf'", {"gaps": ("inf",)}, [1, None]),
    ],
)
def test_what_is_ambiguous_is_named_with_its_cure(saved, text, message, settings, expected):
    with pytest.raises(UserError, match=message):
        meaning(saved(text))
    assert meaning(saved(text), **settings)["a"] == expected


def test_other_columns_settle_what_one_leaves_open(saved):
    assert meaning(saved("a;b\n1.234;0,5\n5.678;12,25\n"))["a"] == [1234, 5678]
    assert meaning(saved('a,b\n"1,234",0.5\n"5,678",12.25\n'))["a"] == [1234, 5678]
    assert meaning(saved("a,b\n1.234,x\n5.678,y\n"))["a"] == [1.234, 5.678]
    assert meaning(saved("a,b\n01/02/2024,1/31/2024\n03/04/2024,2/1/2024\n"))["a"] == ["2024-01-02", "2024-03-04"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,red\n" + BODY, "Row 6 .* has 2 cells, and row 1 has 3"),
        (CLEAN + "1,5,red,2024-01-01\n" + BODY, "Row 6 .* has 4 cells"),
        (CLEAN + '1,"red,2024-01-01\n' + BODY, "quotation mark"),
        ("weight\n60,1\n61,2\n62,5\n", "Row 2 .* has 2 cells, and row 1 has 1"),
        ("a,b\n", "no rows"),
        (" \n\n", "is empty"),
    ],
)
def test_a_broken_table_is_refused_and_the_place_named(saved, text, message):
    with pytest.raises(UserError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.json"])
def test_a_file_that_is_not_what_its_name_says(saved, name):
    with pytest.raises(UserError, match="is not a"):
        read_table(saved(CLEAN, name))


def test_only_local_files_are_read(tmp_path):
    for name in (tmp_path / "missing.csv", tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(UserError, match="Cannot read"):
            read_table(name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(saved, encoding):
    path = saved(CLEAN.replace("blue", "bleuté"), encoding=encoding)
    with pytest.raises(UserError, match="--encoding"):
        read_table(path)
    assert meaning(path, encoding=encoding)["colour"][1] == "bleuté"


def test_a_file_without_a_header_keeps_its_first_row(saved):
    assert meaning(saved("5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,other\n"))["column 1"] == [5.1, 4.9, 7.0]
    assert list(meaning(saved("0,1,2\n4.9,3.0,1\n7.0,3.2,2\n"))) == ["0", "1", "2"]
    assert list(meaning(saved("land,2019,2020\nx,3.0,1\ny,3.2,2\n"))) == ["land", "2019", "2020"]
    assert meaning(saved("p,x\ne,y\n"), header_row=0)["column 1"] == ["p", "e"]


def test_a_last_row_with_gaps_is_still_a_row(saved):
    assert meaning(saved("name,a,b\nx,1,2\ny,3,4\nz,,\n"))["name"] == ["x", "y", "z"]
    assert meaning(saved("name,a\ntotal,1\npartial,3\ntotal,4\n"))["a"] == [1, 3, 4]


def test_a_late_surprise_is_not_retyped_in_silence(saved):
    with pytest.raises(UserError, match=r"Row 30,002 .* '12..5'"):
        meaning(saved("a,b\n" + "".join(f"{i / 7},x\n" for i in range(30_000)) + "12..5,y\n"))


def test_quotation_marks_in_a_tsv_are_text(saved):
    assert meaning(saved('a\tb\n1\t"Hi" she said\n2\t"open\n3\tx\n', "t.tsv"))["b"] == ['"Hi" she said', '"open', "x"]


def test_quotation_marks_in_a_tsv_swallow_no_rows_but_may_quote_a_cell(saved):
    assert meaning(saved('a\tb\n1\t"open\n2\tshut"\n', "t.tsv"))["b"] == ['"open', 'shut"']
    late = "a\tb\n" + "1\tx\n" * 9_000 + '2\t"two\nlines"\n'
    assert read_table(saved(late, "t.tsv")).cells["b"][-1].as_py() == "two\nlines"


def kinds_of(columns, **settings):
    config = TableConfig(**settings)
    return {each.name: each.left_out or each.kind for each in typed_columns(read_table(columns), config)}


def test_each_columns_kind():
    rows = range(40)
    columns = {
        "PassengerId": [i + 1 for i in rows],
        "key": [f"k{i}" for i in rows],
        "x": [i + 1 for i in rows],
        "paid": [37 * i + 1 for i in rows],
        "postcode": [f"0{i % 3}120" for i in rows],
        "children": [["0", "1", "2", "3+"][i % 4] for i in rows],
        "code": [f"A1{i % 4}" for i in rows],
        "review": [f"a fine thing, number {i}" for i in rows],
        "chinese": [f"这是一个很好的东西{i}" for i in rows],
        "nothing": [None for i in rows],
    }
    guessed = ["an identifier", "an identifier", "number", "number", *["category"] * 3, "text", "text", "empty"]
    assert list(kinds_of(columns).values()) == guessed
    changed = kinds_of(columns, numeric=("passengerid", "postcode"), categorical=("x,paid",), ignore=("Review",))
    assert [changed[name] for name in ("PassengerId", "postcode", "paid", "review")] == [
        "number",
        "number",
        "category",
        "by --ignore",
    ]
    with pytest.raises(UserError, match="Did you mean 'review'"):
        kinds_of(columns, text=("reveiw",))


def test_words_that_look_like_gaps_may_be_categories():
    columns = {"region": ["NA", "EU", "AS"], "garage": ["None", "-", "NA"], "class": ["1", "1.0", "2"]}
    assert meaning(columns, categorical=("class",)) == {
        "region": ["NA", "EU", "AS"],
        "garage": ["None", "-", None],
        "class": ["1", "1", "2"],
    }


@given(
    st.lists(st.tuples(st.floats(-1e12, 1e12), st.text('ab ,;|\t"\n#', max_size=6)), min_size=3, max_size=12),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("x", "words", "y"), *((x, words, 1) for x, words in rows)])
    found = meaning(path, text=("words",))
    assert found["x"] == [x for x, _ in rows]
    assert found["words"] == [words.strip() for _, words in rows]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["85 m²", "120 m²"], [85, 120]),
        (["1,200.5 sq ft", "900 sq ft"], [1200.5, 900]),
        (["USD 12", "USD 7.5"], [12, 7.5]),
        (["R$ 120,50", "R$ 3,00"], [120.5, 3]),
        (["$ 12.00", "$ (3.00)", "$ -"], [12, -3, 0]),
        (["1 year", "2 years"], [1, 2]),
        (["12.5%", "50 %"], [12.5, 50]),
        (["14:30", "0:01:30"], [14.5, 0.025]),
        (["1.5", "007", "12"], [1.5, 7, 12]),
        (["1A", "2A", "3A", "1"], ["1A", "2A", "3A", "1"]),
        (["NA", "EMEA"], ["NA", "EMEA"]),
        (["TRUE", "NA", "FALSE"], ["TRUE", None, "FALSE"]),
        (["12/31/50", "1/2/39", "3/1/68"], ["1950-12-31", "2039-01-02", "1968-03-01"]),
        (["2015-01", "Feb-15", "20141013T000000"], ["2015-01-01", "2015-02-01", "2014-10-13"]),
        (
            ["Mon, 05 Jan 2015", "31/01/2024, 14:05", "2024/02/03 4:05:06 PM GMT+1"],
            ["2015-01-05", "2024-01-31", "2024-02-03"],
        ),
    ],
)
def test_more_spellings(cells, expected):
    assert meaning({"a": cells})["a"] == expected


def test_doubtful_amounts_are_refused(saved):
    with pytest.raises(UserError, match="--decimal"):
        meaning(saved("ort;preis\nA;250.000 €\nB;99.500 €\n"))
    with pytest.raises(UserError, match=r"several units \(K, M\)"):
        meaning({"a": [f"{i}K" for i in range(40)] + ["1.2M"]})


@pytest.mark.parametrize("foot", ["Summe,45,", ",45,22.5", "East Total,45,22.5\nGrand Total,45,22.5"])
def test_a_total_under_any_name(saved, foot):
    path = saved("shop,n,half\n" + "".join(f"s{i % 2},{i},{i / 2}\n" for i in range(10)) + foot)
    assert meaning(path)["n"] == list(range(10)) and "row 12" in " ".join(read_table(path).notes)


def test_units_under_the_header_and_repeated_names(saved):
    table = read_table(saved("a,b,a,b\nkg,m,kg,m\n" + "1,2,1,3\n" * 4))
    assert list(table.cells) == ["a", "b", "b (2)"] and len(table) == 4 and len(table.notes) == 3


@pytest.mark.parametrize(
    ("first", "rest", "is_header"),
    [
        ("land,2022,2015", "x,3.5,1", True),
        ("name,1,2,3,4", "x,3,1,5,5", True),
        ("text,spam", "buy it now my friend,spam", True),
        ("kind,size", "a,big", True),
        ("a,big", "a,big\nb,small\na,small\nb,big", False),
        ("ham,see you at the shop", "ham,ok\nspam,win a prize", False),
        ("2001,2005", "1999,2003", False),
    ],
)
def test_whether_the_first_row_is_a_header(saved, first, rest, is_header):
    table = read_table(saved(first + f"\n{rest}" * 12))
    assert (list(table.cells) == first.split(",")) == is_header


@pytest.mark.parametrize(
    "name", ["Serial No.", "customerid", "EmployeeNumber", "id_cliente", "instant", "X", "Unnamed: 0.1"]
)
def test_a_counter_is_an_identifier_under_any_name(name):
    assert kinds_of({name: range(1, 31), "a": [0.5] * 30, "b": [1] * 30})[name] == "an identifier"


def test_what_a_data_frame_knows_is_kept():
    frame = pd.DataFrame({"zip": pd.Categorical([1200, 1300])}, pd.to_datetime(["2024-01-02", "2024-01-03"]))
    assert kinds_of(frame) == {"zip": "category", "time": "date"}
    assert meaning(pd.DataFrame({"a": [1, "x", None]})) == {"a": ["1", "x", None]}


def test_a_first_row_of_words_that_recur_is_no_row_of_units(saved):
    assert len(read_table(saved("doors,seats\n" + "5more,more\n2,2\n3,4\n4,2\n" * 5))) == 20


@given(
    st.lists(
        st.lists(
            st.sampled_from(["a", " 1 ", "", '"q"', '""', '"', ' "s"', "\n", "\r\n", "é\0"]), min_size=2, max_size=2
        ),
        min_size=1,
        max_size=4,
    )
)
def test_the_quick_parser_agrees_with_the_careful_one_or_declines(tmp_path_factory, rows):
    path, text = tmp_path_factory.mktemp("csv") / "t.csv", "x,y\n" + "".join(",".join(row) + "\n" for row in rows)
    path.write_bytes(text.encode())
    quick = files._rectangle(path, ",", text)
    assert quick or '"' in text or "\n" in "".join(map("".join, rows))
    if quick:
        assert quick.columns == files._parsed(io.StringIO(text, newline=""), ",", path).columns


@pytest.mark.parametrize(
    "text",
    [
        "x\n1\n2\n3\n2\n8",
        "x,z\n1,1\n1,1\n1,1\n3,3",
        "name,x,z\nlow,1,2\nhigh,5,6\naverage,3,4",
        "0,1\n0,1\n1,1\n0,1",
        "text\n" + "good film\nbad film\nIt was fine; not great\n" * 9 + "so, so",
        "who,a,b\nAnn,n.a.,#DIV/0!\nBo,1,2\nCy,3,5\nDi,4,4\nEd,2,2",
    ],
)
def test_an_ordinary_table_keeps_every_row(saved, text):
    table = read_table(saved(text))
    assert list(table.cells) == text.split("\n")[0].split(",") and len(table) == text.count("\n")


@pytest.mark.parametrize(
    ("text", "kind", "habits", "expected"),
    [
        ("x,z\n1.234,1", "number", {"decimal": "comma"}, [1.234]),
        ("x;z\n1.234;1", "number", {"decimal": "comma"}, [1234]),
        ("x\n60,1\n61,2", "number", {}, [60.1, 61.2]),
        ("x\n5 kg\n0", "number", {"unit": "kg"}, [5, 0]),
        ("x\nGood; I liked it\nBad; too long", "text", {}, ["Good; I liked it", "Bad; too long"]),
        ("x,k\nNA,1\nUS,2\nFR,3", "category", {}, [-1, 1, 0]),
    ],
)
def test_a_models_habits_settle_a_small_file(saved, text, kind, habits, expected):
    (column,) = columns_like(read_table(saved(text), expected=["x"]), {"x": kind}, {"x": habits})
    assert column.values.tolist() == expected


def test_a_models_names_settle_the_header(saved):
    assert list(read_table(saved("550,450\n1,2"), expected=["450", "550"]).cells) == ["550", "450"]
    assert len(read_table(saved("u,p\nv,q"), expected=["column 1", "column 2"])) == 2


def test_durations_in_any_resolution_and_words_kept_from_being_gaps():
    for unit in ("s", "ns"):
        assert meaning({"a": np.array([90, -5400], "m8[s]").astype(f"m8[{unit}]")})["a"] == [0.025, -1.5]
    assert meaning({"a": ["null", "alt"]}, not_gaps=("null",))["a"] == ["null", "alt"]
    assert set(kinds_of({"k": [0.5] * 30, "amount_paid": range(30), "row_spacing": range(30)}).values()) == {"number"}
