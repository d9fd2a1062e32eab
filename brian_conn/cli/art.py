"""`brian-conn art`: train an ART network on a file of patterns."""

import argparse
import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from .options import add_out_option
from .output_directory import OutputDirectory

_LABELS, _TEMPLATES, _FIGURE = "labels.csv", "templates.csv", "templates.png"
_MODELS = ("art1", "fuzzy-art", "fuzzy-artmap")
_PARAMETERS = (
    *("rho", "max_passes", "L", "initial_weight", "max_categories", "complement"),
    *("alpha", "beta", "epsilon"),
)


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "art",
        help="cluster or classify patterns with ART1, Fuzzy ART or Fuzzy ARTMAP",
        description=f"Train an ART network on patterns, and write {_LABELS}, {_TEMPLATES} and "
        f"{_FIGURE}.",
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="CSV or .npy, with a pattern in each row")
    add(
        "--model",
        choices=_MODELS,
        default="art1",
        help="art1 (default) takes 0 and 1, and the others numbers in [0, 1]; fuzzy-artmap "
        "reads the classes from the column of names",
    )
    add("--rho", type=float, metavar="R", help="vigilance, up to 1 (default: 0.7; ARTMAP: 0)")
    add("--max-passes", type=int, metavar="N", help="default: until a pass changes nothing")
    add("--shape", type=_parse_shape, metavar="ROWSxCOLUMNS", help="of an image, as 7x5")
    add_out_option(parser)
    add = parser.add_argument_group("art1").add_argument
    add("--L", type=float, help="choice parameter, above 1 (default: 2)")
    add("--initial-weight", type=float, metavar="W", help="of an uncommitted node")
    add("--max-categories", type=int, metavar="N", help="default: unlimited")
    add("--complement", action="store_const", const=True, help="count shared zeros as well")
    add = parser.add_argument_group("fuzzy-art and fuzzy-artmap").add_argument
    add("--alpha", type=float, metavar="A", help="choice parameter, above 0 (default: 0.001)")
    add("--beta", type=float, metavar="B", help="learning rate, up to 1 (default: 1)")
    add("--epsilon", type=float, metavar="E", help="ARTMAP's match tracking (default: 1e-10)")
    parser.set_defaults(run_command=run_command)


def run_command(options: argparse.Namespace) -> None:
    from ..art.pattern_file import read_patterns

    output = OutputDirectory(options.out, [_LABELS, _TEMPLATES, _FIGURE])
    is_binary, is_supervised = options.model == "art1", options.model == "fuzzy-artmap"
    file = read_patterns(options.file, is_binary)
    if is_supervised and not (file.names and all(file.names)):
        raise InputError(
            f"{options.file}: fuzzy-artmap needs a class for every pattern, in a first or last "
            "CSV column with the header 'class'."
        )

    import numpy as np
    import pandas as pd

    from ..plots.art import infer_image_shape, plot_templates

    shape = options.shape or file.shape
    infer_image_shape(shape, file.patterns.shape[1])  # validates `shape` before the fit
    art = _create_estimator(options).fit(file.patterns, file.names)

    names = {"name": file.names} if file.names else {}
    labels = pd.DataFrame({"pattern": range(len(art.labels_)), **names, "category": art.labels_})
    if is_binary:
        templates = pd.DataFrame(art.templates_).add_prefix("bit_")
    else:
        lower, complement = map(pd.DataFrame, np.hsplit(art.templates_, 2))
        templates = lower.add_prefix("min_").join((1 - complement).add_prefix("max_"))
    if is_supervised:
        templates.insert(0, "class", art.category_classes_)
    output.save_table(_LABELS, labels)
    output.save_table(_TEMPLATES, templates)
    output.save_figure(_FIGURE, plot_templates(art, shape))

    unit = "bits" if is_binary else "features"
    print(
        f"Patterns: {len(labels):,}, of {art.n_features_in_:,} {unit}\n"
        f"Categories: {art.n_categories_:,}, at rho {art.rho:g}\n"
        f"Passes: {art.n_passes_}, {'stable' if art.converged_ else 'still learning'}"
    )
    if unlabelled_count := int((art.labels_ < 0).sum()):
        print(f"With no category (-1): {unlabelled_count:,}, all zeros or rejected by every node")
    print(f"Wrote {_LABELS}, {_TEMPLATES} and {_FIGURE} to {output.path}")


def _create_estimator(options: argparse.Namespace) -> Any:
    from ..art.estimator import ART1
    from ..art.fuzzy.estimators import FuzzyART, FuzzyARTMAP

    estimator = dict(zip(_MODELS, (ART1, FuzzyART, FuzzyARTMAP), strict=True))[options.model]()
    given = {name: value for name in _PARAMETERS if (value := getattr(options, name)) is not None}
    for name in given:
        if name not in estimator.get_params():
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} does not apply to --model {options.model}.")
    return estimator.set_params(**given)


def _parse_shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([0-9]+)\s*[xX,]\s*([0-9]+)\s*", text)):
        raise argparse.ArgumentTypeError(f"expected ROWSxCOLUMNS, as 7x5, but got {text!r}")
    return int(match[1]), int(match[2])
