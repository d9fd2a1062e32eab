"""Many elements, many cues, and how the cost grows."""

from functools import partial

import numpy as np

import brian_conn as bc

from ..harness import Row, compare_times, format_seconds, time_call
from ..peers import large_models as peers
from ..peers.blocking import find_coarsest_setting, is_accurate

STEPS = [20 / count for count in range(4, 400)]
CHECKED_SUBJECT_COUNT = 16


def make_compound_protocol(cue_count, template_count, repeats=4):
    """Compounds of three cues, half of them reinforced, in shuffled blocks."""
    generator = np.random.default_rng(0)
    templates = []
    for k in range(template_count):
        others = generator.choice(np.delete(np.arange(cue_count), k % cue_count), 2, replace=False)
        cues = "".join(f"(c{cue})" for cue in (k % cue_count, *others))
        templates.append(f"{repeats}{cues}{'+-'[k % 2]}")
    return bc.Protocol("!" + "/".join(templates), seed=0)


def _get_levels(result, us_segment, segment_count):
    """Return the stimulus levels of the result's trials, in the peers' layout."""
    cues, types = result.protocol.cues, result.data.type.values[0]
    table = {}
    for label in set(types.ravel()):
        levels = np.zeros((segment_count, len(cues) + 1))
        levels[:-1, :-1] = [label[:-1] == cue or f"({cue})" in label for cue in cues]
        levels[us_segment, -1] = label.endswith("+")
        table[label] = levels
    return np.array([[table[label] for label in subject] for subject in types])


def _get_outputs(result):
    data = result.data.isel(group=0)
    weights = data.v_end.values.reshape(*data.response_peak.shape, -1)
    return np.dstack([data.response_peak, data.response_mean, weights])


def _compare_with_peers(case, model, protocol, subjects, names, lengths, solvers):
    ours = partial(bc.simulate, model, protocol, subjects=subjects, record=False)
    exact = ours(tolerance=1e-9)
    expected, levels = _get_outputs(exact), _get_levels(exact, len(lengths) - 2, len(lengths))
    assert is_accurate(_get_outputs(ours()), expected)
    parameters = tuple(bc.load_model(model).parameters[name] for name in names)
    sample = slice(CHECKED_SUBJECT_COUNT)
    step = find_coarsest_setting(
        partial(solvers["Numba"], levels[sample], lengths, parameters), expected[sample], STEPS
    )
    times = {}
    for name, solver in solvers.items():
        call = partial(solver, levels, lengths, parameters, step)
        assert is_accurate(call()[sample], expected[sample])
        times[name] = time_call(call, warm_up=False)
    return compare_times(f"{case} (peers' step {step:.2g})", time_call(ours), times)


def _measure_scaling(quantity, small, large):
    times = [time_call(call, budget=0.5) for call in (small, large)]
    detail = f"{format_seconds(times[0])}, then {format_seconds(times[1])}"
    return Row(f"Ten times the {quantity}", detail, times[1] / times[0])


def _make_delay_protocol(trial_count):
    design = f"!{trial_count // 2}A+/{trial_count // 2}B-"
    return bc.Protocol(design, cs_duration=25, us_duration=1, iti=200, seed=0)


def run_suite():
    solvers, lengths = (
        {"Numba": peers.simulate_td_numba, "JAX": peers.simulate_td_jax},
        (24.0, 1.0, 200.0),
    )
    for trial_count, subjects in ((20, 1), (200, 1), (20, 1000)):
        case = f"td_microstimulus, {trial_count} trials, {subjects:,} subject{'s' * (subjects > 1)}"
        design = _make_delay_protocol(trial_count)
        yield _compare_with_peers(
            case, "td_microstimulus", design, subjects, peers.TD_PARAMETERS, lengths, solvers
        )
    solvers = {"Numba": peers.simulate_rw_numba, "JAX": peers.simulate_rw_jax}
    for iti in (20.0, 100.0):
        case = f"rescorla_wagner, 300 cues, 1,200 trials, ITI {iti:g}"
        wide = make_compound_protocol(300, 300).replace(iti=iti)
        yield _compare_with_peers(
            case, "rescorla_wagner", wide, 1, peers.RW_PARAMETERS, (20.0, iti), solvers
        )

    delay = _make_delay_protocol(20)

    def make_call(protocol, model="rescorla_wagner", **options):
        return partial(bc.simulate, model, protocol, record=False, **options)

    yield _measure_scaling(
        "trials", *(make_call(bc.Protocol(f"{n}A+/{n}AB-")) for n in (2000, 20_000))
    )
    yield _measure_scaling("subjects", *(make_call(delay, subjects=n) for n in (3200, 32_000)))
    microstimulus = bc.load_model("td_microstimulus")
    models = (microstimulus.replace(elements=n, parameters={"theta": 0.3 / n}) for n in (200, 2000))
    yield _measure_scaling("synapses", *(make_call(delay, model) for model in models))
