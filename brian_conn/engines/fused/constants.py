"""The compile-time constants through which the headers know a model."""

from collections.abc import Iterable, Iterator

from ...batch.batch import Failure
from ...batch.measure_table import EDGE_MARGIN, EDGE_RELATIVE_MARGIN, INTERVAL_STATISTICS
from ...model.expressions import RANDOM_FUNCTIONS, find_called_functions, parse_expression
from ...model.guards import GuardKind
from ...model.system import EVENTS, ONSET_INTENSITY, OUTCOME, PRESENT, SINCE_OFFSET
from .accuracy import NONSMOOTH_HAZARDS, Hazard, find_learning_hazards, is_proportional
from .program import (
    GUARD_STAGES,
    LEVEL_ORDER,
    RANDOM_INPUTS,
    TABLE_ORDER,
    TRIGGER_INPUTS,
    Program,
    Slot,
)

_NAMED_SLOTS = {
    "CS": "cs",
    "US": "z",
    "TIME": "t",
    "TIME_UNIT": "time_unit",
    "SINCE_ONSET": "since_onset",
    "N_ELEMENTS": "n_elements",
    "ELEMENT_INDEX": "element",
    "IS_US": "is_us",
    "LEARNING": "bc_learning",
    "STIMULUS": "bc_stimulus",
    "IS_UNIT": "bc_is_unit",
    "RESPONSE": "response",
}


def render_constants(program: Program) -> Iterator[str]:
    system = program.system

    def render_slots(names: Iterable[str]) -> str:
        return ", ".join(_render_slot(program.slots[name]) for name in names)

    def render_slot_array(name: str, members: list[str]) -> Iterator[str]:
        yield f"int N_{name} = {len(members)}"
        yield f"Slot {name}[] = {{{render_slots(members or ['cs'] * 4)}}}"  # unused code indexes it

    is_constant = program.is_piecewise_constant()
    yield f"double TIME_MARGIN = 1e-9, FIRST_STEP = {'INFINITY' if is_constant else 0.05}"
    flags = {
        "IS_PIECEWISE_CONSTANT": is_constant,
        "READS_TIME": program.reads_time(),
        "HAS_CONTINUOUS_NOISE": system.has_continuous_noise,
        "OBSERVES_RANDOM_VALUES": any(
            RANDOM_FUNCTIONS & find_called_functions(parse_expression(variable.formula.code))
            for variable in system.get_variables("expression", "sum")
            if variable.formula
        ),
    }
    yield from (f"bool {name} = {int(value)}" for name, value in flags.items())
    yield from (f"int {event.upper()} = {index}" for index, event in enumerate(EVENTS))
    yield f"double EDGE_MARGIN = {EDGE_MARGIN}, EDGE_RELATIVE_MARGIN = {EDGE_RELATIVE_MARGIN}"
    for code, statistic in enumerate(INTERVAL_STATISTICS):
        yield f"int {statistic.upper()} = {code}"
    hazards = find_learning_hazards(system)
    yield f"bool HAS_NONSMOOTH_DERIVATIVE = {int(bool(hazards & NONSMOOTH_HAZARDS))}"
    yield f"bool HAS_ROOT_SINGULARITY = {int(Hazard.ROOT in hazards)}"
    for member in (*Failure, *GuardKind):
        yield f"int {member.name} = {member.value}"
    for table in TABLE_ORDER:
        counts = [program.count_slots(table, level) for level in LEVEL_ORDER]
        yield f"Layout {table.upper()} = {{{', '.join(map(str, counts))}}}"
    for constant, name in _NAMED_SLOTS.items():
        yield f"Slot {constant} = {render_slots([name])}"
    yield from render_slot_array(
        "PARAMETERS", [variable.name for variable in system.get_variables("parameter")]
    )
    for variable in (ONSET_INTENSITY, SINCE_OFFSET, PRESENT, OUTCOME):
        yield from render_slot_array(
            variable.name.upper(), [variable.name] * system.reads_input(variable)
        )
    trial_inputs = [
        variable.name for variable in (PRESENT, OUTCOME) if system.reads_input(variable)
    ]
    yield from render_slot_array("ZERO_AT_START", ["cs", "z", "t", *trial_inputs])
    yield from render_slot_array("TIMERS", system.timer_names)
    yield from render_slot_array("TRIGGERS", [*TRIGGER_INPUTS] * bool(system.updates))
    yield from render_slot_array("RANDOM_INPUTS", [*RANDOM_INPUTS] * system.is_stochastic)
    yield from render_slot_array("RANDOM_COUNTER", ["bc_counter"] * system.is_stochastic)
    yield from render_slot_array("BREAKPOINTS", program.breakpoints)
    yield from render_slot_array(
        "ZERO_IF_INACTIVE", ["cs", *(program.inactive_cues.traces if program.inactive_cues else ())]
    )
    yield from render_slot_array("LINEAR_STATES", program.linear_states)
    yield from render_slot_array("RATES", [f"bc_rate_{name}" for name in program.linear_states])
    states = [
        name
        for level in LEVEL_ORDER
        for name, slot in program.slots.items()
        if (slot.table, slot.level) == ("state", level)
    ]
    yield from render_slot_array("STATES", states)
    yield from render_slot_array("GUARDS", list(program.guards))
    index = list(system.variables).index
    for declaration, entries in (
        ("bool IS_PROPORTIONAL", [int(is_proportional(system, name)) for name in states]),
        ("bool HAS_UPDATES", [int(event in system.updates) for event in EVENTS]),
        ("int STATE_INDICES", [index(name) for name in states]),
        ("int GUARD_KINDS", [kind.value for kind, _ in program.guards.values()]),
        ("int GUARD_STAGES", [GUARD_STAGES.index(stage) for _, stage in program.guards.values()]),
    ):
        yield f"{declaration}[] = {{{', '.join(map(str, entries or [0]))}}}"
    yield f"int RESPONSE_INDEX = {index('response')}"


def _render_slot(slot: Slot) -> str:
    return f"{{{slot.table.upper()}_TABLE, {slot.level.upper()}, {slot.position}}}"
