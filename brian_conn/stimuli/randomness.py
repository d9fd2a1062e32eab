"""A random number generator in each neuron.

Brian2's `rand()` draws from one global stream, which differs between targets. With a generator in
each neuron, a seed gives the same spikes on every target and leaves the global stream unchanged.
"""

from typing import Any

import numpy as np

# The (multiplier, modulus) of the two Lehmer generators known as ecuyer1988. One alone has so short
# a period that the streams of many neurons would overlap.
_GENERATORS = {"bc_random_1": (40014, 2147483563), "bc_random_2": (40692, 2147483399)}
_RANGE = 2147483562

RANDOM_VARIABLES = "\n".join(f"{name} : integer" for name in _GENERATORS)
RANDOM_DTYPES = dict.fromkeys(_GENERATORS, np.int64)
#: Statements that assign a uniform sample from (0, 1) to `bc_uniform`.
DRAW_UNIFORM = "\n".join(
    [
        *(f"{name} = ({name}*{a}) % {modulus}" for name, (a, modulus) in _GENERATORS.items()),
        f"bc_uniform = (({' + '.join(_GENERATORS)}) % {_RANGE} + 0.5)/{_RANGE}.0",
    ]
)


def seed_neurons(group: Any, generator: np.random.Generator) -> None:
    for name, (_, modulus) in _GENERATORS.items():
        setattr(group, name, generator.integers(1, modulus, len(group)))
