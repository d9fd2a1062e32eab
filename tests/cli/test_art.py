import pytest
from matplotlib import image

from brian_conn.cli import main


@pytest.fixture(autouse=True)
def create_pattern_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.csv").write_text("=a,1,1,0,0\nb,0,0,0,1\nc,1,0,0,0\nd,0,0,1,1\ne,0,0,0,0\n")


def test_command_writes_and_replaces_output_files(tmp_path, capsys):
    assert main(["art", "p.csv", "--rho", "0.9", "--complement", "--shape", "4x1"]) == 0
    assert main(["art", "p.csv", "--rho", "0.4"]) == 0
    output = tmp_path / "results"
    labels = ["pattern,name,category", "0,'=a,0", "1,b,1", "2,c,0", "3,d,1", "4,e,-1"]
    assert (output / "labels.csv").read_text().splitlines() == labels
    assert (output / "templates.csv").read_text().splitlines()[1:] == ["1,0,0,0", "0,0,0,1"]
    assert image.imread(output / "templates.png").min() < 0.2
    assert "Categories: 2, at rho 0.4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: cannot be read"),
        (["p.csv", "--alpha", "1"], "--alpha does not apply to --model art1"),
        (["p.csv", "--model", "fuzzy-art", "--complement"], "--complement does not apply"),
        (["p.csv", "--rho", "7"], "rho must be"),
        (["p.csv", "--shape", "3x3"], "does not hold the 4 bits"),
    ],
)
def test_invalid_input_prints_error_and_writes_nothing(tmp_path, capsys, arguments, message):
    assert main(["art", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


def test_fuzzy_models_write_category_ranges(tmp_path, capsys):
    (tmp_path / "real.csv").write_text("x,y,class\n0.25,0.5,a\n0.5,0.25,a\n0.75,0.75,b\n")
    templates = tmp_path / "results" / "templates.csv"
    assert main(["art", "real.csv", "--model", "fuzzy-art", "--rho", "0.5"]) == 0
    assert templates.read_text().split() == ["min_0,min_1,max_0,max_1", "0.25,0.25,0.75,0.75"]
    assert main(["art", "real.csv", "--model", "fuzzy-artmap"]) == 0
    assert templates.read_text().split()[1:] == ["a,0.25,0.25,0.5,0.5", "b,0.75,0.75,0.75,0.75"]
    (tmp_path / "real.csv").write_text("0.25,0.5\n")
    assert main(["art", "real.csv", "--model", "fuzzy-artmap"]) == main(["art", "real.csv"]) == 2
    errors = capsys.readouterr().err
    assert "needs a class for every pattern" in errors
    assert "use --model fuzzy-art" in errors


def test_user_file_is_preserved(tmp_path):
    (tmp_path / "labels.csv").write_text("user")
    assert main(["art", "p.csv", "--out", "."]) == 2
    assert (tmp_path / "labels.csv").read_text() == "user"
    assert not (tmp_path / "templates.png").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,a,b\ncat,?,?\ndog,1,0\nhen,0,1\n", "line 2, column 2: patterns may hold only"),
        ("name,a,b\ncat,,\ndog,1,0\nhen,0,1\n", "line 3 has 2 values, but line 2 has 0"),
        ("name,a,b,c\ncat,1,2,3\ndog,1,0,1\n", "line 2, column 3: patterns may hold only"),
        ("a,b,c\n0,0,1,1\n1,1,0,1\n", "header has 3 columns, but the lines have 4"),
        ("a,b,c\n1,1,\n1,0,\n", "header has 3 columns, but the lines have 2"),
        ("a,b,label,c\n0,0,1,1\n1,1,0,1\n", "column 'label' would count as data"),
    ],
)
def test_invalid_pattern_file_prints_error(tmp_path, capsys, text, message):
    (tmp_path / "patterns.csv").write_text(text)
    assert main(["art", "patterns.csv"]) == 2
    assert message in capsys.readouterr().err
