"""The options that several commands share."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError, warn
from .logs import build_logged_protocol

DEFAULT_MODEL = "rescorla_wagner"
_TIME_SETTINGS = ("time_unit", "cs_duration", "us_duration", "gap", "iti")


def add_set_option(parser: argparse.ArgumentParser) -> None:
    """Add `--set`, which collects `options.params`: a dict such as ``{"theta[B]": 0.2}``."""
    parser.add_argument(
        "--set",
        dest="params",
        action=_AssignAction,
        type=_parse_assignment,
        default={},
        metavar="NAME=VALUE",
        help="a model parameter, as theta=0.2 or tau_trace=2s, or one cue's, as 'theta[B]=0.05'; "
        "may be repeated",
    )


def load_protocol_and_params(options: argparse.Namespace, log: Any) -> tuple[Any, dict[str, Any]]:
    """Return the protocol with its `--set` values applied, and the remaining `--set` values.

    `log` is the result of `read_log`.
    """
    from ..protocol.loading import load_protocol
    from ..protocol.settings import SWEEPABLE

    params = dict(options.params)
    if options.time_unit:
        if "time_unit" in params:
            raise InputError("The time unit is given twice, with --time-unit and with --set.")
        params["time_unit"] = options.time_unit
    if log is not None:
        return build_logged_protocol(log, options, params), params
    protocol = load_protocol(options.protocol)
    if "time_unit" in params:
        protocol = protocol.replace(time_unit=params.pop("time_unit"))
    for name in [name for name in SWEEPABLE if name in params]:
        previous, protocol = protocol, protocol.replace(**{name: params.pop(name)})
        if protocol != previous and protocol.resolve_timing({}) == previous.resolve_timing({}):
            warn(f"--set {name} changes no trial. A phase or group setting overrides it.")
    return protocol, params


def add_seed_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed",
        type=make_integer_parser(0),
        metavar="N",
        help="random seed, which makes a run reproducible",
    )


def add_out_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="output directory (default: results); replaces only unmodified brian-conn output",
    )


def make_integer_parser(minimum: int) -> Callable[[str], int]:
    """Return an argparse `type` for integers >= `minimum`."""

    def parse_integer(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(
                f"expected an integer of at least {minimum}, but got {text!r}"
            )
        return int(text)

    return parse_integer


def is_quantity(text: str) -> bool:
    """Return whether `text` is a number followed by a unit. The library validates the unit."""
    return bool(re.fullmatch(r"\s*-?\.?\d.*[A-Za-z]\.?\s*", text))


def _parse_assignment(text: str) -> tuple[str, float | str]:
    name, _, value_text = text.rpartition("=")
    try:
        value = float(value_text)
    except ValueError:
        if name.strip() in _TIME_SETTINGS or (name.strip() and is_quantity(value_text)):
            return name.strip(), value_text  # such as 30 s, which the library parses
        value = math.nan
    if not name.strip() or not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, as theta=0.2, but got {text!r}")
    return name.strip(), value


class _AssignAction(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        name, value = values
        params = getattr(namespace, self.dest)
        if name in params:
            raise argparse.ArgumentError(self, f"{name} is set twice")
        setattr(namespace, self.dest, {**params, name: value})
