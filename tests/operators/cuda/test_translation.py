import pytest
from numba import prange

from mmsign.operators.cuda.translation import Parameter, translate


def with_a_power(values):
    for at in prange(len(values)):
        values[at] = values[at] ** 2


def with_a_slice(values):
    for at in prange(len(values)):
        values[at:] = 0


def with_a_library(values):
    for at in prange(len(values)):
        values[at] = round(values[at])


def with_a_name_from_an_ended_block(values):
    for at in prange(len(values)):
        if at:
            before = values[at - 1]
        values[at] = before


@pytest.mark.parametrize(
    ("function", "place"),
    [
        (with_a_power, r"\*\* 2"),
        (with_a_slice, "at:"),
        (with_a_library, "round"),
        (with_a_name_from_an_ended_block, "before"),
    ],
)
def test_what_is_not_portable_is_refused_by_name(function, place):
    with pytest.raises(TypeError, match=f"{function.__name__} is not portable at `.*{place}"):
        translate(function, [Parameter("float64", 1)])
