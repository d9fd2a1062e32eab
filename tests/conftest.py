import signal

import brian2
import matplotlib
import pytest
from brian2.devices.device import reinit_and_delete

matplotlib.use("agg")
# Debugging symbols take a quarter of Cython's compile time, and change no instruction.
brian2.prefs.codegen.cpp.extra_compile_args_gcc += ["-g0"]


@pytest.fixture(autouse=True)
def reset_global_state():
    """Networks run on NumPy, which compiles nothing, unless a test asks for `target`."""
    brian2.prefs.codegen.target = "numpy"
    brian2.start_scope()
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(params=["numpy", "cython", "cpp_standalone"])
def target(request, tmp_path):
    """Each of Brian2's targets in turn. Pick some with `parametrize(..., indirect=True)`."""
    if request.param != "cpp_standalone":
        brian2.prefs.codegen.target = request.param
        yield request.param
        return
    brian2.set_device("cpp_standalone", directory=str(tmp_path / "standalone"), with_output=False)
    brian2.prefs.codegen.cpp.extra_compile_args = ["-w", "-O0", "-std=c++17"]  # builds faster
    yield request.param
    brian2.prefs.codegen.cpp.extra_compile_args = None
    reinit_and_delete()
    brian2.set_device("runtime")


@pytest.fixture
def default_interrupt_handler():
    """A process that was started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
