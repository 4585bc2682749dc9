import pytest

from foldline._base import jsonutil


@pytest.mark.parametrize(
    "sent",
    [b'"\\ud800"', b"123456789012345678901234567890", b"-9223372036854775809", b"NaN", b"Infinity"],
)
def test_a_body_keeps_the_values_that_fast_json_libraries_change(sent):
    data = b'{"value":[%b,null]}' % sent
    assert jsonutil.body(jsonutil.loads(data)) == data


def test_a_stored_hash_does_not_depend_on_the_body_writer():
    assert (
        jsonutil.dumps({"b": 1e-07, "a": "中"}, sort_keys=True) == '{"a":"中","b":1e-07}'.encode()
    )
