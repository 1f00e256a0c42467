from decimal import ROUND_CEILING, Decimal, localcontext

import pytest
from hypothesis import given, strategies as st

from deadreckon.schemas.quantity import LARGEST, format_quantity, in_units, thousandths
from tests.schemas.generators import seeded

FACTORS = {"n": "1e-9", "u": "1e-6", "m": "1e-3", "": "1", "k": "1e3", "M": "1e6", "G": "1e9", "T": "1e12", "E": "1e18"}
FACTORS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ei": 2**60, "e3": "1e3", "E-2": "1e-2", "e+0": "1"}


@seeded(200)
@given(st.from_regex(r"\+?([0-9]{1,12}(\.[0-9]{0,9})?|\.[0-9]{1,9})", fullmatch=True), st.sampled_from(list(FACTORS)))
def test_every_spelling_is_read_exactly_and_rounded_up(number, suffix):
    with localcontext(prec=80):
        expected = (Decimal(number) * Decimal(FACTORS[suffix]) * 1000).to_integral_value(ROUND_CEILING)
    assert thousandths(number + suffix) == expected


@pytest.mark.parametrize("text", ["", "1K", "1kb", "1 Gi", "1,5", "-1", "1e", "0x10", "NaN", "\u0661", "1e" + "9" * 20])
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        thousandths(text)


@seeded(200)
@given(st.sampled_from(["cpu", "memory", "example.com/gpu"]), st.integers(0, LARGEST), st.integers(0, 40))
def test_a_formatted_amount_reads_back_the_same(resource, units, shift):
    units = min(units << shift, LARGEST)
    assert in_units(resource, thousandths(format_quantity(resource, units))) == units


@pytest.mark.parametrize("text", ["1e999", "1e1002", "1e2147483647", "9" * 5000, "9" * 50 + "Ei"], ids=len)
def test_an_absurd_amount_is_capped_to_fit_the_model(text):
    assert in_units("memory", thousandths(text)) == in_units("cpu", thousandths(text)) == LARGEST


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, 0) for text in ("m", "Mi", "+", ".", "-0", "0e2147483647")),
        ("1e-1002", 1),
        ("1e-2147483648", 1),
        ("1e4294967299", 10**6),
        ("2e" + "0" * 30 + "1", 20000),
        ("0" * 5000 + "2.", 2000),
        ("1." + "0" * 5000 + "1", 1001),
    ],
    ids=lambda value: str(value)[:16],
)
def test_the_odd_spellings_that_kubernetes_accepts_are_read(text, expected):
    assert thousandths(text) == expected
