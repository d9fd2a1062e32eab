import pickle

import pytest

import brian_conn as bc
from brian_conn.analysis.claims import load_bundled_phenomena
from brian_conn.io.bundled import list_bundled_names

RW = "rescorla_wagner"
DELAY = {"cs_duration": 30, "us_duration": 5, "iti": 300}
GROUPS = {"Long": ["10A+", "#A"], "Short": ["2A+", "#A/#B"]}
SHORT_A = {"group": "Short", "probe": "#A"}


def make_claim_protocol(**claim):
    return bc.Protocol(GROUPS, name="mine", claim=claim, **DELAY)


def simulate_learned_responses(model, protocol, **options):
    """Return the trials, with the response of a frozen run subtracted."""
    learning, frozen = (
        bc.simulate(model, protocol, learning=x, **options).trials for x in (True, False)
    )
    return learning.assign(response=learning.response_mean - frozen.response_mean)


def compute_reference_response(model, **timing):
    return simulate_learned_responses(model, bc.Protocol(["20A+", "#A"], **timing)).response.iloc[
        -1
    ]


@pytest.fixture(scope="module")
def table():
    return bc.score_phenomena()


def test_default_table_covers_bundled_models_and_phenomena(table):
    assert list(table.columns) == ["model", "phenomenon", "effect", "reproduced"]
    assert list(table.model.unique()) == list_bundled_names("model")
    assert [phenomenon.number for phenomenon in table.phenomena.values()] == list(range(1, 31))
    assert table.effect.notna().sum() == 30 * len(list_bundled_names("model"))
    assert table.reproduced.equals(table.effect > 0.05)


def test_every_phenomenon_is_reproduced_by_some_model(table):
    assert table.groupby("phenomenon").reproduced.any().all()
    assert table.groupby("model").reproduced.sum().max() >= 24


def test_every_model_acquires(table):
    assert table.query("phenomenon == 'acquisition'").reproduced.all()


def test_cell_uses_model_timing_unless_phenomenon_is_about_timing(table):
    for model, phenomenon, expected in [
        (RW, "extinction", {"cs_duration": 20, "us_duration": 20, "iti": 20}),
        ("sutton_barto", "extinction", {**DELAY, "us_delay": 0}),
        (RW, "delay_beats_trace", DELAY),
        ("sutton_barto", "response_timing", {**DELAY, "us_delay": None}),
    ]:
        assert expected.items() <= table.result(model, phenomenon).protocol.settings.items()


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        (make_claim_protocol(more="Long", less=SHORT_A), (30, 5, 300)),
        (bc.Protocol(GROUPS, claim={"more": "Long", "less": SHORT_A}), (12, 3, 70)),
        (
            bc.Protocol(GROUPS, claim={"more": "Long", "less": SHORT_A}, cs_duration=20),
            (20, None, 70),
        ),
        (bc.load_protocol("extinction").replace(subjects=2), (12, 3, 70)),
        (bc.load_protocol("extinction").replace(iti=300), (12, 3, 300)),
        (bc.load_protocol("extinction").replace(us_duration=5), (30, 5, 70)),
    ],
)
def test_timing_of_protocol_takes_precedence_over_that_of_model(protocol, expected):
    model = bc.load_model(RW).replace(timing={"cs_duration": 12, "us_duration": 3, "iti": 70})
    scores = bc.score_phenomena(model, protocol)
    settings = scores.result(RW, protocol.name).protocol.settings
    assert tuple(settings[name] for name in DELAY) == expected
    explicit = protocol.replace(**dict(zip(DELAY, expected, strict=True)))
    assert scores.effect[0] == bc.score_phenomena(RW, explicit).effect[0]


def test_bundled_phenomena_share_timing_and_have_descriptions():
    for phenomenon in load_bundled_phenomena():
        assert phenomenon.protocol.description
        assert DELAY.items() <= phenomenon.protocol.settings.items()


def test_result_of_cell_reproduces_its_effect(table):
    restored = pickle.loads(pickle.dumps(table[table.phenomenon == "renewal"]))
    learning, frozen = (
        restored.result("hybrid", "renewal", learning=x).trials for x in (True, False)
    )
    response = (
        (learning.response_mean - frozen.response_mean)
        .groupby(learning.group, observed=True)
        .last()
    )
    reference = compute_reference_response("hybrid", **bc.load_model("hybrid").timing)
    effect = (response.Renewal - response.Control) / reference
    assert restored.set_index("model").effect.hybrid == pytest.approx(effect)
    with pytest.raises(bc.InputError, match="Did you mean 'hybrid'"):
        restored.result("hybird", "renewal")
    with pytest.raises(bc.InputError, match="Did you mean 'renewal'"):
        restored.result("hybrid", "renewl")


@pytest.mark.parametrize("name", [RW, "hebb"])
def test_zero_learning_rate_scores_zero(name):
    scores = bc.score_phenomena(bc.load_model(name).replace(parameters={"theta": 0}))
    assert scores.effect.tolist() == [0] * 30


def test_residual_us_activity_scores_zero():
    groups = {"Shocked": ["+", "#A"], "Spared": ["-", "#A"]}
    claim = {"more": "Shocked", "less": "Spared"}
    protocol = bc.Protocol(groups, claim=claim, us_duration=5, iti=1)
    raw = bc.simulate(RW, protocol).trials.response_mean
    assert raw[1] - raw[3] > 0.1
    assert bc.score_phenomena(RW, protocol).effect[0] == pytest.approx(0, abs=1e-4)


def test_effect_averages_subjects_and_trials_under_protocol_timing():
    timing = {"us_duration": 4, "iti": (50, 90), "subjects": 5}
    claim = {"more": {"probe": "A-"}, "less": {"probe": "B-"}}
    protocol = bc.Protocol(["!6A+/6B-/6A-", "!3A-/3B-"], claim=claim, **timing)
    trials = simulate_learned_responses(RW, protocol, seed=0)
    means = trials[trials.phase == "Phase 2"].groupby("type", observed=True).response.mean()
    reference = bc.Protocol({"Yardstick": {"Training": "20A+", "Test": "#A"}}, **timing)
    scale = simulate_learned_responses(RW, reference, seed=0).query("trial == 21").response.mean()
    scores = bc.score_phenomena(RW, protocol)
    assert scores.effect[0] == pytest.approx((means["A-"] - means["B-"]) / scale)
    assert scores.result(RW, "protocol").seed == 0


def test_probe_list_uses_smallest_difference():
    a, b = ({"group": "Short", "probe": probe} for probe in ("#A", "#B"))
    claims = [("Long", a), ("Long", b), ("Long", [b, a]), (a, b), (["Long", a], b)]
    effects = [
        bc.score_phenomena(RW, make_claim_protocol(more=m, less=n)).effect[0] for m, n in claims
    ]
    assert effects[2] == effects[0] < effects[1]
    assert effects[4] == effects[3] < effects[1]


def test_diverged_run_affects_only_its_cell():
    groups = {"Unstable": [bc.Phase("5A+", params={"gamma": -50}), "#A"], "Stable": ["5A+", "#A"]}
    unstable = bc.Protocol(
        groups, name="unstable", claim={"more": "Unstable", "less": "Stable"}, **DELAY
    )
    with pytest.warns(bc.BrianConnWarning, match="no effect for unstable"):
        scores = bc.score_phenomena(RW, [unstable, "acquisition"])
    assert scores.effect.isna().tolist() == [True, False]
    assert scores.reproduced.tolist() == [False, True]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({}, r"needs a \[claim\]"),
        ({"more": "Long"}, r"needs a \[claim\]"),
        ({"more": "Long", "les": "Short"}, "Did you mean 'less'"),
        ({"more": "Lonk", "less": "Long"}, "more: Unknown group 'Lonk'"),
        ({"more": "Long", "less": "Short"}, "probe is ambiguous.*#A, #B"),
        ({"more": "Long", "less": {"probe": "#A"}}, "group is ambiguous"),
        ({"more": "Long", "less": {"group": "Short", "probe": "A+"}}, "last phase.*Unknown probe"),
        ({"more": "Long", "less": {"group": "Short", "type": "#A"}}, "Unknown key 'type'"),
        ({"more": "Long", "less": "Long"}, "on both sides"),
        ({"more": "Long", "less": []}, "empty"),
        ({"more": "Long", "less": 3}, "must be text"),
    ],
)
def test_invalid_claim_raises_input_error(claim, message):
    with pytest.raises(bc.InputError, match=f"The claim of 'mine'.*{message}"):
        bc.score_phenomena(RW, make_claim_protocol(**claim))


def test_invalid_model_and_phenomenon_lists_raise_input_error():
    with pytest.raises(bc.InputError, match="Did you mean 'forward_blocking'"):
        bc.score_phenomena(RW, "blocking")
    with pytest.raises(bc.InputError, match="Two different models are called"):
        bc.score_phenomena([RW, bc.load_model(RW).replace(parameters={"theta": 1})])
    with pytest.raises(bc.InputError, match="list of models is empty"):
        bc.score_phenomena([])
    with pytest.raises(bc.InputError, match="list of phenomena is empty"):
        bc.score_phenomena(RW, [])
