"""The components of a protocol: `Stimulus`, `Trial` and `Phase`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from itertools import groupby
from operator import attrgetter
from types import MappingProxyType
from typing import Any

from .. import validation
from ..errors import InputError, make_unknown_name_error, prefix_errors
from .durations import parse_duration, parse_duration_or_range, parse_range, serialize_duration
from .notation import parse_stimulus_name
from .quantities import ParameterValue, parse_parameter_value, serialize_parameter_value
from .settings import validate_intensity, validate_settings


@dataclass(frozen=True)
class Stimulus:
    """One presentation of a cue or of the US.

    Parameters
    ----------
    name : str
        The name of the cue, or the protocol's `us`.
    start, stop : float, Quantity or str
        The onset and the offset, relative to the start of the trial.
    intensity : float
        The level from `start` up to, but not including, `stop`.
    """

    name: str
    start: Any
    stop: Any
    intensity: float = 1.0

    def __post_init__(self) -> None:
        _set_fields(self, name=parse_stimulus_name(self.name, "The name of a stimulus"))
        with prefix_errors(f"Stimulus {self.name!r}"):
            _set_fields(
                self,
                start=parse_duration(self.start, "start"),
                stop=parse_duration(self.stop, "stop", positive=True),
                intensity=validate_intensity(self.intensity, "intensity"),
            )
            if isinstance(self.start, float) and isinstance(self.stop, float):
                check_time_order(self.start, self.stop)


def check_time_order(start: float, stop: float) -> None:
    if stop <= start:
        raise InputError(f"stop must be after start, but got start={start:g} and stop={stop:g}.")


@dataclass(frozen=True)
class Trial:
    """A trial with explicit timing.

    Parameters
    ----------
    stimuli : list of Stimulus
        The presentations of cues and of the US.
    iti : number or pair, optional
        The interval after the last stimulus; the phase's by default.
    probe : bool
        Whether learning is frozen, up to the end of the ITI.
    window : pair, optional
        The interval in which the response is measured; by default the phase's window, or else the
        last interval of overlapping cues.
    count : int
        The number of consecutive repetitions.
    label : str, optional
        Its `type` in a result; by default derived from the stimuli.
    """

    stimuli: Sequence[Stimulus]
    _: KW_ONLY
    iti: Any = None
    probe: bool = False
    window: Any = None
    count: int = 1
    label: str | None = None

    def __post_init__(self) -> None:
        _set_fields(
            self,
            stimuli=_validate_items(Stimulus, self.stimuli, "A trial's stimuli"),
            iti=None if self.iti is None else parse_duration_or_range(self.iti, "iti"),
            probe=validation.validate_bool(self.probe, "probe"),
            window=None if self.window is None else parse_range(self.window, "window"),
            count=validation.validate_integer(self.count, "count", minimum=1),
            label=None if self.label is None else validation.validate_label(self.label, "label"),
        )


def merge_repeats(trials: Sequence[Trial]) -> list[Trial]:
    """Merge consecutive trials that differ only in `count`. This is idempotent."""
    get_identity = attrgetter(*(field.name for field in fields(Trial) if field.name != "count"))
    runs = (list(run) for _, run in groupby(trials, get_identity))
    return [
        replace(run[0], count=sum(trial.count for trial in run)) if len(run) > 1 else run[0]
        for run in runs
    ]


@dataclass(frozen=True, init=False, repr=False)
class Phase:
    """A sequence of trials, with settings that override the protocol's.

    Parameters
    ----------
    trials : str or list of Trial
        Notation such as ``"10A+/10B-"``, or explicit trials.
    params : dict, optional
        Model parameters that hold during this phase only. The state carries over.
    **settings
        Any setting of `Protocol`, such as ``cs_duration``, ``shuffle`` or ``context``.
        ``context=""`` removes the protocol's context.
    """

    trials: str | tuple[Trial, ...]
    params: Mapping[str, ParameterValue]
    settings: Mapping[str, Any]

    def __init__(
        self,
        /,
        trials: str | Sequence[Trial],
        *,
        params: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        values = validation.validate_mapping({} if params is None else params, "params")
        parsed = {k: parse_parameter_value(v, f"Parameter {k!r}") for k, v in values.items()}
        _set_fields(
            self,
            trials=trials if isinstance(trials, str) else _validate_items(Trial, trials, "A phase"),
            params=MappingProxyType(parsed),
            settings=MappingProxyType(validate_settings(settings)),
        )

    def __repr__(self) -> str:
        keywords = "".join(f", {k}={v!r}" for k, v in self._serialize_options().items())
        return f"Phase({self.trials!r}{keywords})"

    def __hash__(self) -> int:
        return hash(self.trials)

    def __reduce__(self) -> tuple[Any, ...]:
        return convert_to_phase, (self.serialize(),)

    def serialize(self) -> Any:
        """Serialize the phase.

        Returns
        -------
        str or dict
            Built-in types only, in the form of a protocol file.
        """
        trials: Any = self.trials
        if not isinstance(trials, str):
            trials = [_serialize_component(trial) for trial in merge_repeats(trials)]
            for trial in trials:
                trial["stimuli"] = [_serialize_component(stimulus) for stimulus in trial["stimuli"]]
        options = self._serialize_options()
        return trials if isinstance(trials, str) and not options else {"trials": trials, **options}

    def _serialize_options(self) -> dict[str, Any]:
        options = {name: serialize_duration(value) for name, value in self.settings.items()}
        if self.params:
            options["params"] = {k: serialize_parameter_value(v) for k, v in self.params.items()}
        return options


def convert_to_phase(value: Any) -> Phase:
    """Convert any form of a phase that Python or a protocol file accepts."""
    if isinstance(value, Phase):
        return value
    value = value if isinstance(value, Mapping) else {"trials": value}
    options = validation.validate_mapping(value, "a phase")
    if "trials" not in options:
        raise InputError("A phase with settings needs its 'trials' too.")
    trials = options.pop("trials")
    if isinstance(trials, Trial):
        trials = [trials]
    if isinstance(trials, list | tuple):
        trials = [
            _deserialize_trial(item) if isinstance(item, Mapping) else item for item in trials
        ]
    return Phase("" if trials is None else trials, **options)


def _deserialize_trial(data: Mapping[str, Any]) -> Trial:
    stimuli = data.get("stimuli", [])
    if isinstance(stimuli, list):
        stimuli = [_deserialize_component(Stimulus, stimulus) for stimulus in stimuli]
    return _deserialize_component(Trial, {**data, "stimuli": stimuli})


def _deserialize_component[T: (Stimulus, Trial)](component_type: type[T], data: Any) -> T:
    defaults = {field.name: field.default for field in fields(component_type)}
    type_name = component_type.__name__.lower()
    values = validation.validate_mapping(data, f"A {type_name}")
    for key in values.keys() - defaults.keys():
        raise make_unknown_name_error(f"{type_name} field", key, defaults)
    for key in (key for key in defaults if defaults[key] is MISSING and key not in values):
        raise InputError(f"A {type_name} needs its {key!r}.")
    return component_type(**values)


def _serialize_component(component: Any) -> dict[str, Any]:
    values = {field.name: getattr(component, field.name) for field in fields(component)}
    return {name: serialize_duration(value) for name, value in values.items() if value is not None}


def _validate_items(component_type: type, items: Any, name: str) -> tuple[Any, ...]:
    if not isinstance(items, list | tuple) or not all(isinstance(i, component_type) for i in items):
        notation = "notation such as '10A+' or " if component_type is Trial else ""
        raise InputError(
            f"{name} must be {notation}a list of {component_type.__name__}, but got {items!r}."
        )
    return tuple(items)


def _set_fields(instance: object, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(instance, name, value)
