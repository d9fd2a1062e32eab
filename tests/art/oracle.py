"""A reference ART1 over sets and exact fractions, and test cases for every implementation."""

import json
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np


def parse_bits(strings):
    return np.array([[int(bit) for bit in string] for string in strings])


@dataclass
class Outcome:
    labels: list = field(default_factory=list)
    resets: list = field(default_factory=list)
    templates: list = field(default_factory=list)


@dataclass
class Case:
    X: np.ndarray
    parameters: dict
    expected: Outcome


def run_reference_art1(X, rho, L, initial_weight, max_categories):
    rho, L, initial_weight = (Fraction(str(value)) for value in (rho, L, initial_weight))
    outcome, templates = Outcome(), []
    for row in X:
        pattern = set(np.flatnonzero(row))
        drives = {
            node: L * len(pattern & template) / (L - 1 + len(template))
            for node, template in enumerate(templates)
            if pattern & template
        }
        if pattern and len(templates) < max_categories:
            drives[len(templates)] = initial_weight * len(pattern)
        label, resets = -1, []
        for node in sorted(drives, key=lambda node: (-drives[node], node)):
            if node == len(templates):
                templates.append(pattern)
            if len(pattern & templates[node]) >= rho * len(pattern):
                label, templates[node] = node, pattern & templates[node]
                break
            resets.append(node)
        outcome.labels.append(label)
        outcome.resets.append(resets)
    outcome.templates = [[int(i in ones) for i in range(X.shape[1])] for ones in templates]
    return outcome


def generate_case(
    seed,
    row_count=40,
    widths=(4, 6, 10, 20, 70, 130),
    Ls=(1.000001, 1.1, 1.5, 2, 3, 50),
    min_initial_weight=0,
):
    """Few bits and round parameters, so that ties and matches exactly at rho are common."""
    generator = np.random.default_rng(seed)
    width, L = int(generator.choice(widths)), float(generator.choice(Ls))
    X = generator.random((row_count, width)) < generator.choice([0.2, 0.5, 0.8])
    weights = [
        w
        for w in (0, 0.005, 0.05, 0.1, 0.2, 0.25)
        if min_initial_weight <= w < 0.99 * L / (L - 1 + width)
    ]
    parameters = {
        "rho": float(generator.choice([0.2, 0.4, 0.5, 0.6, 0.75, 0.8, 1])),
        "L": L,
        "initial_weight": float(generator.choice(weights)),
        "max_categories": int(generator.choice([3, 12, 40])),
    }
    return Case(X, parameters, run_reference_art1(X, **parameters))


def get_circuit_outcome(circuit):
    resets = circuit.events.query("outcome == 'reset'")
    labels = circuit.labels.tolist()
    reset_nodes = [resets.category[resets.pattern == row].tolist() for row in range(len(labels))]
    return Outcome(labels, reset_nodes, circuit.templates.tolist())


RECORDS = json.loads(Path(__file__).with_name("worked_cases.json").read_text())
WORKED_CASES = [
    Case(
        parse_bits(record["patterns"]),
        {name: record[name] for name in ("rho", "L", "initial_weight", "max_categories")},
        Outcome(record["labels"], record["resets"], parse_bits(record["templates"]).tolist()),
    )
    for record in RECORDS
]
# 55 of 100 bits pass rho = 0.55, although 0.55*100 > 55 in floating point, and 54 do not.
_BOUNDARY_PATTERNS = (
    np.arange(100) < np.array([[55], [100]]),
    np.arange(100) < np.array([[54], [100]]),
)
_PARAMETERS = {"rho": 0.55, "L": 2, "initial_weight": 0.001, "max_categories": 2}
BOUNDARY_CASES = [
    Case(X, _PARAMETERS, run_reference_art1(X, **_PARAMETERS)) for X in _BOUNDARY_PATTERNS
]
