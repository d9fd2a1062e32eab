"""ART1 as Brian2 groups and synapses, and its read-out."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import cached_property
from inspect import signature
from typing import TYPE_CHECKING, Any, Self

import brian2
import numpy as np
from numpy.typing import NDArray

from ... import limits
from ...brian.internals import (
    Container,
    force_float64,
    freeze_gc,
    is_standalone,
    rename_objects,
    use_numpy_target,
)
from ...errors import InputError, make_unknown_name_error, prefix_errors, warn
from ...validation import validate_bool, validate_integer
from ..explanation import build_search_events
from ..patterns import Bits, Patterns
from ..rules import compute_weight_bound, make_rules
from ..search import warn_of_rejected_patterns
from .base import DEFAULT_NAME, CircuitDynamics, CircuitSpec
from .constants import ShuntingConstants, validate_time
from .driven import DrivenDynamics
from .shunting import ShuntingDynamics
from .sources import StimuliSource, validate_source
from .stepped import SteppedDynamics

if TYPE_CHECKING:
    import pandas as pd

_DYNAMICS = ("stepped", "shunting")
# NumPy completes such a run within a second, and Cython's first compilation takes half a minute.
_MAX_NUMPY_STEPS, _MAX_NUMPY_WEIGHTS = 5_000, 20_000


class ART1Circuit(Container):
    """The ART1 circuit as Brian2 objects. It presents each row of `X` once, in order.

    Call `run`, or put the circuit into your own `Network`, where it idles after the last row.
    If `X` is a Brian2 object, put both into a `Network`: each change of the input is a new pattern.

    Parameters
    ----------
    X : array_like, DataFrame, sparse matrix, Stimuli or spiking group
        Binary patterns, one in each row; `Stimuli`, with a bit for each cue; or a population, with
        a bit for each slice of `neurons` neurons. The last two need the stepped form.
    rho, L : float
        The vigilance and the choice parameter, as for `ART1`.
    initial_weight : float, optional
        The bottom-up weight of an uncommitted node. None means 0 for the stepped form, and half of
        the upper bound ``L / (L - 1 + M)`` for the shunting form, where it must be positive.
    max_categories : int
        The number of F2 nodes.
    dynamics : {"stepped", "shunting"}
        Exact discrete steps, or differential equations.
    two_thirds_rule : bool
        With False, F1 always holds the input, regardless of the top-down signal.
    complement : bool
        As for `ART1`.
    learning : bool
        With False, the weights are constant and only committed nodes are tried.
    templates : array_like, optional
        Templates that the first nodes have already learned, one in each row.
    pause : bool
        Give the stepped form a step after each reset, in which monitors see G come back on and F1
        hold the input again. The results are the same. The shunting form always does this.
    rate : Quantity, optional
        Required for a population: the mean rate of a slice's neurons while its bit is 1.
    neurons : int, optional
        For a population: the number of consecutive neurons for each bit, 1 by default.
    dt : Quantity, optional
        The time step of the circuit's clock: by default 0.1 ms, or that of the `Stimuli`.
    name : str
        The Brian2 name, which is also the prefix of each part's name.
    **constants
        For the shunting form: `A1`, `B1`, `C1`, `D1`, and the times `tau`, `tau_a`, `tau_z`,
        `presentation` and `gap`. A long `tau_z` gives slow learning. For a population: `tau`, the
        time constant with which spikes are smoothed, by default ``25 / (neurons*rate)``.

    Attributes
    ----------
    f1, f2, gain, orienting : NeuronGroup
        Their activities are `x`, `y`, `g` and `a`. `orienting.rho` is the vigilance. An F2 node
        spikes at its vigilance test, and the orienting subsystem spikes at each reset.
    bottom_up, top_down : Synapses
        ``w[:].reshape(max_categories, -1)`` has a row of weights for each F2 node.
    stimuli : Stimuli or None
        `X`, if it is a `Stimuli`.
    """

    @force_float64
    def __init__(
        self,
        X: Any,
        rho: float = 0.7,
        L: float = 2.0,
        initial_weight: float | None = None,
        max_categories: int = 15,
        dynamics: str = "stepped",
        two_thirds_rule: bool = True,
        *,
        complement: bool = False,
        learning: bool = True,
        templates: Any = None,
        pause: bool = False,
        rate: Any = None,
        neurons: int | None = None,
        dt: Any = None,
        name: str = f"{DEFAULT_NAME}*",
        **constants: Any,
    ) -> None:
        is_driven = isinstance(X, brian2.BrianObject)
        if is_driven and dynamics == "shunting":
            raise InputError("dynamics='shunting' needs X as an array, but got a Brian2 object.")
        source = validate_source(
            X, rate, neurons, constants.pop("tau", None) if is_driven else None
        )
        shunting = _make_shunting_constants(dynamics, constants)
        complement = validate_bool(complement, "complement")
        node_count = validate_integer(max_categories, "max_categories", 1)
        if source:
            bits = np.zeros((0, source.width * (1 + complement)), np.uint8)
            _check_limits(*bits.shape, node_count)
        else:
            patterns = Patterns(X, complement)
            _check_limits(patterns.row_count, patterns.input_count, node_count)
            bits = patterns.to_bits()
        row_count, input_count = bits.shape
        rules = make_rules(rho, L, 0 if initial_weight is None else initial_weight, input_count)
        if shunting and initial_weight is None:
            rules = make_rules(rho, L, compute_weight_bound(rules.L, input_count) / 2, input_count)
        elif shunting and initial_weight == 0:
            raise InputError("initial_weight must be > 0 when dynamics='shunting', but got 0.")
        default_dt = X.clock.dt if isinstance(source, StimuliSource) else 0.1 * brian2.ms
        dt = default_dt if dt is None else validate_time(dt, "dt") * brian2.second
        templates = _validate_templates(templates, input_count, node_count)
        if shunting and "presentation" not in constants:
            candidate_count = min(node_count, len(templates) + row_count)
            shunting = shunting.extend_presentation(candidate_count)
        if shunting:
            shunting.count_steps(dt)  # validates dt before any Brian2 object exists
        two_thirds_rule = validate_bool(two_thirds_rule, "two_thirds_rule")
        learning, pause = validate_bool(learning, "learning"), validate_bool(pause, "pause")

        super().__init__(dt=dt, name=name)
        spec = CircuitSpec(
            bits, templates, node_count, rules, two_thirds_rule, self.clock, self.name
        )
        self._dynamics: CircuitDynamics
        if source:
            self._dynamics = DrivenDynamics(spec, pause, source)
        elif shunting:
            self._dynamics = ShuntingDynamics(spec, shunting)
        else:
            self._dynamics = SteppedDynamics(spec, pause)
        self._private_network: Any = None
        self._is_running = False
        self.dynamics, self.complement = dynamics, complement
        self.stimuli = X if isinstance(source, StimuliSource) else None
        self.f1, self.f2 = self._dynamics.f1, self._dynamics.f2
        self.gain, self.orienting = self._dynamics.gain, self._dynamics.orienting
        self.bottom_up, self.top_down = self._dynamics.bottom_up, self._dynamics.top_down
        self.add_parts(*self._dynamics.parts.values())
        self.learning = learning

    def run(self, *others: Any, report: Any = None, namespace: Any = None) -> Self:
        """Present every row, and stop after the last.

        Parameters
        ----------
        *others
            Monitors or other Brian2 objects, or containers of them, to run with the circuit.
        report : str or callable, optional
            As for `Network.run`.
        namespace : dict, optional
            As for `Network.run`, except that the caller's variables are not searched.

        Returns
        -------
        ART1Circuit
            This circuit.
        """
        if self._is_running:  # a Network calls `run` on each of its objects at every step
            return self
        self._require_stored_patterns("run")
        self._dynamics.check_external_writes()  # Network.run would wrap the InputError
        if self._private_network is None:
            self._private_network = brian2.Network(self)
        elif is_standalone() or self.finished == self._dynamics.row_count:
            raise InputError(
                "This circuit has presented all its patterns. To continue, create another with "
                "templates=circuit.templates."
            )
        self._private_network.add(*others)
        self._dynamics.sequencer.stop_at_end = 1
        try:
            with self._avoid_compilation(), freeze_gc():
                self._private_network.run(self.duration, report=report, namespace=namespace or {})
        finally:
            self._is_running = False
        if not is_standalone():  # where the program may not have been built yet
            self._warn_if_unlabelled()
        return self

    def before_run(self, run_namespace: Any) -> None:
        self._dynamics.check_external_writes()
        super().before_run(run_namespace)
        self._is_running = True

    def after_run(self) -> None:
        super().after_run()
        self._is_running = False

    @property
    def duration(self) -> Any:
        """An upper bound on the time for all rows. The stepped form usually needs far less."""
        self._require_stored_patterns("duration")
        return (self._dynamics.max_step_count + 1) * self.clock.dt

    @cached_property
    def output(self) -> Any:
        """A neuron for each F2 node, which spikes in each step in which that node resonates.

        It joins the circuit on first access, which must precede the run.
        """
        self.add_parts(output := self._dynamics.add_output())
        return output

    @property
    def output_rate(self) -> Any:
        """The rate of an active neuron of `output`, to pass to `Circuit.drive`."""
        return 1 / self.clock.dt

    @property
    def patterns(self) -> Bits:
        """The input to F1 for each of `labels`, followed by its complement if that is used."""
        return self._dynamics.get_patterns()[: self.finished].copy()

    @property
    def learning(self) -> bool:
        """Whether the weights learn. A change takes effect with the next pattern."""
        return bool(self.orienting.learning[:][0])

    @learning.setter
    def learning(self, value: bool) -> None:
        self.orienting.learning = int(validate_bool(value, "learning"))

    @property
    def finished(self) -> int:
        """The number of rows whose presentation is complete."""
        return self._dynamics.count_finished_patterns()

    @property
    def unfinished(self) -> list[int]:
        """The rows whose presentation ended before their search did. Their label is -1."""
        return self._dynamics.get_unfinished_rows()

    @property
    def labels(self) -> NDArray[np.int64]:
        """The category of each finished row, or -1 where there is none."""
        self._warn_if_unlabelled()
        return self._read_labels()

    def _read_labels(self) -> NDArray[np.int64]:
        log = self._dynamics.log
        rows = np.array(log.log_pattern[:])
        is_last = np.diff(rows, append=-1) != 0  # a resonance can be undone if rho rises
        labels = np.full(self.finished + 1, -1, np.int64)
        labels[rows[is_last]] = np.where(log.log_resonance[:], log.i[:], -1)[is_last]
        labels[self.unfinished] = -1
        return labels[: self.finished]

    @property
    def templates(self) -> Bits:
        """For each committed node, the F1 units that its top-down weights keep active."""
        dynamics = self._dynamics
        sequencer, weights = dynamics.sequencer, self.top_down.w[:].reshape(dynamics.node_count, -1)
        learning_node = self.orienting.learns[:][0] * self.gain.winner[:][0]
        count = int(max(sequencer.committed_count[:][0], learning_node))
        return np.array(weights[:count] > dynamics.template_threshold, np.uint8)

    @property
    def events(self) -> pd.DataFrame:
        """A row for each candidate: pattern, category, match, rho, outcome, and time in seconds."""
        self._warn_if_unlabelled()
        log = self._dynamics.log
        table = build_search_events(
            log.log_pattern[:], log.i[:], log.log_match[:], log.log_rho[:], log.log_resonance[:]
        )
        return table.assign(time=np.array(log.t_[:]))

    def monitors(self) -> dict[str, Any]:
        """Create monitors of the circuit's activities, to pass to `run`.

        Returns
        -------
        dict of StateMonitor
            With the keys "f1", "gain", "f2" and "orienting".
        """
        activities = {"f1": "x", "gain": "g", "f2": "y", "orienting": "a"}
        return {
            role: brian2.StateMonitor(getattr(self, role), variable, record=True, when="end")
            for role, variable in activities.items()
        }

    def __repr__(self) -> str:
        dynamics = self._dynamics
        inputs = f"{dynamics.row_count} patterns" if dynamics.row_count else "driven"
        return (
            f"<ART1Circuit {self.name!r}: {self.dynamics}, {inputs}, "
            f"{dynamics.input_count} F1 units, {dynamics.node_count} F2 nodes>"
        )

    def _require_stored_patterns(self, attribute: str) -> None:
        if isinstance(self._dynamics, DrivenDynamics):
            raise InputError(
                f"{attribute} needs X as an array. This circuit's X is a Brian2 object, so put "
                "both into a Network, and run that."
            )

    def _avoid_compilation(self) -> AbstractContextManager[None]:
        if is_standalone():
            return nullcontext()
        names, objects = self._dynamics.get_default_names(), self._private_network.sorted_objects
        is_small = len(self.f2) * max(len(self.f2), len(self.f1)) <= _MAX_NUMPY_WEIGHTS
        is_short = self._dynamics.max_step_count <= _MAX_NUMPY_STEPS
        if is_small and is_short and brian2.prefs.codegen.target == "auto":
            monitors = brian2.StateMonitor | brian2.EventMonitor
            use_numpy_target([self, *(part for part in objects if isinstance(part, monitors))])
        has_name_conflict = any(other.name in names.values() for other in set(objects) - set(names))
        return nullcontext() if has_name_conflict else rename_objects(names)

    def _warn_if_unlabelled(self) -> None:
        dynamics = self._dynamics
        if self.learning and dynamics.sequencer.committed_count[:][0] == dynamics.node_count:
            rejected = self._read_labels() < 0
            rejected &= dynamics.find_learnable_rows()[: len(rejected)]
            rejected[[row for row in self.unfinished if row < len(rejected)]] = False
            warn_of_rejected_patterns(int(rejected.sum()), len(rejected), dynamics.node_count)
        if rows := self.unfinished:
            row_list = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
            warn(
                f"The presentation ended before the search did for {len(rows)} of the patterns "
                f"({row_list}), which have the label -1. Increase `presentation`."
            )


def _make_shunting_constants(dynamics: str, arguments: dict[str, Any]) -> ShuntingConstants | None:
    if dynamics not in _DYNAMICS:
        raise make_unknown_name_error("dynamics", dynamics, _DYNAMICS)
    names = [field.name for field in fields(ShuntingConstants)]
    for name in arguments:
        if name not in names:
            raise make_unknown_name_error(
                "argument", name, [*names, *list(signature(ART1Circuit).parameters)[:-1]]
            )
        if dynamics == "stepped":
            raise InputError(f"{name} applies only with dynamics='shunting'.")
    return ShuntingConstants(**arguments) if dynamics == "shunting" else None


def _check_limits(row_count: int, input_count: int, node_count: int) -> None:
    advice = "The ART1 estimator follows the same rules on larger problems."
    for limit, count, description in (
        (limits.MAX_ART_CIRCUIT_NODES, node_count, "F2 nodes"),
        (limits.MAX_ART_CIRCUIT_INPUTS, input_count, "F1 units"),
        (limits.MAX_ART_CIRCUIT_WEIGHTS, node_count * input_count, "weights in each direction"),
        (limits.MAX_ART_CIRCUIT_BITS, row_count * input_count, "bits of input"),
    ):
        limits.require_at_most(limit, count, f"{description} for a circuit", advice)


def _validate_templates(templates: Any, input_count: int, node_count: int) -> Bits:
    if templates is None or getattr(templates, "shape", None) == (0, input_count):
        return np.zeros((0, input_count), np.uint8)
    with prefix_errors("templates"):
        bits = Patterns(templates).to_bits()
        if bits.shape[1] != input_count:
            raise InputError(f"got {bits.shape[1]} columns, but F1 has {input_count} units.")
        if len(bits) > node_count:
            raise InputError(f"got {len(bits)} rows, but max_categories is {node_count}.")
        if not bits.any(axis=1).all():
            raise InputError(f"row {np.argmin(bits.any(axis=1))} has no ones.")
    return bits
