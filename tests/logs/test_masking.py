import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissure._files.logs.masking import Masker


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Mail ann.o'neil+x@mail.shop.test.", "Mail customer@example.com."),
        ("<jürgen@bücher.test>", "<customer@example.com>"),
        ("?to=ann%40shop.test&x", "?to=customer@example.com&x"),
        ("ann [at] shop [dot] test", "customer@example.com"),
        ("我的邮箱是ann@shop.test谢谢", "我的邮箱是customer@example.com谢谢"),
        ("Card 5555 5555 5555 4444 12/29", "Card 4111 1111 1111 1111 12/29"),
        ("5555-5555-5555-4445, mistyped", "4111-1111-1111-1111, mistyped"),
        ("card:5555555555554444.", "card:4111111111111111."),
        ("５５５５５５５５５５５５４４４４", "4111111111111111"),
        ("55555555 55554444", "41111111 11111111"),
        ("Amex 3714 496353 98431", "Amex 3782 822463 10005"),
        ("Call (415) 555-0134!", "Call (202) 555-0100!"),
        ("+1-415-555-0134", "+1-202-555-0100"),
        ("415.555.0134 or 4155550199", "202.555.0100 or 2025550101"),
        ("On +44 (0)20 7946 0958, please", "On +44 7700 900100, please"),
        ("020 7946 0958", "077 0090 0100"),
        ("01 99 00 12 34", "07700 900100"),
        ("Tel. 030/23125 123", "Tel. 077/00900 100"),
        ("My phone is 555-0134", "My phone is 555-0100"),
        ("电话13800138000", "电话12025550100"),
    ],
)
def test_a_value_becomes_a_stand_in(text, masked):
    assert Masker().mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Call me on 2024-03-15 10:30, or 01.04.2024 09:00.",
        "I paid $1,299.00, then 12 500 000 kr, and 0.123456789.",
        "Order number 1234567890, ticket #4155550134, code AB1234567890.",
        "Version 1.20.3 of 123e4567-e89b-12d3-a456-426614174000, pkg@1.2.3, @shop",
    ],
)
def test_other_numbers_stay(text):
    assert Masker().mask(text) == text


def test_a_value_keeps_its_stand_in_throughout_a_conversation():
    masker = Masker()
    assert (
        masker.mask("a@x.test, not b@x.test") == "customer@example.com, not customer2@example.com"
    )
    assert masker.mask("So B@X.test?") == "So customer2@example.com?"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["", "no. 12 ", "2024 ", "é", "\n", "(", "a@b.test,"]),
    st.sampled_from(["6011000990139424", "6011 0009 9013 9424", "+14159869424", "415-986-9424"]),
    st.text(max_size=20),
)
def test_no_value_survives_whatever_is_around_it(before, value, after):
    masked = re.sub(r"\D", "", Masker().mask(f"{before}{value} {after}"))
    assert "90139424" not in masked
    assert "9869424" not in masked
