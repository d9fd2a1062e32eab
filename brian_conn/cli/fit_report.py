"""The files and the printed tables of `brian-conn fit`."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..fitting.fit_result import Fit
from ..fitting.recovery import recover_models, recover_parameters
from .output_directory import OutputDirectory

_MAX_PRINTED_ROWS = 24
_SCORE_COLUMNS = ("log_likelihood", "log_evidence", "aic", "bic", "delta")
#: What any run of the command may write. `*` is a model's name.
_FILE_PATTERNS = (
    *("parameters.csv", "predictions.csv", "ranking.csv", "fit.png", "fit_*.nc"),
    *("subjects.csv", "population.csv", "group_differences.csv", "simulation.csv"),
    *("posterior.csv", "posterior_*.nc", "model_recovery.csv", "model_recovery.png"),
    *("parameter_recovery.csv", "parameter_recovery_*.png"),
)


class FitReport:
    """Construct it before fitting: it raises InputError if a file may not be replaced."""

    def __init__(
        self, options: argparse.Namespace, names: Sequence[str], regressors: Mapping[str, Any]
    ) -> None:
        self._options, self._written = options, list[str]()
        # The built-in measures are in every result.
        self._regressors = {k: v for k, v in regressors.items() if not isinstance(v, str)}
        stems = [re.sub(r"[^\w-]+", "_", name) for name in names]
        if len({stem.casefold() for stem in stems}) < len(stems):
            stems = [f"{stem}_{number}" for number, stem in enumerate(stems, 1)]
        self._stems = dict(zip(names, stems, strict=True))
        by_subject = options.by_subject or options.hierarchical or options.method != "fixed_effects"
        is_selected: dict[str | tuple[str, ...], Any] = {
            "fit_": not options.load,
            "simulation": options.simulate or regressors,
            "posterior": options.posterior,
            "model_recovery": "models" in options.recover,
            "parameter_recovery": "parameters" in options.recover,
            "subjects": options.load or by_subject,
            ("population", "group_"): options.load or options.hierarchical,
        }
        patterns = [
            pattern
            for pattern in _FILE_PATTERNS
            if all(flag for prefix, flag in is_selected.items() if pattern.startswith(prefix))
        ]
        self._output = OutputDirectory(
            options.out, {p.replace("*", s) for p in patterns for s in stems}
        )

    def write_outputs(self, ranking: pd.DataFrame, execution: Mapping[str, Any]) -> None:
        """`execution` has the `executor` and `progress`. The fits are stored first."""
        options = self._options
        fits = dict(zip(ranking["model"], ranking.pop("fit"), strict=True))
        for name, fitted in {} if options.load else fits.items():
            self._save_file(f"fit_{self._stems[name]}.nc", fitted.save)
        self._write_estimates(fits, ranking)
        if options.simulate or options.regressor:
            arguments = {"measures": self._regressors, "record": False, **execution}
            results = {name: item.simulate(**arguments) for name, item in fits.items()}
            self._save_tables("simulation.csv", {k: item.trials for k, item in results.items()})
        if options.posterior:
            self._write_posteriors(fits, execution)
        seed = next(iter(fits.values())).seed if options.seed is None else options.seed
        self._write_recoveries(
            fits, {"repetitions": options.repetitions, "seed": seed, **execution}
        )
        if not options.load:  # files of an earlier run would be mistaken for output of this one
            existing = {p.name for k in _FILE_PATTERNS for p in self._output.path.glob(k)}
            for name in existing - set(self._written):
                self._output.remove_stale_file(name)
        print(f"Wrote {', '.join(self._written)} to {self._output.path}")

    def _write_estimates(self, fits: Mapping[str, Fit], ranking: pd.DataFrame) -> None:
        samples, best = self._options.bootstrap, next(iter(fits.values()))
        tables = {
            name: item.intervals(samples=samples, progress=self._options.progress)
            if samples
            else item.table
            for name, item in fits.items()
        }
        parameters = self._save_tables("parameters.csv", tables)
        self._save_tables("predictions.csv", {name: item.data for name, item in fits.items()})
        self._save_table("ranking.csv", ranking)
        self._save_figure("fit.png", best.plot())
        subjects = {k: _tabulate_subjects(item) for k, item in fits.items() if item.by_subject}
        self._save_tables("subjects.csv", subjects)
        populations = {name: item.population for name, item in fits.items() if item.hierarchical}
        population = self._save_tables("population.csv", populations)
        comparisons = {
            name: fits[name].compare_groups()
            for name, table in populations.items()
            if table is not None and table["group"].nunique() > 1
        }
        differences = self._save_tables("group_differences.csv", comparisons)

        measure = ", ".join(best.measure) if isinstance(best.measure, Mapping) else best.measure
        print(f"{best.n_observations:,} responses, compared with {measure}; seed {best.seed}\n")
        _print_table(parameters if population is None else population)
        _print_table(differences)
        _print_table(ranking.drop(columns=["notes", *["delta", "weight"] * (len(fits) == 1)]))

    def _write_posteriors(self, fits: Mapping[str, Fit], execution: Mapping[str, Any]) -> None:
        import arviz

        summaries = {}
        for name, fitted in fits.items():
            tree = fitted.sample_posterior(
                self._options.posterior, seed=self._options.seed, **execution
            )
            # HDF5 crashes the process when a write fails, so it writes only to memory.
            content = tree.to_netcdf(engine="h5netcdf")
            self._save_file(f"posterior_{self._stems[name]}.nc", partial(_write_bytes, content))
            summary = arviz.summary(tree, ci_prob=0.95, round_to="none")
            summaries[name] = pd.DataFrame(summary).rename_axis("parameter").reset_index()
        table = self._save_tables("posterior.csv", summaries)
        _print_table(table.drop(columns=["mcse_mean", "mcse_sd"]))

    def _write_recoveries(self, fits: Mapping[str, Fit], arguments: Mapping[str, Any]) -> None:
        if "parameters" in self._options.recover:
            results = {name: recover_parameters(item, **arguments) for name, item in fits.items()}
            self._save_tables("parameter_recovery.csv", {k: v.table for k, v in results.items()})
            for name, result in results.items():
                self._save_figure(f"parameter_recovery_{self._stems[name]}.png", result.plot())
            _print_table(_concatenate_models({k: item.summary for k, item in results.items()}))
        if "models" in self._options.recover:
            recovery = recover_models(fits, criterion=self._options.criterion, **arguments)
            self._save_table("model_recovery.csv", recovery.table)
            self._save_figure("model_recovery.png", recovery.plot())
            print(recovery, end="\n\n")

    def _save_file(self, name: str, write: Callable[[Path], object]) -> None:
        with self._output.write_file(name) as path:
            write(path)
        self._written.append(name)

    def _save_figure(self, name: str, plot: Any) -> None:
        self._output.save_figure(name, plot)
        self._written.append(name)

    def _save_table(self, name: str, table: pd.DataFrame) -> None:
        self._output.save_table(name, table)
        self._written.append(name)

    def _save_tables(self, name: str, tables: Mapping[str, Any]) -> Any:
        """Write and return the models' tables as one, or None if there are none."""
        if not tables:
            return None
        self._save_table(name, table := _concatenate_models(tables))
        return table


def _write_bytes(content: Any, path: Path) -> None:
    path.write_bytes(content)


def _concatenate_models(tables: Mapping[str, Any]) -> pd.DataFrame:
    return pd.concat(tables, names=["model"]).reset_index("model")


def _tabulate_subjects(fitted: Fit) -> pd.DataFrame:
    if (noise := fitted.noise) is None:
        return fitted.subjects
    return fitted.subjects.join(noise.drop(columns=["group", "subject"]).add_prefix("noise_"))


def _print_table(table: pd.DataFrame | None) -> None:
    if table is not None:
        formatters = dict.fromkeys(_SCORE_COLUMNS, "{:.1f}".format)
        options = {"formatters": formatters, "float_format": "{:.4g}".format}
        print(table.to_string(index=False, max_rows=_MAX_PRINTED_ROWS, **options), end="\n\n")
