import numpy as np
import pandas as pd
import pytest

from brian_conn import InputError
from brian_conn.art import pattern_file
from brian_conn.art.pattern_file import read_patterns

X = np.array([[0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 0, 1]])
CLEAN = "0,1,1,0\n1,0,0,1\n0,0,0,1\n"
FRAME = pd.DataFrame(X)


@pytest.fixture
def load_patterns(tmp_path):
    def load_patterns(text, binary=True):
        (tmp_path / "p.csv").write_bytes(text.encode())
        return read_patterns(tmp_path / "p.csv", binary)

    return load_patterns


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").strip(),
        *(CLEAN.replace(",", other) for other in (";", "\t", " ", ", ", "")),
        CLEAN.replace("\n", ",\n\n,,,\n"),
        "Experiment 1\n\nA, b,c,d\n" + CLEAN,
        "1,2,3,4\n" + CLEAN,
        FRAME.to_csv(index=False),
        FRAME.astype(bool).to_csv(index=False, header=False),
        FRAME.astype(float).to_csv(index=False, header=False),
        FRAME.astype(float).to_csv(index=False, header=False, sep=";", decimal=","),
        FRAME.astype(float).to_csv(index=False, header=False, sep=" ", float_format="%.18e"),
        FRAME.to_csv(index=False, header=False, quoting=1),
    ],
)
def test_format_variants_give_same_patterns(load_patterns, text):
    file = load_patterns(text)
    assert (file.patterns.tolist(), file.names) == (X.tolist(), None)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (FRAME.to_csv(), ["0", "1", "2"]),
        ("A,0,1,1,0\nB,1,0,0,1\nC,0,0,0,1", ["A", "B", "C"]),
        ("Label,a,b,c,d\n1,0,1,1,0\n0,1,0,0,1\n1,0,0,0,1", ["1", "0", "1"]),
        ('name,bits\n"a, b",0110\nNA,1001\n7,0001', ["a, b", "NA", "7"]),
        ("0,1,1,0,A\n1,0,0,1,B\n0,0,0,1,C", ["A", "B", "C"]),
        ("Set 1\n0 1 1 0 A\n1 0 0 1 B\n0 0 0 1 C", ["A", "B", "C"]),
        ("a;b;c;d;letter\n0;1;1;0;A\n1;0;0;1;B\n0;0;0;1;C", ["A", "B", "C"]),
        ("a,b,c,d,Label\n0,1,1,0,1\n1,0,0,1,0\n0,0,0,1,7", ["1", "0", "7"]),
        (FRAME.assign(target=[1, 0, 1]).to_csv(index=False), ["1", "0", "1"]),
        (FRAME.assign(letter=[*"ABC"]).to_csv(index=False), ["A", "B", "C"]),
        ('bits,name\n0110,"a, b"\n1001,NA\n0001,1', ["a, b", "NA", "1"]),
    ],
)
def test_first_or_last_column_is_read_as_names(load_patterns, text, names):
    file = load_patterns(text)
    assert (file.patterns.tolist(), file.names) == (X.tolist(), names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n", "no patterns"),
        ("0,1,1\n\n1,2,0\n", "line 3, column 2: .* not '2'"),
        ("0,l,1\n1,0,0\n", "line 1, column 2: .* not 'l'"),
        ("O,1,1\n1,0,0\n", "line 1, column 1: .* not 'O'"),
        ("01l0\n1001\n", "line 1, column 1: .* not '01l0'"),
        ("NaN,NaN\n1,0\n", "line 1, column 2: .* not 'NaN'"),
        ("0,1,1\n1,,0\n", "line 2, column 2: .* an empty cell"),
        ("0,1,1\n1,0,\n", "line 2 has 2 values, but line 1 has 3"),
        ("0,1,1\n1,10\n", "line 2, column 2: .* not '10'"),
        ("0,1,1\n1,0,0\nTotal,1,1\n", "line 3, column 1"),
        ("0,1,A\n1,2,B\n", "line 2, column 2: .* not '2'"),
        ("0,1,1\n1,0,l\n", "line 2, column 3: .* not 'l'"),
        ("id,a,b,label\n1,0,1,1\n", "'label' would count as data"),
        ("7,1,1\n1,0,0\n", "give it the header 'name'"),
    ],
)
def test_invalid_pattern_raises_input_error(load_patterns, text, message):
    with pytest.raises(InputError, match=rf"p\.csv: .*{message}"):
        load_patterns(text)


@pytest.mark.parametrize(
    "options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}, {"index": False}]
)
def test_real_values_are_read_exactly(load_patterns, options):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=[*"abc"])
    file = load_patterns(frame.to_csv(**options), binary=False)
    assert np.array_equal(file.patterns, frame)
    assert file.names == (None if "index" in options else list(map(str, range(30))))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0.5,1.5", r"line 31, column 2: .* not '1\.5'.*MinMaxScaler"),
        ("nan,0.5", "line 31, column 1: .* not 'nan'"),
        ("0.5,0.5,0.5", "line 31 has 3 values"),
    ],
)
def test_invalid_real_value_is_located(load_patterns, line, message):
    with pytest.raises(InputError, match=message):
        load_patterns("0.25,0.5\n" * 30 + line, binary=False)


@pytest.mark.parametrize("binary", [True, False])
def test_numpy_loader_agrees_with_row_parser_on_corrupted_files(binary):
    rng, loaded_count = np.random.default_rng(0), 0
    corruptions = ["", " ", "2", "-1", "nan", "x", "7", '"', '"a"', ' "a"', "'=1", "1.0", "#", "\n"]
    for _ in range(600):
        delimiter, name_index = rng.choice([*",;\t "]), rng.choice([None, 0, 3])
        rows = [[*"abc"], *rng.choice(["0", "1" if binary else "0.5"], (14, 3)).tolist()]
        for index, row in enumerate(rows if name_index is not None else ()):
            row.insert(name_index, f"n{index}" if index or rng.random() < 0.5 else "name")
        rows[rng.integers(11, 15)][rng.choice([0, 1, -1])] = rng.choice(corruptions)
        text = "\n".join(map(delimiter.join, rows[rng.integers(2) :]))
        arguments = text.splitlines(keepends=True), delimiter.replace(" ", "\t"), binary
        if (actual := pattern_file._load_regular_lines(*arguments)) is not None:
            expected = pattern_file._parse_lines(*arguments)
            assert np.array_equal(actual.patterns, expected.patterns), text
            assert actual.names == (expected.names or []), text
            loaded_count += 1
    assert loaded_count > 50


def test_npy_images_are_flattened(tmp_path):
    np.save(tmp_path / "p.npy", X.reshape(3, 2, 2))
    file = read_patterns(tmp_path / "p.npy")
    assert (file.patterns.tolist(), file.shape) == (X.tolist(), (2, 2))


@pytest.mark.parametrize(
    ("array", "byte_count", "message"),
    [
        (X.astype(object), None, r"complete \.npy.*Python objects"),
        (X, -8, r"complete \.npy.*greater than file size"),
        (X, 0, r"complete \.npy.*EOF"),
        (X * 255, None, "row 0, column 1 is 255"),
    ],
)
def test_invalid_npy_file_raises_input_error(tmp_path, array, byte_count, message):
    path = tmp_path / "p.npy"
    np.save(path, array)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=rf"p\.npy: .*{message}"):
        read_patterns(path)
