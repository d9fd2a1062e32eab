"""`simulate_spiking`: a model's spiking twin under a protocol."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..batch.measure import Measure
from ..batch.plan import build_plan, convert_step
from ..engines.spiking.engine import SpikingEngine
from ..engines.spiking.neuron import NeuronLike, load_neuron
from ..errors import InputError
from ..model.loading import ModelLike
from ..protocol.loading import ProtocolLike
from ..result.result import Result
from .dispatch import simulate_plan


def simulate_spiking(
    model: ModelLike,
    protocol: ProtocolLike,
    params: Mapping[str, Any] | None = None,
    *,
    neurons: int = 400,
    neuron: NeuronLike = "integrator",
    subjects: int | None = None,
    seed: int | None = None,
    subject_params: Any = None,
    initial: Mapping[str, Any] | Result | None = None,
    learning: bool = True,
    keep: str | Sequence[str] | None = None,
    record: bool | str | Sequence[str] | None = None,
    record_dt: Any = None,
    measures: Mapping[str, Measure] | None = None,
    dt: Any = None,
    progress: bool | None = None,
    sweep: None = None,
    executor: None = None,
) -> Result:
    """Run every group and subject of a protocol on a model's spiking twin.

    It runs in this process on any device setting. For a standalone device, use `SpikingCircuit`.

    Parameters
    ----------
    model : Model, str or path
        Any model without event updates. The twin is derived from its equations.
    protocol, params
        As in `simulate`.
    neurons : int
        The size of the population that carries each signal of each sensory unit, and of the US.
    neuron : str, Neuron or dict
        "integrator" (no leak), "lif" (leaky integrate-and-fire), or your own `Neuron` or its
        arguments.
    subjects, seed, subject_params, initial, learning, keep
        As in `simulate`. `seed` gives the same trials as there, and also determines the spikes.
    record : bool, str or list of str, optional
        The time series to store. By default, if the run is small: ``cs``, ``z``, ``response``, the
        learned variables, and those that the sensory neurons carry, such as ``x``. One of the last
        also stores the input spikes. Output spikes are stored up to about a million, and beyond
        that with ``response``.
    record_dt : float, optional
        The time between samples.
    measures : dict, optional
        As in `simulate`. ``response`` is a firing rate, and has only the statistics "mean" and
        "integral".
    dt : float or Quantity, optional
        The step; by default 0.1 time units for most bundled models, or the neuron's `dt`.
    progress : bool, optional
        As in `simulate`.
    sweep, executor : None
        A twin supports neither, so any other value raises `InputError`.

    Returns
    -------
    Result
        The weights and responses on the rate model's scale, and the spikes.

    Raises
    ------
    InputError
        For bad input, a model with event updates, too large a twin, and a run that diverges.

    Examples
    --------
    >>> trials = simulate_spiking("rescorla_wagner", "blocking", seed=1).trials
    >>> round(float(trials.v_B[19]), 2)
    0.06
    """
    reject_unsupported_options(sweep, executor)
    plan = build_plan(
        model,
        protocol,
        params=params,
        subjects=subjects,
        seed=seed,
        subject_params=subject_params,
        initial=initial,
        learning=learning,
        keep=keep,
        record=record,
        record_dt=record_dt,
        measures=measures,
    )
    engine = SpikingEngine(neurons, load_neuron(neuron), convert_step(dt, plan), record)
    return simulate_plan(plan, engine, None, progress)


def reject_unsupported_options(sweep: object, executor: object) -> None:
    """Raise `InputError` for the arguments of `simulate` that a twin does not support."""
    if sweep is not None:
        raise InputError("A twin takes no sweep. Vary parameters with subject_params.")
    if executor is not None:
        raise InputError(
            "A twin takes no executor, because all its subjects form one network. "
            "Submit separate calls of simulate_spiking to a process pool instead."
        )
