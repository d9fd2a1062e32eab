"""Input size limits, which are checked before memory is allocated."""

from .errors import InputError

MAX_TRIALS_PER_GROUP = 1_000_000
MAX_CUES = 10_000
MAX_OUTCOMES = 1_000
MAX_ELEMENTS = 10_000
MAX_SUBJECTS = 1_000_000
MAX_SWEEP_POINTS = 10_000_000
MAX_TIMINGS = 100_000
MAX_DURATION = 1e9
MAX_SCHEDULED_TRIALS = 100_000_000
MAX_LOG_ROWS = 20_000_000
MAX_JITTERED_TRIALS = 5_000_000
MAX_JITTERED_PULSES = 15_000_000
MAX_STATE_VALUES = 10_000_000
MAX_RECORDED_VALUES = 200_000_000
MAX_RESULT_VALUES = 500_000_000
MAX_FIXED_STEPS = 100_000_000
MAX_BINS = 100_000
MAX_MEASURE_VALUES = 50_000_000

MAX_POISSON_NEURONS = 10_000_000
MAX_SPIKING_SYNAPSES = 10_000_000
MAX_SPIKING_SYNAPSE_STEPS = 10**12
MAX_STORED_SPIKES = 200_000_000

# ART1's products of bit counts reach 4*input_count**3. They must be exact as int64 in the
# estimator, and as float64 in the circuit.
MAX_ART_INPUTS = 1_000_000
MAX_ART_CIRCUIT_INPUTS = 100_000
MAX_ART_CIRCUIT_NODES = 5_000
MAX_ART_CIRCUIT_WEIGHTS = 20_000_000
MAX_ART_CIRCUIT_BITS = 100_000_000
MAX_ART_PRESENTATION_STEPS = 2**30


def require_at_most(limit: float, count: float, description: str, advice: str = "") -> None:
    """Raise InputError if `count` exceeds `limit`. `description` is a plural noun phrase."""
    if count > limit:
        raise InputError(
            f"Too many {description}: {count:,.0f}; the limit is {limit:,.0f}. {advice}".strip()
        )
