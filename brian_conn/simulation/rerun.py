"""`rerun`: repeats a simulation from the dataset of its result."""

import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from ..errors import InputError, make_unknown_name_error, warn
from ..protocol.event_table import NO_TRIAL
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.schedule import (
    Design,
    Schedule,
    StoredDraws,
    draw_schedule,
    is_random,
    needs_stored_draws,
)
from ..protocol.settings import SWEEPABLE
from ..result.provenance import deserialize_initial
from ..result.result import Result
from ..result.schema import list_outcomes
from ..result.stored_schedule import hash_draws, read_draws
from .dispatch import ENGINE_NAMES
from .simulate import simulate
from .spiking import simulate_spiking

_SAME_STREAM_TOLERANCE = 1e-6
_ENTRY_POINTS: dict[str, Callable[..., Result]] = dict.fromkeys(ENGINE_NAMES, simulate)
_ENTRY_POINTS["spiking"] = simulate_spiking
_ACCURACY = {"tolerance", "dt"}


def rerun(result: Result, **changes: Any) -> Result:
    """Implement `Result.rerun`, which documents `changes`."""
    if result.model is None or result.settings.get("driven"):
        raise InputError("This result came from a network of your own. Run that again instead.")
    stored = _read_arguments(result)
    engine = changes.get("engine", stored["engine"])
    if engine not in list(_ENTRY_POINTS):
        raise make_unknown_name_error("engine", engine, _ENTRY_POINTS)
    parameters = inspect.signature(_ENTRY_POINTS[engine]).parameters
    for name in changes.keys() - {*parameters, "engine"}:
        raise make_unknown_name_error("argument", name, parameters)
    automatic_dt = stored.get("automatic_dt", False)  # valid only for the stored arguments
    keeps_automatic_dt = automatic_dt and not changes
    if (
        engine != stored["engine"]
        or changes.keys() & {*_ACCURACY, "neuron"}
        or (automatic_dt and changes)
    ):
        stored = {name: value for name, value in stored.items() if name not in _ACCURACY}
    if changes.get("params") is not None:
        changed_params = validation.validate_mapping(changes["params"], "params")
        changes["params"] = stored["params"] | changed_params
        for source in {"sweep", "subject_params"} - changes.keys():
            for name in changes["params"].keys() & result.settings[source]:
                raise InputError(f"{name!r} varies in this result; change {source} too.")
    if "protocol" not in changes and changes.get("seed", result.seed) == result.seed:
        changes["seed"] = _restore_draws(result)
    arguments = {name: value for name, value in (stored | changes).items() if name in parameters}
    new_result = _ENTRY_POINTS[engine](**arguments)
    if keeps_automatic_dt:
        new_result.data.attrs["settings"] = json.dumps(new_result.settings | {"automatic_dt": True})
    outcomes = list_outcomes(result.data)
    is_selection = len(outcomes) == 1 and outcomes[0] in new_result.protocol.outcomes
    return new_result.select_outcome(outcomes[0]) if is_selection else new_result


def _restore_draws(result: Result) -> int | StoredDraws:
    data, settings = result.data, result.settings
    timing = {name: data[name].values.flat[0] for name in settings["sweep"] if name in SWEEPABLE}
    if isinstance(result.protocol, LoggedProtocol):  # its log holds every order and ITI
        return result.seed
    design = result.protocol.resolve_timing(timing)
    if not is_random(design):
        return result.seed
    draws = read_draws(data, design, result.seed)
    if needs_stored_draws(design):  # then the result has all of them
        return draws
    redrawn = draw_schedule(result.protocol, 1, result.seed, [timing])
    if hash_draws(redrawn) != settings["draws"] and not _is_reproducible(draws, redrawn, design):
        versions = json.loads(data.attrs["versions"])
        warn(
            f"Seed {result.seed} now draws other trial orders and ITIs, and this result does not "
            "store all of them, so the missing ones differ in the new run. For the same trials, "
            f"use NumPy {versions['numpy']} and brian_conn {versions['brian_conn']}."
        )
    return draws


def _is_reproducible(draws: StoredDraws, redrawn: Schedule, design: Design) -> bool:
    """Whether `draws` holds every random value, or its ITIs show that the stream is unchanged."""
    order, stored_fractions = redrawn.template_indices[:, 0], draws.iti_fractions[:, -1]
    errors = abs(draws.iti_fractions[:, 0] - redrawn.iti_fractions[:, 0])
    if (errors < _SAME_STREAM_TOLERANCE).any() and not (errors > _SAME_STREAM_TOLERANCE).any():
        return True
    phases = [phase for group in design.values() for phase in group.values()]
    # The last entry is for NO_TRIAL.
    is_shuffled = np.array(
        [*(phase.has_random_types for phase in phases for _ in phase.trials), False]
    )
    templates = redrawn.events.templates[0]
    has_random_iti = np.append(templates["iti_min"] != templates["iti_max"], False)
    missing_order = is_shuffled[order] & (draws.template_indices[:, -1] == NO_TRIAL)
    return not (missing_order | has_random_iti[order] & np.isnan(stored_fractions)).any()


def _read_arguments(result: Result) -> dict[str, Any]:
    data, settings = result.data, result.settings
    sweep: Any = {name: data[name].values for name in settings["sweep"]}
    columns = {name: data[name].values.ravel() for name in settings["subject_params"]}
    labels = {"group": np.repeat(data["group"].values, data.sizes["subject"])}
    if settings.get("has_labels"):
        labels["subject"] = np.tile(data["subject"].values, data.sizes["group"])
    return settings | {
        "model": result.model,
        "protocol": result.protocol,
        "sweep": pd.DataFrame(sweep) if "point" in data.dims else sweep or None,
        "subject_params": pd.DataFrame(labels | columns).dropna() if columns else None,
        "initial": deserialize_initial(settings["initial"], data),
    }
