"""`brian-conn fit`: fit one model to data, or rank several, and check the fits."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError
from .executors import add_executor_options, open_executor
from .fit_arguments import (
    build_measure,
    build_prior,
    collect_by_measure,
    collect_pairs,
    parse_bounds,
    split_name,
)
from .logs import add_log_options, read_log
from .options import (
    DEFAULT_MODEL,
    add_out_option,
    add_seed_option,
    add_set_option,
    load_protocol_and_params,
    make_integer_parser,
)

_PLAIN_OPTIONS = ("scale", "hierarchical", "shared", "block_size", "subjects", "seed")
#: A stored fit has its own.
_DESIGN_OPTIONS = (
    *("protocol", "bounds", "model", "params", "measure", "likelihood", "slope", "prior"),
    *("by_subject", "time_unit", "stimulus", "us", "column", "type_column", "task", "session"),
    *("onset_unit", *_PLAIN_OPTIONS[:-1]),
)


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "fit",
        help="fit models to measured responses",
        description="Fit one or more models to measured responses, and write parameters.csv, "
        "predictions.csv, ranking.csv, fit.png and each fit as a file for --load.",
    )
    add = parser.add_argument
    add(
        "protocol",
        nargs="?",
        metavar="PROTOCOL",
        help="a bundled protocol's name, a TOML or CSV design, a trial table, or an event file or "
        "directory",
    )
    add(
        "data",
        type=Path,
        nargs="?",
        metavar="DATA",
        help="CSV: group, trial, response[, subject][, type]; by default the column response of "
        "the event files or the trial table",
    )
    add("--load", action="append", metavar="FILE", help="use a stored fit instead; may be repeated")
    _add_model_options(parser)
    _add_analysis_options(parser)
    add_seed_option(parser)
    add_out_option(parser)
    add_executor_options(parser)
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show progress bars (default: on a terminal)",
    )
    add_log_options(parser)
    parser.set_defaults(run_command=run_command)


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    named: dict[str, Any] = {"action": "append", "type": split_name}
    add(
        "--bounds",
        action="append",
        type=parse_bounds,
        metavar="NAME[=LOW:HIGH]",
        help="a parameter to fit, as theta=0.01:1, tau_trace=1s:5s or 'v[A]=0:1', or as theta for "
        "its declared range; may be repeated",
    )
    add(
        "--model",
        action="append",
        metavar="M",
        help="a bundled model's name or a TOML file; repeat it to rank several "
        f"(default: {DEFAULT_MODEL})",
    )
    add_set_option(parser)
    add(
        "--measure",
        **named,
        metavar="[NAME=]MEASURE",
        help="what the data are compared with: response_mean (default), response_peak, peak_time, "
        "or a variable with settings, as response,window=0:10,align=cue_onset,bins=5; repeat it "
        "with the names of the data's columns for several",
    )
    add(
        "--likelihood",
        **named,
        metavar="[NAME=]L",
        help="gaussian, student_t, bernoulli or poisson (default: bernoulli for responses of 0 and "
        "1, else gaussian)",
    )
    add("--scale", action="store_true", help="fit a slope and an intercept to the data's units")
    add("--slope", **named, metavar="[NAME=]SIGN", help="positive or negative; implies --scale")
    add("--by-subject", action="store_true", help="fit separate parameters for each subject")
    add("--hierarchical", action="store_true", help="fit the subjects and their population")
    add("--shared", action="append", metavar="NAME", help="a value that all subjects share")
    add(
        "--prior",
        **named,
        metavar="NAME=PRIOR",
        help="a distribution of scipy.stats, as 'lam=beta(2, 2)'; may be repeated",
    )
    add("--block-size", type=make_integer_parser(1), metavar="N", help="trials per block")
    add(
        "--subjects",
        type=make_integer_parser(1),
        metavar="N",
        help="random trial orders to average over, where DATA gives none (default: 20 or more)",
    )


def _add_analysis_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("analyses of the fits").add_argument
    add(
        "--method",
        choices=("fixed_effects", "random_effects"),
        default="fixed_effects",
        help="whether all subjects follow one model (default), or each its own",
    )
    add(
        "--criterion",
        choices=("aic", "bic", "evidence"),
        help="what ranks the models (default: aic, and evidence for random effects)",
    )
    add(
        "--bootstrap",
        type=make_integer_parser(20),
        metavar="N",
        help="add 95%% intervals; where they come from a bootstrap, N resamples, such as 1000",
    )
    add(
        "--posterior",
        type=make_integer_parser(10),
        nargs="?",
        const=500,
        metavar="DRAWS",
        help="sample each fit's posterior, with DRAWS for each walker (default: 500)",
    )
    add(
        "--recover",
        action="append",
        choices=("parameters", "models"),
        default=[],
        help="refit synthetic data from the fits; may be repeated",
    )
    add("--repetitions", type=make_integer_parser(1), metavar="N", help="data sets for --recover")
    add("--simulate", action="store_true", help="write each subject's trials at its estimates")
    add(
        "--regressor",
        action="append",
        type=split_name,
        metavar="[NAME=]MEASURE",
        help="add a measure to those trials, as error=prediction_error,statistic=last; implies "
        "--simulate",
    )


def run_command(options: argparse.Namespace) -> None:
    _validate_options(options)
    from ..fitting.fit_result import load_fit
    from ..fitting.model_sets import load_named_models
    from ..fitting.ranking import rank_models
    from .fit_report import FitReport

    arguments: dict[str, Any] = {"method": options.method, "criterion": options.criterion}
    if options.load:
        fits = list(map(load_fit, options.load))
        names = [item.model.name for item in fits]
        names = names if len(set(names)) == len(names) else options.load
        models = collect_pairs(zip(names, fits, strict=True), "--load")
    else:
        models = load_named_models(options.model or [DEFAULT_MODEL])
        arguments |= _read_fit_arguments(options)
    if "models" in options.recover and len(models) < 2:
        raise InputError("--recover models needs at least two models.")
    regressors = [(name or text.split(",")[0], text) for name, text in options.regressor or ()]
    measures = {k: build_measure(v) for k, v in collect_pairs(regressors, "--regressor").items()}
    report = FitReport(options, list(models), measures)
    with open_executor(options) as executor:
        execution = {"executor": executor, "progress": options.progress}
        report.write_outputs(rank_models(models, **arguments, **execution), execution)


def _validate_options(options: argparse.Namespace) -> None:
    if options.load:
        for name in (name for name in _DESIGN_OPTIONS if getattr(options, name)):
            labels = {"protocol": "PROTOCOL", "params": "--set"}
            label = labels.get(name, f"--{name.replace('_', '-')}")
            raise InputError(f"--load reads a finished fit, so it takes no {label}.")
    elif not (options.protocol and options.bounds):
        raise InputError("PROTOCOL and --bounds are required, unless --load names a stored fit.")
    if options.repetitions and not options.recover:
        raise InputError("--repetitions needs --recover.")
    if options.posterior and not (find_spec("arviz") and find_spec("emcee")):
        raise InputError("--posterior needs the extra: pip install 'brian_conn[posterior]'")


def _read_fit_arguments(options: argparse.Namespace) -> dict[str, Any]:
    arguments = {name: getattr(options, name) for name in _PLAIN_OPTIONS}
    arguments["bounds"] = collect_pairs(options.bounds, "--bounds")
    arguments["by_subject"] = options.by_subject or options.method == "random_effects"
    for name in ("likelihood", "slope"):
        arguments[name] = collect_by_measure(getattr(options, name), f"--{name}")
    measures = [(name, build_measure(text)) for name, text in options.measure or ()]
    arguments["measure"] = collect_by_measure(measures, "--measure") or "response_mean"
    priors = collect_pairs(options.prior, "--prior")
    arguments["priors"] = {name: build_prior(name, text) for name, text in priors.items()}
    log = read_log(options)
    if options.data is None and log is None:
        raise InputError("DATA is required, unless PROTOCOL is event files or a trial table.")
    is_own_data = log is not None and options.data in (None, Path(options.protocol))
    arguments["protocol"], arguments["params"] = load_protocol_and_params(options, log)
    return arguments | {"data": log if is_own_data else options.data}
