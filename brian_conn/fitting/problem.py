"""`Problem`: a fit's settings and observations, matched to the runs that predict them."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from ..batch.initial_state import State
from ..batch.max_interval import check_intervals
from ..batch.measure import Measure
from ..batch.parameter_units import ParameterConverter, split_key
from ..batch.plan import Plan, build_plan
from ..batch.sweep import Sweep
from ..engines.fused.engine import DEFAULT_TOLERANCE, FusedEngine
from ..errors import InputError, SimulationError
from ..model.loading import ModelLike, load_model
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.protocol import Protocol
from ..simulation.dispatch import create_fused_engine
from .bounds import BoundsLike, validate_bounds
from .channels import build_channels
from .data_table import read_observations
from .estimation import Sample
from .least_squares import LeastSquares
from .matching import Matcher, Matching
from .measure_cells import assign_measure_cells, get_output_names
from .objective import Objective
from .observations import (
    NO_CELL,
    Columns,
    Observations,
    factorize_rows,
    group_row_indices,
    is_integer_label,
)
from .prediction import Predictor, SubjectPredictor, make_predictor, repeat_batch
from .priors import Prior, build_prior
from .settings import (
    Settings,
    resolve_likelihoods,
    resolve_scales,
    validate_fit_measures,
    validate_priors,
    validate_shared,
)
from .value_layout import ValueLayout, build_value_layout

_MIN_ORDER_COUNT = 20
#: The variance of the mean over the drawn orders must be small beside that of the data's mean.
_ORDERS_PER_SUBJECT = 5


@dataclass(frozen=True)
class Problem:
    """A pooled fit has a single subject. Rows are those of `matching.table` and of `Fit.data`."""

    settings: Settings
    observations: Observations
    plan: Plan
    matching: Matching

    @cached_property
    def layout(self) -> ValueLayout:
        return build_value_layout(self.settings, self.matching.table)

    @cached_property
    def subject_rows(self) -> list[np.ndarray]:
        """The rows of each subject that the model has a value for."""
        has_cell: np.ndarray = self.matching.table["cell"] != NO_CELL
        return [rows.compress(has_cell[rows]) for rows in self._rows_by_key.values()]

    @cached_property
    def subject_labels(self) -> list[dict[str, Any]]:
        """The `group` and the `subject` of each subject. They are absent in a pooled fit."""
        return [
            {"group": key[0], "subject": self.typed_labels[key[1]]} if key else {}
            for key in self._rows_by_key
        ]

    @cached_property
    def typed_labels(self) -> dict[str, Any]:
        """Each subject's label as the user has it, by its text."""
        texts = set(self.observations.table["subject"])
        label_type = int if all(map(is_integer_label, texts)) else str
        labels: dict[str, Any] = {text: label_type(text) for text in texts}
        return labels | {str(k): k for k in self.plan.batch.schedule.subject_labels or ()}

    @property
    def is_least_squares(self) -> bool:
        """Whether each subject's estimate minimises a plain sum of squares."""
        settings = self.settings
        is_gaussian = list(settings.likelihoods.values()) == ["gaussian"]
        has_one_variance = len(self.layout.names) == self.layout.mean_count + 1
        is_coupled = settings.shared or settings.priors or settings.hierarchical
        return is_gaussian and has_one_variance and not is_coupled

    @cached_property
    def objective(self) -> Objective:
        table, layout = self.matching.table, self.layout
        channels, subject_cells = build_channels(self.settings, layout, table, self.subject_rows)
        stencil = self._build_least_squares(np.arange(self.matching.averages.shape[0]))
        predict = SubjectPredictor.from_cells(stencil.predict, subject_cells)
        arrays = layout.low, layout.high, layout.is_shared
        return Objective(predict, channels, layout.names, *arrays, stencil, len(table["cell"]))

    @cached_property
    def prior(self) -> Prior:
        return build_prior(self.objective, self.settings.priors)

    def select_subject(self, subject: int) -> tuple[LeastSquares[Predictor], Sample]:
        """Return one subject's least-squares problem, which simulates only its own runs."""
        table, rows = self.matching.table, self.subject_rows[subject]
        cells, cell_indices = np.unique(table["cell"][rows], return_inverse=True)
        return self._build_least_squares(cells), Sample(rows, cell_indices, table["response"][rows])

    def replace_responses(self, responses: np.ndarray) -> Problem:
        """Return the problem with another response in each row. A row with NaN is dropped."""
        table, observed = self.matching.table, self.observations.table
        column = observed["response"].copy()
        column[table["row"]] = responses
        observations = replace(self.observations, table=observed | {"response": column})
        table = {k: v[~np.isnan(responses)] for k, v in (table | {"response": responses}).items()}
        return Problem(self.settings, observations, self.plan, replace(self.matching, table=table))

    def tabulate_data(self, predicted: np.ndarray) -> pd.DataFrame:
        """Return `Fit.data`."""
        table = self.matching.table
        columns: dict[str, Any] = {k: table[k] for k in ("measure", "outcome") if table[k][0]}
        columns["group"] = table["group"]
        if table["subject"][0]:
            columns["subject"] = [self.typed_labels[label] for label in table["subject"]]
        columns["phase"] = table["phase"]
        if self.observations.blocked:
            columns |= {name: table[name] for name in ("first_trial", "last_trial")}
        else:
            columns["trial"] = table["first_trial"]
        columns["type"] = table["type"]
        if any(getattr(item, "bins", None) for item in self.settings.measures.values()):
            columns["bin"] = table["bin"]
        columns |= {"response": table["response"], "predicted": predicted}
        return pd.DataFrame(columns | {"residual": table["response"] - predicted})

    @cached_property
    def _rows_by_key(self) -> dict[tuple[str, ...], np.ndarray]:
        return _split_rows(self.observations.table, self.matching.table, self.settings.by_subject)

    def _build_least_squares(self, cells: np.ndarray) -> LeastSquares[Predictor]:
        settings, layout, count = self.settings, self.layout, len(self.settings.bounds)
        engine = FusedEngine(settings.tolerance, threads=settings.threads)
        names = get_output_names(settings.measures)
        parameters = {**settings.model.parameters, **settings.fixed}
        defaults = [parameters.get(split_key(name)[0], 0) for name in settings.bounds]
        return LeastSquares(
            make_predictor(self.plan, engine, names, self.matching, cells),
            layout.low[:count],
            layout.high[:count],
            np.array(defaults, dtype=float),
            scaled=any(settings.scaled.values()),
            resolution=min(settings.tolerance, DEFAULT_TOLERANCE),
            slope_sign=next(iter(settings.slope_signs.values())),
        )


def build_problem(
    model: ModelLike,
    protocol: ProtocolLike,
    data: Any,
    bounds: BoundsLike,
    *,
    params: Mapping[str, Any] | None = None,
    measure: Any = "response_mean",
    likelihood: Any = None,
    scale: Any = False,
    slope: Any = None,
    by_subject: bool = False,
    hierarchical: bool = False,
    shared: Any = None,
    priors: Mapping[str, Any] | None = None,
    block_size: int | None = None,
    subjects: int | None = None,
    seed: int | None = None,
    initial: Any = None,
    tolerance: float | None = None,
    threads: int | None = None,
) -> Problem:
    """Validate the arguments of `fit`, and read the data."""
    measures = validate_fit_measures(measure)
    hierarchical = validation.validate_bool(hierarchical, "hierarchical")
    by_subject = validation.validate_bool(by_subject, "by_subject") or hierarchical
    engine = create_fused_engine(tolerance=tolerance, threads=threads)
    model, protocol = load_model(model), load_protocol(protocol)
    bounds = validate_bounds(bounds, ParameterConverter(model, protocol))
    observations = read_observations(data, protocol, measures, block_size)
    if by_subject and not observations.table["subject"][0]:
        raise InputError("A fit by subject needs a column 'subject' in the data.")
    likelihoods = resolve_likelihoods(likelihood, measures, observations)
    initial = getattr(initial, "final_state", initial)
    if (
        subjects is None
        and _count_initial(initial) == 1
        and not isinstance(protocol, LoggedProtocol)
    ):
        subjects = _choose_order_count(observations.table, protocol, by_subject)
    seed = protocol.seed if seed is None else seed
    settings = Settings(
        model,
        protocol,
        bounds,
        {} if params is None else params,
        measures,
        likelihoods,
        *resolve_scales(scale, slope, likelihoods),
        shared=validate_shared(shared, by_subject),
        priors=validate_priors(priors),
        by_subject=by_subject,
        hierarchical=hierarchical,
        subjects=subjects,
        seed=secrets.randbits(31) if seed is None else seed,
        initial=initial,
        tolerance=engine.tolerance,
        threads=engine.threads,
    )
    return assemble_problem(settings, observations)


def assemble_problem(settings: Settings, observations: Observations) -> Problem:
    """The problem's settings have the protocol, the seed and the fixed values of its plan."""
    plan = _build_fit_plan(settings)
    schedule = plan.batch.schedule
    settings = replace(settings, protocol=schedule.protocol, seed=schedule.seed, fixed=plan.params)
    matching = Matcher(observations, schedule, _count_initial(settings.initial)).match_trials()
    if plan.batch.measures or len(settings.measures) > 1:
        matching = assign_measure_cells(plan, matching, observations, settings.measures)
    return Problem(settings, observations, plan, matching)


def _count_initial(initial: Any) -> int:
    return initial.subject_count if isinstance(initial, State) else 1


def _build_fit_plan(settings: Settings) -> Plan:
    model, bounds, initial = settings.model, settings.bounds, settings.initial
    outputs = zip(get_output_names(settings.measures), settings.measures.values(), strict=True)
    measures = {name: item for name, item in outputs if isinstance(item, Measure)}
    if isinstance(initial, State) and any(len(column) > 1 for column in initial.points.values()):
        raise InputError("initial is a sweep of several points, but a fit continues from one.")
    if model.system.is_stochastic:
        raise InputError(f"Model {model.name!r} has noise, but a fit needs a deterministic model.")
    midpoint = {name: np.array([sum(pair) / 2]) for name, pair in bounds.items()}
    plan = build_plan(
        model,
        settings.protocol,
        params=settings.fixed,
        subjects=settings.subjects,
        seed=settings.seed,
        sweep=Sweep(midpoint, is_grid=False),
        initial=initial,
        record=False,
        measures=measures,
        check_max_interval=False,
    )
    for name in bounds.keys() & {*plan.params, *(initial if isinstance(initial, Mapping) else ())}:
        raise InputError(f"{name!r} has both bounds and a fixed value.")
    # Reject the bounds only if max_interval is too short at their midpoint and at every corner.
    if error := find_interval_error(plan, np.hstack(list(midpoint.values()))):
        formula = model.system.max_interval
        assert formula is not None
        names = [split_key(key)[0] for key in bounds]
        varied = sorted(set(names).intersection(formula.variables))
        for sides in product((0, 1), repeat=len(varied)):
            side = dict(zip(varied, sides, strict=True))
            corner = [
                bounds[key][side.get(name, 0)] for key, name in zip(bounds, names, strict=True)
            ]
            if not find_interval_error(plan, np.array(corner)):
                return plan
        raise error
    return plan


def find_interval_error(plan: Plan, point: np.ndarray) -> SimulationError | None:
    try:
        check_intervals(repeat_batch(plan.batch, point[None]))
    except SimulationError as error:
        return error
    return None


def _choose_order_count(table: Columns, protocol: Protocol, by_subject: bool) -> int:
    first_rows = np.unique(factorize_rows(table["group"], table["subject"]), return_index=True)[1]
    group_size = (
        1 if by_subject else int(np.bincount(factorize_rows(table["group"][first_rows])).max())
    )
    return max(protocol.subjects or _MIN_ORDER_COUNT, _ORDERS_PER_SUBJECT * group_size)


def _split_rows(
    observed: Columns, matched: Columns, by_subject: bool
) -> dict[tuple[str, ...], np.ndarray]:
    """Map each (group, subject) of `observed` to its rows of `matched`, or () to all rows."""
    if not by_subject:
        return {(): np.arange(len(matched["response"]))}
    keys: Any = zip(observed["group"], observed["subject"], strict=True)
    rows_by_key = dict.fromkeys(keys, np.empty(0, dtype=int))
    for rows in group_row_indices(factorize_rows(matched["group"], matched["subject"])):
        first = rows[0]
        rows_by_key[matched["group"][first], matched["subject"][first]] = rows
    return rows_by_key
