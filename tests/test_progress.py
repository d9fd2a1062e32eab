import sys

import pytest

from brian_conn import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_printed_only_on_terminal(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "_DISPLAY_DELAY_SECONDS", 0)
    progress.print_status("Compiling")
    with progress.open_progress_bar("Simulating") as report:
        report(0.5)
    captured = capsys.readouterr()
    assert captured.out == ""
    if is_terminal:
        assert "Compiling" in captured.err
        assert "Simulating" in captured.err
    else:
        assert captured.err == ""
