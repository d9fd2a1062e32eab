"""Every example runs and draws a figure."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"
# tests/circuits/test_hybrids.py runs the excluded scripts.
EXAMPLES = sorted(
    {path.name for path in EXAMPLE_DIRECTORY.glob("*.py")}
    - {"spiking_dopamine.py", "spiking_td_dopamine.py"}
)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_draws_figure(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name])
    monkeypatch.setattr(pyplot, "show", lambda: None)
    runpy.run_path(str(EXAMPLE_DIRECTORY / name), run_name="__main__")
    assert pyplot.get_fignums()
    for figure in map(pyplot.figure, pyplot.get_fignums()):
        figure.canvas.draw()
        assert any(ax.has_data() for ax in figure.axes)
