"""Loading of bundled models and model files."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..io.bundled import is_bundled_name, locate_file, read_toml
from ..validation import validate_mapping, validate_text
from .model import Model
from .system import EVENTS, SECTIONS

ModelLike = Model | str | os.PathLike[str]


def load_model(source: ModelLike) -> Model:
    """Load a bundled model or a TOML model file.

    Parameters
    ----------
    source : str, path or Model
        A bundled name or a file path. A `Model` is returned unchanged.

    Returns
    -------
    Model
        The validated model.

    Examples
    --------
    >>> load_model("rescorla_wagner").parameters["theta"]
    0.1
    """
    if isinstance(source, Model):
        return source
    if is_bundled_name(source):
        return _load_bundled_model(str(source))
    return _read_model_file(locate_file("model", source))


@cache
def _load_bundled_model(name: str) -> Model:
    return _read_model_file(locate_file("model", name))


def _read_model_file(path: Path, descendants: tuple[Path, ...] = ()) -> Model:
    with prefix_errors(path.name):
        if path.resolve() in descendants:
            raise InputError("A model cannot be its own base.")
        data = {"name": path.stem, "description": "", "citation": "", **read_toml(path)}
        if "base" not in data:
            return Model.from_dict(data)
        source = validate_text(data.pop("base"), "base")
        if is_bundled_name(source):
            base = _load_bundled_model(source)
        else:
            base_path = locate_file("model", path.parent / source)
            base = _read_model_file(base_path, (*descendants, path.resolve()))
        model = base.replace(**_merge_with_base(data, base))
        # A base's parameter is inherited only if an equation still reads it.
        used = {k: v for k, v in model.parameters.items() if k in model.system.variables}
        declared = {k: v for k, v in model.declarations.items() if k in used}
        return Model.from_dict({**model.to_dict(), "parameters": used, "declarations": declared})


def _merge_with_base(data: dict[str, Any], base: Model) -> dict[str, Any]:
    """A section's equations or statements replace the base's, and those under [add] follow them."""
    changes = {key: value for key, value in data.items() if key != "add"}
    for event in EVENTS:
        changes[event] = {**getattr(base, event), **validate_mapping(data.get(event, {}), event)}
    for key, addition in validate_mapping(data.get("add", {}), "[add]").items():
        if key in SECTIONS:
            changes[key] = _append_lines(data.get(key, getattr(base, key)), addition, key)
        elif key in EVENTS:
            for section, lines in validate_mapping(addition, f"[add.{key}]").items():
                existing = changes[key].get(section, "")
                changes[key][section] = _append_lines(existing, lines, f"{key}, {section}")
        else:
            raise make_unknown_name_error("section", key, (*SECTIONS, *EVENTS))
    return changes


def _append_lines(existing: Any, lines: Any, label: str) -> str:
    return f"{validate_text(existing, label)}\n{validate_text(lines, label)}"
