"""`brian-conn run`: one experiment, with its table and figures."""

import argparse
from typing import Any

from ..errors import InputError
from . import options as cli_options
from .logs import add_log_options, read_log
from .output_directory import OutputDirectory

_TRIALS, _OVERVIEW, _TIMELINE = "trials.csv", "overview.png", "timeline.png"
_TIME_SERIES = "time_course.png"
_COMPARISON, _COMPARISON_TABLE = "comparison.png", "comparison.csv"


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a conditioning experiment",
        description=f"Run a protocol under a model, print a summary, and write {_TRIALS} and the "
        "figures. --set also takes the protocol's cs_duration, us_duration, gap, iti, "
        "us_intensity and time_unit. A time may have a unit, as in iti=30s.",
        epilog="example: brian-conn run blocking_control --set theta=0.2",
    )
    add = parser.add_argument
    add(
        "protocol",
        metavar="PROTOCOL",
        help="a name from 'brian-conn list', a TOML or CSV design, a trial table, "
        "or an event file or directory",
    )
    add(
        "--model",
        default=cli_options.DEFAULT_MODEL,
        metavar="M",
        help="a bundled model's name or a TOML file (default: %(default)s)",
    )
    cli_options.add_set_option(parser)
    add(
        "--subjects",
        type=cli_options.make_integer_parser(1),
        metavar="N",
        help="subjects in each group (default: the protocol's, or 1)",
    )
    cli_options.add_seed_option(parser)
    add(
        "--engine",
        choices=("fused", "network"),
        default="fused",
        help="one compiled kernel (default), or ordinary Brian2 groups",
    )
    add("--spiking", action="store_true", help="run spiking neurons, and compare with the rates")
    add("--neurons", type=cli_options.make_integer_parser(1), metavar="N", help="for --spiking")
    add("--neuron", choices=("integrator", "lif"), help="for --spiking (default: integrator)")
    cli_options.add_out_option(parser)
    add_log_options(parser)
    parser.set_defaults(run_command=run_command)


def run_command(options: argparse.Namespace) -> None:
    twin_options = {name: value for name in ("neurons", "neuron") if (value := vars(options)[name])}
    for name in twin_options if not options.spiking else ():
        raise InputError(f"--{name} needs --spiking.")
    comparison_files = [_COMPARISON_TABLE, _COMPARISON] if options.spiking else []
    output = OutputDirectory(
        options.out, [_TRIALS, _OVERVIEW, _TIMELINE, _TIME_SERIES, *comparison_files]
    )

    import brian_conn as bc

    model = bc.load_model(options.model)
    protocol, params = cli_options.load_protocol_and_params(options, read_log(options))
    arguments: dict[str, Any] = {
        "params": params,
        "subjects": options.subjects,
        "seed": options.seed,
    }
    comparison = None
    if options.spiking:
        result = bc.simulate_spiking(model, protocol, **arguments, **twin_options)
        arguments["seed"] = result.seed  # so that both models get the same trials
        rate = bc.simulate(model, protocol, engine=options.engine, **arguments)
        comparison = bc.compare({"rate": rate, "spiking": result})
    else:
        result = bc.simulate(model, protocol, engine=options.engine, **arguments)

    from .summary import format_summary

    file_names = _write_outputs(output, result, comparison)
    print(format_summary(result))
    print(f"\nWrote {', '.join(file_names[:-1])} and {file_names[-1]} to {output.path}")


def _write_outputs(output: OutputDirectory, result: Any, comparison: Any) -> list[str]:
    from ..plots.time_series import list_recorded_variables

    tables = {_TRIALS: result.trials}
    figures = {_OVERVIEW: result.plot, _TIMELINE: lambda: result.protocol.plot(seed=result.seed)}
    if list_recorded_variables(result):
        figures[_TIME_SERIES] = result.plot_time_course
    if comparison is not None:
        tables[_COMPARISON_TABLE], figures[_COMPARISON] = comparison.table, comparison.plot
    for name, table in tables.items():
        output.save_table(name, table)
    for name, plot in figures.items():
        output.save_figure(name, plot())
    # Files of an earlier run would be mistaken for output of this one.
    for name in {_TIME_SERIES, _COMPARISON, _COMPARISON_TABLE} - {*tables, *figures}:
        output.remove_stale_file(name)
    return [*tables, *figures]
