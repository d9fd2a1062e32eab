"""`Model`: a learning model's equations and parameters."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent, indent
from types import MappingProxyType
from typing import Annotated, Any

import brian2
from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from .. import limits
from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..validation import Boolean, Integer, Label, Number, Text, validate_value
from .declarations import Declaration, format_parameter_table, parse_parameters
from .system import EVENTS, SECTIONS, System
from .system_builder import build_system

_Paragraph = Annotated[Text, AfterValidator(lambda text: " ".join(text.split()))]
_Equations = Annotated[
    Text,
    BeforeValidator(lambda value: str(value) if isinstance(value, brian2.Equations) else value),
    AfterValidator(lambda text: dedent(text).strip()),
]
_Expression = Annotated[
    Number,
    WrapValidator(lambda value, handler: value if isinstance(value, str) else handler(value)),
]
_FIELD_TYPES: dict[str, Any] = {
    "name": Label,
    **dict.fromkeys(("description", "citation"), _Paragraph),
    **dict.fromkeys(SECTIONS, _Equations),
    **dict.fromkeys(EVENTS, dict[Text, _Equations]),
    "parameters": dict[Text, Number],
    "elements": Annotated[Integer, Field(ge=1)],
    "us_elements": Boolean,
    "lateral_diagonal": Boolean,
    "initial": dict[Text, _Expression],
    "breakpoints": Annotated[Sequence[_Expression], AfterValidator(tuple)],
    "learned": Annotated[Sequence[Text], AfterValidator(tuple)] | None,
    "timing": dict[Text, Annotated[Number, Field(ge=0, le=limits.MAX_DURATION)]],
    "max_interval": _Expression | None,
}
_TIMING_KEYS = ("cs_duration", "us_duration", "us_delay", "gap", "iti")


@dataclass(frozen=True, kw_only=True, repr=False)
class Model:
    """A learning model, written as Brian2 equations. It is immutable and validated.

    Parameters
    ----------
    name, description, citation : str
        Labels for results, figures and listings.
    sensory : str
        The equations of each sensory unit, which reads its stimulus as ``cs``.
    adaptive : str
        The equations of the adaptive unit, which reads the US as ``z`` and defines ``response``.
    synapses : str
        The equations of the synapse from each sensory unit to the adaptive unit.
    lateral : str
        The equations of the synapses between the sensory units of different stimuli.
    on_trial_start, on_trial_end, on_onset, on_offset : dict
        Brian2 statements for each section, such as ``{"synapses": "v += rate*error_post"}``.
        Every section reads the state from before the event.
    parameters : dict
        Dimensionless numbers; rates are per time unit. In place of a number, a declaration such as
        ``{"value": 20, "range": [2, 200], "unit": "time", "description": "Trace decay"}``.
        Only ``value`` is required, and ``unit`` is ``"time"`` or ``"rate"``. The attribute
        ``parameters`` holds the numbers alone.
    declarations : dict
        Each parameter's ``range``, ``unit`` and ``description``, as `to_dict` returns them.
    elements : int
        The number of sensory units for each stimulus.
    us_elements : bool
        Whether the US has sensory units too.
    lateral_diagonal : bool
        Whether each sensory unit also has a lateral synapse onto itself.
    initial : dict
        Initial values, as numbers or expressions. The default is 0.
    breakpoints : list of str
        Times after a stimulus's onset, as expressions, at which an integration step must end.
    learned : list of str, optional
        The variables that a probe freezes and a result lists by trial. By default, the state of
        the synapses, lateral ones included.
    timing : dict
        The ``cs_duration``, ``us_duration``, ``us_delay``, ``gap`` and ``iti``, in time units, that
        the parameters are meant for. ``iti`` applies to every protocol that gives none, and
        `score_phenomena` uses them all.
    max_interval : float or str, optional
        The longest interval from a cue's onset to the US that the sensory units represent, as an
        expression in the parameters. A protocol that exceeds it is rejected.

    Examples
    --------
    >>> model = Model(
    ...     sensory="dx/dt = (cs - x)/time_unit : 1",
    ...     adaptive='''
    ...         prediction : 1
    ...         response = clip(prediction, 0, 1) : 1''',
    ...     synapses='''
    ...         dv/dt = eta*x_pre*(z - prediction_post)/time_unit : 1 (clock-driven)
    ...         prediction_post = v*x_pre : 1 (summed)''',
    ...     parameters={"eta": 0.01},
    ... )
    >>> model.replace(parameters={"eta": 0.02}).parameters["eta"]
    0.02
    """

    name: str = "custom"
    description: str = ""
    citation: str = ""
    sensory: str = ""
    adaptive: str = ""
    synapses: str = ""
    lateral: str = ""
    on_trial_start: Mapping[str, str] = field(default_factory=dict)
    on_trial_end: Mapping[str, str] = field(default_factory=dict)
    on_onset: Mapping[str, str] = field(default_factory=dict)
    on_offset: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    declarations: Mapping[str, Declaration] = field(default_factory=dict)
    elements: int = 1
    us_elements: bool = False
    lateral_diagonal: bool = False
    initial: Mapping[str, float | str] = field(default_factory=dict)
    breakpoints: Sequence[float | str] = ()
    learned: Sequence[str] | None = None
    timing: Mapping[str, float] = field(default_factory=dict)
    max_interval: float | str | None = None
    system: System = field(init=False, compare=False)

    def __post_init__(self) -> None:
        with prefix_errors(f"Model {self.name!r}"):
            values, declarations = parse_parameters(self.parameters, self.declarations, {})
            object.__setattr__(self, "parameters", values)
            object.__setattr__(self, "declarations", MappingProxyType(declarations))
            for name in _FIELD_TYPES:
                object.__setattr__(self, name, _validate_field(name, getattr(self, name)))
            limits.require_at_most(limits.MAX_ELEMENTS, self.elements, "elements")
            for name in self.parameters:
                if "[" in name:
                    raise InputError(f"{name!r} names a cue, so it belongs in simulate's params.")
            for name, duration in self.timing.items():
                if name not in _TIMING_KEYS:
                    raise make_unknown_name_error("timing setting", name, _TIMING_KEYS)
                if name.endswith("_duration") and duration == 0:
                    raise InputError(f"timing {name} must be greater than 0, but got 0.")
            system = build_system(
                tuple(getattr(self, section) for section in SECTIONS),
                tuple(self.parameters),
                tuple((name, str(value)) for name, value in self.initial.items()),
                tuple(map(str, self.breakpoints)),
                None if self.learned is None else tuple(self.learned),
                None if self.max_interval is None else str(self.max_interval),
                tuple((event, *item) for event in EVENTS for item in getattr(self, event).items()),
                self.lateral_diagonal,
            )
        object.__setattr__(self, "system", system)

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The plausible (low, high) of each parameter that declares a range."""
        return MappingProxyType({k: v.range for k, v in self.declarations.items() if v.range})

    def replace(self, **changes: Any) -> Model:
        """Return a modified copy.

        Parameters
        ----------
        **changes
            Arguments of `Model`. ``parameters`` and ``timing`` are merged with the current values,
            and a declaration with the current one, key by key.
            Replacing ``sensory`` resets ``max_interval``, which describes those equations.

        Returns
        -------
        Model
            The validated copy.
        """
        merged = self.to_dict() | changes
        merged["timing"] = dict(self.timing) | _validate_field("timing", changes.get("timing", {}))
        merged["parameters"], merged["declarations"] = parse_parameters(
            changes.get("parameters", {}), merged["declarations"], self.parameters
        )
        if self.sensory not in _validate_field("sensory", merged["sensory"]):
            merged["max_interval"] = changes.get("max_interval")
        model = Model.from_dict(merged)
        for unused in model.parameters.keys() - {*self.parameters, *model.system.variables}:
            raise make_unknown_name_error("parameter", unused, self.parameters)
        return model

    def to_dict(self) -> dict[str, Any]:
        """Convert the model to built-in types.

        Returns
        -------
        dict
            The arguments of `Model`, which are also the keys of a model file.
        """
        values = {name: getattr(self, name) for name in _FIELD_TYPES}
        for name, value in values.items():
            if isinstance(value, Mapping | tuple):
                values[name] = list(value) if isinstance(value, tuple) else dict(value)
        return values | {"declarations": {k: v.to_dict() for k, v in self.declarations.items()}}

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Model:
        """Build a model from the output of `to_dict`.

        Parameters
        ----------
        data : dict
            Arguments of `Model`.

        Returns
        -------
        Model
            The validated model.
        """
        for key in data.keys() - {*_FIELD_TYPES, "declarations"}:
            raise make_unknown_name_error("model field", key, _FIELD_TYPES)
        return Model(**data)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_dict, (self.to_dict(),)

    def __hash__(self) -> int:
        return hash((self.name, self.adaptive, self.synapses, frozenset(self.parameters.items())))

    def __repr__(self) -> str:
        parts = [f"Model {self.name!r}" + (f": {self.description}" if self.description else "")]
        parts += [
            f"{section}:\n{indent(getattr(self, section), '    ')}"
            for section in SECTIONS
            if getattr(self, section)
        ]
        parts += [
            f"{event}, {section}:\n{indent(code, '    ')}"
            for event in EVENTS
            for section, code in getattr(self, event).items()
        ]
        values = self.to_dict()
        for name in ("parameters", "timing") if self.timing else ("parameters",):
            text = " " + ", ".join(f"{k}={v:g}" for k, v in values[name].items())
            if name == "parameters" and self.declarations:
                table = format_parameter_table(self.parameters, self.declarations)
                text = "\n" + indent(table, "    ")
            parts.append(f"{name}:{text}")
        parts += [f"elements: {self.elements}"] if self.elements > 1 else []
        extras: tuple[str, ...] = (
            "us_elements",
            "lateral_diagonal",
            "initial",
            "breakpoints",
            "learned",
        )
        extras += ("max_interval", "citation")
        parts += [f"{name}: {values[name]}" for name in extras if values[name]]
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        heading, _, body = html.escape(repr(self)).partition("\n")
        return f'<b>{heading}</b><pre style="white-space: pre-wrap">{body}</pre>'


def _validate_field(name: str, value: Any) -> Any:
    value = validate_value(_FIELD_TYPES[name], value, name)
    return MappingProxyType(value) if isinstance(value, dict) else value
