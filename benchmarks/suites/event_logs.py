"""From event files to `.trials` with three measures, and its cost for a million events."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import brian_conn as bc
from benchmarks.harness import Row, compare_times, format_seconds, time_call

TRIAL_COUNT = 200
STEPS = (4, 3, 2.5, 2, 1.5, 1.25, 1, 0.75, 0.5, 0.35, 0.25, 0.125)
MEASURES = {
    "value": bc.Measure("prediction", statistic="last"),
    "error": bc.Measure(
        "prediction_error", window=(0, 2.5), align="us_onset", statistic="integral"
    ),
    "expectation": bc.Measure("prediction"),
}


def write_files(directory: Path, subject_count: int) -> list[Path]:
    """Cues last 3.9 to 4.1 s, 10 to 20 s apart. Half are CSplus, half of them with a shock."""
    generator, paths = np.random.default_rng(0), []
    for subject in range(subject_count):
        onsets = generator.uniform(10, 20, TRIAL_COUNT).cumsum().round(3)
        durations = generator.uniform(3.9, 4.1, TRIAL_COUNT).round(3)
        lines = ["onset\tduration\ttrial_type"]
        for onset, duration, kind in zip(
            onsets, durations, generator.permutation(TRIAL_COUNT) % 4, strict=True
        ):
            lines.append(f"{onset}\t{duration}\t{'CSplus' if kind < 2 else 'CSminus'}")
            lines += [f"{onset + duration - 0.5:.3f}\t0.5\tshock"] * int(kind == 0)
        paths.append(directory / f"sub-{subject:04}_task-fear_events.tsv")
        paths[-1].write_text("\n".join(lines) + "\n")
    return paths


def simulate_files(paths: list[Path], **options: float) -> pd.DataFrame:
    stimuli = {"CSplus": "A", "CSminus": "B", "shock": "+"}
    protocol = bc.Protocol.from_events(paths, stimuli, time_unit="0.2 s")
    return bc.simulate(
        "rescorla_wagner", protocol, measures=MEASURES, progress=False, **options
    ).trials


def run_suite() -> Iterator[Row]:
    from benchmarks.peers import numba_events

    with tempfile.TemporaryDirectory() as directory:
        all_paths = write_files(Path(directory), 4000)
        paths = all_paths[:100]
        exact = numba_events.simulate(paths, 0.02)

        def compute_error(trials: pd.DataFrame) -> float:
            """`response_mean` is left out: it converges slowly, and is allowed a larger error."""
            return float(
                (trials[exact.columns] - exact).drop(columns="response_mean").abs().max().max()
            )

        error = compute_error(simulate_files(paths))
        step = next(h for h in STEPS if compute_error(numba_events.simulate(paths, h)) <= error)
        ours = time_call(lambda: simulate_files(paths))
        case = f"100 subjects of {TRIAL_COUNT} trials, error {error:.1g}"
        peer = time_call(lambda: numba_events.simulate(paths, step))
        yield compare_times(case, ours, {f"pandas and Numba RK4 (step {step})": peer})
        reading = time_call(lambda: numba_events.read_files(paths))
        yield Row(
            "The same, over reading alone", f"pandas {format_seconds(reading)}", ours / reading
        )
        large = time_call(lambda: simulate_files(all_paths), warm_up=False)
        detail = f"{format_seconds(large)} for 1,000,000 events"
        yield Row("Time per event, over that for 25,000", detail, large / ours / 40)
