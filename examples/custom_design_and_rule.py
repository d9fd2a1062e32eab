"""A design and a rule of your own: with an error for each cue, nothing is blocked."""

import matplotlib.pyplot as plt

import brian_conn as bc

design = {"Blocking": ["20A+", "20AB+", "#A/#B"], "Control": ["20C+", "20AB+", "#A/#B"]}
rule = """dv/dt = eta * x_pre * (lam*z - v*x_pre) / time_unit : 1 (clock-driven)
prediction_post = v * x_pre : 1 (summed)"""
model = bc.load_model("rescorla_wagner").replace(
    name="local", parameters={"eta": 0.2}, synapses=rule
)
result = bc.simulate(model, bc.Protocol(design, iti=60))
print(result.trials.query("phase == 'Phase 3'"))
result.plot()
plt.show()
