"""The plan of `Fit.simulate`: each subject's own trials, at its estimates."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..batch.initial_state import State
from ..batch.plan import Plan, build_plan
from ..batch.recording import assign_trial_slots
from ..protocol.event_table import NO_TRIAL
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.schedule import StoredDraws
from .prediction import rearrange_state
from .problem import Problem


def build_fitted_plan(problem: Problem, points: np.ndarray, **options: Any) -> Plan:
    """`points` is (subject, parameter), with NaN for a subject that the plan then lacks."""
    settings, protocol = problem.settings, problem.settings.protocol
    options |= {"params": dict(settings.fixed), "seed": settings.seed, "initial": settings.initial}
    if not settings.by_subject:
        options["params"] |= dict(zip(settings.bounds, points[0].tolist(), strict=True))
        if isinstance(protocol, LoggedProtocol) or not problem.observations.table["subject"][0]:
            return build_plan(settings.model, protocol, **options)

    groups, typed = list(protocol.groups), problem.typed_labels
    labels = protocol.subject_labels or tuple(sorted(typed.values()))
    positions = {label: index for index, label in enumerate(labels)}
    runs = np.full((len(groups), len(labels)), -1)
    for (group, subject), run in problem.matching.subject_runs.items():
        position = positions[typed[subject]]
        runs[groups.index(group), position] = run
    exists, tables = runs >= 0, {}
    if settings.by_subject:
        values = np.full((*runs.shape, points.shape[1]), np.nan)
        for item, point in zip(problem.subject_labels, points, strict=True):
            group_index, position = groups.index(item["group"]), positions[item["subject"]]
            values[group_index, position] = point
        exists = np.isfinite(values[..., 0])
        tables = dict(zip(settings.bounds, np.moveaxis(values, 2, 0), strict=True))
        # A plan has every subject in every group. The surplus ones are removed below.
        filled = np.where(exists[..., None], values, values[exists][0]).reshape(runs.size, -1)
        table = pd.DataFrame(filled, columns=list(settings.bounds))
        table["group"] = np.repeat(groups, len(labels))
        table["subject"] = list(protocol.subject_labels or range(len(labels))) * len(groups)
        options["subject_params"] = table
    if not protocol.subject_labels:
        options |= _describe_runs(problem, runs)
    plan = build_plan(settings.model, protocol, **options)
    return _restrict_subjects(replace(plan, subject_params=tables), exists, labels)


def _describe_runs(problem: Problem, runs: np.ndarray) -> dict[str, Any]:
    """Return the arguments of `build_plan` that repeat the (group, subject) `runs` of the fit."""
    matching, schedule = problem.matching, problem.plan.batch.schedule
    options: dict[str, Any] = {"subjects": runs.shape[1]}
    is_missing = (runs < 0)[..., None]
    orders = np.where(is_missing, NO_TRIAL, matching.template_indices[runs])
    fractions, timing = np.where(is_missing, np.nan, matching.iti_fractions[runs]), None
    if (draws := schedule.draws) and draws.timing_fractions is not None:
        # Each trial with a random duration has its own template. The last row is for NO_TRIAL.
        count = schedule.events.templates.shape[1] + 1
        sources = np.full(count, NO_TRIAL)
        timings = np.full((count, draws.timing_fractions.shape[-1]), np.nan)
        sources[schedule.template_indices] = draws.template_indices
        timings[schedule.template_indices] = draws.timing_fractions
        orders, timing = sources[orders], timings[orders]
    options["seed"] = StoredDraws(schedule.seed, orders, fractions, timing)
    if isinstance(state := problem.plan.initial, State):
        options["initial"] = rearrange_state(
            state, schedule, matching.initial_subjects[runs] * (runs >= 0)
        )
    return options


def _restrict_subjects(plan: Plan, exists: np.ndarray, labels: tuple[Any, ...]) -> Plan:
    """Label the subjects, and keep the (group, subject) that `exists`."""
    batch, schedule = plan.batch, plan.batch.schedule
    if not schedule.subject_labels and labels != tuple(range(len(labels))):
        schedule = replace(schedule, subject_labels=labels)
    is_kept = exists[batch.group_indices, batch.subject_indices]
    if not is_kept.all():
        orders = np.where(exists[..., None], schedule.template_indices, NO_TRIAL)
        fractions = np.broadcast_to(schedule.iti_fractions, orders.shape).copy()
        schedule = schedule.replace_trials(orders, fractions)
    slots = assign_trial_slots(schedule, plan.options["keep"])
    batch = replace(
        batch.select_runs(np.flatnonzero(is_kept)), schedule=schedule, trial_slots=slots
    )
    return replace(plan, batch=batch)
