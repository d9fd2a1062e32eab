import json
import subprocess
import sys
import warnings
from pathlib import Path

import brian2
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import brian_conn as bc

MODEL = "rescorla_wagner"
#: Written by version 0.1.0. It is never rewritten: every later release must open it.
FORMAT_1 = Path(__file__).with_name("format_1.nc")
SHUFFLED = bc.Protocol({"G": {"Train": "!2A+/2B-", "Test": "#A"}, "H": {"Train": "A+"}}, iti=(5, 9))
SPECIAL_TRIAL = bc.Trial([bc.Stimulus("a/b%2F", 0, 20), bc.Stimulus("US", 0, 20)], count=2)
SPECIAL_NAMES = bc.Protocol({"NA": {"nan": [SPECIAL_TRIAL], "1": "#(é)"}, "音/$ ": {"nan": "A+"}})


def simulate_continuation():
    earlier = bc.simulate(MODEL, bc.Protocol("2C+"), subject_params={"theta": [0.1, 0.3]})
    return bc.simulate(MODEL, SHUFFLED, initial=earlier)


RUNS = {
    "default": lambda: bc.simulate(MODEL, "blocking", {"theta[B]": 0.05}),
    "special characters": lambda: bc.simulate(
        MODEL, SPECIAL_NAMES, sweep={"theta[a/b%2F]": [0.1, 0.2], "iti": [5, 9]}
    ),
    "points": lambda: bc.simulate(
        MODEL, SHUFFLED, sweep=pd.DataFrame({"lam": [0.1, 0.2], "gap": [0, 1]}), keep="Test"
    ),
    "subjects": lambda: bc.simulate(
        MODEL, SHUFFLED, subject_params={"group": list("HGHG"), "theta": [0.1, 0.2, 0.3, 0.4]}
    ),
    "options": lambda: bc.simulate(
        MODEL,
        SHUFFLED.replace(time_unit=5 * brian2.ms),
        subjects=3,
        initial={"v[B]": np.float32(0.25)},
        learning=False,
        record=["v"],
        record_dt=10 * brian2.ms,
        tolerance=1e-7,
    ),
    "continued": simulate_continuation,
    "network": lambda: bc.simulate(MODEL, bc.Protocol("A+"), engine="network", dt=0.2),
    "spiking": lambda: bc.simulate_spiking(MODEL, bc.Protocol("A+", iti=1), neurons=20),
}


def save_and_load(result, directory):
    result.save(directory / "run.nc")
    return bc.load_result(directory / "run.nc")


def assert_results_equal(actual, expected):
    xr.testing.assert_identical(actual.data, expected.data)
    pd.testing.assert_frame_equal(actual.trials, expected.trials, check_exact=True)


@pytest.mark.parametrize("name", RUNS)
def test_trial_table_is_the_same_before_and_after_the_dataset_is_built(name):
    result = RUNS[name]()
    trials = result.trials
    pd.testing.assert_frame_equal(bc.Result(result.data).trials, trials, check_exact=True)
    assert not np.shares_memory(
        trials["response_mean"].to_numpy(), result.data["response_mean"].values
    )


@pytest.mark.parametrize("name", RUNS)
def test_loaded_result_and_its_rerun_equal_original(name, tmp_path):
    result = RUNS[name]()
    loaded = save_and_load(result, tmp_path)
    assert_results_equal(loaded, result)
    assert (loaded.model, loaded.protocol) == (result.model, result.protocol)
    assert_results_equal(loaded.rerun(), result)


def test_measured_result_round_trips_and_rejects_rerun(tmp_path):
    stimuli = bc.Stimuli(bc.Protocol("A+", iti=1), seed=1)
    neuron = brian2.SpikeGeneratorGroup(1, [0, 0], [10, 50] * brian2.ms)
    monitor = brian2.SpikeMonitor(neuron)
    brian2.Network(stimuli, neuron, monitor).run(stimuli.duration)
    measured = bc.measure(monitor, stimuli)
    loaded = save_and_load(measured, tmp_path)
    xr.testing.assert_equal(loaded.data, measured.data)
    pd.testing.assert_frame_equal(loaded.trials, measured.trials)
    with pytest.raises(bc.InputError, match="network of your own"):
        loaded.rerun()


def test_loaded_result_supports_plot_continuation_and_overwrite(tmp_path):
    first = bc.simulate(MODEL, bc.Protocol("3A+"))
    loaded = save_and_load(save_and_load(first, tmp_path), tmp_path)
    assert loaded.plot().axes
    single_run = bc.simulate(MODEL, bc.Protocol(["3A+", "2AB+"])).trials
    continuation = bc.simulate(MODEL, bc.Protocol("2AB+"), initial=loaded).trials
    assert continuation[["v_A", "v_B"]].to_numpy() == pytest.approx(
        single_run[["v_A", "v_B"]][3:], abs=1e-5
    )


def test_xarray_reads_data_and_metadata(tmp_path):
    result = bc.simulate(MODEL, SHUFFLED, {"theta": 0.3}, seed=2**70)
    result.save(tmp_path / "run.nc")
    data = xr.load_dataset(tmp_path / "run.nc")
    xr.testing.assert_equal(data, result.data)
    assert data.attrs["brian_conn_format"] == 1
    assert "dv/dt" in json.loads(data.attrs["model"])["synapses"]
    settings = json.loads(data.attrs["settings"])
    assert (settings["seed"], settings["params"]) == (2**70, {"theta": 0.3})
    assert json.loads(data.attrs["versions"])["brian2"] == brian2.__version__


def test_format_1_file_loads_and_reruns(tmp_path):
    old = bc.load_result(FORMAT_1)
    assert (old.seed, old.model.name, len(old.trials)) == (1, MODEL, 24)
    assert old.trials.v_A[0] == pytest.approx(0.0771845, abs=1e-6)
    pd.testing.assert_frame_equal(
        old.rerun().trials.filter(regex="^(?!peak)"),
        old.trials.filter(regex="^(?!peak)"),
        atol=1e-3,
    )
    assert save_and_load(old, tmp_path).data.attrs["versions"] == old.data.attrs["versions"]


def test_rerun_applies_changed_arguments():
    first = bc.simulate(MODEL, SHUFFLED, {"theta": 0.3}, subjects=2, tolerance=1e-6)
    options = {"subjects": 3, "seed": first.seed, "dt": 0.5}
    expected = bc.simulate(MODEL, SHUFFLED, {"theta": 0.3, "lam": 0.2}, **options)
    changed = first.rerun(params={"lam": 0.2}, subjects=3, dt=0.5)
    assert_results_equal(changed, expected)
    assert changed.rerun(tolerance=1e-4).settings["tolerance"] == 1e-4
    assert RUNS["network"]().rerun(engine="fused").settings["tolerance"] == 1e-5
    with pytest.raises(bc.InputError, match="Did you mean 'seed'"):
        first.rerun(sead=1)
    with pytest.raises(bc.InputError, match="takes no sweep"):
        RUNS["points"]().rerun(engine="spiking")


@pytest.mark.parametrize("fraction", [0, 0.0001, 0.01, 0.5, 0.9999])
def test_truncated_file_raises_input_error(fraction, tmp_path):
    content = FORMAT_1.read_bytes()
    (tmp_path / "cut.nc").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(bc.InputError, match=r"cut\.nc: this file is cut short"):
        bc.load_result(tmp_path / "cut.nc")


def test_flipped_data_bit_raises_input_error(tmp_path):
    content = bytearray(FORMAT_1.read_bytes())
    content[content.index(bc.load_result(FORMAT_1).trials.v_A[0].tobytes())] ^= 1
    (tmp_path / "run.nc").write_bytes(content)
    with pytest.raises(bc.InputError, match="damaged"):
        bc.load_result(tmp_path / "run.nc")


def test_unsupported_file_raises_input_error(tmp_path):
    (tmp_path / "newer.nc").write_bytes(FORMAT_1.read_bytes())
    with h5py.File(tmp_path / "newer.nc", "a") as file:
        file.attrs["brian_conn_format"] = 99
    xr.Dataset({"x": ("t", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    (tmp_path / "text.nc").write_text("group,trial\n")
    messages = {"newer": "format 99.*Upgrade", "other": "not a result", "text": "not a result"}
    for name, message in (messages | {"absent": "cannot be read"}).items():
        with pytest.raises(bc.InputError, match=message):
            bc.load_result(tmp_path / f"{name}.nc")


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda data: data.drop_vars("response_mean"), "lacks response_mean"),
        (lambda data: data.assign_attrs(protocol="[]"), "lacks protocol"),
        (lambda data: data.assign_attrs(settings='{"engine": "fused"}'), "lacks seed, learned"),
        (lambda data: data.isel(subject=0), "lacks the 'subject' axis"),
    ],
)
def test_file_without_required_contents_raises_input_error(modify, message, tmp_path):
    modify(xr.load_dataset(FORMAT_1)).to_netcdf(tmp_path / "run.nc")
    with pytest.raises(bc.InputError, match=message):
        bc.load_result(tmp_path / "run.nc")


def test_failed_write_raises_oserror_and_preserves_existing_file(tmp_path):
    script = f"""
import resource, brian_conn as bc
result = bc.load_result({str(FORMAT_1.with_suffix("") / "fused.nc")!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    result.save("run.nc")
except OSError as error:
    print(error.strerror, len(result.trials))
"""
    (tmp_path / "run.nc").write_bytes(b"earlier")
    output = subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True)
    assert output == "File too large 12\n"
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def replace_random_stream(monkeypatch):
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: np.random.Generator(np.random.MT19937(seed))
    )


def render_pixels(axes):
    axes.figure.canvas.draw()
    return np.array(axes.figure.canvas.buffer_rgba())


RANDOM = bc.Protocol(
    {"H": {"Train": "A+"}, "G": {"Train": "!4A+/4B-", "Test": "!#A/#B"}}, iti=(5, 40)
)
LAST_RUN = {"group": "G", "subject": 1}


@pytest.mark.parametrize(
    ("run", "options", "plot", "selection"),
    [
        (bc.simulate, {}, "plot_time_course", LAST_RUN),
        (bc.simulate, {"keep": "Test"}, "plot_time_course", LAST_RUN),
        (
            bc.simulate,
            {"sweep": {"cs_duration": [9, 20]}},
            "plot_time_course",
            {**LAST_RUN, "point": 0},
        ),
        (bc.simulate, {}, "plot_trial_image", {**LAST_RUN, "variable": "response"}),
        (bc.simulate, {"record": False}, "plot_learning_curve", {}),
        (bc.simulate, {"record": False, "keep": "Test"}, "plot_probes", {}),
        (bc.simulate_spiking, {"record": False, "neurons": 10, "dt": 0.2}, "plot_raster", LAST_RUN),
    ],
)
def test_plot_is_independent_of_random_stream(run, options, plot, selection, tmp_path, monkeypatch):
    result = run(MODEL, RANDOM, subjects=2, seed=2, **options)
    expected = render_pixels(getattr(result, plot)(**selection))
    replace_random_stream(monkeypatch)
    assert np.array_equal(
        render_pixels(getattr(save_and_load(result, tmp_path), plot)(**selection)), expected
    )


def test_rerun_warns_if_seed_gives_different_trials(tmp_path, monkeypatch):
    # Nothing in the kept trial shows the order of those before it.
    shuffled = bc.Protocol({"G": {"Train": "!9A+/9AB-", "Test": "#A"}})
    loaded = save_and_load(
        bc.simulate(MODEL, shuffled, seed=1, keep="Test", record=False), tmp_path
    )
    fixed = bc.simulate(MODEL, bc.Protocol("2A+", iti=(5, 9)), sweep={"iti": [5, 9]})
    replace_random_stream(monkeypatch)
    for changes in ({}, {"subjects": 2}, {"seed": 1}):
        with pytest.warns(bc.BrianConnWarning, match="other trial orders and ITIs"):
            loaded.rerun(**changes)
    with warnings.catch_warnings(action="error", category=bc.BrianConnWarning):
        loaded.rerun(seed=2)
        assert_results_equal(fixed.rerun(), fixed)


def test_result_without_time_series_stores_only_kept_trials():
    data = bc.simulate(MODEL, RANDOM, subjects=2, keep="Test", record=False).data
    assert dict(data.sizes) == {"group": 2, "subject": 2, "trial": 2, "cue": 2}


@pytest.mark.parametrize(
    ("run", "protocol", "options"),
    [
        (bc.simulate, RANDOM, {}),
        (bc.simulate, RANDOM, {"keep": "Test"}),
        (bc.simulate, RANDOM, {"sweep": {"cs_duration": [9, 20]}}),
        (bc.simulate, RANDOM.replace(iti=7), {"record": False}),
        (bc.simulate, RANDOM.replace(iti=7), {"record": False, "sweep": {"gap": [0, 2]}}),
        (bc.simulate_spiking, bc.Protocol("!2A+/2B-", iti=(1, 3)), {"neurons": 10, "dt": 0.2}),
    ],
)
def test_rerun_uses_stored_orders_and_itis(run, protocol, options, tmp_path, monkeypatch):
    result = run(MODEL, protocol, subjects=3, seed=2, **options)
    replace_random_stream(monkeypatch)
    repeated = save_and_load(result, tmp_path).rerun()
    for name in ["type", "trial_start", *(result.data if run is bc.simulate else ())]:
        xr.testing.assert_equal(repeated.data[name].variable, result.data[name].variable)


def test_rerun_without_time_series_derives_itis_from_trial_starts(monkeypatch):
    result = bc.simulate(MODEL, RANDOM, subjects=2, seed=2, record=False)
    replace_random_stream(monkeypatch)
    with pytest.warns(bc.BrianConnWarning, match="missing ones differ"):  # the last ITI
        repeated = result.rerun(subjects=3).data.isel(subject=[0, 1])
    np.testing.assert_array_equal(repeated["type"], result.data["type"])
    np.testing.assert_allclose(repeated["trial_start"], result.data["trial_start"], rtol=1e-12)
