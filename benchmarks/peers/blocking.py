"""The blocking experiment and the interface of its peers.

Each peer has `simulate(rule, params, steps)`. `params` maps some of `DEFAULTS` to an array with a
value for each simulation, and `steps` is the number of steps in a stimulus or an ITI. It returns
(simulation, trial, 4): the response's peak and mean, and the weights of A and B.
"""

import numpy as np

from brian_conn import load_model

#: In the order in which the peers unpack them.
_NAMES = ("alpha", "beta", "gamma", "lam", "theta", "k1", "k2", "k3", "k4", "p", "A")
DEFAULTS = {name: load_model("rescorla_wagner").parameters[name] for name in _NAMES}
COLUMNS = ["response_peak", "response_mean", "v_A", "v_B"]
DURATION = 20.0
#: The levels of A, B and the US.
TRIALS = np.array([[1, 0, 1]] * 10 + [[1, 1, 1]] * 10 + [[0, 1, 0], [1, 0, 0]] * 2, dtype=float)


def stack_parameters(params):
    """Return a (simulation, parameter) array, in the order of DEFAULTS."""
    columns = np.broadcast_arrays(*(np.atleast_1d(v) for v in {**DEFAULTS, **params}.values()))
    return np.column_stack(columns).astype(float)


def is_accurate(actual, expected, response_count=2):
    """Responses, the first columns, within 1e-3; weights within 1e-5, absolute plus relative."""
    error = abs(actual - expected)
    weights = (error / (1 + abs(expected)))[..., response_count:]
    return bool(error[..., :response_count].max() < 1e-3 and weights.max() < 1e-5)


def find_coarsest_setting(run, expected, candidates=range(4, 400)):
    """Return the first of `candidates` with which `run` is accurate."""
    return next(setting for setting in candidates if is_accurate(run(setting), expected))
