"""Reserved names, and the resolution of an identifier in each section."""

from collections.abc import Mapping
from itertools import chain

import brian2

from ..errors import InputError, make_unknown_name_error
from .system import INPUTS, IndexMode, Section, Variable

_SUFFIXES = ("_pre", "_post", "_previous", "_cue")
RESULT_SUFFIXES = ("_end", "_final", "_initial")
RESULT_NAMES = frozenset(
    """group subject trial phase type probe time cue cue_post element_post point diverged
    response_peak response_mean peak_time trial_start cs_duration us_duration gap iti us_intensity
    drawn drawn_kind drawn_iti""".split()  # noqa: SIM905
)
# Names used by Brian2's groups and by the languages that Brian2 generates.
_RESERVED_NAMES = RESULT_NAMES | frozenset(
    """j name order when clock active delay source target variables namespace
    N_incoming N_outgoing N_pre N_post auto bool break case cdef char const default delete do double
    enum float long new private public register short signed static struct switch template this
    union unsigned void""".split()  # noqa: SIM905
)


def check_new_name(name: str) -> None:
    try:
        brian2.Equations.check_identifier(name)
    except SyntaxError as error:
        raise InputError(str(error)) from None
    if any(name == supplied.name for supplied in INPUTS):
        raise InputError(f"The library supplies {name!r}; read it without defining it.")
    if (
        name in _RESERVED_NAMES
        or name.startswith("bc_")
        or name.endswith(_SUFFIXES + RESULT_SUFFIXES)
    ):
        raise InputError(f"The name {name!r} is reserved; choose another.")


def split_suffix(identifier: str) -> tuple[str, str]:
    """Split `x_pre` into ("x", "pre"), and `x` into ("x", "")."""
    if identifier.endswith(_SUFFIXES):
        name, _, suffix = identifier.rpartition("_")
        return name, suffix
    return identifier, ""


def _get_valid_suffixes(variable: Variable, reader: Section) -> Mapping[str, IndexMode]:
    """Return the suffixes under which the section `reader` may read `variable`."""
    section, is_parameter = variable.section, variable.kind == "parameter"
    if section == "adaptive":
        if reader in ("synapses", "lateral"):
            is_symmetric = is_parameter or variable.kind == "input"
            return {"": "own", "post": "own", **({"pre": "own"} if is_symmetric else {})}
        return {"": "own"}
    if section == "sensory":
        if reader == "lateral":
            return {"pre": "pre", "post": "post", **({"": "pre"} if is_parameter else {})}
        if reader == "synapses":
            return {"": "own", "pre": "own", "previous": "previous"}
        return {"": "own", "previous": "previous"} if reader == "sensory" else {}
    return {"": "own"} if reader == section else {}


def resolve_identifier(
    identifier: str, reader: Section, variables: Mapping[str, Variable]
) -> tuple[str, IndexMode]:
    name, suffix = split_suffix(identifier)
    if name in variables and suffix in (suffixes := _get_valid_suffixes(variables[name], reader)):
        return name, suffixes[suffix]

    def list_identifiers(variable: Variable) -> list[str]:
        return [
            f"{variable.name}_{key}".rstrip("_") for key in _get_valid_suffixes(variable, reader)
        ]

    if name not in variables:
        valid = chain.from_iterable(map(list_identifiers, variables.values()))
        raise make_unknown_name_error("name", identifier, valid)
    if options := list_identifiers(variables[name]):
        raise InputError(f"{identifier!r} cannot be read here; write {' or '.join(options)}.")
    raise InputError(
        f"{name!r} belongs to the {variables[name].section} equations and cannot be read here. "
        "Pass it with a (summed) line."
    )
