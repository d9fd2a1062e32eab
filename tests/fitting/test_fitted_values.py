"""Starting values and a phase's parameters in `bounds`, and `Fit.simulate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from tests.fitting.synthetic import FIXED, MODEL, draw_trials, fit_table, predict_values

TABLE = draw_trials(3, 30).assign(phase=lambda rows: np.where(rows.trial > 15, "Late", "Early"))
TRUE = pd.DataFrame(
    {"alpha": [0.1, 0.2, 0.3], "alpha[Late]": [0.6, 0.05, 0.4], "v[A]": [0.5, -0.2, 0.8]}
)
RATES = np.where(np.arange(30) < 15, TRUE[["alpha"]], TRUE[["alpha[Late]"]])
VALUES = predict_values(TABLE, RATES, start=np.c_[TRUE["v[A]"], np.zeros(3)])


def test_starting_value_and_phase_parameter_are_recovered_and_simulated(tmp_path):
    bounds = {"alpha": None, "alpha[Late]": None, "v[A]": (-1, 1)}
    fitted = fit_table(TABLE.assign(response=VALUES), bounds, by_subject=True)
    assert_allclose(fitted.params[list(TRUE)], TRUE, atol=1e-5)
    result = fitted.simulate(measures={"error": bc.Measure("prediction_error", statistic="last")})
    assert_allclose(result.trials.error, TABLE.type.str.endswith("+") - VALUES, atol=1e-5)
    result.save(tmp_path / "fitted.nc")
    pd.testing.assert_frame_equal(
        bc.load_result(tmp_path / "fitted.nc").rerun().trials, result.trials
    )
    assert_allclose(fitted.simulate(engine="network").trials.response_mean, VALUES, atol=1e-5)


def test_phase_key_replaces_only_its_value_among_the_phases_params():
    def build_protocol(**params):
        late = bc.Phase("4AB+", params={"lam": 2, "alpha": 0.4, **params})
        return bc.Protocol({"G": {"Early": "4A+", "B": late}, "H": {"Early": "2B+", "B": "3A+"}})

    expected = bc.simulate(MODEL, build_protocol(**{"alpha[A]": 0.05}), {"v": 0.1}).trials
    data = expected.query("group == 'G'")
    bounds = {"alpha[A, B]": (0, 1), "v": (-1, 1)}
    fitted = bc.fit(MODEL, build_protocol(), data, bounds, seed=0)
    assert fitted.params == pytest.approx({"alpha[A, B]": 0.05, "v": 0.1}, rel=1e-4)
    simulated = fitted.simulate().trials.query("group == 'G'")
    assert_allclose(simulated.response_mean, data.response_mean, atol=1e-5)
    with pytest.raises(bc.InputError, match="both bounds and a fixed value"):
        bc.fit(MODEL, build_protocol(), data, bounds, initial={"v": 0})
    with pytest.raises(bc.InputError, match="starting value, so its bounds must be"):
        bc.fit(MODEL, build_protocol(), data, ["v[A]"])


@pytest.mark.filterwarnings("ignore:.*NaN estimates")
@pytest.mark.parametrize("options", [{}, {"by_subject": True}, {"hierarchical": True}])
@pytest.mark.parametrize("kind", ["shuffled", "jittered", "table", "continued"])
def test_simulation_repeats_each_subjects_trials(kind, options):
    timing = {"cs_duration": (20, 30)} if kind == "jittered" else {}
    groups = {"G": bc.Phase("6A+/6B-", shuffle=True), "H": bc.Phase("5A-/5B+", shuffle=True)}
    protocol, initial = bc.Protocol(groups, us_duration=5, **timing), None
    labels = ["s0", "s1", "s2", "s3", "s4"]
    if kind == "continued":
        initial = bc.simulate(MODEL, bc.Protocol("2AB+"), subject_params={"lam": range(1, 6)})
        labels = range(5)
    rates = {"alpha": np.linspace(0.2, 0.4, 5)}
    trials = bc.simulate(
        MODEL, protocol, FIXED, subject_params=rates, initial=initial, seed=5
    ).trials
    trials = trials[(trials.group == "G") == (trials.subject < 3)]
    noise = np.random.default_rng(0).normal(0, 0.02, len(trials))
    data = trials[["group", "trial", "type"]].assign(
        subject=np.take(labels, trials.subject),
        response=(trials.response_mean + noise).where(trials.subject != 1),
    )
    protocol = bc.Protocol.from_trials(data) if kind == "table" else protocol
    fitted = bc.fit(
        MODEL, protocol, data, ["alpha"], params=FIXED, initial=initial, seed=0, **options
    )
    simulated = fitted.simulate().trials
    assert len(simulated) == len(data) - 12 * bool(options)
    merged = fitted.data.merge(simulated.astype({"subject": data.subject.dtype}))
    assert len(merged) == len(fitted.data)
    assert_allclose(merged.response_mean, merged.predicted, atol=1e-6)
