import pytest

from billet_services import formatting


@pytest.mark.parametrize(
    ("figure", "resource", "words"),
    [
        (0, "cpu", "0"),
        (0.25, "cpu", "0.25"),
        (1_250_000, "cpu", "1,250,000"),
        (100, "memory", "100"),
        (-3 * 2**29, "memory", "-1.5Gi"),
        (120 * 2**40, "example.com/fast-pool", "120Ti"),
    ],
)
def test_amounts_are_rounded_and_bytes_get_a_unit(figure, resource, words):
    assert formatting.amount(figure, resource) == words
