"""`Objective`: the log-likelihood of a batch of value vectors, and its derivatives.

A value vector has the model's parameters, then each measure's slope and intercept, then each
measure's noise values. A pooled fit has a single "subject", with all observations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .least_squares import FiniteDifferences, LeastSquares
from .likelihoods import Likelihood, Trials
from .prediction import Predictor, SubjectPredictor
from .transforms import Transform

#: The finite-difference step of the noise values, in their coordinates.
_NOISE_STEP = 1e-3
#: Points times responses in one chunk. A larger one leaves the processor's cache.
_MAX_RESPONSES_PER_CHUNK = 100_000


@dataclass(frozen=True)
class Channel:
    """The observations of one measure, as (subject, trial, bin)."""

    likelihood: Likelihood
    trials: Trials
    #: Indices into the subject's predictions, and into the rows of `Fit.data`.
    cells: np.ndarray
    rows: np.ndarray
    #: The index of the slope, which the intercept follows, or None without a scale.
    slope_index: int | None
    noise_indices: np.ndarray

    def select_cells(self, predicted: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """Convert (point, any, cell) to (point, any, trial, bin)."""
        cells = self.cells[subjects]
        flat = cells.reshape(len(cells), 1, -1)
        if self._is_in_cell_order:
            selected = predicted[..., : flat.shape[-1]]
        else:
            selected = np.take_along_axis(predicted, flat, axis=2)
        return selected.reshape(*predicted.shape[:2], *cells.shape[1:])

    def apply_scale(self, responses: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the linear predictor of the model's (point, trial, bin) `responses`."""
        if self.slope_index is None:
            return responses
        slope, intercept = values.T[self.slope_index : self.slope_index + 2, :, None, None]
        return np.asarray(slope * responses + intercept)

    @cached_property
    def _is_in_cell_order(self) -> bool:
        is_in_order = self.cells == np.arange(self.cells[0].size).reshape(self.cells.shape[1:])
        return bool(is_in_order[self.trials.mask].all() and self.trials.mask[:, -1, -1].any())


class Linearization(NamedTuple):
    """A log density, its gradient and its Fisher information, on any leading axes."""

    log_density: np.ndarray
    gradient: np.ndarray
    information: np.ndarray


class WorkingTerms(NamedTuple):
    """See `Likelihood.whiten`. The Jacobian is (point, value, trial, bin), in the values' units."""

    predictor: np.ndarray
    residuals: np.ndarray
    jacobian: np.ndarray


@dataclass(frozen=True)
class Objective:
    """`values` are (point, value), and `subjects` gives each point's subject."""

    predict: SubjectPredictor
    channels: Sequence[Channel]
    names: Sequence[str]
    low: np.ndarray
    high: np.ndarray
    is_shared: np.ndarray
    #: The bounds of the model's parameters, and their finite-difference stencils.
    stencil: LeastSquares[Predictor]
    #: Of `Fit.data`.
    row_count: int

    @property
    def parameter_count(self) -> int:
        return len(self.stencil.low)

    @property
    def mean_count(self) -> int:
        """The number of values that are not noise values."""
        return len(self.names) - sum(len(channel.noise_indices) for channel in self.channels)

    @property
    def subject_count(self) -> int:
        return len(self.channels[0].cells)

    @cached_property
    def observation_counts(self) -> np.ndarray:
        return np.sum([channel.trials.mask.sum(axis=(1, 2)) for channel in self.channels], axis=0)

    def scale_limits(
        self, tolerance_factor: float = 1, step_factor: float = 1, first_order: bool = False
    ) -> Objective:
        """See `Predictor.scale_limits` and `LeastSquares.first_order`."""
        predictor = self.predict.predictor.scale_limits(tolerance_factor, step_factor)
        return replace(
            self,
            predict=replace(self.predict, predictor=predictor),
            stencil=replace(self.stencil, first_order=first_order),
        )

    def replace_predictor(self, **changes: Any) -> Objective:
        """Replace fields of the `Predictor`, such as its `executor`."""
        predictor = replace(self.predict.predictor, **changes)
        return replace(self, predict=replace(self.predict, predictor=predictor))

    def compute_log_likelihood(self, values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """Return (point,), with -inf where the simulation fails."""
        predicted = self.predict(values[:, : self.parameter_count], subjects)
        return self.score_predictions(predicted, values, subjects)

    def score_predictions(
        self, predicted: np.ndarray, values: np.ndarray, subjects: np.ndarray
    ) -> np.ndarray:
        """Return the log-likelihood, given the model's (point, cell) responses."""
        totals = np.zeros(len(values))
        for chunk in self.split_points(len(values)):
            for densities in self.compute_trial_densities(
                predicted[chunk], values[chunk], subjects[chunk]
            ):
                totals[chunk] += densities.sum(axis=1)
        return np.where(np.isfinite(totals), totals, -np.inf)

    def compute_trial_densities(
        self, predicted: np.ndarray, values: np.ndarray, subjects: np.ndarray
    ) -> list[np.ndarray]:
        """Return each channel's log densities as (point, trial)."""
        with np.errstate(all="ignore"):
            return [
                channel.likelihood.compute_log_densities(trials, predictor, noise)
                for channel, trials, predictor, noise in self._list_arguments(
                    predicted, values, subjects
                )
            ]

    def compute_means(
        self, predicted: np.ndarray, values: np.ndarray, subjects: np.ndarray
    ) -> list[np.ndarray]:
        """Return each channel's expected responses as (point, trial, bin)."""
        return [
            channel.likelihood.compute_mean(predictor, noise)
            for channel, _, predictor, noise in self._list_arguments(predicted, values, subjects)
        ]

    def draw_responses(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return a synthetic response for each row of `Fit.data`, from (subject, value).

        It is NaN in a row that is not fitted, and for a subject whose values are NaN or diverge.
        """
        subjects = np.flatnonzero(np.isfinite(values).all(axis=1) & (self.observation_counts > 0))
        predicted = self.predict(values[subjects, : self.parameter_count], subjects)
        is_finite = np.isfinite(predicted).all(axis=1)
        predicted, subjects = predicted[is_finite], subjects[is_finite]
        draws = [
            channel.likelihood.draw_responses(trials, predictor, noise, generator)
            for channel, trials, predictor, noise in self._list_arguments(
                predicted, values[subjects], subjects
            )
        ]
        return self.convert_to_rows(draws, subjects)

    def convert_to_rows(self, arrays: Sequence[np.ndarray], subjects: np.ndarray) -> np.ndarray:
        """Convert each channel's (point, trial, bin) to a column of `Fit.data`, NaN elsewhere."""
        column = np.full(self.row_count, np.nan)
        for channel, array in zip(self.channels, arrays, strict=True):
            mask, rows = channel.trials.mask[subjects], channel.rows[subjects]
            column[rows[mask]] = np.broadcast_to(array, mask.shape)[mask]
        return column

    def evaluate_stencils(self, points: np.ndarray, subjects: np.ndarray) -> FiniteDifferences:
        nodes, offsets = self.stencil.build_stencils(points)
        predicted = self.predict(nodes.reshape(-1, nodes.shape[2]), subjects.repeat(nodes.shape[1]))
        return FiniteDifferences(predicted.reshape(*nodes.shape[:2], -1), offsets)

    def differentiate_model(self, values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """Return (point, 1 + parameter, cell): the model's responses, then their derivatives."""
        stencils = self.evaluate_stencils(values[:, : self.parameter_count], subjects)
        with np.errstate(all="ignore"):
            jacobian = stencils.differentiate(stencils.predicted)
        return np.concatenate([stencils.predicted[:, :1], jacobian], axis=1)

    def compute_working_terms(
        self, channel: Channel, model: np.ndarray, values: np.ndarray, subjects: np.ndarray
    ) -> WorkingTerms:
        """`model` is from `differentiate_model`. The Jacobian omits the noise values."""
        model = channel.select_cells(model, subjects)
        responses, count = model[:, 0], self.parameter_count
        jacobian = np.zeros((len(values), self.mean_count, *responses.shape[1:]))
        jacobian[:, :count] = model[:, 1:]
        if (index := channel.slope_index) is not None:
            jacobian[:, :count] *= values[:, index, None, None, None]
            jacobian[:, index], jacobian[:, index + 1] = responses, 1
        predictor, noise = channel.apply_scale(responses, values), values[:, channel.noise_indices]
        trials = channel.trials.select(subjects)
        return WorkingTerms(
            predictor, *channel.likelihood.whiten(trials, predictor, noise, jacobian)
        )

    def linearize(
        self, transform: Transform, coords: np.ndarray, subjects: np.ndarray
    ) -> Linearization:
        """Linearise the log-likelihood at (point, value) `coords`, in one batch of simulations.

        A point whose simulation fails has the log density -inf, and derivatives of 0.
        """
        model = self.differentiate_model(transform.to_values(coords), subjects)
        with np.errstate(all="ignore"):
            parts = [
                self._linearize_chunk(transform, coords[chunk], subjects[chunk], model[chunk])
                for chunk in self.split_points(len(coords))
            ]
        density, gradient, information = map(np.concatenate, zip(*parts, strict=True))
        is_failed = ~np.isfinite(density + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
        density[is_failed], gradient[is_failed], information[is_failed] = -np.inf, 0, 0
        return Linearization(density, gradient, information)

    def split_points(self, count: int) -> list[slice]:
        response_count = sum(channel.cells[0].size for channel in self.channels)
        size = max(1, _MAX_RESPONSES_PER_CHUNK // response_count)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _list_arguments(
        self, predicted: np.ndarray, values: np.ndarray, subjects: np.ndarray
    ) -> list[tuple[Channel, Trials, np.ndarray, np.ndarray]]:
        return [
            (
                channel,
                channel.trials.select(subjects),
                channel.apply_scale(
                    channel.select_cells(predicted[:, None], subjects)[:, 0], values
                ),
                values[:, channel.noise_indices],
            )
            for channel in self.channels
        ]

    def _linearize_chunk(
        self, transform: Transform, coords: np.ndarray, subjects: np.ndarray, model: np.ndarray
    ) -> Linearization:
        values, count = transform.to_values(coords), self.mean_count
        density, gradient = np.zeros(len(coords)), np.zeros(coords.shape)
        information = np.zeros((*coords.shape, coords.shape[1]))
        for channel in self.channels:
            terms = self.compute_working_terms(channel, model, values, subjects)
            jacobian = terms.jacobian.reshape(len(coords), count, -1)
            gradient[:, :count] += (jacobian @ terms.residuals.reshape(len(coords), -1, 1))[..., 0]
            information[:, :count, :count] += jacobian @ jacobian.swapaxes(1, 2)
            noise = _linearize_noise(channel, transform, coords, subjects, terms.predictor)
            density += noise.log_density
            indices = channel.noise_indices
            gradient[:, indices] = noise.gradient
            information[:, indices[:, None], indices] = noise.information
        derivatives = transform.compute_derivatives(coords)
        derivatives[:, count:] = 1
        products: np.ndarray = derivatives[:, None] * derivatives[..., None]
        information *= products
        return Linearization(density, gradient * derivatives, information)


def _linearize_noise(
    channel: Channel,
    transform: Transform,
    coords: np.ndarray,
    subjects: np.ndarray,
    predictor: np.ndarray,
) -> Linearization:
    """By finite differences, which need no simulation. Negative curvatures change their sign."""
    trials, indices = channel.trials.select(subjects), channel.noise_indices

    def evaluate(step: np.ndarray | float) -> np.ndarray:
        noise = transform.to_values(coords + step)[:, indices]
        densities = channel.likelihood.compute_log_densities(trials, predictor, noise)
        return np.asarray(densities.sum(axis=1))

    count, centre = len(indices), evaluate(0.0)
    hessian = np.zeros((len(coords), count, count))
    if not count:
        return Linearization(centre, np.zeros((len(coords), 0)), hessian)
    steps = _NOISE_STEP * np.eye(coords.shape[1])[indices]
    above = np.column_stack([evaluate(step) - centre for step in steps])
    below = np.column_stack([evaluate(-step) - centre for step in steps])
    hessian[:, range(count), range(count)] = above + below
    for j, k in combinations(range(count), 2):
        mixed = evaluate(steps[j] + steps[k]) - centre - above[:, j] - above[:, k]
        hessian[:, j, k] = hessian[:, k, j] = mixed
    curvatures, vectors = np.linalg.eigh(
        np.nan_to_num(hessian / _NOISE_STEP**2, posinf=0, neginf=0)
    )
    information = (vectors * abs(curvatures)[:, None]) @ vectors.swapaxes(1, 2)
    return Linearization(centre, (above - below) / (2 * _NOISE_STEP), information)
