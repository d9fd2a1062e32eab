"""Seeded random expressions over every operator and function, against Brian2's NumPy target."""

import itertools
import random

import brian2
import numpy as np
import pandas as pd
import pytest
from brian2.core.functions import DEFAULT_FUNCTIONS
from numpy.testing import assert_allclose

import brian_conn as bc

PROTOCOL = bc.Protocol("A+", cs_duration=1, iti=0)
NUMBERS = [0, 1, -1, 2, 3, -3, 7, 49, 1000, 0.1, -0.1, 0.3, 0.5, -2.5, 1e-9, 1 / 3]
#: `a` and `b` are parameters, and `s` is a state variable, which no engine can hoist.
OPERANDS = ["a", "b", "s"]
FUNCTIONS = sorted(set(DEFAULT_FUNCTIONS) - {"rand", "randn", "poisson", "timestep", "clip"})
TEMPLATES = [
    *(f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "/", "//", "%", "**")),
    *(f"int({{}} {operator} {{}})" for operator in ("<", "<=", ">", ">=", "==", "!=")),
    *(f"{function}({{}})" for function in FUNCTIONS),
    *("(-{})", "(+{})", "({}**2)", "({}**-3)", "(2**{})", "clip({}, {}, {})"),
    *("int({} > 0 and {} < 1)", "int({} >= 1 or not {} > 0)"),
]


def generate_expressions(seed):
    """Each template at least twice: around another one, and inside a discontinuous function.

    Yields each expression with its inner one.
    """
    generator = random.Random(seed)

    def fill_template(template, first=None):
        operands = generator.sample(OPERANDS, template.count("{}"))
        if first:
            operands[generator.randrange(len(operands))] = first
        return template.format(*operands)

    discontinuous = ["floor({})", "ceil({})", "int({})", "int({} >= {})", "({} % {})"]
    for template in TEMPLATES:
        for outer, inner in (
            (template, generator.choice(TEMPLATES)),
            (generator.choice(discontinuous), template),
        ):
            operand = fill_template(inner)
            yield fill_template(outer, operand), operand


def evaluate_in_brian2(expressions, points):
    """Integer results are converted at once, so that this is real arithmetic, as a model's is."""
    namespace = {
        f"real_{name}": brian2.Function(
            lambda x, function=function: function(x * 1.0), arg_units=[1], return_unit=1
        )
        for name, function in {"int": np.trunc, "floor": np.floor, "ceil": np.ceil}.items()
    }
    group = brian2.NeuronGroup(len(points), "a : 1\nb : 1\ns : 1\nvalue : 1", namespace=namespace)
    group.set_states({"a": points.a.values, "b": points.b.values, "s": points.start.values})
    for code in expressions:
        for name in ("int", "floor", "ceil"):
            code = code.replace(f"{name}(", f"real_{name}(")
        group.value = code
        yield np.array(group.value[:])


def evaluate_in_engine(expressions, points, engine):
    names = [f"f{index}" for index in range(len(expressions))]
    lines = [f"{name} = {code} : 1" for name, code in zip(names, expressions, strict=True)]
    model = bc.Model(
        adaptive="\n".join(["response = 0*start : 1", "s : 1", *lines]),
        parameters=dict.fromkeys(points, 0),
        initial={"s": "start"},
    )
    result = bc.simulate(
        model, PROTOCOL, sweep=points, engine=engine, dt=0.5, record=names, record_dt=0.5
    )
    return [result.data[name].isel(time=1).values.ravel() for name in names]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("engine", ["fused", "network"])
def test_random_expressions_agree_with_the_numpy_target(engine):
    expressions, operands = zip(*generate_expressions(seed=0), strict=True)
    points = pd.DataFrame(itertools.product(NUMBERS, repeat=3), columns=["a", "b", "start"])
    actual = evaluate_in_engine(expressions, points.astype(float), engine)
    expected, inner = (evaluate_in_brian2(codes, points) for codes in (expressions, operands))
    for code, values, reference, operand in zip(expressions, actual, expected, inner, strict=True):
        # The sine or the remainder of a huge operand depends on nothing but its rounding error.
        defined = np.isfinite(reference) & (abs(operand) < 1e4)
        assert defined.mean() > 0.1, code
        assert_allclose(values[defined], reference[defined], rtol=1e-9, atol=1e-12, err_msg=code)


#: With a = 3, b = 0.1 and s = 49.
EXACT_VALUES = {
    "int(2**a)": 8,
    "floor(s/(a + 46))": 1,
    "floor(s/49)": 1,
    "int(a % b >= 0)": 1,
    "2**-int(2*z)": 0.25,
    "sign(a)**-sign(s)/2**-1": 2,
    "int(log10(s + 951))": 3,
    "int(a*b - 0.30000000000000004 == 0)": 1,
    "floor(s*1e9 + b)": 49e9,
    "int(-s*1e9 - b)*int(s*1e6)": -49e9 * 49e6,
}


@pytest.mark.parametrize(
    ("engine", "target"),
    [("fused", "numpy"), ("network", "numpy"), ("network", "cython")],
    indirect=["target"],
)
def test_discontinuous_functions_have_exact_operands(engine, target):
    points = pd.DataFrame({"a": [3.0], "b": 0.1, "start": 49.0})
    actual = evaluate_in_engine(list(EXACT_VALUES), points, engine)
    assert dict(zip(EXACT_VALUES, np.concatenate(actual), strict=True)) == EXACT_VALUES
