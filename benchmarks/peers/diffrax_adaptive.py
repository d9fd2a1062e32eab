"""The blocking experiment with diffrax's adaptive solvers, for ITIs of any length."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from .blocking import DURATION, TRIALS, stack_parameters
from .jax_rk4 import build_derivatives

SOLVERS = {"Tsit5": diffrax.Tsit5, "Kvaerno5": diffrax.Kvaerno5}
_PEAK_SAMPLES = 21


def simulate(rule, params, iti, solver, rtol):
    return np.asarray(_simulate(rule == "hebb", solver, stack_parameters(params), iti, rtol))


@partial(jax.jit, static_argnums=(0, 1))
def _simulate(is_hebb, solver, rows, iti, rtol):
    def simulate_run(parameters):
        compute_derivatives = build_derivatives(is_hebb, parameters)

        def compute_vector_field(time, state, inputs):
            derivatives, response = compute_derivatives(inputs, time, state[:5])
            return jnp.stack([*derivatives, response])

        solve = partial(
            diffrax.diffeqsolve,
            diffrax.ODETerm(compute_vector_field),
            SOLVERS[solver](),
            t0=0.0,
            dt0=0.1,
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol * 1e-3),
            adjoint=diffrax.ForwardMode(),
            max_steps=None,
        )

        def simulate_trial(state, inputs):
            samples = diffrax.SaveAt(ts=jnp.linspace(0, DURATION, _PEAK_SAMPLES))
            states = solve(t1=DURATION, y0=state.at[5].set(0), args=inputs, saveat=samples).ys
            state = solve(t1=iti, y0=states[-1], args=jnp.zeros(3)).ys[-1]
            peak = compute_derivatives(inputs, 0.0, states.T[:5])[1].max()
            return state, jnp.stack([peak, states[-1, 5] / DURATION, state[2], state[3]])

        return jax.lax.scan(simulate_trial, jnp.zeros(6), TRIALS)[1]

    return jax.vmap(simulate_run)(rows)
