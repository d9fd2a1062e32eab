import math

import numpy as np
import pandas as pd
import pytest

from brian_conn import InputError
from brian_conn.io.columns import Table
from brian_conn.io.tables import read_table, write_table

CLEAN = "group,trial,response\nNA,1,0.5\nControl,2,1.25\n"


@pytest.fixture
def load_table(tmp_path):
    def load_table(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Table(read_table(path, **options), str(path))

    return load_table


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Rats; second batch\n\n" + CLEAN,
        "Rats, second batch;;\n" + CLEAN.replace(",", ";").replace(".", ","),
        ' Group ,TRIAL,"Response"\n"NA",1,"0,5"\nControl,2.0,"1,25"',
        ",group,trial,response\n0,NA,1,.5\n1,Control,2,125e-2\n",
    ],
)
def test_format_variants_give_same_table(load_table, content):
    table = load_table(content, header_names=["group", "trial"])
    assert table.get_text("group") == ["NA", "Control"]
    assert table.parse_numbers("trial").tolist() == [1, 2]
    assert table.parse_numbers("response").tolist() == [0.5, 1.25]
    assert "subject" not in table


def test_cells_are_text_indexed_by_line_number(load_table):
    table = load_table("Group,Phase 1,Phase 2,Test\n\nNA,+,-,#B/#A\n#2,,10A+,\n")
    assert table.header == ["Group", "Phase 1", "Phase 2", "Test"]
    assert list(table.frame.itertuples()) == [
        (3, "NA", "+", "-", "#B/#A"),
        (4, "#2", "", "10A+", ""),
    ]


def test_line_numbers_count_newlines_in_quoted_cells(load_table):
    table = load_table('a,b\n"x\ny",1\nz,2\n')
    assert table.frame.a.to_dict() == {2: "x\ny", 4: "z"}


@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,", "\t.", "\t,"])
def test_random_numbers_round_trip_exactly(load_table, delimiter, decimal):
    generator = np.random.default_rng(0)
    values = generator.normal(size=200) * 10.0 ** generator.integers(-30, 30, 200)
    text = pd.DataFrame({"x": values}).to_csv(sep=delimiter, decimal=decimal)
    assert load_table(text).parse_numbers("x").tolist() == values.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n,,\n", "empty"),
        ("group,x\n", "no rows"),
        ("name,x\nA,1\n", "line 1: the header needs a column 'group'"),
        ("group,x,X \nA,1,2\n", "two columns named 'X'"),
        ("group,x,y\nA,1\n", "line 2 has 2 cells"),
        ("group,x\nA,1,5\n", "line 2: '5' is in column 3"),
        ("group,,x\nA,1,5\n", "line 2: '1' is in column 2"),
        ('group,x\nA,1\n"B,2\nC,3\n', "line 3: check the quotation marks"),
        ("group,x\nÄ,1\n".encode("cp1252"), "not UTF-8"),
        ("group,x\nA,1\n".encode("utf-16"), "not UTF-8"),
        ("group,x\nA,1\nB,\n", "line 3: column 'x' needs a plain number, not an empty cell"),
        ("group,x\nA,1_0\n", "not '1_0'"),
        ("group,x\nA,1e999\n", "not '1e999'"),
        ("group;x\nA;1.234\n", "line 2: '1.234' in column 'x' could be a decimal or thousands"),
        ('group,x\nA,"1,234"\n', "could be a decimal or thousands"),
        ("group;x\nA;1,5\nB;2.5\n", "line 3: column 'x' has both"),
        ("group,y\nA,1\n", "Unknown column 'x'"),
    ],
)
def test_invalid_table_raises_input_error_with_location(load_table, content, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        load_table(content, header_names=["group"]).parse_numbers("x")


def test_allow_missing_returns_nan(load_table):
    values = load_table("group,x\nA,\nB,NA\nC,\N{MINUS SIGN}2\n").parse_numbers(
        "x", allow_missing=True
    )
    assert [math.isnan(value) for value in values] == [True, True, False]
    assert values[2] == -2


def test_missing_file_error_includes_path(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: cannot be read"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_formula_escaping_round_trips(tmp_path, dtype):
    names = ["=1+1", "+A", "-A", "@x", "'=1", "+", "-", "A+", "'quoted'", 'a,"b";c', "NA"]
    frame = pd.DataFrame({"=name": pd.Series(names, dtype=dtype), "x": -0.1})
    write_table(frame, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert written["'=name"].tolist() == [f"'{name}" for name in names[:5]] + names[5:]
    table = Table(read_table(tmp_path / "out.csv"), "out.csv")
    assert table.get_text("=name") == names == frame["=name"].tolist()
    assert table.parse_numbers("x").tolist() == [-0.1] * len(names)
