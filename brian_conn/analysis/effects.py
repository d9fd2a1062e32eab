"""The effect of one model on a phenomenon, at its own parameters or at many parameter sets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..batch.batch import Failure, Outputs
from ..batch.failures import report_failures
from ..batch.plan import Plan, build_plan
from ..engines.fused.engine import FusedEngine
from ..model.model import Model
from ..protocol.protocol import Protocol
from ..simulation.dispatch import run_plan
from .claims import Phenomenon, Probe

#: A model whose learned response after plain acquisition is below this cannot acquire.
_MIN_REFERENCE_RESPONSE = 1e-6
#: Nor can a parameter set whose response is below this fraction of the model's own.
_MIN_REFERENCE_FRACTION = 0.05
#: A parameter set has diverged if a response exceeds its reference response by this factor.
_MAX_RESPONSE_RATIO = 100
#: A parameter set's effect is only compared with a threshold, so it needs less accuracy.
_SAMPLE_TOLERANCE = 1e-3
#: The group name seeds the random ITIs, so changing it changes effects under an ITI range.
_REFERENCE_PROBE = Probe("Yardstick", "Test", "#A")


class EffectCalculator:
    """Caches the reference responses of a model and of its `parameter_sets` for each timing."""

    def __init__(self, model: Model, parameter_sets: pd.DataFrame | None = None) -> None:
        self._model, self._parameter_sets = model, parameter_sets
        self._references: dict[Protocol, float] = {}
        self._sample_references: dict[Protocol, tuple[np.ndarray, bool]] = {}
        #: For each protocol, whether the untrained model responds on some trial.
        self._has_baseline: dict[Protocol, bool] = {}

    def compute_effect(self, phenomenon: Phenomenon) -> float:
        """Return the effect at the model's own parameters. Raises SimulationError on failure."""
        protocol = phenomenon.protocol.with_model_timing(self._model.timing)
        reference = self._build_reference_protocol(protocol)
        if reference not in self._references:
            self._references[reference] = self._simulate_model(reference, [_REFERENCE_PROBE]).item()
        if self._references[reference] < _MIN_REFERENCE_RESPONSE:
            return 0.0
        responses = self._simulate_model(protocol, phenomenon.probes)
        return float(phenomenon.compute_difference(responses).item() / self._references[reference])

    def compute_sample_effects(self, phenomenon: Phenomenon) -> np.ndarray:
        """Return each parameter set's effect, or NaN if it diverges or cannot acquire.

        Call `compute_effect` first, whose simulations this method uses.
        """
        assert self._parameter_sets is not None
        protocol = phenomenon.protocol.with_model_timing(self._model.timing)
        reference = self._build_reference_protocol(protocol)
        if reference not in self._sample_references:
            learning, _ = self._simulate_sets(reference, [_REFERENCE_PROBE], slice(None), True)
            frozen, responds = self._simulate_sets(
                reference, [_REFERENCE_PROBE], slice(None), False
            )
            self._sample_references[reference] = (learning - frozen).ravel(), responds
        scales, has_baseline = self._sample_references[reference]
        minimum = _MIN_REFERENCE_FRACTION * self._references.get(reference, 0)
        acquires = scales >= max(minimum, _MIN_REFERENCE_RESPONSE)
        effects = np.full(len(scales), np.nan)
        if not acquires.any():
            return effects
        responses, _ = self._simulate_sets(protocol, phenomenon.probes, acquires, True)
        # Most models never respond without learning, and then the frozen run would double the cost.
        if has_baseline or self._has_baseline.get(protocol, True):
            responses -= self._simulate_sets(protocol, phenomenon.probes, acquires, False)[0]
        responses /= scales[acquires]
        is_bounded = (abs(responses) <= _MAX_RESPONSE_RATIO).all(axis=0)
        effects[acquires] = np.where(is_bounded, phenomenon.compute_difference(responses), np.nan)
        return effects

    def _simulate_model(self, protocol: Protocol, probes: Sequence[Probe]) -> np.ndarray:
        """Subtract a frozen run, so that residual activity from a US does not count as learning."""
        responses = []
        for learning in (True, False):
            plan = build_plan(
                self._model, protocol, seed=get_seed(protocol), learning=learning, record=False
            )
            plan, outputs, _ = run_plan(plan, FusedEngine(), progress=False)
            report_failures(plan, outputs)
            responses.append(_average_probes(plan, outputs, probes))
        self._has_baseline[protocol] = _has_response(outputs)
        return np.asarray(responses[0] - responses[1])

    def _simulate_sets(
        self, protocol: Protocol, probes: Sequence[Probe], rows: np.ndarray | slice, learning: bool
    ) -> tuple[np.ndarray, bool]:
        """Return the responses as (probe, set), and whether any is other than 0."""
        assert self._parameter_sets is not None
        plan = build_plan(
            self._model,
            protocol,
            seed=get_seed(protocol),
            sweep=self._parameter_sets[rows],
            learning=learning,
            keep=list(dict.fromkeys(probe.phase for probe in probes)),
            record=False,
            check_max_interval=False,  # such a set predicts that there is no learning
        )
        # With noise, the tolerance selects a fixed step, whose errors do not cancel between groups.
        is_stochastic = self._model.system.has_continuous_noise
        engine = FusedEngine() if is_stochastic else FusedEngine(_SAMPLE_TOLERANCE)
        plan, outputs, _ = run_plan(plan, engine, progress=False)
        return _average_probes(plan, outputs, probes), _has_response(outputs)

    def _build_reference_protocol(self, protocol: Protocol) -> Protocol:
        """Return ``20A+`` at the timing of `protocol`, with the US where the model can learn."""
        us_delay = protocol.settings["us_delay"]
        return protocol.replace(
            groups={
                _REFERENCE_PROBE.group: {
                    "Training": "20A+",
                    _REFERENCE_PROBE.phase: _REFERENCE_PROBE.label,
                }
            },
            name="reference",
            description="",
            claim=None,
            context="",
            configural=False,
            intensity=None,
            features=None,
            p_us=None,
            us_delay=self._model.timing.get("us_delay") if us_delay is None else us_delay,
        )


def get_seed(protocol: Protocol) -> int:
    """Return a fixed seed: the learning and frozen runs need the same trial orders."""
    return protocol.seed or 0


def _average_probes(plan: Plan, outputs: Outputs, probes: Sequence[Probe]) -> np.ndarray:
    """Return the mean responses as (probe, point); NaN for a point with a failed run."""
    schedule = plan.batch.schedule
    responses = outputs.measures["response_mean"].reshape(*plan.shape, -1)
    means = np.empty((len(probes), len(responses)))
    for index, probe in enumerate(probes):
        group = schedule.groups.index(probe.group)
        matches = [(t.phase, t.label) == probe[1:] for t in schedule.templates[0]]
        is_probe = np.isin(schedule.template_indices[group], np.flatnonzero(matches))
        subjects, trials = np.nonzero(np.broadcast_to(is_probe, (plan.shape[2], is_probe.shape[1])))
        slots = plan.batch.trial_slots[group, trials]
        means[index] = responses[:, group, subjects, slots].mean(axis=1)
    reasons = outputs.failures[:, 0].reshape(len(responses), -1)
    means[:, (reasons != Failure.NONE).any(axis=1)] = np.nan
    return means


def _has_response(outputs: Outputs) -> bool:
    return bool((abs(outputs.measures["response_mean"]) > 0).any())
