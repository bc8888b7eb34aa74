"""Files as people save them give a clean file's result, or a message that names the cause."""

import datetime
import gzip
import re
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import forback as fb
from forback.io import spools, texts

MODEL = fb.HMM([0.3, 0.7], [[0.8, 0.2], [0.4, 0.6]], fb.Gaussian([0, 900], [4, 1e6]), columns=["x"])
VALUES = [1234.5, -0.25, np.nan, 3, 0.5]
ROWS = "2024-01-05,1234.5\n2024-01-06,-0.25\n2024-01-07,\n2024-01-08,3\n2024-01-09,0.5\n"
CLEAN = "date,x\n" + ROWS
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def _model(run):
    fb.save(MODEL, "m.json")


def same_as(ran, values):
    assert_allclose(ran.table["p_0", "p_1"].to_numpy(), MODEL.smooth(values).probs, atol=1e-12)


SAVED = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "semicolons": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\N{NO-BREAK SPACE}234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"')
    .replace("-0.25", '"-0,25"')
    .replace("0.5", '"0,5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace("07,", "07,NA").replace(",", "   "),
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes": "".join('"' + row.replace(",", '", "') + '"\n' for row in CLEAN.split()),
    "title": "Readings, north site\n\n" + CLEAN,
    "details": "Source,logger\nRows,5\n\n" + CLEAN,
    "comments": "# from the logger\n# on the roof\n" + CLEAN,
    "units": "date,x\n,(m)\n" + ROWS,
    "header case": "Date , X \n" + ROWS,
    "no header": ROWS,
    "blank rows": CLEAN.replace("3\n", "3\n\n,\n   \n") + ",\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,1237.75\n\nSource: the logger\n",
    "statistics": CLEAN + "Mittelwert,309\nSD,617\n,1237.75\n",
    "currency": CLEAN.replace(",3", ",$3").replace("0.5", "50%"),
    "NumPy": "# " + CLEAN.replace("07,", "07,nan").replace(",", " "),
    "R": '"date" "x"\n'
    + "".join(f'"{i}" {row}\n' for i, row in enumerate(ROWS.split(), 1))
    .replace("07,", "07,NA")
    .replace(",", " "),
    "minus sign": CLEAN.replace(",-", ",\N{MINUS SIGN}"),
    "brackets": CLEAN.replace("-0.25", "(0.25)"),
    **{gap: CLEAN.replace("07,", f"07,{gap}") for gap in ("NA", "n/a", "#N/A", "NaN", "null", ".")},
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_gives_the_clean_result(run, name):
    same_as(run("smooth m.json a.csv", a_csv=SAVED[name]), VALUES)


@pytest.mark.parametrize("name", SAVED)
def test_it_fits_alike_with_no_column_named(run, name):
    assert run("fit a.csv -k 1 -o f.json", a_csv=SAVED[name]).code == 0
    assert_allclose(fb.load("f.json").emissions.means, np.nanmean(VALUES))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.csv is empty"),
        ("date,x\n", "no rows of data"),
        (CLEAN.replace("-0.25", "about 2"), "'about 2' in row 3, column 'x'"),
        ("Title\n\n" + CLEAN.replace(",3", ",#DIV/0!"), "'#DIV/0!' in row 7, column 'x'"),
        ("x\noops\n1.5\n2.5\n3.5\n", "'oops' in row 2"),
        (CLEAN.replace(",3", ",inf"), "holds inf in row 5, column 'x'"),
        (CLEAN.replace("1234.5", "1,234.5"), "3 cells in row 2"),
        (CLEAN.replace(",3", ',"3'), "unclosed quote in row 5"),
        (CLEAN.replace("date,x", "date,y"), "no column 'x', only 'date', 'y'"),
        ("t x y\n1 0.1 9\n2     8\n3 0.2 7\n", "2 cells in row 3, but 3 columns"),
        ("date,x\n2024-01-01,\n2024-01-02,\n", "no values in 'x'"),
        ("t;x\n1;1.234\n2;2.500\n", "--decimal"),
        ("x,x\n1,2\n", "2 columns named 'x'"),
        ('x\n"1,234"\n"2,500"\n', "--decimal"),
        ("t;x\n1;1.234\n2;987\n", "--decimal"),
        ("x\n1,5\n2,25\n", "--decimal ,"),
        (EUROPEAN.replace("0,5", "0.5"), "decimal mark"),
        ("x,y\n1.5,2\n,\n0.5,1\n", "nothing in row 3; pass --blank-rows"),
        ("x\r\r\n" + "1.5\r\r\n" * 9, "--blank-rows"),
        (CLEAN.replace("date", "día").encode("cp1252"), "not UTF-8.*--encoding"),
        ((CLEAN + ROWS * 99 + "día,1\n").encode("cp1252"), "not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16"),
    ],
)
def test_doubt_or_damage_is_named(run, text, message):
    assert re.search(message, run("smooth m.json a.csv", a_csv=text).error)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("x\n1,5\n2,25\n", "--decimal ,", [1.5, 2.25]),
        ("t;x\n1;1.234\n2;987\n", "--decimal ,", [1234, 987]),
        ("x,y\n1.5,2\n,\n0.5,1\n", "--blank-rows missing", [1.5, np.nan, 0.5]),
        ("x,y\n1.5,2\n\n0.5,1\n", "", [1.5, 0.5]),
        ("x\n1.5\n\n0.5\n", "--blank-rows skip", [1.5, 0.5]),
        ("x\n1.5\n-999.0\n", "--missing -999", [1.5, np.nan]),
        ("Price,x\nTicker,AAPL\nDate,\n2024-01-01,1.5\n2024-01-02,2.5\n", "", [1.5, 2.5]),
        ("x,y\n1.5,2\n3\n4,5\n", "", [1.5, 3, 4]),
        ('word\tx\n"\t1.5\nso\t2\n"\t4\n', "", [1.5, 2, 4]),
        ("a,b\n1.5,2\n0.5,7\n", "--columns B", [2, 7]),
        (CLEAN.encode("utf-16"), "--encoding utf-16", VALUES),
    ],
)
def test_an_option_settles_it(run, text, options, values):
    same_as(run(f"smooth m.json a.csv {options}", a_csv=text), values)


def test_a_blank_line_in_one_column_is_a_step(run):
    ran = run("smooth m.json a.csv", a_csv='x\n\n1.5\n\n""\n2.5\n\n\n')
    same_as(ran, [np.nan, 1.5, np.nan, np.nan, 2.5])
    assert "3 blank rows, first row 2" in ran.messages


def test_one_word_does_not_make_a_column_categorical(run):
    ran = run("fit a.csv -k 1", a_csv="x\n1.5\n2.5\nlost\n4\n")
    assert "'lost' in row 4, column 'x'" in ran.error


def test_names_in_two_columns_are_alike_only_column_by_column(run):
    assert not run("smooth m.json a.csv --by p,q", a_csv="p,q,x\na b,c,1\na,b c,2\n").messages
    ran = run("smooth m.json b.csv --by p,q", b_csv="p,q,x\n1,Zoë,1\n1,zoë,2\n")
    assert "'1, Zoë', '1, zoë' count as two sequences" in ran.messages


def test_two_rows_of_words_need_a_choice(run):
    text = "day,x\nd,m\n1,0.5\n2,1.5\n3,1\n"
    assert "--header" in run("fit a.csv -k 1", a_csv=text).error
    assert run("fit a.csv -k 1 --header 2 --columns m -o f.json").code == 0


def test_the_newest_row_may_come_first(run):
    ran = run("filter m.json a.csv", a_csv="date,x\n" + "\n".join(ROWS.split()[::-1]))
    assert_allclose(ran.table["p_0"][::-1], MODEL.filter(VALUES).probs[:, 0])
    assert ran.table["date"][0] == "2024-01-09"
    assert "bottom up" in ran.messages


DAYS = [datetime.datetime(2019, 12, 30, 22) + datetime.timedelta(hours=27 * i) for i in range(5)]
MONTHS = [datetime.date(2020 + i // 12, 1 + i % 12, 1) for i in range(10, 15)]


@pytest.mark.parametrize(
    ("form", "times"),
    [
        *((form, DAYS) for form in ("%d-%b-%Y", "%m/%d/%Y %H:%M", "%m/%d/%y %I:%M:%S %p")),
        *((form, DAYS) for form in ("%d.%m.%y", "%B %d, %Y", "%FT%TZ", "%Y,%m,%d")),
        *((form, MONTHS) for form in ("%b-%y", "%m/%Y", "%d/%m/%Y", "%YM%m")),
    ],
)
@pytest.mark.parametrize("onward", [1, -1])
def test_the_order_is_read_from_any_dates(run, form, times, onward):
    names, quote = ("year,month,day", "") if "%Y," in form else ("when", '"')
    rows = [f"{quote}{time:{form}}{quote},{x}" for time, x in zip(times, VALUES, strict=True)]
    text = f",{names},x\n" + "".join(f"{i},{row}\n" for i, row in enumerate(rows[::onward]))
    found = run("filter m.json a.csv", a_csv=text).table["p_0"]
    assert_allclose(found[::onward], MODEL.filter(VALUES).probs[:, 0])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("month,day,x\n12,30,0.1\n12,31,0.3\n1,1,3.2\n1,2,2.5\n", ""),
        ("id,year,x\na,2009,1\na,2009,2\nb,2005,3\nb,2005,1\nc,2001,2\nc,2001,4\n", "--by id"),
    ],
)
def test_a_fall_here_and_there_reverses_nothing(run, text, options):
    ran = run(f"filter m.json a.csv {options}", a_csv=text)
    assert (ran.code, ran.messages) == (0, "")


@pytest.mark.parametrize("header", ["time,450", ",0", "0,1"])
def test_a_header_of_numbers_is_no_observation(run, header):
    text = f"{header}\n" + "".join(f"{t}.5,{t % 3}.25\n" for t in range(12))
    assert "12 observations" in run("fit a.csv -k 1 -o f.json", a_csv=text).out


def test_parquet_may_hold_any_types(run):
    columns = {"x": VALUES, "uuid": [b"\xff"] * 5, "tags": [[1]] * 5}
    pl.DataFrame(columns | {"t": [day - DAYS[0] for day in DAYS]}).write_parquet("a.parquet")
    same_as(run("smooth m.json a.parquet --keep tags,uuid"), VALUES)


def test_gzip_parquet_and_standard_input(run):
    same_as(run("smooth m.json a.CSV.gz", a_CSV_gz=gzip.compress(CLEAN.encode())), VALUES)
    same_as(run("smooth m.json -", stdin=CLEAN), VALUES)
    pl.read_csv(CLEAN.encode(), try_parse_dates=True).write_parquet("a[1].parquet")
    same_as(ran := run("smooth m.json a[1].parquet"), VALUES)
    assert ran.table["date"][0] == "2024-01-05"
    assert "cannot be unpacked" in run("smooth m.json b.csv.gz", b_csv_gz=CLEAN).error
    assert "no Parquet file" in run("smooth m.json b.parquet", b_parquet=CLEAN).error
    assert "no workbook" in run("smooth m.json b.xlsx", b_xlsx=CLEAN).error
    assert "c.csv: No such file" in run("smooth m.json c.csv").error


def test_a_workbook(run):
    book = openpyxl.Workbook()
    book.active.append(["These are notes"])
    sheet = book.create_sheet("data")
    values = [0.1234567890123, "2.5", None, 7]
    for row in [], [None, "Readings"], [], [None, "Date", "X"]:
        sheet.append(row)
    for day, value in enumerate(values, 1):
        sheet.append([None, datetime.datetime(2024, 1, day), value])
    book.save("a.xlsx")
    same_as(ran := run("smooth m.json a.xlsx"), [values[0], 2.5, np.nan, 7])
    assert ran.table["Date"][0] == "2024-01-01"
    book.copy_worksheet(sheet)["C6"] = "#DIV/0!"
    book.save("a.xlsx")
    assert "--sheet" in run("smooth m.json a.xlsx").error
    assert "'#DIV/0!' in row 6" in run("smooth m.json a.xlsx --sheet", "DATA copy").error


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2**32), st.sampled_from([40, 700, 5000]))
def test_batches_and_temporary_files_change_nothing(run, monkeypatch, seed, chunk):
    monkeypatch.setattr(texts, "_CHUNK", chunk)
    monkeypatch.setattr(spools, "MOST_IN_MEMORY", 2000)
    rng = np.random.default_rng(seed)
    x, ids = rng.normal(size=700).round(4), rng.choice(["a", 'b "c", d', "e\nf", "é"], 700)
    x[rng.random(700) < 0.1] = np.nan
    text = pl.DataFrame({"t": range(700), "id": ids, "x": x}).write_csv(line_terminator="\r\n")
    table = run("smooth m.json a.csv --by id", a_csv=text + "Total,,3\r\n\r\n").table
    assert (table["id"].to_list(), table["t"].to_list()) == (ids.tolist(), list(range(700)))
    assert_allclose(table["p_1"], MODEL.smooth(x, by=ids).probs[:, 1], atol=1e-12)
    Path("a.csv").write_text(text + "700,a,inf\n", "utf-8", newline="")
    assert "inf in row 702" in run("smooth m.json a.csv --by id").error
