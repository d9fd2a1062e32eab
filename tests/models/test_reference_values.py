"""Six trial-level models against values that were cross-checked with other simulators.

docs/models.md names the simulators. A probe's prediction depends on every earlier update.
"""

import pytest
from numpy.testing import assert_allclose

import brian_conn as bc

DESIGNS = {
    "blocking": ["8A+", "8AB+", "#B", "#A", "#AB"],
    "conditioned_inhibition": [*["A+", "AB-"] * 10, "#B", "#A", "#AB"],
    "latent_inhibition": ["6A-", "8A+", "8A-", "#A"],
}
PARAMETERS = {
    "rescorla_wagner_1972": {
        "alpha[A]": 0.4,
        "alpha[B]": 0.25,
        "beta_on": 0.5,
        "beta_off": 0.3,
        "lam": 1.0,
    },
    "pearce_kaye_hall_1982": {
        "alpha0[A]": 0.9,
        "alpha0[B]": 0.6,
        "salience": 0.5,
        "beta_ex": 0.6,
        "beta_in": 0.4,
        "gamma": 0.3,
        "lam": 1.0,
    },
    "li_2011": {"v0": 0.0, "alpha0": 0.926, "kappa": 0.857, "eta": 0.166},
    "mackintosh_1975": {
        "alpha0[A]": 0.5,
        "alpha0[B]": 0.4,
        "beta_on": 0.4,
        "beta_off": 0.2,
        "theta": 0.2,
        "alpha_min": 0.1,
        "alpha_max": 1.0,
        "lam": 1.0,
    },
    "kalman": {"prior_variance": 1.0, "noise_variance": 1.0, "diffusion_variance": 0.01},
    "pearce_1987": {"intensity[A]": 1.0, "intensity[B]": 0.5, "beta": 0.25, "lam": 1.0},
}
EXPECTED_PROBES = {
    "rescorla_wagner_1972": {
        "blocking": [0.06174690917926398, 0.9310228946868225, 0.9927698038660865],
        "conditioned_inhibition": [-0.3092047289029824, 0.6579495180593163, 0.34874478915633395],
        "latent_inhibition": [0.29929786376833234],
    },
    "pearce_kaye_hall_1982": {
        "blocking": [-0.007829852447632518, 1.0219792424922949, 1.0141493900446623],
        "conditioned_inhibition": [-0.6097699964508116, 1.0768082203718037, 0.46703822392099203],
        "latent_inhibition": [0.36409555589350195],
    },
    "li_2011": {
        "blocking": [0.0005323670857042453, 0.9994676812850098, 1.000000048370714],
        "conditioned_inhibition": [-0.945454789243614, 0.9565836477997826, 0.01112885855616852],
        "latent_inhibition": [0.04306955193296852],
    },
    "mackintosh_1975": {
        "blocking": [0.39854337947895735, 0.9988956325748054, 1.3974390120537628],
        "conditioned_inhibition": [0.0, 0.5481590023434116, 0.5481590023434116],
        "latent_inhibition": [0.38025135667181936],
    },
    "kalman": {
        "blocking": [0.07818365138513263, 0.9146893335484482, 0.9928729849335808],
        "conditioned_inhibition": [-0.8003969662216717, 0.8664706743460823, 0.0660737081244106],
        "latent_inhibition": [0.2776872946307173],
    },
    "pearce_1987": {
        "blocking": [0.12000752483598061, 1.1399021346328988, 0.9599472978152335],
        "conditioned_inhibition": [-0.216840517836748, 0.7854964199458581, 0.16226341690265866],
        "latent_inhibition": [0.09009031928144395],
    },
}


@pytest.mark.parametrize("model", PARAMETERS)
def test_probes_match_reference_values(model):
    trials = bc.simulate(model, bc.Protocol(DESIGNS), PARAMETERS[model], record=False).trials
    for design, expected in EXPECTED_PROBES[model].items():
        actual = trials.response_mean[trials.group == design].iloc[-len(expected) :]
        assert_allclose(actual, expected, rtol=0, atol=1e-12, err_msg=design)
