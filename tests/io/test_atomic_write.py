import pytest

from brian_conn.io.atomic_write import write_atomically


def test_failed_write_keeps_target_and_removes_temporary_files(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "a.csv") as path:
        assert path.suffix == ".csv"
        path.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.csv": "old"}


def test_write_preserves_file_mode(tmp_path):
    (tmp_path / "a").touch(0o600)
    with write_atomically(tmp_path / "a") as path:
        path.write_text("new")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600
