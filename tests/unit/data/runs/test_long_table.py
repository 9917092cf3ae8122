"""Runs as CSV files, as people and spreadsheets save them."""

import io
import random
import re

import numpy as np
import pandas as pd
import pytest

from mia.data.formats import table
from mia.data.runs import read_runs, select_distilled, split_target
from mia.errors import InputError

BASE_CSV = """model,record,member,loss,label
run2,Zoë,1,0.5,猫
run2,r9,0,1.25,dog
run2,r10,1,2e-3,dog
run10,Zoë,0,3,猫
run10,r9,1,0.125,dog
run10,r10,0,0.75,dog
"""
HEADER, *ROWS = BASE_CSV.splitlines()


def join_lines(rows):
    return "".join(f"{row}\n" for row in rows)


def replace_booleans(true, false):
    return BASE_CSV.replace(",1,", f",{true},").replace(",0,", f",{false},")


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8"):
        path = tmp_path / "my 'runs'.csv"
        path.write_bytes(text.encode(encoding))
        return read_runs(path)

    return read_text


VALID_TABLES = {
    "plain": BASE_CSV,
    "semicolons": BASE_CSV.replace(",", ";"),
    "decimal commas": BASE_CSV.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": BASE_CSV.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', BASE_CSV),
    "byte-order mark and CRLF": "\ufeff" + BASE_CSV.replace("\n", "\r\n"),
    "CR": BASE_CSV.replace("\n", "\r"),
    "no last line end": BASE_CSV.strip(),
    "header case": join_lines([" Model,RECORD , Member,Loss,Label", *ROWS]),
    "spaces": BASE_CSV.replace(",", " , "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', BASE_CSV),
    "blank rows": join_lines([HEADER, "", *ROWS[:2], ",,,,", "  ", *ROWS[2:], "", ",,"]),
    "title": "\ufeffLosses, by model; März\n\n" + BASE_CSV,
    "joined files": join_lines([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "column order": join_lines(",".join(row.split(",")[::-1]) for row in (HEADER, *ROWS)),
    "index and remarks": join_lines([f",{HEADER},remark", *(f'7,{row},"a,\nb"' for row in ROWS)]),
    "delimiter ends the rows": join_lines([HEADER, *(f"{row}," for row in ROWS)]),
    "delimiter ends the header": join_lines([f"{HEADER},", *ROWS]),
    "TRUE": replace_booleans("TRUE", "False"),
    "yes": replace_booleans("yes", "No"),
    "1.0": replace_booleans("1.0", "0.000e+00"),
    "accents stored in two ways": BASE_CSV.replace("ë", "e\u0308", 1),
}


@pytest.mark.parametrize("text", VALID_TABLES.values(), ids=VALID_TABLES)
def test_read_runs_returns_same_values_for_each_csv_dialect(read_text, text):
    runs = read_text(text)
    assert runs.model_names == ("run2", "run10")
    assert runs.record_names.tolist() == ["r9", "r10", "Zoë"]
    assert runs.keep.tolist() == [[False, True, True], [True, False, False]]
    assert (runs.labels.tolist(), runs.label_names) == ([0, 0, 1], ("dog", "猫"))
    losses = np.logaddexp(0, -runs.margins[..., 0])
    np.testing.assert_allclose(losses, [[1.25, 0.002, 0.5], [0.125, 0.75, 3]], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "method"),
    [("runs.parquet", "to_parquet"), ("runs.xlsx", "to_excel"), ("runs.csv.gz", "to_csv")],
)
def test_read_runs_reads_other_table_formats_like_csv(read_text, tmp_path, name, method):
    frame = pd.read_csv(io.StringIO(BASE_CSV)).astype({"member": bool})
    getattr(frame, method)(tmp_path / name)
    actual, expected = read_runs(tmp_path / name), read_text(BASE_CSV)
    assert (actual.digest, actual.label_names) == (expected.digest, expected.label_names)
    assert actual.record_names.tolist() == expected.record_names.tolist()


@pytest.mark.parametrize("marker", ["NA", "?", "NaN", "null"])
def test_read_runs_refuses_missing_label_with_its_row(read_text, marker):
    with pytest.raises(InputError, match=r"'label', row 2: .*missing value"):
        read_text(BASE_CSV.replace("猫", marker))


def test_read_runs_is_invariant_to_row_order_and_batch_size(read_text, monkeypatch):
    rng = random.Random(0)
    rows = [
        f"m{model},{record},{rng.randrange(2)},{rng.choice([0, 3 * rng.random()])},{record % 11}"
        for model in range(12)
        for record in range(30)
    ]
    expected = read_text(join_lines([HEADER, *rows]))
    assert expected.labels.tolist() == [record % 11 for record in range(30)]
    monkeypatch.setattr(table, "_BATCH_BYTES", 512)
    for _ in range(3):
        rng.shuffle(rows)
        runs = read_text(join_lines([HEADER, *rows]))
        assert (runs.digest, runs.default_target) == (expected.digest, 11)
        assert runs.labels.tolist() == expected.labels.tolist()
    with pytest.raises(InputError, match="row 303, column 'loss'"):
        read_text(join_lines([HEADER, *rows[:100], " ", *rows[100:300], "m,r,1,-1,0", *rows[300:]]))


def test_read_runs_accepts_absent_or_empty_label_column(read_text):
    assert read_text(re.sub(",[^,]*$", "", BASE_CSV, flags=re.MULTILINE)).labels is None
    assert read_text(re.sub("dog|猫", "", BASE_CSV)).labels is None


def test_split_target_prefers_name_to_index(read_text):
    runs = read_text(BASE_CSV.replace("run2", "1"))
    assert [split_target(runs, target)[0] for target in ("1", 1, "run10", "0")] == [0, 1, 1, 0]
    with pytest.raises(InputError, match=r"no model 'run1O'.*nearest is 'run10'"):
        split_target(runs, "run1O")


def test_select_distilled_rejects_different_record_names(read_text):
    with pytest.raises(InputError, match="the name 'r8', but 'r9'"):
        select_distilled(read_text(BASE_CSV.replace("r9", "r8")), read_text(BASE_CSV), 1)


INVALID_TABLES = {
    "row 3, column 'loss': 'NaN' is not a finite": BASE_CSV.replace("1.25", "NaN"),
    "row 3, column 'loss': '-1.25' is negative": BASE_CSV.replace("1.25", "-1.25"),
    "row 3, column 'loss': 'n/a' is not a number": BASE_CSV.replace("1.25", "n/a"),
    "row 3, column 'loss': an empty cell": BASE_CSV.replace("1.25", ""),
    "row 3, column 'loss': '1,000.5' has a thousands": BASE_CSV.replace("1.25", '"1,000.5"'),
    "row 3, column 'member': '2'": BASE_CSV.replace("0,1.25", "2,1.25"),
    "row 3, column 'record': an empty cell": BASE_CSV.replace("r9", " ", 1),
    "row 7, column 'loss'": join_lines(["Title", HEADER, "", " ", " ", ROWS[0], "a,b,1,x,c"]),
    "rows 3 and 8: model 'run2' and record 'r9' are repeated": join_lines([HEADER, *ROWS, ROWS[1]]),
    "rows 2 and 7: model 'run2' and record 'Zoë'": join_lines([HEADER, *ROWS[:5], ROWS[0]]),
    "no row for model 'run10' and record 'r10'": join_lines([HEADER, *ROWS[:5]]),
    "row 7: should have 5 cells but has 3": BASE_CSV[:-10],
    "row 3: should have 5 cells but has 6": BASE_CSV.replace("1.25", "1,25"),
    "rows 3 and 6: record 'r9' has the labels 'cat' and 'dog'": BASE_CSV.replace("dog", "cat", 1),
    "'label', row 3: an empty cell": BASE_CSV.replace("dog", "", 1),
    "row 3: the label 0.5 is not a class": BASE_CSV.replace("猫", "1").replace("dog", "0.5"),
    "points ('0.5' in row 2) and commas ('1,25' in row 3)": BASE_CSV.replace("1.25", '"1,25"'),
    "could mark decimals or thousands": join_lines([HEADER, 'a,b,1,"1,234",c']),
    "no column 'loss'. The nearest is 'losses'": BASE_CSV.replace("loss", "losses"),
    "two columns are named 'loss'": BASE_CSV.replace("label", "Loss"),
    "'loss' and 'loss.1', a renamed duplicate": BASE_CSV.replace("label", "loss.1"),
    "row 3, column 'probability': '1.25' is not a prob": BASE_CSV.replace("loss", "probability"),
    "no rows below its header": HEADER,
    "is empty": "\n",
}


@pytest.mark.parametrize(
    ("message", "text"), INVALID_TABLES.items(), ids=range(len(INVALID_TABLES))
)
def test_read_runs_rejects_invalid_table_with_row_and_cause(read_text, message, text):
    with pytest.raises(InputError, match=rf"my 'runs'\.csv.*{re.escape(message)}"):
        read_text(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("rows_before", [0, 2000])
def test_read_runs_rejects_encoding_other_than_utf8(read_text, encoding, rows_before):
    with pytest.raises(InputError, match="not UTF-8"):
        read_text(join_lines([HEADER, *["a,b,1,2,c"] * rows_before, "a,Zoë,1,2,c"]), encoding)


def test_read_runs_rejects_file_above_size_limit(read_text, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="more than the limit of 100"):
        read_text(BASE_CSV)
