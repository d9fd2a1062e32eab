from fractions import Fraction
from typing import Annotated

import numpy as np
import pytest
from brian2 import ms
from pydantic import Field

from brian_conn import InputError
from brian_conn.validation import Boolean, Integer, Label, Number, Text, validate_value


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        *[(Number, value, 2.0) for value in (2, np.float32(2), np.array(2), Fraction(2))],
        (Number, 4 * ms / (2 * ms), 2.0),
        (Integer, np.int8(2), 2),
        (Integer, 2**70, 2**70),
        (Boolean, np.True_, True),
        (Label, np.str_("a b"), "a b"),
    ],
)
def test_valid_value_is_converted_to_builtin_type(annotation, value, expected):
    result = validate_value(annotation, value, "x")
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        *[(Number, value, "must be a number") for value in ("1", True, np.True_, None, 1j)],
        (Number, np.ones(1), "must be a number"),
        (Number, np.nan, "must be finite, but got nan"),
        pytest.param(Number, 10**5000, "must be finite", id="overflow"),
        (Number, 3 * ms, "takes no units"),
        (Annotated[Number, Field(gt=0)], 0, "must be greater than 0, but got 0"),
        (Annotated[Number, Field(le=1)], 1.5, "must be at most 1, but got 1.5"),
        *[(Integer, value, "must be an integer") for value in (2.0, True, "2")],
        (Boolean, 1, "must be true or false"),
        (Text, b"a", "must be text"),
        *[(Label, value, "must be one line") for value in (" ", "a\nb")],
        (dict[str, Number], {"alpha": "1"}, "alpha must be a number, but got '1'"),
    ],
)
def test_invalid_value_raises_input_error(annotation, value, message):
    with pytest.raises(InputError, match=f"^x {message}"):
        validate_value(annotation, value, "x")
