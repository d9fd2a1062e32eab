"""`Declaration`: the range, unit and description of a model parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..validation import (
    validate_mapping,
    validate_number,
    validate_numbers,
    validate_text,
)

#: "" is a dimensionless parameter.
_UNITS = ("time", "rate", "")
_KEYS = ("range", "unit", "description")


@dataclass(frozen=True)
class Declaration:
    """`range` has the plausible values, in time units. It is a default for fits, not a limit."""

    range: tuple[float, float] | None = None
    unit: str = ""
    description: str = ""

    def to_dict(self) -> dict[str, Any]:
        fields = vars(self) | {"range": self.range and list(self.range)}
        return {key: value for key, value in fields.items() if value}


def parse_parameters(
    parameters: Any, declarations: Any, inherited_values: Mapping[str, float]
) -> tuple[dict[str, Any], dict[str, Declaration]]:
    """Split `parameters`, of numbers and tables, into values and declarations.

    A key that a table omits comes from `declarations` or, for `value`, from `inherited_values`.
    """
    values = dict(inherited_values)
    tables = {
        name: validate_mapping(vars(item) if isinstance(item, Declaration) else item, name)
        for name, item in validate_mapping(declarations, "declarations").items()
    }
    for name, entry in validate_mapping(parameters, "parameters").items():
        if not isinstance(entry, Mapping):
            values[name] = entry
            continue
        with prefix_errors(f"Parameter {name!r}"):
            table = validate_mapping(entry, "A declaration")
            value = table.pop("value", values.get(name))
            span = _parse_declaration(table).range
            if value is None:
                raise InputError("The declaration needs a 'value'.")
            values[name] = validate_number(value, "value")
            if span and not span[0] <= values[name] <= span[1]:
                raise InputError(f"value {values[name]:g} is outside range {list(span)}.")
        tables[name] = tables.get(name, {}) | table
    for name in tables.keys() - values.keys():
        raise make_unknown_name_error("parameter", name, values)
    parsed = {name: _parse_declaration(tables[name]) for name in values if name in tables}
    return values, {name: item for name, item in parsed.items() if item != Declaration()}


def _parse_declaration(table: Mapping[str, Any]) -> Declaration:
    for key in table.keys() - {*_KEYS}:
        raise make_unknown_name_error("declaration key", key, ("value", *_KEYS))
    unit = validate_text(table.get("unit", ""), "unit")
    if unit not in _UNITS:
        raise InputError(f"unit must be 'time', 'rate' or '' (dimensionless), but got {unit!r}.")
    span = None
    if table.get("range") is not None:
        ends = validate_numbers(table["range"], "range").tolist()
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"range must be [low, high] with low < high, but got {ends}.")
        span = ends[0], ends[1]
    description = " ".join(validate_text(table.get("description", ""), "description").split())
    return Declaration(span, unit, description)


def format_parameter_table(
    values: Mapping[str, float], declarations: Mapping[str, Declaration]
) -> str:
    """Return a line for each parameter, with aligned value, range, unit and description."""
    rows = []
    for name, value in values.items():
        item = declarations.get(name, Declaration())
        span = "[{:g}, {:g}]".format(*item.range) if item.range else ""
        rows.append((f"{name}={value:g}", span, item.unit, item.description))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
