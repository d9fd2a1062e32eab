import dataclasses
import pickle

import brian2
import pytest

import brian_conn as bc
from tests.oracles import DEFAULTS

RW = bc.load_model("rescorla_wagner")
SEPARATE_ERROR_RULE = """
    dv/dt = eta * x_pre * (lam*z - v*x_pre) / time_unit : 1 (clock-driven)
    prediction_post = v * x_pre : 1 (summed)"""


def test_bundled_models_have_default_parameters():
    assert RW.parameters == bc.load_model("hebb").parameters == DEFAULTS


def test_custom_rule_with_separate_errors_does_not_block():
    custom = RW.replace(name="custom", parameters={"eta": 0.2}, synapses=SEPARATE_ERROR_RULE)
    assert custom.parameters == {**DEFAULTS, "eta": 0.2}
    trials = bc.simulate(custom, "blocking").trials
    assert trials.v_B[19] == pytest.approx(trials.v_A[9], rel=1e-4)
    with pytest.warns(bc.BrianConnWarning, match="No equation of 'custom' reads 'theta'"):
        bc.simulate(custom, "blocking", {"theta": 0})


def test_model_is_immutable_and_picklable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        RW.name = "other"
    with pytest.raises(TypeError):
        RW.parameters["theta"] = 1
    assert pickle.loads(pickle.dumps(RW)) == RW
    assert len({RW, RW.replace(), RW.replace(parameters={"theta": 1})}) == 2


def test_brian2_equations_are_accepted():
    model = RW.replace(sensory=brian2.Equations("dx/dt = (cs - x)/(10*ms) : 1"))
    assert "dx/dt" in model.sensory


def test_repr_lists_parameters_and_escapes_html():
    model = RW.replace(name="<b>")
    assert "theta=0.1" in repr(model)
    assert "&lt;b&gt;" in model._repr_html_()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sensory": "dx/dt = -alfa*x/time_unit : 1"}, "sensory equations, at 'x'.*mean 'alpha'"),
        ({"sensory": "dx/dt = -alpha*x : 1"}, "at 'x': Wrong units.*Divide it by time_unit"),
        ({"sensory": "dx/dt = (x + mV)/time_unit : 1"}, "at 'x': Wrong units"),
        ({"sensory": "dx/dt = -x/time_unit"}, "sensory equations"),
        ({"sensory": "dx/dt = -x/time_unit : mV"}, "volt"),
        ({"sensory": "dx/dt = x^2/time_unit : 1"}, r"written \*\*"),
        ({"sensory": "x = max(cs, 1) : 1"}, "Unknown function 'max'"),
        ({"sensory": "x = clip(cs) : 1"}, "sensory equations"),
        ({"sensory": "x = v : 1"}, "belongs to the synapses"),
        ({"sensory": "x = cs + response : 1\ncs : 1"}, "library supplies 'cs'"),
        ({"sensory": "x = prediction : 1"}, "cycle: .*prediction"),
        ({"sensory": "x = cs : 1\ny = cs : 1"}, "already defined in the sensory"),
        ({"sensory": "x = cs : 1\ntrial = cs : 1"}, "reserved"),
        ({"sensory": "x = cs : 1\nq : 1 (constant)"}, "put it in the parameters"),
        ({"synapses": "dv/dt = x_post/time_unit : 1"}, "write x or x_pre"),
        ({"synapses": "dv/dt = x/time_unit : 1 (event-driven)"}, "flag 'event-driven'"),
        ({"synapses": "total_post = x : 1 (summed)"}, "Declare the sum's target"),
        ({"adaptive": "prediction : 1"}, "must define 'response'"),
        ({"name": "a\nb"}, "name must be one line"),
        ({"sensory": 1}, "sensory must be text, but got 1"),
        ({"us_elements": 1}, "us_elements must be true or false"),
        ({"learned": "v"}, "learned .*got 'v'"),
        ({"initial": {"v": None}}, "initial.v must be a number"),
        ({"timing": {"gap": -1}}, "timing.gap must be at least 0"),
        ({"timing": {"us_duration": 0}}, "us_duration must be greater than 0"),
        ({"timing": {"itti": 1}}, "Did you mean 'iti'"),
        ({"parameters": {"theta[A]": 1}}, "simulate's params"),
        ({"parameters": {"thta": 1}}, "Did you mean 'theta'"),
        ({"parameters": {"lambda": 1}}, "keyword"),
        ({"parameters": {"theta": float("nan")}}, "finite"),
        ({"parameters": {"theta": 1 * brian2.ms}}, "no units"),
        ({"initial": {"w": 1}}, "Unknown state variable 'w'"),
        ({"initial": {"v": "x"}}, "may use only parameters"),
        ({"breakpoints": ["y"]}, "may use only parameters"),
        ({"learned": ["w"]}, "Unknown state variable 'w'"),
        ({"sensory": "x = 9**9**9 : 1"}, "not a finite number"),
        ({"sensory": "x = cs + 1/0 : 1"}, "not a finite number"),
        ({"sensory": "x = cs : second**9**9**9"}, "power of a power"),
        ({"breakpoints": ["50*ms"]}, "breakpoints: Wrong units"),
        ({"adaptive": "prediction : 1\nresponse = mV : volt"}, "dimensionless"),
        ({"elements": 0}, "at least 1"),
        ({"elements": 10**9}, "Too many elements"),
        ({"synapse": ""}, "Did you mean 'synapses'"),
    ],
)
def test_invalid_model_raises_input_error_with_location(changes, message):
    with pytest.raises(bc.InputError, match=message):
        RW.replace(**changes)


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('pathlib').Path('{}').touch()",
        "1 + \"open('{}', 'w')\"",
        'exp(\'open("{}", "w")\')',
        "eval(1)",
        "alpha.real",
        "alpha.conjugate()",
        "(1 if alpha else 2)",
        "None",
    ],
)
@pytest.mark.parametrize(
    "line",
    [
        "sensory = '''x = {} : 1'''",
        "sensory = '''x = cs : {}'''",
        "initial = {{v = ''' {} '''}}",
        "breakpoints = [''' {} ''']",
    ],
)
def test_model_file_cannot_execute_python(tmp_path, expression, line):
    marker_file, file = tmp_path / "marker_file", tmp_path / "model.toml"
    file.write_text('base = "hebb"\n' + line.format(expression.format(marker_file)))
    with pytest.raises(bc.InputError, match="Model 'model'"):
        bc.load_model(file)
    assert not marker_file.exists()


def test_model_file_inherits_from_base(tmp_path):
    (tmp_path / "parent.toml").write_text(
        f'base = "hebb"\nsynapses = """{SEPARATE_ERROR_RULE}"""\n[parameters]\neta = 0.2',
        encoding="utf-8-sig",
    )
    (tmp_path / "child.toml").write_bytes(
        b'base = "parent.toml"\r\n[add]\r\nsensory = """\r\nhalf = x/2 : 1\r\n"""\r\n'
    )
    child = bc.load_model(str(tmp_path / "child.toml"))
    assert child.name == "child"
    assert child.sensory.splitlines() == [RW.sensory, "half = x/2 : 1"]
    assert set(child.parameters) == set(DEFAULTS) - {"theta", "gamma"} | {"eta"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'base = "model.toml"', "its own base"),
        (b'base = "heb"', "Did you mean 'hebb'"),
        (b"sensory = x", "not valid TOML.*line 1"),
        ('name = "é"'.encode("utf-16"), "UTF-8"),
        (b"", "must define 'response'"),
    ],
)
def test_invalid_model_file_raises_input_error_with_file_name(tmp_path, content, message):
    (tmp_path / "model.toml").write_bytes(content)
    with pytest.raises(bc.InputError, match=f"model.toml: .*{message}"):
        bc.load_model(tmp_path / "model.toml")
