"""`TwinEquations`: the variables of a twin's units and plastic synapses, and their code."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Literal

from ...model.discontinuities import find_exact_variables
from ...model.expressions import substitute_names
from ...model.system import IS_DIAGONAL, SECTIONS, Formula, IndexMode, Section, Variable
from ..network.arithmetic import ZERO_VARIABLE, convert_to_float
from ..network.equations import SYNAPTIC_SECTIONS, format_unit
from .dynamics import Stepper, is_random
from .wiring import Signal, Wiring, get_trace_name

type Part = Section | Literal["us"]
#: A trace is flushed to 0 long before it is a denormal number, on which arithmetic is slow.
_DECAY = "{0} = {1}*bc_trace_decay{2}*int(abs({1}) > 1e-30)"


def convert_to_number(code: str, variable: Variable) -> str:
    """Return the code for the dimensionless value of `variable`, which `code` holds."""
    if variable.boolean:
        return f"int({code})"
    return code if variable.dimensions.is_dimensionless else f"({code})/({format_unit(variable)})"


class TwinEquations:
    """A unit stores the values of the current step, which the synapses on it read.

    It therefore adds each state's increment at the start of the next step. `observed_names` are the
    variables that the result needs; a sensory unit holds the mean of each synaptic one.
    """

    def __init__(
        self,
        wiring: Wiring,
        element_count: int,
        overridden_names: Collection[str],
        observed_names: Collection[str],
    ) -> None:
        self._wiring, self._system = wiring, wiring.system
        self._element_count, self._overridden_names = element_count, overridden_names
        self.lines: dict[Part, list[str]] = defaultdict(list)
        #: What runs in each step.
        self.statements: dict[Part, list[str]] = defaultdict(list)
        #: The constants of the adaptive unit that a part reads, as `bc_adaptive_<name>`.
        self.adaptive_reads: dict[Part, set[str]] = defaultdict(set)
        self._steppers: dict[Section, Stepper] = {}
        for variable in self._system.get_variables("parameter"):
            self.lines[variable.section].append(f"{variable.name} : 1 (constant)")
            if variable.name in overridden_names:
                self.lines[variable.section].append(f"bc_phased_{variable.name} : 1")
        if self._system.reads_input(IS_DIAGONAL):
            self.lines["lateral"].append(f"{IS_DIAGONAL.name} : 1 (constant)")
        for section in SECTIONS:
            self._add_section(section)
        for variable in self._system.get_variables("sum"):
            self._add_sum(variable)
        for variable in map(self._system.variables.__getitem__, dict.fromkeys(observed_names)):
            if variable.section == "synapses":
                mean = f"{convert_to_number(variable.name, variable)}/bc_synapses_site_count"
                self.lines["synapses"].append(f"bc_mean_{variable.name}_pre = {mean} : 1 (summed)")
                self.lines["sensory"].append(f"bc_mean_{variable.name} : 1")

    def translate_signal(self, signal: Signal) -> str:
        """Return the code for the signal, in the group that sends it."""
        if variable := self._wiring.relayed_sums.get(signal):
            return convert_to_number(f"bc_term_{variable.name}", variable)
        if signal.source == "us":
            return self._resolve_names(signal.formula, "us", is_exact=False)
        return self._translate(signal.formula)

    def get_value_code(self, name: str, is_step_end: bool) -> str:
        """Return the code for a variable's dimensionless value, in the part that logs it."""
        variable = self._system.variables[name]
        if variable.section == "synapses":
            return f"bc_mean_{name}"
        code, method = name, self._steppers[variable.section].methods.get(name)
        if is_step_end and name in self._system.timer_names:
            code = f"{name} + dt/time_unit"
        elif is_step_end and method and variable.section != "lateral":
            code = f"{name} + bc_increment_{name}{'/2' * (method == 'adams_bashforth')}"
        return convert_to_number(code, variable)

    def _add_section(self, section: Section) -> None:
        lines, statements = self.lines[section], self.statements[section]
        is_synaptic = section in SYNAPTIC_SECTIONS
        suffix = "_post" * is_synaptic
        stepper = Stepper(self._system, section, self._translate, f"bc_learning{suffix}")
        self._steppers[section] = stepper
        lines += stepper.declare_history()
        traces = self._list_traces(section)
        lines += [f"{trace} : 1" for trace in traces]
        # NumPy would alias `_held` with a trace that is scaled in place.
        held_suffix = "" if is_synaptic else "_held"
        decays = [_DECAY.format(trace, trace + held_suffix, suffix) for trace in traces]
        lines += [f"bc_increment_{v.name} : {format_unit(v)}" for v in stepper.states]
        if not is_synaptic:
            lines += [f"{trace}_held : 1" for trace in traces]
            statements += [f"{trace}_held = {trace}" for trace in traces]
            statements += [*decays, *stepper.build_updates()]
        for variable in self._system.get_variables("state", "expression", "sum"):
            if variable.section == section:
                self._add_variable(variable)
        statements += stepper.build_increments()
        if is_synaptic:
            lines.append(f"bc_{section}_site_count : 1 (shared, constant)")
            statements += [*stepper.build_updates(), *decays]

    def _add_variable(self, variable: Variable) -> None:
        name, section, unit = variable.name, variable.section, format_unit(variable)
        code = None
        if variable.kind == "expression" and variable.formula:
            code = self._translate(variable.formula, name in find_exact_variables(self._system))
            if section in SYNAPTIC_SECTIONS:
                flag = " (constant over dt)" * is_random(variable.formula)
                self.lines[section].append(f"{name} = {code} : {unit}{flag}")
                return
        elif name in self._wiring.carried_sums:
            code = self._translate(Formula(self._wiring.carried_sums[name], section, {}))
        self.lines[section].append(f"{name} : {unit}")
        self.statements[section] += [f"{name} = {code}"] * bool(code)

    def _add_sum(self, variable: Variable) -> None:
        """Add a sum within a postsynaptic neuron, or the input of a relay population."""
        assert variable.formula
        section, unit = variable.formula.section, format_unit(variable)
        target = f"{variable.name}_post"
        if variable.sum_scope != "post":
            if variable not in self._wiring.relayed_sums.values():
                return
            target = f"bc_term_{variable.name}_pre"
            self.lines["sensory"].append(f"bc_term_{variable.name} : {unit}")
        term = f"({self._translate(variable.formula)})/bc_{section}_site_count"
        self.lines[section].append(f"{target} = {term} : {unit} (summed)")

    def _list_traces(self, section: Section) -> list[str]:
        projections = enumerate(self._wiring.projections)
        return [get_trace_name(k) for k, item in projections if item.receiver == section]

    def _translate(self, formula: Formula, is_exact: bool = False) -> str:
        return self._resolve_names(self._wiring.localize(formula), formula.section, is_exact)

    def _resolve_names(self, formula: Formula, reader: Part, is_exact: bool) -> str:
        code = convert_to_float(formula.code, is_exact, self._system.get_boolean_names(formula))
        return substitute_names(code, partial(self._resolve_name, formula, reader))

    def _resolve_name(self, formula: Formula, reader: Part, identifier: str) -> str:
        suffix = "_post" * (reader in SYNAPTIC_SECTIONS)
        if identifier in formula.reads:
            return self._resolve_variable(*formula.reads[identifier], reader)
        if identifier == ZERO_VARIABLE:
            if (line := f"{ZERO_VARIABLE}_{reader} : 1 (constant)") not in self.lines[reader]:
                self.lines[reader].append(line)
            return f"{ZERO_VARIABLE}_{reader}"
        for section in ("adaptive", "sensory"):
            if identifier in self._list_traces(section):
                return f"{identifier}_held{suffix}"
        return identifier

    def _resolve_variable(self, name: str, via: IndexMode, reader: Part) -> str:
        """Times and weights are extrapolated to the middle of the step, where other states are."""
        section, suffix = (
            self._system.variables[name].section,
            "_post" * (reader in SYNAPTIC_SECTIONS),
        )
        common = {
            "n_elements": f"{self._element_count}.0",
            "time_unit": f"time_unit{suffix}",
            "t": f"t - bc_start{suffix} + dt/2",
        }
        if name in common:
            return common[name]
        code = f"bc_phased_{name}" if name in self._overridden_names else name
        if section == "adaptive" and reader not in ("adaptive", "synapses"):
            if name in self._system.constant:
                self.adaptive_reads[reader].add(code)
                return f"bc_adaptive_{code}"
        elif section == reader and reader in SYNAPTIC_SECTIONS:
            is_weight = self._steppers[section].methods.get(name) == "euler"
            code += f" + bc_increment_{name}/2" * is_weight
        elif section != reader:
            code += "_post" if section == "adaptive" or via == "post" else "_pre"
        return f"{code} + dt/(2*time_unit{suffix})" if name in self._system.timer_names else code
