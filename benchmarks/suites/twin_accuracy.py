"""The weight error of the twins of all continuous-time models, and of rules written afterwards."""

from collections.abc import Iterator

import brian_conn as bc
from benchmarks.harness import Row
from brian_conn.io.bundled import list_bundled_names

#: Acquisition is the first phase of both groups.
PROTOCOL = bc.Protocol({"Extinction": ["10A+", "10A-"], "Blocking": ["10A+", "10AB+"]})
LIF_MODELS = ("rescorla_wagner", "td_microstimulus", "pearce_hall")
_TRACE = "dx/dt = (cs - x)/(4*time_unit) : 1"
_SUM = "prediction_post = v*x_pre : 1 (summed)"
_OUTPUT = "prediction : 1\nresponse = prediction + z : 1"
#: Our own variants of familiar rules. None was used to develop the construction.
NEW_RULES = [
    bc.Model(
        name="Oja's rule",
        sensory=_TRACE,
        adaptive=_OUTPUT,
        synapses=f"dv/dt = 0.01*response*(x - response*v)/time_unit : 1 (clock-driven)\n{_SUM}",
    ),
    bc.Model(
        name="a sliding threshold",
        sensory=_TRACE,
        adaptive=f"{_OUTPUT}\ndlevel/dt = (response**2 - level)/(60*time_unit) : 1",
        synapses=f"""dv/dt = 0.005*x*response*(response - level)/time_unit : 1 (clock-driven)
            {_SUM}""",
    ),
    bc.Model(
        name="a saturating rule with a synaptic tag",
        sensory=f"{_TRACE}\nnovelty = cs - x : 1",
        adaptive=_OUTPUT,
        synapses=f"""dtag/dt = (tanh(3*novelty + v*x) - tag)/(10*time_unit) : 1 (clock-driven)
            dv/dt = 0.03*tag*tanh(2*(z - prediction))*(1 - abs(v))/time_unit : 1 (clock-driven)
            {_SUM}""",
        learned=["v"],
    ),
]


def run_suite() -> Iterator[Row]:
    models = map(bc.load_model, list_bundled_names("model"))
    bundled = [model for model in models if not model.system.updates]
    yield from (measure_error(model) for model in [*bundled, *NEW_RULES])
    yield from (measure_error(bc.load_model(name), neuron="lif") for name in LIF_MODELS)
    for model in (bc.load_model("rescorla_wagner"), NEW_RULES[-1]):
        yield from (measure_error(model, neurons) for neurons in (25, 100, 1600))


def measure_error(model: bc.Model, neurons: int = 400, neuron: str = "integrator") -> Row:
    options = {"record": False, "seed": 1}
    twin = bc.simulate_spiking(model, PROTOCOL, neurons=neurons, neuron=neuron, **options).data
    rate = bc.simulate(model, PROTOCOL, **options).data
    names = ["response_mean", *(f"{name}_end" for name in model.system.learned)]
    errors = {n: 100 * float(abs(twin[n] - rate[n]).max() / abs(rate[n]).max()) for n in names}
    detail = ", ".join(f"{name} {error:.2g}%" for name, error in errors.items() if name != "v_end")
    return Row(f"{model.name}, {neurons} neurons ({neuron})", detail, errors["v_end"], "%")
