"""`Neuron`: the spiking neuron that a twin's populations are made of."""

import ast
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import brian2
import numpy as np

from ... import validation
from ...brian.internals import get_expression_dimensions
from ...errors import InputError, make_unknown_name_error, prefix_errors
from ...model.evaluation import evaluate_expression
from ...model.expressions import parse_equations, parse_expression, sanitize_text

type NeuronLike = Neuron | Mapping[str, Any] | str

_METHODS = ("euler", "exponential_euler", "exact", "rk2", "rk4", "heun", "milstein")
_POSITIVE_QUANTITIES = {"max_rate": brian2.Hz, "tau_synapse": brian2.second, "dt": brian2.second}
_ASSIGNMENT = re.compile(r"\s*\w+\s*[-+*/]?=(.*)")


@dataclass(frozen=True)
class Neuron:
    """A neuron model for `simulate_spiking`, which calibrates it by measuring its rate curve.

    A quantity may be given as text, such as ``"2*ms"``. All times are real times.

    Parameters
    ----------
    equations, threshold, reset, refractory, method
        As in `brian2.NeuronGroup`. `refractory` is a duration.
    input : str
        The variable through which the twin drives the neuron, declared as in ``I : amp``.
    namespace : dict
        The constants that the equations read.
    initial : dict
        Starting values. An expression may read ``quantile``, which is spread evenly from 0 to 1
        over a population, to make it heterogeneous.
    gain_spread : float
        Each neuron multiplies its input by a factor from ``1 - gain_spread`` to
        ``1 + gain_spread``. Identical neurons without noise would fire in synchrony.
    max_rate : Quantity
        A population's mean rate at the peak of its signal; lower if the neurons cannot reach it.
    tau_synapse : Quantity
        The time constant of the exponential synapses.
    dt : Quantity
        The longest step at which the equations may be integrated.

    Examples
    --------
    >>> Neuron("dv/dt = (I - v)/(10*ms) : 1\\nI : 1", threshold="v > 1", reset="v = 0").input
    'I'
    """

    equations: str
    threshold: str
    reset: str = ""
    refractory: Any = "0*ms"
    method: str = "euler"
    input: str = "I"
    namespace: Mapping[str, Any] = field(default_factory=dict)
    initial: Mapping[str, Any] = field(default_factory=dict)
    gain_spread: float = 0.4
    max_rate: Any = "200*Hz"
    tau_synapse: Any = "5*ms"
    dt: Any = "0.1*ms"

    def __post_init__(self) -> None:
        if isinstance(self.equations, brian2.Equations):
            vars(self)["equations"] = _format_equations(self.equations)
        for name in ("equations", "threshold", "reset", "method", "input"):
            validation.validate_text(getattr(self, name), name)
        for name in ("namespace", "initial"):
            values = validation.validate_mapping(getattr(self, name), name)
            vars(self)[name] = {k: _format_value(v, f"{name}[{k!r}]") for k, v in values.items()}
        for name, unit in {**_POSITIVE_QUANTITIES, "refractory": brian2.second}.items():
            vars(self)[name] = _format_value(getattr(self, name), name)
            with prefix_errors(name):
                value = self.evaluate(getattr(self, name))
            is_valid = brian2.have_same_dimensions(value, unit) and float(value) >= 0
            if not is_valid or (name in _POSITIVE_QUANTITIES and not float(value)):
                raise InputError(f"{name} must be a positive quantity in {unit}, got {value!r}.")
        vars(self)["gain_spread"] = validation.validate_number(self.gain_spread, "gain_spread")
        if not 0 <= self.gain_spread < 1:
            raise InputError(f"gain_spread must be at least 0 and below 1, got {self.gain_spread}.")
        if self.method not in _METHODS:
            raise make_unknown_name_error("method", self.method, _METHODS)
        self._check_code()

    def __hash__(self) -> int:
        return hash(repr(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments in JSON-compatible types.

        Returns
        -------
        dict
            `simulate_spiking` takes it in place of the neuron.
        """
        return asdict(self)

    def evaluate(self, code: str, **arrays: np.ndarray) -> Any:
        """Evaluate an expression in units and the constants of `namespace`.

        Parameters
        ----------
        code : str
            The expression.
        **arrays
            Further dimensionless operands.

        Returns
        -------
        Quantity
            Its value.
        """
        operands = {name: _evaluate_quantity(text, {}) for name, text in self.namespace.items()}
        return _evaluate_quantity(code, operands | arrays)

    def _check_code(self) -> None:
        """Accept only arithmetic, because `rerun` reads a neuron from a file."""
        with prefix_errors("equations"):
            lines = {line.varname: line for line in parse_equations(self.equations)}
            for line in lines.values():
                if line.expr is not None:
                    parse_expression(line.expr.code)
        for name in (name for name in lines if name.startswith("bc_") or name == "silenced"):
            raise InputError(f"The name {name!r} is reserved; choose another.")
        if self.input not in lines or lines[self.input].type != "parameter":
            raise InputError(
                f"The equations must declare input={self.input!r} without a formula, as in "
                f"'{self.input} : amp'."
            )
        with prefix_errors("threshold"):
            parse_expression(self.threshold)
        with prefix_errors("reset"):
            for statement in filter(str.strip, sanitize_text(self.reset_code).splitlines()):
                if not (match := _ASSIGNMENT.fullmatch(statement)):
                    raise InputError(f"{statement!r} is not an assignment.")
                parse_expression(match[1])
        for name, code in self.initial.items():
            with prefix_errors(f"initial[{name!r}]"):
                if name not in lines or lines[name].type == "subexpression":
                    raise make_unknown_name_error("state variable", name, lines)
                value = self.evaluate(code, quantile=np.array(0.5))
                if brian2.get_dimensions(value) != lines[name].dim:
                    raise InputError(f"{code!r} must have the unit {lines[name].dim}.")

    @property
    def reset_code(self) -> str:
        """`reset` with one statement on each line."""
        return "\n".join(part.strip() for part in re.split("[;\n]", re.sub("#.*", "", self.reset)))


def _format_equations(equations: Any) -> str:
    lines = []
    for line in equations.values():
        name = f"d{line.varname}/dt" if line.type == "differential equation" else line.varname
        unit = "1" if line.dim.is_dimensionless else repr(brian2.get_unit(line.dim))
        unit = unit if line.var_type == "float" else line.var_type
        flags = f" ({', '.join(line.flags)})" * bool(line.flags)
        lines.append(f"{name}{f' = {line.expr.code}' if line.expr else ''} : {unit}{flags}")
    return "\n".join(lines)


def _format_value(value: Any, label: str) -> str:
    if isinstance(value, str):
        return value
    if not validation.has_units(value):
        return repr(validation.validate_number(value, label))
    number = validation.validate_number(np.asarray(value)[()], label)
    return f"{number!r}*({brian2.get_unit(value.dim)!r})"


def _evaluate_quantity(code: str, operands: Mapping[str, Any]) -> Any:
    types = {name: (brian2.get_dimensions(value), False) for name, value in operands.items()}
    parse_expression(code)
    try:
        dimensions = get_expression_dimensions(code.strip(), types)
    except (brian2.DimensionMismatchError, SyntaxError, TypeError, ValueError, KeyError) as error:
        raise InputError(f"Wrong units or names in {code!r}: {error}") from None
    values = {name: np.asarray(value) for name, value in operands.items()}
    return brian2.Quantity(evaluate_expression(code.strip(), values), dim=dimensions)


#: Its rate equals its input, so it needs no calibration. The engine scales it to the model's step.
INTEGRATOR = Neuron(
    "du/dt = I : 1\nI : Hz", "u > 1", "u -= 1", initial={"u": "quantile"}, gain_spread=0
)
_LIF = Neuron(
    equations="""dv/dt = (-70*mV - v + I)/(20*ms) : volt (unless refractory)
I : volt
v_threshold : volt (constant)""",
    threshold="v > v_threshold",
    reset="v = -70*mV",
    refractory="2*ms",
    method="exact",
    initial={"v": "-70*mV", "v_threshold": "-60*mV + 20*mV*quantile"},
    gain_spread=0,
    dt="0.5*ms",
)
NEURONS = {"integrator": INTEGRATOR, "lif": _LIF}


def load_neuron(neuron: Any) -> Neuron:
    if isinstance(neuron, Neuron):
        return neuron
    if isinstance(neuron, str):
        if neuron not in NEURONS:
            raise make_unknown_name_error("neuron", neuron, NEURONS)
        return NEURONS[neuron]
    if not isinstance(neuron, Mapping):
        raise InputError(f"neuron must be a name, a Neuron or its arguments, got {neuron!r}.")
    names = [item.name for item in fields(Neuron)]
    for name in neuron.keys() - names:
        raise make_unknown_name_error("argument of Neuron", name, names)
    for name in {"equations", "threshold"} - neuron.keys():
        raise InputError(f"neuron lacks {name!r}.")
    return Neuron(**neuron)


def serialize_neuron(neuron: Neuron) -> str | dict[str, Any]:
    return next((name for name, item in NEURONS.items() if item is neuron), neuron.to_dict())


def create_neuron_group(
    neuron: Neuron,
    quantiles: np.ndarray,
    clock: Any,
    name: str,
    extra_equations: str,
    on_spike: str,
) -> Any:
    """Return a group in its initial state. A neuron whose `silenced` is set cannot fire."""
    refractory = neuron.evaluate(neuron.refractory)
    group = brian2.NeuronGroup(
        len(quantiles),
        f"{sanitize_text(neuron.equations)}\nsilenced : boolean\n{extra_equations}",
        method=neuron.method,
        threshold=f"({ast.unparse(parse_expression(neuron.threshold))}) and not silenced",
        reset=f"{neuron.reset_code}\n{on_spike}",
        refractory=refractory if refractory or "refractory" in neuron.equations else False,
        namespace={name: neuron.evaluate(name) for name in neuron.namespace},
        clock=clock,
        name=name,
    )
    for variable, code in neuron.initial.items():
        values = np.asarray(neuron.evaluate(code, quantile=quantiles))
        setattr(group, f"{variable}_", np.broadcast_to(values, quantiles.shape).copy())
    return group


def compute_input_gains(neuron: Neuron, quantiles: np.ndarray) -> np.ndarray:
    return np.asarray(1 + neuron.gain_spread * (1 - 2 * quantiles))
