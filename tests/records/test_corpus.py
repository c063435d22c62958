"""The BSON corpus of MongoDB's driver specifications."""

import json

import pytest

from mongezium.codec.style import Style

from .values import MODES, strict_json


@pytest.fixture(scope="module")
def suites(third_party):
    return [json.loads(path.read_bytes()) for path in sorted(third_party("bson-corpus", "*.json").glob("*.json"))]


def parsed(text):
    """JSON with its order, and with integers, doubles and the two zeros kept apart."""
    return strict_json(text, object_pairs_hook=tuple, parse_float=lambda digits: ("double", float(digits).hex()))


def test_every_valid_case_is_spelled_as_the_specification_says(encoder, suites):
    cases = [case for suite in suites for case in suite.get("valid", [])]
    assert cases
    for case in cases:
        documents = [bytes.fromhex(case[form]) for form in ("canonical_bson", "degenerate_bson") if form in case]
        for relaxed, canonical, plain in encoder.extract(documents, [((), mode) for mode in MODES]):
            assert parsed(canonical) == parsed(case["canonical_extjson"].encode()), case["description"]
            if "relaxed_extjson" in case:
                assert parsed(relaxed) == parsed(case["relaxed_extjson"].encode()), case["description"]
            assert strict_json(plain).keys() == strict_json(relaxed).keys()


def test_every_decode_error_is_refused_or_marked_as_invalid_utf8(encoder, suites):
    cases = [case for suite in suites for case in suite.get("decodeErrors", [])]
    assert cases
    for case in cases:
        for mode in MODES:
            arguments = [bytes.fromhex(case["bson"])], [((), mode), ((), Style.DAMAGED)]
            if "UTF-8" in case["description"]:  # MongoDB stores such strings, so they must be delivered.
                [(text, damaged)] = encoder.extract(*arguments)
                assert damaged
                assert "\ufffd" in str(strict_json(text))
            else:
                with pytest.raises(ValueError, match="malformed BSON"):
                    encoder.extract(*arguments)
