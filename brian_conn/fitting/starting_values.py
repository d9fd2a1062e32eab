"""Starting values of the scale and the noise, from a model's responses, and scattered points."""

import numpy as np

from .likelihoods import NOISE_SD
from .objective import Channel, Objective
from .transforms import Transform

#: Reweighted regressions, for a likelihood that is not least squares.
_ITERATION_COUNT = 3


def draw_latin_hypercube(count: int, dimension: int, generator: np.random.Generator) -> np.ndarray:
    strata = generator.random((count, dimension)).argsort(axis=0)
    return np.asarray((strata + generator.random(strata.shape)) / count)


def scatter_points(
    objective: Objective, search: Transform, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Return (point, parameter): the model's defaults, then a Latin hypercube within the bounds.

    Each value of a point is uniform either in the bounds or in the coordinates of `search`.
    """
    size, stencil = objective.parameter_count, objective.stencil
    fractions = draw_latin_hypercube(count, size, generator)
    coords = np.zeros((count, len(objective.names)))
    coords[:, :size] = search.low[:size] + fractions * (search.high - search.low)[:size]
    uniform = stencil.low + fractions * (stencil.high - stencil.low)
    points = np.where(
        (fractions * count).astype(int) % 2, uniform, search.to_values(coords)[:, :size]
    )
    points[0] = stencil.defaults.clip(stencil.low, stencil.high)
    return points


def complete_scattered_points(
    objective: Objective, points: np.ndarray, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Append, to each of `points` for each subject, a scale and noise values that suit it.

    Return (subject, point, value) and the log-likelihoods.
    """
    shape = len(subjects), len(points)
    points, subjects = np.tile(points, (len(subjects), 1)), subjects.repeat(len(points))
    predicted = objective.predict(points, subjects)
    values = np.zeros((len(points), len(objective.names)))
    values[:, : points.shape[1]] = points
    with np.errstate(all="ignore"):
        for chunk in objective.split_points(len(points)):
            for channel in objective.channels:
                responses = channel.select_cells(predicted[chunk, None], subjects[chunk])[:, 0]
                _fit_channel(objective, channel, responses, values[chunk], subjects[chunk])
    values = np.nan_to_num(values).clip(objective.low, objective.high)
    densities = objective.score_predictions(predicted, values, subjects)
    return values.reshape(*shape, -1), densities.reshape(shape)


def _fit_channel(
    objective: Objective,
    channel: Channel,
    responses: np.ndarray,
    values: np.ndarray,
    subjects: np.ndarray,
) -> None:
    """Fill the channel's columns of `values`."""
    trials, likelihood = channel.trials.select(subjects), channel.likelihood
    noise_values = likelihood.list_noise_values(trials.bins.shape[2])
    values[:, channel.noise_indices] = [item.start for item in noise_values]
    counts = np.maximum(trials.mask.sum(axis=(1, 2)), 1)

    def estimate_noise_sd() -> None:
        if NOISE_SD in noise_values:
            errors = trials.mask * (trials.response - channel.apply_scale(responses, values))
            column = channel.noise_indices[0]
            deviation = np.sqrt((errors**2).sum(axis=(1, 2)) / counts)
            values[:, column] = np.maximum(deviation, 2 * objective.low[column])

    if channel.slope_index is None:
        estimate_noise_sd()
        return
    index = channel.slope_index
    mean_response = (trials.mask * responses).sum(axis=(1, 2)) / counts
    centred = responses - mean_response[:, None, None]
    basis = np.stack([centred, np.ones_like(centred)], axis=1)
    values[:, index + 1] = likelihood.guess_predictor(trials.response.sum(axis=(1, 2)) / counts)
    is_least_squares = noise_values == (NOISE_SD,)
    for _ in range(1 if is_least_squares else _ITERATION_COUNT):
        estimate_noise_sd()
        arguments = channel.apply_scale(responses, values), values[:, channel.noise_indices]
        residuals, jacobian = likelihood.whiten(trials, *arguments, basis)
        jacobian = jacobian.reshape(len(values), 2, -1)
        (slope_gradient, gradient), information = (
            np.einsum("pjn,pn->jp", jacobian, residuals.reshape(len(values), -1)),
            jacobian @ jacobian.swapaxes(1, 2),
        )
        ratio = information[:, 0, 1] / information[:, 1, 1]
        remainder = information[:, 0, 0] - ratio * information[:, 0, 1]
        # Responses that differ by less than the solver's error get no slope.
        is_flat = remainder <= objective.stencil.resolution**2 * information[:, 1, 1]
        step = np.where(is_flat, 0, (slope_gradient - ratio * gradient) / remainder)
        slope = (values[:, index] + step).clip(objective.low[index], objective.high[index])
        step = slope - values[:, index]
        values[:, index] = slope
        values[:, index + 1] += gradient / information[:, 1, 1] - (ratio + mean_response) * step
    estimate_noise_sd()
