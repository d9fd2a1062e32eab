"""`brian-conn phenomena`: which model reproduces which phenomenon."""

import argparse
import math
from typing import Any

from ..errors import prefix_errors
from ..io.bundled import list_bundled_names
from .options import add_out_option, add_set_option
from .output_directory import OutputDirectory

_TABLE, _HEAT_MAP = "phenomena.csv", "phenomena.png"
_MAX_NAMED_COLUMNS = 4


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "phenomena",
        help="score models on the phenomena of conditioning",
        description=f"Score models on phenomena, print the table, and write {_TABLE} and "
        f"{_HEAT_MAP}. 'brian-conn run PHENOMENON --model M' opens one cell.",
        epilog="example: brian-conn phenomena --model rescorla_wagner --model mine.toml",
    )
    parser.add_argument(
        "phenomena",
        nargs="*",
        metavar="PHENOMENON",
        help="a bundled name, or a protocol file with a [claim] (default: the bundled thirty)",
    )
    parser.add_argument(
        "--model",
        dest="models",
        action="append",
        metavar="M",
        help="a bundled model's name or a TOML file; may be repeated (default: all bundled)",
    )
    parser.add_argument(
        "--samples",
        type=int,
        metavar="N",
        help="also draw N parameter sets from each model's ranges, and report the share that shows "
        "each effect; a parameter given by --set is not drawn",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the parameter sets (default: 0)")
    add_set_option(parser)
    add_out_option(parser)
    parser.set_defaults(run_command=run_command)


def run_command(options: argparse.Namespace) -> None:
    output = OutputDirectory(options.out, [_TABLE, _HEAT_MAP])

    from ..analysis.phenomena import score_phenomena
    from ..model.loading import load_model

    models = [load_model(source) for source in options.models or list_bundled_names("model")]
    # Without --model, a parameter that some bundled models have applies only to those.
    optional = set() if options.models else {name for model in models for name in model.parameters}
    for index, model in enumerate(models):
        skipped = optional - model.parameters.keys()
        if params := {name: value for name, value in options.params.items() if name not in skipped}:
            with prefix_errors(f"--set, for {model.name!r}"):
                changed = model.replace(parameters=params)
                without_ranges = {name: {"range": None} for name in params}
                models[index] = changed.replace(parameters=without_ranges)
    scores = score_phenomena(
        models, options.phenomena or None, samples=options.samples, seed=options.seed
    )
    output.save_table(_TABLE, scores)
    output.save_figure(_HEAT_MAP, scores.plot_heat_map())
    table = _format_shares(scores) if options.samples else _format_effects(scores)
    print(f"{table}\n\nWrote {_TABLE} and {_HEAT_MAP} to {output.path}")


def _format_effects(scores: Any) -> str:
    from ..analysis.phenomena import EFFECT_THRESHOLD, build_grid
    from ..plots.phenomena import format_effect

    def format_cell(effect: float) -> str:
        marker = "*" if effect > EFFECT_THRESHOLD else ""
        return "failed" if math.isnan(effect) else format_effect(effect) + marker

    effects = build_grid(scores, "effect")
    note = f"* reproduced: the effect is above {EFFECT_THRESHOLD:g}"
    return _format_grid(effects.map(format_cell), "Reproduced", effects > EFFECT_THRESHOLD, [note])


def _format_shares(scores: Any) -> str:
    from ..analysis.phenomena import build_grid
    from ..plots.phenomena import CATEGORY_DEFINITIONS, classify_shares, format_share

    shares = build_grid(scores, "share")
    categories = classify_shares(shares, build_grid(scores, "reversed_share"))
    cells = categories.apply(lambda column: column.combine(shares[column.name], format_share))
    notes = [
        "Of the parameter sets that acquire (a percentage is the share where it is sometimes):",
        *(f"  {name}: {definition}" for name, definition in CATEGORY_DEFINITIONS.items()),
    ]
    is_shown = categories.isin(["always", "sometimes"])
    return _format_grid(cells, "Always or sometimes", is_shown, notes)


def _format_grid(cells: Any, criterion: str, is_counted: Any, notes: list[str]) -> str:
    from ..protocol.display import format_text_table

    headings, legend = list(cells), []
    if len(headings) > _MAX_NAMED_COLUMNS:
        legend = [f"({number}) {name}" for number, name in enumerate(headings, 1)]
        headings = [f" ({number})" for number in range(1, len(legend) + 1)]
    rows = [
        ["Phenomenon", *headings],
        *cells.itertuples(),
        [f"{criterion}, of {len(cells)}", *(f" {total}" for total in is_counted.sum())],
    ]
    return format_text_table(rows, "\n".join([*notes, *legend]))
