"""`SpikingCircuit`: a model's spiking twin under a protocol, for the user's Brian2 network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import brian2

from ..batch.failures import report_failures
from ..batch.parameters import get_stimulus_index
from ..batch.plan import build_plan, convert_step
from ..brian.merged_code import merge_code_objects
from ..engines.spiking.engine import SpikingEngine
from ..engines.spiking.network import SpikingNetwork
from ..engines.spiking.neuron import NeuronLike, load_neuron
from ..engines.spiking.wiring import Source
from ..errors import InputError
from ..model.loading import ModelLike
from ..protocol.loading import ProtocolLike
from ..result.builder import build_result
from ..result.result import Result
from ..simulation.spiking import reject_unsupported_options
from ..stimuli.arguments import locate_subject


class SpikingCircuit(SpikingNetwork):
    """The spiking twin of a continuous-time model, whose protocol starts at its first step.

    Add it to a `Network`, or use a plain `run()`, on the runtime or C++ standalone device.

    Parameters
    ----------
    model, protocol, params, neurons, neuron, record, dt
        As in `simulate_spiking`.
    name : str
        The Brian2 name, and the prefix of the names of the contained objects.
    **options
        `subjects`, `seed`, `subject_params`, `initial`, `learning`, `keep`, `record_dt` and
        `measures`, as in `simulate_spiking`.

    Attributes
    ----------
    all_neurons : NeuronGroup
        Every spiking neuron. One whose ``silenced`` is set to True does not fire.
    sensory : Subgroup
        `neurons` neurons for each outcome, group, subject, cue, element, signal and polarity, in
        that order; see `population`.
    us : Subgroup
        `neurons` neurons for each outcome, group, subject, signal and polarity.
    output : Subgroup
        `output_neurons` neurons for each outcome, group and subject.
    synapses : Synapses
        From each sensory neuron to the plastic synapse that it contacts, whose variables, such as
        the weight ``v``, it exposes.
    us_synapses, lateral, feedback_synapses : Synapses
        The same for the contacts on the adaptive unit, on the lateral synapses and on the sensory
        units. A part that the model does not need is None.
    adaptive, sensory_units : NeuronGroup
        The internal state that the neurons of each unit have in common, under the model's names.
    """

    def __init__(
        self,
        model: ModelLike,
        protocol: ProtocolLike,
        params: Mapping[str, Any] | None = None,
        *,
        neurons: int = 400,
        neuron: NeuronLike = "integrator",
        record: bool | str | Sequence[str] | None = None,
        dt: Any = None,
        name: str = "twin*",
        **options: Any,
    ) -> None:
        reject_unsupported_options(options.get("sweep"), options.get("executor"))
        plan = build_plan(model, protocol, params=params, record=record, **options)
        engine = SpikingEngine(neurons, load_neuron(neuron), convert_step(dt, plan), record)
        self._engine, batch = engine.prepare_batch(plan.batch)
        self._plan = replace(plan, batch=batch)
        self.model, self.protocol, self.cues = batch.model, batch.schedule.protocol, batch.stimuli
        assert self._engine.design
        super().__init__(self._engine.design, name)
        merge_code_objects(self)
        self._populations: dict[str, Any] = {}

    def population(
        self,
        stimulus: str | None = None,
        group: str | None = None,
        subject: int | str | None = None,
        outcome: str | None = None,
    ) -> Any:
        """Return one subject's neurons for a stimulus, or its output neurons.

        Parameters
        ----------
        stimulus : str, optional
            A cue or the US. None selects the output neurons.
        group : str, optional
            Required if the protocol has several groups.
        subject : int or str, optional
            The subject's label, or else its index in its group; by default the first.
        outcome : str, optional
            The outcome whose network is meant; by default `stimulus` if it is one, else the first.

        Returns
        -------
        Subgroup
            A slice of `all_neurons`, with every population of the stimulus.
        """
        batch, outcomes = self._plan.batch, self.protocol.outcomes
        if stimulus is not None:
            names = list(dict.fromkeys([*self.cues, *outcomes]))
            stimulus = names[get_stimulus_index(stimulus, names)]
        outcome = outcome or (stimulus if stimulus in outcomes else outcomes[0])
        outcome_index = get_stimulus_index(outcome, outcomes, "outcome")
        run_index = outcome_index, *locate_subject(batch.schedule, group, subject)
        first_unit, unit_count = int(self._plan.run_indices[run_index]), 1
        source: Source = "output" if stimulus is None else "us"
        if stimulus not in (None, outcomes[outcome_index]):
            source, unit_count = "sensory", batch.model.elements
            cue_index = get_stimulus_index(stimulus, self.cues)
            first_unit = (first_unit * len(self.cues) + cue_index) * unit_count
        block = self._design.populations.blocks[source]
        if not block.channels:
            raise InputError(f"Model {self.model.name!r} reads no signal of {stimulus!r}.")
        start = block.start + first_unit * block.neurons_per_unit
        stop, name = (
            start + unit_count * block.neurons_per_unit,
            f"{self.name}_{source}_{first_unit}",
        )
        if name not in self._populations:
            self._populations[name] = brian2.Subgroup(self.all_neurons, start, stop, name)
        return self._populations[name]

    def result(self) -> Result:
        """Read the circuit after it has run for its `duration`.

        Returns
        -------
        Result
            As from `simulate_spiking`.
        """
        outputs = self.read_outputs()
        report_failures(self._plan, outputs)
        return build_result(self._plan, outputs, **self._engine.get_settings())

    def __repr__(self) -> str:
        return (
            f"SpikingCircuit({self.model.name!r}, {self.protocol.name!r}, neurons={self.neurons}, "
            f"duration={self.duration}, dt={self.clock.dt})"
        )
