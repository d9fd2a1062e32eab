import pytest

from brian_conn import InputError
from brian_conn.cli.output_directory import MANIFEST_NAME, OutputDirectory


def write_output(directory, text, name="a.csv"):
    with OutputDirectory(directory, [name]).write_file(name) as path:
        path.write_text(text)


def test_second_run_replaces_only_its_output_files(tmp_path):
    directory = tmp_path / "nested" / "out"
    OutputDirectory(directory, ["a.csv"])
    assert not directory.exists()
    write_output(directory, "first")
    (directory / "notes.txt").write_text("user")
    write_output(directory, "other", "b.csv")
    write_output(directory, "second")
    contents = [file.read_text() for file in sorted(directory.glob("[a-z]*"))]
    assert contents == ["second", "other", "user"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv", "has been changed"),
        ("b.csv", "was not written"),
        (MANIFEST_NAME, "is not a brian-conn manifest"),
    ],
)
def test_constructor_rejects_user_files(tmp_path, name, message):
    write_output(tmp_path, "first")
    (tmp_path / name).write_text("user")
    with pytest.raises(InputError, match=message):
        OutputDirectory(tmp_path, ["a.csv", "b.csv"])
    assert (tmp_path / name).read_text() == "user"


def test_file_created_during_write_is_preserved(tmp_path):
    output = OutputDirectory(tmp_path, ["a.csv"])
    with pytest.raises(InputError, match="was not written"), output.write_file("a.csv") as path:
        path.write_text("output")
        (tmp_path / "a.csv").write_text("user")
    assert (tmp_path / "a.csv").read_text() == "user"


def test_symlink_is_not_replaced(tmp_path):
    (tmp_path / "a.csv").symlink_to(tmp_path / "target")
    with pytest.raises(InputError, match="was not written"):
        OutputDirectory(tmp_path, ["a.csv"])


def test_parent_that_is_a_file_raises_input_error(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="not a directory"):
        OutputDirectory(tmp_path / "out" / "nested")
