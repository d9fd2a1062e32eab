"""Parameter declarations, and the conversion of times and rates."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from brian2 import Hz, ms, second, volt

import brian_conn as bc
from brian_conn.batch.plan import build_plan
from brian_conn.cli import main
from brian_conn.io.bundled import list_bundled_names

RW = bc.load_model("rescorla_wagner")
PROTOCOL = bc.Protocol(["6A+", "4A-"], time_unit="0.1 s")
UNDECLARED = bc.Model.from_dict({**RW.to_dict(), "declarations": {}})


def test_declaration_is_split_from_value():
    table = {"value": 0.2, "range": [0.1, 0.5], "unit": "time", "description": "A\n  test"}
    arguments = UNDECLARED.to_dict()
    arguments["parameters"]["theta"] = table
    model = bc.Model(**arguments)
    assert model.parameters["theta"] == 0.2
    assert model.ranges == {"theta": (0.1, 0.5)}
    assert "theta=0.2 [0.1, 0.5] time A test" in " ".join(repr(model).split())
    assert bc.Model.from_dict(json.loads(json.dumps(model.to_dict()))) == model
    assert pickle.loads(pickle.dumps(model)) == model


def test_base_declarations_merge_by_key(tmp_path):
    path = tmp_path / "child.toml"
    path.write_text(
        'base = "rescorla_wagner"\n'
        'synapses = """dv/dt = theta*x_pre*(lam*z - v)/time_unit : 1 (clock-driven)\n'
        'prediction_post = v*x_pre : 1 (summed)"""\n'
        "[parameters]\nalpha = 7\ntheta = { range = [0, 3] }\n"
    )
    model = bc.load_model(path)
    assert (model.parameters["alpha"], model.parameters["theta"]) == (7, 0.1)
    assert model.declarations["alpha"] == RW.declarations["alpha"]
    assert (model.ranges["theta"], model.declarations["theta"].unit) == ((0, 3), "rate")
    assert "gamma" not in model.ranges
    assert pickle.loads(pickle.dumps(model)) == model


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"value": 1, "rnge": [0, 2]}, "range"),
        ({"value": 3, "range": [0, 2]}, "outside range"),
        ({"range": [2, 0]}, "low < high"),
        ({"range": [0, 1, 2]}, "low < high"),
        ({"range": [0, float("inf")]}, "finite"),
        ({"unit": "second"}, "unit must be"),
        ({"value": "2 s"}, "must be a number"),
        ({"description": 1}, "must be text"),
    ],
)
def test_invalid_declaration(table, message):
    with pytest.raises(bc.InputError, match=f"'theta'.*{message}"):
        RW.replace(parameters={"theta": table})


def test_new_declaration_needs_value():
    with pytest.raises(bc.InputError, match="needs a 'value'"):
        bc.Model(adaptive="response = k : 1", parameters={"k": {"range": [0, 1]}})


@pytest.mark.parametrize("name", list_bundled_names("model"))
def test_bundled_model_is_fully_declared(name):
    model = bc.load_model(name)
    assert {"cs_duration", "us_duration", "iti"} <= model.timing.keys()
    for parameter, value in model.parameters.items():
        low, high = model.ranges[parameter]
        assert low <= value <= high
        assert model.declarations[parameter].description


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("tau_trace", 0.3 * second, 3),
        ("tau_trace[A]", "1 min", 600),
        ("theta", 0.7 * Hz, 0.07),
        ("theta", "0.7Hz", 0.07),
        ("theta", "42/min", 0.07),
        ("theta", "42 per min", 0.07),
        ("theta", 1 / (500 * ms), 0.2),
    ],
)
def test_quantity_is_converted_in_every_argument(key, value, expected):
    def get_value(protocol=PROTOCOL, set_index=0, **options):
        batch = build_plan("sutton_barto", protocol, **options).batch
        return batch.parameters.get_values(
            key.removesuffix("[A]"), batch.varying_values, batch.outcome_indices, set_index
        )

    assert get_value(params={key: value}) == expected
    assert get_value(sweep={key: [value]}) == expected
    assert get_value(sweep=pd.DataFrame({key: [value]})) == expected
    assert get_value(subject_params=pd.DataFrame({key: [value]})) == expected
    protocol = PROTOCOL.replace(groups=[bc.Phase("A+", params={key: value})])
    restored = bc.Protocol.from_dict(json.loads(json.dumps(protocol.to_dict())))
    assert restored == protocol
    assert get_value(restored, set_index=1) == expected


@pytest.mark.parametrize(
    ("params", "protocol", "message"),
    [
        ({"theta": "2 s"}, PROTOCOL, "number or a rate"),
        ({"lam": 2 * Hz}, PROTOCOL, "takes no units"),
        ({"theta": 2 * volt}, PROTOCOL, "must be a number, a time"),
        ({"theta": "2 mHz"}, PROTOCOL, "must be a number, a time"),
        ({"theta": "2 Hz"}, "blocking", "needs a time_unit"),
        ({"thta": "2 Hz"}, PROTOCOL, "theta"),
    ],
)
def test_invalid_quantity(params, protocol, message):
    with pytest.raises(bc.InputError, match=message):
        bc.simulate(RW, protocol, params)


def test_sweep_of_quantity_array_survives_rerun(tmp_path):
    result = bc.simulate(RW, PROTOCOL, sweep={"theta": [1, 3] * Hz})
    expected = bc.simulate(RW, PROTOCOL, sweep={"theta": [0.1, 0.3]}).trials
    result.save(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(bc.load_result(tmp_path / "result.nc").rerun().trials, expected)


def test_fit_uses_declared_ranges():
    data = bc.simulate(RW, PROTOCOL, {"theta": 0.25}).trials
    fitted = bc.fit(RW, PROTOCOL, data, ["theta"], seed=0)
    assert fitted.bounds == {"theta": RW.ranges["theta"]}
    assert fitted.params["theta"] == pytest.approx(0.25, rel=1e-3)
    for bounds in (["theta"], {RW.name: ["theta"]}):
        assert bc.rank_models([RW], PROTOCOL, data, bounds).fit[0].bounds == fitted.bounds
    with pytest.raises(bc.InputError, match="declares no range for 'theta'"):
        bc.fit(UNDECLARED, PROTOCOL, data, ["theta"])


@pytest.mark.parametrize("bounds", ["theta", "theta=1Hz:5Hz"])
def test_command_takes_names_and_quantities(tmp_path, bounds):
    protocol, data = tmp_path / "protocol.toml", tmp_path / "data.csv"
    protocol.write_text('time_unit = "0.1 s"\ngroups = ["6A+", "4A-"]')
    bc.simulate(RW, protocol, {"theta": 0.25, "alpha": 0.2}).trials.to_csv(data, index=False)
    options = ["--bounds", bounds, "--set", "alpha=2 Hz", "--out", str(tmp_path / "out")]
    assert not main(["fit", str(protocol), str(data), *options])
    estimates = pd.read_csv(tmp_path / "out/parameters.csv").select_dtypes("number")
    np.testing.assert_allclose(estimates.iloc[0, 0], 0.25, rtol=1e-3)
