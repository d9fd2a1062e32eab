"""`Estimates`: what a fit found, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .likelihoods import LIKELIHOODS
from .objective import Objective
from .population import Population
from .problem import Problem

#: The status of a subject that has estimates.
OK = "ok"


@dataclass(frozen=True)
class Estimates:
    """A pooled fit has a single subject. What a subject without estimates would have is NaN."""

    #: (subject, value), in the order of `ValueLayout`.
    values: np.ndarray
    undetermined: np.ndarray
    # For each subject.
    status: list[str]
    #: Why the search did not converge, or empty if it did.
    convergence_notes: list[str]
    #: The multiple of the solver's initial step limit that the estimates need.
    step_factors: np.ndarray
    # For each row of `Fit.data`. A trial's log-likelihood is divided equally among its bins.
    predicted: np.ndarray
    log_likelihoods: np.ndarray
    population: Population | None = None

    @staticmethod
    def allocate(problem: Problem, failures: Mapping[int, Exception]) -> Estimates:
        """Raise the error of the subject with the most responses if all subjects have failed."""
        count, row_count = len(problem.subject_rows), len(problem.matching.table["cell"])
        if len(failures) == count:
            error = failures[max(failures, key=lambda k: len(problem.subject_rows[k]))]
            by_subject = problem.settings.by_subject
            raise type(error)(f"No subject can be fitted. {error}") if by_subject else error
        shape = count, len(problem.layout.names)
        return Estimates(
            np.full(shape, np.nan),
            np.ones(shape, dtype=bool),
            [str(failures[k]) if k in failures else OK for k in range(count)],
            [""] * count,
            np.ones(count),
            np.full(row_count, np.nan),
            np.full(row_count, np.nan),
        )

    @property
    def fitted_subjects(self) -> np.ndarray:
        return np.flatnonzero([status == OK for status in self.status])

    def assign_values(self, objective: Objective, subjects: np.ndarray, values: np.ndarray) -> None:
        """Store `values`, with their predictions and log-likelihoods."""
        self.values[subjects] = values
        arguments = objective.predict(values[:, : objective.parameter_count], subjects), values
        means = objective.compute_means(*arguments, subjects)
        densities = objective.compute_trial_densities(*arguments, subjects)
        shares = [
            (density / channel.trials.mask[subjects].sum(axis=2).clip(1))[..., None]
            for channel, density in zip(objective.channels, densities, strict=True)
        ]
        self.predicted[:] = objective.convert_to_rows(means, subjects)
        self.log_likelihoods[:] = objective.convert_to_rows(shares, subjects)


def find_insufficient_data(problem: Problem) -> dict[int, Exception]:
    """Return the error of each subject whose responses cannot determine its own values."""
    layout = problem.layout
    failures: dict[int, Exception] = {}
    count = int((~layout.is_shared[: layout.mean_count]).sum())
    for subject, rows in enumerate(problem.subject_rows):
        if problem.settings.hierarchical:  # the population determines what the data do not
            message = "" if len(rows) else "It has no response."
            message = message or _describe_constant_responses(problem, rows)
        elif len(rows) <= count:
            message = f"Fitting {count} values takes more than {len(rows)} responses."
        elif len(problem.settings.measures) > 1:
            message = _describe_short_measure(problem, rows)
        else:
            message = ""
        if message:
            failures[subject] = InputError(message)
    return failures


def _describe_constant_responses(problem: Problem, rows: np.ndarray) -> str:
    """Equal responses can be fitted with a noise of 0, which no population of noises contains."""
    table, layout = problem.matching.table, problem.layout
    for name, likelihood in problem.settings.likelihoods.items():
        is_selected = table["measure"][rows] == name
        responses = table["response"][rows][is_selected]
        if LIKELIHOODS[likelihood].has_link or len(responses) <= 2:
            continue
        values, counts = np.unique(responses, return_counts=True)
        is_degenerate = counts.max() >= LIKELIHOODS[likelihood].max_tied_share * len(responses)
        if is_degenerate and not layout.is_shared[layout.noise_indices[name][0]]:
            return (
                f"{counts.max()} of its {len(responses)} responses{f' to {name!r}' * bool(name)} "
                f"are {values[counts.argmax()]:g}, so its noise would be 0. To include it, use "
                "shared=['noise_sd']."
            )
    return ""


def _describe_short_measure(problem: Problem, rows: np.ndarray) -> str:
    """Values of the model and the scale could fit a few responses exactly, with a noise of 0."""
    for name, is_scaled in problem.settings.scaled.items():
        count = (problem.matching.table["measure"][rows] == name).sum()
        value_count = len(problem.settings.bounds) + 2 * is_scaled
        if 0 < count <= value_count:
            return f"Fitting {value_count} values to {name!r} takes more than {count} responses."
    return ""
