"""Connectionist learning models in continuous time, for Brian2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .analysis.comparison import compare as compare
    from .analysis.phenomena import score_phenomena as score_phenomena
    from .art.circuit.circuit import ART1Circuit as ART1Circuit
    from .art.estimator import ART1 as ART1
    from .circuits.rate import Circuit as Circuit
    from .circuits.spiking import SpikingCircuit as SpikingCircuit
    from .errors import BrianConnWarning as BrianConnWarning
    from .errors import InputError as InputError
    from .errors import SimulationError as SimulationError
    from .fitting.fit import fit as fit
    from .fitting.ranking import rank_models as rank_models
    from .model.loading import load_model as load_model
    from .model.model import Model as Model
    from .monitors import measure as measure
    from .protocol.components import Phase as Phase
    from .protocol.components import Stimulus as Stimulus
    from .protocol.components import Trial as Trial
    from .protocol.loading import load_protocol as load_protocol
    from .protocol.protocol import Protocol as Protocol
    from .result.result import Result as Result
    from .result.result import load_result as load_result
    from .simulation.simulate import simulate as simulate
    from .simulation.spiking import simulate_spiking as simulate_spiking
    from .stimuli.stimuli import Stimuli as Stimuli

# Each name is imported on first use, so that a script pays only for the libraries that it needs.
_HOMES = {
    "ART1Circuit": "art.circuit.circuit",
    "ART1": "art.estimator",
    "load_model": "model.loading",
    "Model": "model.model",
    "Circuit": "circuits.rate",
    "load_protocol": "protocol.loading",
    "Phase": "protocol.components",
    "Stimulus": "protocol.components",
    "Trial": "protocol.components",
    "Protocol": "protocol.protocol",
    "Result": "result.result",
    "load_result": "result.result",
    "simulate": "simulation.simulate",
    "SpikingCircuit": "circuits.spiking",
    "measure": "monitors",
    "simulate_spiking": "simulation.spiking",
    "Stimuli": "stimuli.stimuli",
    "compare": "analysis.comparison",
    "fit": "fitting.fit",
    "score_phenomena": "analysis.phenomena",
    "rank_models": "fitting.ranking",
    "BrianConnWarning": "errors",
    "InputError": "errors",
    "SimulationError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("brian_conn")
    if name not in _HOMES:
        raise AttributeError(f"module 'brian_conn' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
