"""Errors and warnings for failed runs."""

import numpy as np

from ..errors import SimulationError, warn
from .batch import Failure, Outputs
from .parameter_units import ParameterConverter
from .plan import Plan

_FAILURE_MESSAGES = {
    Failure.NOT_FINITE: "{variable!r} diverged",
    Failure.TOO_MANY_STEPS: "{variable!r} changed too fast to follow (the equations are too stiff)",
    Failure.STEP_TOO_COARSE: "dt was too coarse for {variable!r}",
}


def report_failures(plan: Plan, outputs: Outputs) -> None:
    """Raise SimulationError for a failed run; in a sweep, warn and keep the other points."""
    failed = np.flatnonzero(outputs.failures[:, 0])
    if not failed.size:
        return
    batch, run = plan.batch, int(failed[0])
    reason, trial, variable = outputs.failures[run].tolist()
    outcomes = batch.schedule.protocol.outcomes
    shape = plan.sweep.point_count, len(outcomes), *plan.shape[1:]
    point, outcome, group, subject = map(
        int, np.argwhere(plan.run_indices.reshape(shape) == run)[0]
    )
    subject_values = {name: table[group, subject] for name, table in plan.subject_params.items()}
    values = {
        **batch.model.parameters,
        **plan.params,
        **plan.sweep.get_point(point),
        **subject_values,
    }
    row = batch.schedule.get_row_index(subject)
    template_index = batch.schedule.template_indices[group, row, trial]
    template = batch.schedule.events.get_template(0, template_index)
    problem = _FAILURE_MESSAGES[Failure(reason)].format(
        variable=list(batch.model.system.variables)[variable]
    )
    if len(outcomes) > 1:
        problem += f" for outcome {outcomes[outcome]!r}"
    converter = ParameterConverter(batch.model, batch.schedule.protocol)
    values |= {key: converter.convert_value(key, value) for key, value in template.params}
    label = batch.schedule.get_subject_label(subject)
    description = (
        f"{problem} in trial {trial + 1} ({template.label}) of group "
        f"{batch.schedule.groups[group]!r}, subject {label}, with "
        + ", ".join(f"{name}={value:g}" for name, value in values.items())
    )
    if not plan.sweep.axes:
        raise SimulationError(f"Model {batch.model.name!r}: {description}.")
    failed_count = int(outputs.failures[:, 0].reshape(shape[0], -1).any(axis=1).sum())
    warn(
        f"{failed_count} of {plan.sweep.point_count} sweep points diverged and are marked in the "
        f"column 'diverged'. In the first, {description}."
    )
