"""A fit as one netCDF file of plain data. docs/inference.md has the format."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..batch.measure import Measure
from ..errors import InputError, prefix_errors
from ..io.columns import Table
from ..model.model import Model
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.migration import restore_protocol
from ..protocol.schedule import Schedule, StoredDraws
from ..result.integrity import make_damage_error
from ..result.provenance import deserialize_initial, serialize_initial
from ..result.schema import ITI_FRACTIONS, TEMPLATE_INDICES
from ..result.storage import FileFormat, read_netcdf, write_netcdf
from .estimates import Estimates
from .named_priors import build_named_prior, serialize_prior
from .observations import Observations
from .population import Population
from .problem import Problem, assemble_problem
from .settings import Settings
from .transforms import Transform

if TYPE_CHECKING:
    import xarray as xr

FIT_FORMAT = FileFormat("a fit that Fit.save wrote", "brian_conn_fit_format", 1)

# These names are the file format. They are listed so that renaming a field cannot change it.
_PLAIN_SETTINGS = (
    *("likelihoods", "scaled", "slope_signs", "by_subject", "hierarchical"),
    *("subjects", "seed", "tolerance"),
)
_OBSERVED_COLUMNS = (
    *("measure", "outcome", "group", "subject", "subject_index", "phase"),
    *("first_trial", "last_trial", "type", "bin", "response"),
)
#: By field of `Estimates`: the stored name and dimensions.
_ESTIMATE_VARIABLES = {
    "values": ("estimate", ("fitted_subject", "value")),
    "undetermined": ("undetermined", ("fitted_subject", "value")),
    "status": ("status", ("fitted_subject",)),
    "convergence_notes": ("convergence_note", ("fitted_subject",)),
    "step_factors": ("step_factor", ("fitted_subject",)),
    "predicted": ("predicted", ("observation",)),
    "log_likelihoods": ("log_likelihood", ("observation",)),
}
_POPULATION_DIMS = {
    "means": ("fitted_group", "value"),
    "deviations": ("value",),
    "mean_covariance": ("mean_row", "mean_column"),
    "deviation_covariance": ("value", "value_column"),
    "dof": (),
    "subject_means": ("fitted_subject", "value"),
    "subject_variances": ("fitted_subject", "value"),
    "is_at_bound": ("fitted_group", "value"),
    "log_evidences": ("fitted_subject",),
}
_TRANSFORM_DIMS = {
    **dict.fromkeys(("links", "offset", "unit", "low", "high"), ("value",)),
    "bounds": ("side", "value"),
}
_DRAW_DIMS, _TIMING_FRACTIONS = ("drawn_group", "drawn_subject", "drawn"), "drawn_timing"


def write_fit(problem: Problem, estimates: Estimates, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    settings, observed = problem.settings, problem.observations.table
    initial, variables = serialize_initial(problem.plan.initial)
    variables |= {name: ("observation", observed[name]) for name in _OBSERVED_COLUMNS}
    variables |= _serialize_draws(problem.plan.batch.schedule)
    for field, (name, dims) in _ESTIMATE_VARIABLES.items():
        array = np.asarray(getattr(estimates, field))
        if dims == ("observation",):  # a missing response has no row in `Fit.data`
            array, rows = np.full(len(observed["response"]), np.nan), array
            array[problem.matching.table["row"]] = rows
        variables[name] = dims, array
    if population := estimates.population:
        variables |= _serialize_fields(population, "population", _POPULATION_DIMS)
        variables |= _serialize_fields(population.transform, "transform", _TRANSFORM_DIMS)
    entries = {name: getattr(settings, name) for name in _PLAIN_SETTINGS} | {
        "bounds": settings.bounds,
        "params": settings.fixed,
        "measures": {
            k: v if isinstance(v, str) else v.to_dict() for k, v in settings.measures.items()
        },
        "shared": settings.shared,
        "priors": {name: serialize_prior(name, item) for name, item in settings.priors.items()},
        "initial": initial,
        "blocked": problem.observations.blocked,
    }
    metadata = {"model": settings.model.to_dict(), "protocol": settings.protocol.to_dict()}
    attrs = {
        k: json.dumps(v, default=np.generic.item)
        for k, v in (metadata | {"settings": entries}).items()
    }
    data = xr.Dataset(variables, {"value": list(problem.layout.names)}, attrs)
    write_netcdf(data, path, FIT_FORMAT)


def read_fit(path: str | os.PathLike[str]) -> tuple[Problem, Estimates]:
    data = read_netcdf(path, FIT_FORMAT)
    with prefix_errors(str(path)):
        try:
            problem = _restore_problem(data)
            return problem, _restore_estimates(data, problem)
        except InputError:
            raise
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            raise make_damage_error(repr(error)) from None


def _serialize_fields(item: object, prefix: str, dims: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}_{field}": (dims[field], getattr(item, field)) for field in dims}


def _read_fields(data: xr.Dataset, prefix: str, dims: Mapping[str, Any]) -> dict[str, Any]:
    return {field: data[f"{prefix}_{field}"].transpose(*dims[field]).values[()] for field in dims}


def _serialize_draws(schedule: Schedule) -> dict[str, Any]:
    """NumPy does not guarantee a stable stream for a seed, so the drawn trials are stored."""
    if isinstance(schedule.protocol, LoggedProtocol):
        return {}
    draws = schedule.draws or schedule
    variables: dict[str, Any] = {
        TEMPLATE_INDICES: (_DRAW_DIMS, draws.template_indices),
        ITI_FRACTIONS: (_DRAW_DIMS, draws.iti_fractions),
    }
    if schedule.draws and (timing := schedule.draws.timing_fractions) is not None:
        variables[_TIMING_FRACTIONS] = (*_DRAW_DIMS, "drawn_setting"), timing
    return variables


def _read_array(variable: xr.DataArray) -> np.ndarray:
    return variable.values.astype(object) if variable.dtype.kind in "UT" else variable.values


def _restore_problem(data: xr.Dataset) -> Problem:
    entries = json.loads(data.attrs["settings"])
    measures = entries["measures"]
    settings = Settings(
        model=Model.from_dict(json.loads(data.attrs["model"])),
        protocol=restore_protocol(json.loads(data.attrs["protocol"])),
        bounds={name: (low, high) for name, (low, high) in entries["bounds"].items()},
        fixed=entries["params"],
        measures={k: v if isinstance(v, str) else Measure(**v) for k, v in measures.items()},
        shared=tuple(entries["shared"]),
        priors={name: build_named_prior(**entry) for name, entry in entries["priors"].items()},
        initial=deserialize_initial(entries["initial"], data) or None,
        threads=None,
        **{name: entries[name] for name in _PLAIN_SETTINGS},
    )
    if TEMPLATE_INDICES in data:
        timing = data[_TIMING_FRACTIONS].values if _TIMING_FRACTIONS in data else None
        arrays = data[TEMPLATE_INDICES].values, data[ITI_FRACTIONS].values, timing
        draws: Any = StoredDraws(settings.seed, *arrays)  # `assemble_problem` restores the seed
        settings = replace(settings, seed=draws)
    table = {name: _read_array(data[name]) for name in _OBSERVED_COLUMNS}
    source = Table(pd.DataFrame(index=range(data.sizes["observation"])), "data", "row")
    return assemble_problem(settings, Observations(table, entries["blocked"], source))


def _restore_estimates(data: xr.Dataset, problem: Problem) -> Estimates:
    shape = list(data["value"].values), data.sizes["fitted_subject"]
    if shape != (list(problem.layout.names), len(problem.subject_rows)):
        raise make_damage_error("its estimates do not match its settings and its data")
    fields: dict[str, Any] = {}
    for field, (name, dims) in _ESTIMATE_VARIABLES.items():
        array = _read_array(data[name].transpose(*dims))
        array = array[problem.matching.table["row"]] if dims == ("observation",) else array
        fields[field] = array.tolist() if array.dtype == object else array
    if problem.settings.hierarchical:
        transform = Transform(**_read_fields(data, "transform", _TRANSFORM_DIMS))
        fields["population"] = Population(
            transform, **_read_fields(data, "population", _POPULATION_DIMS)
        )
    return Estimates(**fields)
