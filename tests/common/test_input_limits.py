"""The measure of a JSON text agrees with a real parser, however the text is cut into pieces."""

import json
from unittest import mock

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common import input_limits
from common.errors import RoostError, TooLarge
from common.input_limits import MAX_DEPTH, MAX_FIELDS, MAX_VALUES, JsonMeter, bounded_json
from workspaces.schemas import WorkspaceIn

TEXT = st.text('"\\[]{}:,aé\0', max_size=6)
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4))


def extent(value):
    """The depth, and the most fields in one object."""
    if isinstance(value, str):
        return 0, 0
    inner = [(0, 0), *map(extent, value.values() if isinstance(value, dict) else value)]
    return 1 + max(depth for depth, _ in inner), max(len(value) * isinstance(value, dict), *(most for _, most in inner))


def passes(text, piece_bytes, depth, fields):
    meter = JsonMeter()
    with mock.patch.multiple(input_limits, MAX_DEPTH=depth, MAX_FIELDS=fields):
        try:
            for start in range(0, len(text), piece_bytes):
                meter.feed(text[start : start + piece_bytes])
        except TooLarge:
            return False
    return True


@settings(deadline=None, database=None, derandomize=True, max_examples=150)
@given(st.dictionaries(TEXT, VALUES, min_size=1), st.integers(1, 9))
def test_the_limits_are_exact(value, piece_bytes):
    text, (depth, fields) = json.dumps(value, ensure_ascii=False).encode(), extent(value)
    assert passes(text, piece_bytes, depth, fields)
    assert not passes(text, piece_bytes, depth - 1, fields)
    assert not passes(text, piece_bytes, depth, fields - 1)


def test_the_largest_honest_bodies_pass():
    image = {"name": "a", "steps": [{"run": "make", "user": "root"}] * 10, "labels": dict.fromkeys("abcde", "x")}
    for body in ({"items": [image] * 1000}, {"command": ["a"] * 10_000}, {"stdin": '[{"a":,\\' * 500_000}):
        assert bounded_json(text := json.dumps(body)) is text


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("[" * (MAX_DEPTH + 1), MAX_DEPTH),
        (json.dumps(dict.fromkeys(range(MAX_FIELDS + 1))), MAX_FIELDS),
        (json.dumps([0] * (MAX_VALUES + 1)), MAX_VALUES),
        (json.dumps([[[]] * 1000] * 1000), MAX_VALUES),
        ('""' * 1_000_000, MAX_VALUES),
    ],
    ids=["deep", "wide", "long", "many lists", "no JSON"],
)
def test_a_refusal_names_the_limit(text, limit):
    with pytest.raises(TooLarge, match=f"at most {limit} "):
        bounded_json(text)


def test_another_encoding_cannot_hide_a_shape():
    with pytest.raises(RoostError, match="UTF-8"):
        bounded_json(('["∀",' + "[" * 600).encode("utf-16"))


@pytest.mark.parametrize("inside", ["", "env", "labels"])
def test_many_wrong_fields_within_the_limits_make_one_error(inside):
    wrong = dict.fromkeys(map(str, range(MAX_FIELDS)), 0)
    with pytest.raises(pydantic.ValidationError) as refused:
        WorkspaceIn.model_validate({inside: wrong} if inside else wrong)
    assert refused.value.error_count() == 1
