import csv
import datetime as dt
import gzip
import io
import json
from collections import OrderedDict

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fitsmith as fs
from fitsmith.data.io import write_table
from fitsmith.estimators.model import SHARED_MAKERS
from fitsmith.persistence.model_schema import SCHEMA

from .schemas import schema_of

CLEAN = """\
town,zip,price,stock,sold
Zürich,00501,1234.5,1200,2024-01-31
Málaga,90210,-7.25,3,2024-02-01
Zürich,01234,,45000,2023-12-25
Zürich,00501,80.5,7,2024-03-04
"""
GERMAN = """\
town;zip;price;stock;sold
Zürich;00501;1.234,50 €;1.200;31.01.2024
Málaga;90210;-7,25 €;3;01.02.2024
Zürich;01234;k.A.;45.000;25.12.2023
Zürich;00501;80,50 €;7;04.03.2024
"""
AMERICAN = """\
Town , ZIP, Price, Stock, Sold
ZÜRICH , 00501, "$1,234.50", "1,200", 1/31/2024
Málaga, 90210, ($7.25), 3, 2/1/2024
 zürich, 01234, N/A, "45,000", 12/25/2023
Zürich, 00501, $80.50, 7, 3/4/2024
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
SAME_TABLE = {
    "german": GERMAN.encode("cp1252"),
    "american": AMERICAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "pipes": CLEAN.replace(",", "|"),
    "excel hint": "sep=;\n" + GERMAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,,,,\nExported:,2024-05-05,,,\n,,,,\n" + CLEAN,
    "title with a comma above semicolons": "Sales, 2024\n" + GERMAN,
    "group names": "Place,,Amounts,,When\n" + CLEAN,
    "units": HEADER + ",,EUR,pieces,\n" + BODY,
    "ruled lines": HEADER + "----,---,-----,-----,----\n" + BODY + "=====,,,,=====\n",
    "no units": HEADER + ",,-,-,\n" + BODY,
    "units with digits": HEADER + ",,1000 t,1/day,\n" + BODY,
    "empty rows": HEADER + "\n" + ROWS[0] + "  \n" + "".join(ROWS[1:]) + ",,,,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "joined files": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "joined files with byte-order marks": HEADER + ROWS[0] + "\ufeff" + HEADER + "".join(ROWS[1:]),
    "spaces, and a line of them": AMERICAN.replace("\n", "\r") + "  ",
    "total": CLEAN + "Total,,1307.75,46210,\n",
    "notes": CLEAN + ",,,,\nSource: our tills,,,,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "comments": "# made today\n" + CLEAN + "# 4 rows\n",
}


def assert_same(table, other):
    assert_array_equal(table.numbers, other.numbers)
    assert_array_equal(table.categories, other.categories)


def test_numbers_are_converted_and_codes_are_not(read):
    frame = read(CLEAN)
    assert frame.iloc[0].tolist() == ["Zürich", "00501", 1234.5, 1200, "2024-01-31"]
    assert frame["stock"].dtype == np.int64
    assert read.notes == ""
    assert read("a,b\n12345678901234567891,1\n")["a"][0] == "12345678901234567891"
    assert read("a,b\n1.50,1\n", as_text=["a"])["a"][0] == "1.50"


@pytest.mark.parametrize("form", SAME_TABLE)
def test_each_form_gives_the_clean_result_at_fitting_and_at_prediction(read, form):
    clean = read(CLEAN)
    schema = schema_of(clean)
    expected = schema.read(clean)
    frame = read(SAME_TABLE[form])
    assert_same(schema_of(frame).read(frame), expected)
    assert_same(schema.read(read(SAME_TABLE[form], like=schema)), expected)


def test_what_is_skipped_is_reported(read):
    for form, note in {"empty rows": "3 empty rows", "total": "'Total'", "units": "'EUR'"}.items():
        read(SAME_TABLE[form])
        assert note in read.notes


def test_rows_that_only_look_like_clutter_are_kept(read):
    assert len(read(CLEAN + "Total,00501,3.5,1,2024-03-05\n")) == 5
    assert len(read(CLEAN + "Bern,,,,\n")) == 5
    assert len(read(HEADER + "Bern,,-,-,\n" + BODY)) == 5
    assert read("a,b\n1,x\n2,y\n,\n3,\n")["a"].tolist() == [1, 2, 3]
    assert list(read(",a,b\n0,x,y\n1,z,w\n")) == ["Unnamed: 0", "a", "b"]
    assert read("a,b,c\n1,2\n3,4,5\n")["c"].isna().tolist() == [True, False]
    assert "line 2" in read.notes
    assert read("a,b\nx,1\ny\nz,3\nw\n")["a"].tolist() == ["x", "y", "z", "w"]


@pytest.mark.parametrize(
    ("header", "row", "cells"),
    [
        ("a,tags", "1,x|y|z|w", [1, "x|y|z|w"]),
        ("a;b", "1,5;2,5", [1.5, 2.5]),
        ("a, net;b, gross", "1,5;2,5", [1.5, 2.5]),
        ("a\tb", "1\tone, two, three", [1, "one, two, three"]),
        ("text", '"one; two, three"', ["one; two, three"]),
    ],
)
def test_punctuation_in_values_is_not_the_separator(read, header, row, cells):
    frame = read(f"{header}\n" + f"{row}\n" * 50)
    assert frame.to_numpy().tolist() == [cells] * 50


@pytest.mark.parametrize("separator", [" ", "§", "^", "]"])
def test_a_stated_separator(read, separator):
    text = 'a_b_c\n1_  "x_y"_2.5\n  3_z_4\n'.replace("_", separator)
    cells = [[1, f"x{separator}y", 2.5], [3, "z", 4]]
    assert read(text, separator=separator).to_numpy().tolist() == cells


def test_a_first_value_of_very_many_lines_below_a_title(read):
    letter = "\n".join(["Dear all, hello."] * 300)
    frame = read(f'Letters\n\nn,text\n1,"{letter}"\n2,Hi\n')
    assert frame.to_dict("list") == {"n": [1, 2], "text": [letter, "Hi"]}


def test_one_row_is_read_as_the_training_file_was(read):
    training = read(GERMAN.replace("Málaga", "Łódź").encode("cp1250"), encoding="cp1250")
    schema = SCHEMA.decode(SCHEMA.encode(schema_of(training)), SHARED_MAKERS)
    row = "town;zip;price;stock;sold\nŁódź;501;1.234;45.000;01.02.2024\n".encode("cp1250")
    table = schema.read(read(row, like=schema))
    assert table.numbers[0, :4].tolist() == [501, 1234, 45000, 19754]
    assert table.categories.tolist() == [[1]]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl", "xlsx"])
@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_row_with_no_values_keeps_its_place_at_prediction(tmp_path, suffix, names):
    frame = pd.DataFrame({name: [np.nan, 1.5, np.nan, 3.5] for name in names})
    schema = schema_of(frame)
    write_table([frame], tmp_path / f"t.{suffix}")
    assert_same(
        schema.read(fs.read_table(tmp_path / f"t.{suffix}", like=schema)), schema.read(frame)
    )


def test_in_one_column_every_line_is_a_row(read):
    for missing in "", '""':
        assert read(f"a\n1\n{missing}\n3\n{missing}\n")["a"].isna().tolist() == [False, True] * 2
    schema = schema_of(read("a;y\n1,5;1\n2,5;0\n")[["a"]])
    assert read("a\n1,5\n2,25\n", like=schema)["a"].tolist() == [1.5, 2.25]


def test_a_column_s_own_date_order_outranks_the_file_s(read):
    frame = read("a,b\n01/02/2024,1\n03/04/2024,2\n", date_order="mdy")
    schema = schema_of(frame, {"a": "date:dmy", "b": "ignored"})
    assert schema.read(frame).numbers[:, 1].tolist() == [2, 4]


@pytest.mark.parametrize(("suffix", "long_id"), [("jsonl", 2**60 + 1), ("xlsx", 10**14 + 1)])
def test_ids_keep_their_digits(tmp_path, suffix, long_id):
    ids = pd.Series([7, None, long_id], dtype=object)
    write_table([pd.DataFrame({"id": ids, "x": 0.5})], tmp_path / f"t.{suffix}")
    frame = fs.read_table(tmp_path / f"t.{suffix}", as_text=["id"])
    assert frame.to_csv(index=False).split()[1:] == ["7,0.5", ",0.5", f"{long_id},0.5"]


def test_a_mark_that_could_be_either_needs_the_option(read):
    text = "a;b\n1.234;x\n2.500;y\n"
    with pytest.raises(ValueError, match=r"'a'.*1\.234.*--decimal"):
        read(text)
    assert read(text, decimal=",")["a"].tolist() == [1234, 2500]
    assert read(text, decimal=".")["a"].tolist() == [1.234, 2.5]
    fitted_on_points = schema_of(read("a,b\n1.5,x\n2.5,y\n"))
    with pytest.raises(ValueError, match="--decimal"):
        read("a;b\n1,234;x\n", like=fitted_on_points)
    fitted_on_no_mark = schema_of(read("a;b\n1;x\n2;y\n"))
    with pytest.raises(ValueError, match="--decimal"):
        read("a;b\n1.234;x\n", like=fitted_on_no_mark)


@pytest.mark.parametrize("text", ["£5 a head", "é", "Größe in m²", "5 € each"])
def test_a_western_code_page_is_never_taken_for_another(read, text):
    assert read(("a,b\n" + f"{text},1\n" * 50).encode("cp1252"))["a"][0] == text
    assert "cp1252; --encoding" in read.notes


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ("", "t.csv", {}, "is empty"),
        (HEADER, "t.csv", {}, "no rows"),
        (CLEAN + "Paris, TX,1,2,3,2024-01-01\n", "t.csv", {}, "line 6 has 6 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "t.csv", {}, "line 2 is never closed"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "t.csv", {}, "line 2 is never closed"),
        ('a,b\n1,x\n2,"cut sho', "t.csv", {}, "line 3 is never closed"),
        ('\n"a,b\n1,x\n', "t.csv", {}, "line 2 is never closed"),
        (CLEAN.encode("cp1252"), "t.csv", {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, "t.csv", {"encoding": "klingon"}, "klingon"),
        (CLEAN, "t.csv", {"date_order": "dym"}, "dmy"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "t.csv.gz", {}, "damaged"),
        (CLEAN, "t.csv.bz2", {}, "damaged"),
        (CLEAN, "t.parquet", {}, "damaged"),
        (CLEAN, "t.xlsx", {}, "damaged"),
        (bytes(range(256)) * 9, "t.csv", {}, "not text"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", {}, "not valid JSON"),
        ('{"a": 1}\n7\n', "t.jsonl", {}, "line 2 is not an object"),
        (",".join(["a"] * 100_001) + "\n", "t.csv", {}, "100,001 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(read, content, name, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, name, **options)


def test_a_workbook_with_notes_and_a_title(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Sales"],
        [],
        ["zip", 2024, "sold"],
        ["007", 1, dt.date(2024, 1, 2)],
        ["8", "2,5"],
    ):
        sheet.append([None, *row])
    book.save(file)
    frame = read(file.getvalue(), "t.xlsx", target="sold")
    assert frame.iloc[:, :2].to_dict("list") == {"zip": ["007", "8"], "2024": [1, 2.5]}
    assert frame["sold"][0] == dt.date(2024, 1, 2)
    with pytest.raises(ValueError, match=r"no sheet 'Dta'.*'Data'"):
        read(file.getvalue(), "t.xlsx", sheet="Dta")


def test_json_numbers_keep_their_meaning_beside_decimal_commas(read):
    frame = read('{"a": 1.234, "b": "1,5", "c": 2}\n{"a": 2, "b": "2.500", "c": null}\n', "t.jsonl")
    assert frame.astype(float).fillna(-1).to_numpy().tolist() == [[1.234, 1.5, 2], [2, 2500, -1]]


def test_a_record_may_be_nested_and_leave_out_the_keys_that_others_did(read):
    records = [
        {"n": n, "home": {"floor": 10 + n}} | ({"age": 30 + n} if n else {}) for n in range(3)
    ]
    schema = schema_of(read("\n".join(map(json.dumps, records)), "t.jsonl"))
    schema = SCHEMA.decode(SCHEMA.encode(schema), SHARED_MAKERS)
    for new in records[0], [records[0]], read(json.dumps(records[0]), "t.jsonl", like=schema):
        np.testing.assert_array_equal(schema.read(new).numbers, [[0, 10, np.nan]])
    assert schema.read(records[2]).numbers.tolist() == [[2, 12, 32]]
    with pytest.warns(UserWarning, match="No record has 'age'"):
        schema.read([records[0]] * 50)
    with pytest.raises(ValueError, match=r"lacks columns .*'n'"):
        schema.read({"home": {"floor": 1}, "age": 3})
    with pytest.raises(ValueError, match="Did you mean 'ages'"):
        schema.read(records[0] | {"ages": 3})
    with pytest.raises(ValueError, match=r"lacks columns .*'age'"):
        schema.read(pd.DataFrame({"n": [1], "home.floor": [1]}))


def test_a_nested_key_is_matched_loosely_and_its_misspelling_refused(read):
    lines = [{"n": 1, "home": {"floor": 5}}, {"n": 2, "home": {"floor": 6}}, {"n": 3}]
    schema = schema_of(read("\n".join(map(json.dumps, lines)), "t.jsonl"))
    for home in {"Home": {"floor": 7}}, {"home": OrderedDict(floor=7)}:
        assert schema.read({"n": 1} | home).numbers.tolist() == [[1, 7]]
    assert_array_equal(schema.read({"n": 1, "Home": None}).numbers, [[1, np.nan]])
    with pytest.raises(ValueError, match=r"Did you mean 'hoem\.floor'"):
        schema.read({"n": 1, "hoem": {"floor": 7}})


def test_a_record_of_only_nested_values_is_one_row(read):
    lines = [{"a": {"x": n, "y": 2 * n}, "b": {"x": 3 * n}} for n in range(4)]
    schema = schema_of(read("\n".join(map(json.dumps, lines)), "t.jsonl"))
    assert schema.read(lines[2]).numbers.tolist() == [[2, 4, 6]]


def test_dotted_and_nested_keys_share_a_column(read):
    assert read('{"a.b": 1}\n{"a": {"b": 2}}\n', "t.jsonl").to_dict("list") == {"a.b": [1, 2]}
    with pytest.raises(ValueError, match=r"'a\.b' twice"):
        read('{"a.b": 1, "a": {"b": 2}}\n', "t.jsonl")


@pytest.mark.parametrize("depth", [600, 5000])
def test_json_that_is_nested_too_deeply_is_refused(read, depth):
    with pytest.raises(ValueError, match="nested too deeply"):
        read('{"a":' * depth + "1" + "}" * depth, "t.jsonl")


def test_whole_numbers_in_json_stay_whole_in_a_column_that_is_kept(read):
    frame = read('{"id": 1000, "n": 1}\n{"id": 7, "n": null}\n', "t.jsonl", as_text=["id", "n"])
    assert frame.to_csv(index=False).split() == ["id,n", "1000,1", "7,"]


def test_half_an_emoji_is_read_as_a_question_mark(read):
    frame = read('{"a": "cut \\ud83d", "b": "x\\ud83d"}\n{"a": "whole", "b": 1}\n', "t.jsonl")
    assert frame.iloc[0].tolist() == ["cut ?", "x?"]
    objects = pd.DataFrame({"a": ["cut \ud83d"]}, dtype=object)
    assert schema_of(frame[["a"]], {"a": "text"}).read(objects).texts.tolist() == [["cut ?"]]


def test_another_currency_is_never_taken_for_the_column_s_own(read):
    dollars = "price,n\n" + "".join(f"${n}.50,{n % 3}\n" for n in range(40))
    mixed = read(dollars + "¥500,1\n7 USD,1\n")
    assert read.notes == "Column 'price' was left as text, as '$', '¥' cannot be compared."
    assert_array_equal(schema_of(mixed).read(mixed).numbers[-3:, 0], [39.5, np.nan, 7])
    schema = schema_of(read(dollars))
    assert read("price,n\n$2,1\n3 USD,1\n", like=schema)["price"].tolist() == [2, 3]
    with pytest.raises(ValueError, match="'¥500'"):
        schema.read(read("price,n\n¥500,1\n", like=schema))


def test_a_json_vector_keeps_the_place_of_a_null(read):
    frame = read('{"v": [1, null, 3]}\n{"v": [4, 5, 6]}\n{"v": null}\n', "t.jsonl")
    expected = [[1, np.nan, 3], [4, 5, 6], [np.nan] * 3]
    assert_array_equal(schema_of(frame).read(frame).numbers, expected)


def test_points_that_group_thousands_are_no_decimal_mark(read):
    assert read("n;x\n1.234.567;a\n45.000;b\n").n.tolist() == [1234567, 45000]


def test_windows_spellings_of_nan_are_missing_values(read):
    assert_array_equal(read("n,x\n-nan(ind),a\n1.#QNAN,b\n1.5,c\n").n, [np.nan, np.nan, 1.5])


def test_nested_json(read):
    frame = read('{"a": {"b": 1}, "tags": ["x", "y"]}\n\n{"a": {"b": null}}\n', "t.jsonl")
    assert frame.iloc[0].to_dict() == {"a.b": 1, "tags": "x y"}
    assert frame.iloc[1].isna().all()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "xlsx", "jsonl", "jsonl.gz"])
def test_what_is_written_is_read_back(tmp_path, suffix):
    columns = {"code": ["007", 'é,\n"x"', "=1+1"], "n": [1, 2, 3], "x": [0.1, 1e-300, -5.5]}
    write_table([pd.DataFrame(columns)], tmp_path / f"t.{suffix}")
    assert fs.read_table(tmp_path / f"t.{suffix}").to_dict("list") == columns


def test_text_in_a_workbook_stays_text(tmp_path):
    texts = ["=1+1", "#N/A", "007", "@SUM(A1)", 2**60, "bell\a"]
    write_table([pd.DataFrame({"=A1": texts})], tmp_path / "t.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells[:-1]] == ["=A1", *map(str, texts[:-1])]


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    texts=st.lists(st.text("ab é,;|\t\n\"'").map(lambda text: f"x{text}x"), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_survives_any_dialect(tmp_path_factory, texts, separator, quoting):
    columns = {"n": list(range(len(texts))), "text": texts, "x": [0.5] * len(texts)}
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    pd.DataFrame(columns).to_csv(path, sep=separator, quoting=quoting, index=False)
    assert fs.read_table(path).to_dict("list") == columns
