"""Custom tables: formats, column selection, encoding, and features that leak."""

import csv
import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from mia.data.datasets.sources import read_source
from mia.data.formats import table
from mia.errors import InputError
from mia.study.data_source import DataSource

ROW_COUNT = 300
RNG = np.random.default_rng(0)
# Sorted by label, so that any trace of the row order would predict it.
Y = np.repeat([0, 1, 2], ROW_COUNT // 3)
FRAME = pd.DataFrame(
    {
        "weight": RNG.normal(size=ROW_COUNT).round(4),
        "age": RNG.integers(18, 90, ROW_COUNT),
        "kind": np.array(["ant", "bee", "cow"])[Y],
    }
)
X = FRAME[["weight", "age"]].to_numpy(np.float32)
ROWS = np.arange(ROW_COUNT)


def read_path(path, **settings):
    return read_source(DataSource(name="file", path=path, **{"label": "kind", **settings}), None)


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, **settings):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "data.csv").write_text(text)
        return read_path(tmp_path / "data.csv", **settings)

    return read_content


def replace_cell(column, value, frame=FRAME, index=5):
    frame = frame.astype({column: object})
    frame.loc[index, column] = value
    return frame


def write_r_table(path, separator=" "):
    frame = FRAME.set_axis((ROWS + 1).astype(str))
    text = frame.to_csv(sep=separator, quoting=csv.QUOTE_NONNUMERIC)
    path.write_text(text.removeprefix(f'""{separator}'))


def write_workbook(path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"about": ["visits"]}).to_excel(writer, sheet_name="Notes")
        FRAME.to_excel(writer, sheet_name="Data", startrow=2, startcol=1)
        # The first class's label, once for all its rows.
        writer.sheets["Data"].merge_cells("E4:E103")


WRITERS = {
    **dict.fromkeys(
        ("a.csv", "a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.csv.zip", "A.CSV.GZ"), FRAME.to_csv
    ),
    "a.parquet": FRAME.astype({"kind": "category"}).set_axis(ROWS**2).to_parquet,
    "a.xlsx": write_workbook,
    "r.txt": write_r_table,
    "r.tsv": lambda path: write_r_table(path, "\t"),
    "r.csv": lambda path: write_r_table(path, ","),
    "numpy.txt": lambda path: np.savetxt(path, np.c_[X, Y], header="weight age kind"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_source_gives_same_values_in_each_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    records = read_path(tmp_path / name)
    assert (records.x.tolist(), records.y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.csv.xz", "a.csv.zip"])
def test_read_source_rejects_truncated_file(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=rf"{name}: (truncated|cannot be read)"):
        read_path(path)


def test_read_source_rejects_several_tables_in_one_file(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for name in ("train", "test"):
            FRAME[:2].to_excel(writer, sheet_name=name)
    with pytest.raises(InputError, match="the sheets 'train', 'test' each have"):
        read_path(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("train", "test"):
            archive.writestr(f"{name}.csv", FRAME.to_csv())
    with pytest.raises(InputError, match="holds 2 files"):
        read_path(tmp_path / "a.zip")


def test_read_source_rejects_unsupported_extension(tmp_path):
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(InputError, match=r"not read from \.npy files"):
        read_path(tmp_path / "a.npy")


def test_read_source_error_has_row_number_in_each_format(tmp_path):
    frame = replace_cell("kind", None)
    frame.to_excel(tmp_path / "a.xlsx", startrow=2)
    frame.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.gz").write_bytes(gzip.compress(frame.to_csv().encode()))
    for name, row in (("a.xlsx", 9), ("a.parquet", 6), ("a.gz", 7)):
        with pytest.raises(InputError, match=f"row {row}, column 'kind': an empty cell"):
            read_path(tmp_path / name)


def test_read_source_rejects_nested_parquet_column_unless_dropped(tmp_path):
    FRAME.assign(tags=[[1, 2]] * ROW_COUNT).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"column 'tags': has the type list.*drop_columns"):
        read_path(tmp_path / "a.parquet")
    assert read_path(tmp_path / "a.parquet", drop_columns="tags").x.tolist() == X.tolist()


@pytest.mark.parametrize("marker", ["", "NA", "?", "NaN"])
def test_read_source_encodes_text_and_missing_cells_like_pandas(read_content, monkeypatch, marker):
    monkeypatch.setattr(table, "_BATCH_BYTES", 1024)
    frame = FRAME.assign(
        age=FRAME.age.mask(ROWS % 7 == 0),
        sector=pd.Series(RNG.choice(["private", "public", "none"], ROW_COUNT)).mask(ROWS == 3),
        # Numeric in the first blocks, and text in the last.
        doors=np.where(ROWS < 290, RNG.choice(["2", "4"], ROW_COUNT), "5more"),
        unused=np.nan,
    )
    records = read_content(frame.to_csv(index=False, na_rep=marker))
    expected = np.column_stack(
        [
            frame.weight,
            frame.age.fillna(frame.age.median()),
            frame.age.isna(),
            pd.get_dummies(frame.sector.fillna("")),
            pd.get_dummies(frame.doors),
        ]
    )
    assert records.x.tolist() == expected.astype(np.float32).tolist()
    selection, encoding, imputation = records.notes
    assert selection.endswith(
        "(4): 'weight', 'age', 'sector', 'doors'. Columns left out: 'unused' (empty)."
    )
    assert encoding.endswith("'sector' (4, one for missing cells), 'doors' (3).")
    assert imputation.endswith("'age' (43).")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", ROWS),
        ("Unnamed: 0.1", ROWS % 100),
        ("X", ROWS + 1),
        ("X", RNG.permutation(2 * ROW_COUNT)[:ROW_COUNT]),
        ("visit", ROWS + 10**9),
        ("patient_id", np.sort(RNG.choice(10**8, ROW_COUNT, replace=False))),
        ("PassengerId", RNG.choice(10**8, ROW_COUNT, replace=False)),
        ("ID", [f"P{row}" for row in ROWS]),
    ],
)
def test_read_source_excludes_and_lists_certain_identifier(read_content, name, values):
    records = read_content(FRAME.assign(**{name: values}))
    assert records.x.tolist() == X.tolist()
    assert f"left out: {name!r} (an index or identifier)." in records.notes[0]


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("patient_id", ROWS // 3, "looks like an identifier"),
        ("patient", ROWS // 2, "looks like an identifier"),
        (
            "timestamp",
            10**9 + np.cumsum(RNG.integers(1, 99, ROW_COUNT)),
            "looks like an identifier",
        ),
        ("ticket", RNG.permutation(ROW_COUNT), "looks like an identifier"),
        ("kind_code", 7 - 2 * Y, "is a copy of the label"),
        ("species", np.array(["x", "y", "z"])[Y], "is a copy of the label"),
    ],
)
def test_read_source_rejects_leaking_column_unless_dropped_or_selected(
    read_content, name, values, cause
):
    frame = FRAME.assign(**{name: values})
    with pytest.raises(InputError, match=rf"data\.csv, column '{name}': {cause}.*drop_columns"):
        read_content(frame)
    assert read_content(frame, drop_columns=[name.upper()]).x.tolist() == X.tolist()
    records = read_content(frame, feature_columns=[name, "weight"])
    assert records.x[:, 0].tolist() == X[:, 0].tolist()
    assert f"'weight', '{name}'. Columns left out: 'age' (not in feature" in records.notes[0]


def test_read_source_rejects_one_hot_copy_of_label(read_content):
    with pytest.raises(InputError, match="column 'ant', 'bee', 'cow': is a copy of the label"):
        read_content(FRAME.join(pd.get_dummies(FRAME.kind)))


@pytest.mark.parametrize(
    ("column", "message"), [(ROWS, "feature 2 counts the rows"), (Y, "feature 2: is a copy")]
)
def test_read_source_rejects_leaking_array_feature(tmp_path, column, message):
    np.savez(tmp_path / "a.npz", x=np.c_[X, column], y=Y)
    with pytest.raises(InputError, match=message):
        read_path(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", RNG.choice(10**6, ROW_COUNT, replace=False)),
        ("X", RNG.normal(size=ROW_COUNT)),
        ("lipid", RNG.integers(100, 300, ROW_COUNT)),
        ("site_id", RNG.integers(0, 5, ROW_COUNT)),
        ("hour", ROWS % 24),
        ("sorted_age", np.sort(FRAME.age)),
        ("has_wings", (Y == 1) * 1),
        ("constant", np.ones(ROW_COUNT)),
    ],
)
def test_read_source_keeps_feature_that_is_not_identifier(read_content, name, values):
    assert (
        read_content(FRAME.assign(**{name: values})).x[:, 2].tolist() == np.float32(values).tolist()
    )


def test_read_source_merges_category_spellings(read_content):
    records = read_content("sex,kind\nMale,1\nmale.,2\nFemale,1\nMALE,2\n")
    assert records.x.tolist() == [[0, 1], [0, 1], [1, 0], [0, 1]]


def test_read_source_notes_class_with_single_record(read_content):
    assert (
        read_content(replace_cell("kind", "amt")).notes[0] == "Classes with a single record: 'amt'."
    )


def test_read_source_abbreviates_note_with_hundreds_of_columns(read_content):
    frame = pd.DataFrame(RNG.integers(0, 2, (40, 200)))
    (note,) = read_content(frame, label="0").notes
    assert "(199): '1', '2', " in note and "'10', … (184 more), '195', " in note
    assert len(note) < 250


NUMERIC_LABELS = FRAME.assign(kind=Y)
INVALID_TABLES = {
    **{
        f"row 7: the label {marker!r} is a missing value": replace_cell("kind", marker)
        for marker in ("NA", "?", "NaN", "n/a", "NULL")
    },
    "row 7: the label 'nan' is a missing": replace_cell("kind", "nan", NUMERIC_LABELS),
    "row 7: the label 'None' is a missing": replace_cell("kind", "None", NUMERIC_LABELS),
    "the labels 'ant' and 'Ant' differ only in case": replace_cell("kind", "Ant"),
    "the labels 'ant.' and 'ant' differ only": replace_cell("kind", "ant."),
    "the last row, 'Total', is not a record": replace_cell("kind", "Total", index=ROW_COUNT - 1),
    "row 7, column 'age': '4O' is not a number": replace_cell("age", "4O"),
    "row 7, column 'age': 'inf' is not a finite": replace_cell("age", "inf"),
    "row 2, column 'rate': '0%' is not a number": FRAME.assign(rate=[f"{n % 9}%" for n in ROWS]),
    "column 'remark': has 300 distinct texts": FRAME.assign(remark=[f"see {n}" for n in ROWS]),
    "the point in '2.210' in row 3 could mark": "a;b;kind\n987;1;x\n2.210;2;y\n",
    "the point in '2.210' in row 2 could mark": "a\tb\tkind\n2.210\t1\tx\n987\t2\ty\n",
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_read_source_rejects_invalid_table_with_cause(read_content, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{re.escape(message)}"):
        read_content(INVALID_TABLES[message])


@pytest.mark.parametrize("text", ["a;kind\n2.210;x\n0.5;y\n", "a,kind\n2.210,x\n0,y\n"])
def test_read_source_parses_unambiguous_point_as_decimal(read_content, text):
    assert read_content(text).x[0, 0] == np.float32(2.21)


@pytest.mark.parametrize("names", [["None", "mild", "severe"], ["+", "-", "0"], ["A", "a", "b"]])
def test_read_source_accepts_unusual_class_names(read_content, names):
    assert read_content(FRAME.assign(kind=np.array(names)[Y])).y.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("frame", "label"), [(NUMERIC_LABELS, "0"), (NUMERIC_LABELS[90:], "1"), (FRAME, "ant")]
)
def test_read_source_rejects_table_without_header(read_content, frame, label):
    with pytest.raises(InputError, match=f"'{label}' is a value in a data row.*needs a header"):
        read_content(frame.to_csv(index=False, header=False), label=label)


@pytest.mark.parametrize("names", [["400.5", "401.5", "kind"], ["weight", "age", "1"]])
def test_read_source_accepts_header_with_numeric_names(read_content, names):
    assert (
        read_content(NUMERIC_LABELS.set_axis(names, axis=1), label=names[2]).x.tolist()
        == X.tolist()
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop_columns": ["wieght"]}, "no such column. The nearest is 'weight'"),
        ({"feature_columns": ["age", "kind"]}, "lists 'kind', which is the label"),
        ({"drop_columns": ["age", "weight"]}, "has no feature"),
    ],
)
def test_read_source_rejects_invalid_column_selection(read_content, settings, message):
    with pytest.raises(InputError, match=message):
        read_content(FRAME, **settings)


def test_read_source_with_records_samples_sorted_table_by_class(read_content):
    records = read_content(FRAME, records=150)
    assert np.bincount(records.y).tolist() == [50, 50, 50]
    selected = set(zip(map(tuple, records.x), records.y, strict=True))
    assert len(selected) == 150 and selected <= set(zip(map(tuple, X), Y, strict=True))
    assert "random sample of 150 of the file's 300" in records.notes[-1]


def test_read_source_with_records_keeps_first_rows_of_shuffled_table(read_content):
    order = np.random.default_rng(1).permutation(ROW_COUNT)
    assert read_content(FRAME.iloc[order], records=150).x.tolist() == X[order[:150]].tolist()
