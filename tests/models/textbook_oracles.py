"""The textbook models in their published form, in NumPy and SciPy, with no use of brian_conn.

A trial-level oracle takes the cues as (trial, cue) and the outcomes as (trial,), both 0 or 1. It
yields the prediction from before each trial's update.
"""

import numpy as np
from scipy.integrate import solve_ivp


def predict_rescorla_wagner_1972(cues, outcomes, *, alpha, beta_on, beta_off, lam):
    v = np.zeros(cues.shape[1])
    for x, outcome in zip(cues, outcomes, strict=True):
        yield x @ v
        v += x * alpha * (beta_on if outcome else beta_off) * (lam * outcome - x @ v)


def predict_mackintosh_1975(
    cues, outcomes, *, alpha0, beta_on, beta_off, theta, alpha_min, alpha_max, lam
):
    v, alpha = np.zeros(cues.shape[1]), np.full(cues.shape[1], alpha0)
    for x, outcome in zip(cues, outcomes, strict=True):
        yield x @ v
        advantage = abs(lam * outcome - (x @ v - v)) - abs(lam * outcome - v)
        v += x * alpha * (beta_on if outcome else beta_off) * (lam * outcome - v)
        alpha = np.clip(alpha + x * theta * advantage, alpha_min, alpha_max)


def predict_pearce_kaye_hall_1982(
    cues, outcomes, *, alpha0, salience, beta_ex, beta_in, gamma, lam
):
    (excitation, inhibition), alpha = np.zeros((2, cues.shape[1])), np.full(cues.shape[1], alpha0)
    for x, outcome in zip(cues, outcomes, strict=True):
        yield (prediction := x @ (excitation - inhibition))
        error = lam * outcome - prediction
        if error > 0:
            excitation += x * salience * beta_ex * alpha * lam * outcome
        else:
            inhibition -= x * salience * beta_in * alpha * error
        alpha = np.where(x, gamma * abs(error) + (1 - gamma) * alpha, alpha)


def predict_pearce_1987(cues, outcomes, *, intensity, beta, lam):
    strengths = {}
    for x, outcome in zip(cues, outcomes, strict=True):
        total = np.sum(intensity * x)
        prediction = sum(
            strength * np.sum(intensity * x * other) ** 2 / (total * np.sum(intensity * other))
            for other, strength in ((np.array(key), value) for key, value in strengths.items())
            if total
        )
        yield prediction
        if total:
            strengths[*x] = strengths.get(tuple(x), 0) + beta * (lam * outcome - prediction)


def predict_le_pelley_2004(
    cues, outcomes, *, alpha0, sigma0, beta_ex, beta_in, theta_ex, theta_in, gamma, alpha_min,
    sigma_min, lam,
):  # fmt: skip
    excitation, inhibition = np.zeros((2, cues.shape[1]))
    alpha, sigma = np.full(cues.shape[1], alpha0), np.full(cues.shape[1], sigma0)
    for x, outcome in zip(cues, outcomes, strict=True):
        v = excitation - inhibition
        yield x @ v
        target, error = lam * outcome, lam * outcome - x @ v
        for i in np.flatnonzero(x):
            others = x @ v - v[i]
            if error > 0:
                excitation[i] += alpha[i] * sigma[i] * beta_ex[i] * (1 - v[i]) * error
                alpha[i] -= theta_ex[i] * (abs(target - v[i]) - abs(target - others))
            elif error < 0:
                inhibition[i] -= alpha[i] * sigma[i] * beta_in[i] * (1 + v[i]) * error
                alpha[i] -= theta_in[i] * (abs(v[i] - error) - abs(others - error))
            sigma[i] = gamma[i] * abs(error) + (1 - gamma[i]) * sigma[i]
        alpha, sigma = np.clip(alpha, alpha_min, 1), np.clip(sigma, sigma_min, 1)


def predict_li_2011(cues, outcomes, *, v0, alpha0, kappa, eta, alpha_max, value_weight):
    v, alpha = np.full(cues.shape[1], v0, float), np.full(cues.shape[1], alpha0)
    for x, outcome in zip(cues, outcomes, strict=True):
        yield x @ (value_weight * v + (1 - value_weight) * alpha)
        error = outcome - x @ v
        step = x * kappa * alpha
        v += error * (step if step @ x <= 2 else step * 4 / (step @ x) ** 2)  # the else is ours
        alpha = np.minimum(alpha + x * eta * (abs(error) - alpha), alpha_max)


def predict_kalman(cues, outcomes, *, prior_variance, noise_variance, diffusion_variance):
    identity = np.eye(cues.shape[1])
    weights, covariance = np.zeros(cues.shape[1]), prior_variance * identity
    for x, outcome in zip(cues, outcomes, strict=True):
        yield x @ weights
        covariance = covariance + diffusion_variance * identity
        gain = covariance @ x / (x @ covariance @ x + noise_variance)
        weights += gain * (outcome - x @ weights)
        covariance = (identity - np.outer(gain, x)) @ covariance


def predict_heidi_responses(cues, outcomes, *, alpha, alpha_us):
    """Yield the total, cue-directed and US-directed responses. The US is the last stimulus."""
    us, saliences = cues.shape[1], np.append(np.full(cues.shape[1], alpha), alpha_us)
    links = np.zeros((us + 1, us + 1))

    def combine(stimuli):
        return links[stimuli, us].sum() * (1 + links[us, stimuli].sum())

    for x, outcome in zip(cues, outcomes, strict=True):
        present, absent = np.flatnonzero(x), np.flatnonzero(x == 0)
        total = combine(present) + sum(links[m, n] * combine([n]) for m in present for n in absent)
        perceived = abs(links[present]).sum(axis=0)
        perceived[present] = saliences[present]
        shares = perceived / (perceived.sum() or 1)
        yield total, total * shares[present].sum(), total * shares[us]
        stimuli = np.append(x, outcome)
        links += np.outer(stimuli * saliences, stimuli * saliences - stimuli @ links)
        np.fill_diagonal(links, 0)


def predict_heidi(cues, outcomes, **parameters):
    return (total for total, _, _ in predict_heidi_responses(cues, outcomes, **parameters))


def integrate_sop(segments, *, p1, p1_us, pd1, pd2, L_plus, L_minus, r1, r2, w1, w2):
    """Yield the mean response and the final links of each (duration, levels); the US is last."""
    count = len(segments[0][1])
    activation = np.append(np.full(count - 1, p1), p1_us)

    def compute_derivatives(_, state, levels):
        a1, a2, links = state[:count], state[count : 2 * count], state[2 * count : -1]
        inactive = 1 - a1 - a2
        p2 = np.clip((r1 * a1 + r2 * a2) @ links.reshape(count, count), 0, 1)
        return [
            *(activation * levels * inactive - pd1 * a1),
            *(p2 * inactive + pd1 * a1 - pd2 * a2),
            *(np.outer(a1, L_plus * a1 - L_minus * a2) * (1 - np.eye(count))).ravel(),
            w1 * a1[-1] + w2 * a2[-1],
        ]

    state = np.zeros(count * (count + 2) + 1)
    for duration, levels in segments:
        state[-1] = 0
        state = solve_ivp(
            compute_derivatives, (0, duration), state, args=(levels,), rtol=1e-10, atol=1e-12
        ).y[:, -1]
        yield state[-1] / duration, state[2 * count : -1].reshape(count, count).copy()
