from importlib import metadata

import pytest

from brian_conn.cli import main


def test_version_matches_installed_package(capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(["--version"])
    assert exit_info.value.code == 0
    assert capsys.readouterr().out == metadata.version("brian_conn") + "\n"
