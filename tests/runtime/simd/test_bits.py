import pytest

from nearline.runtime.kernels.compile import kernel
from nearline.runtime.simd import first_bit, without_first_bit


@kernel
def sum_of_places(bits):
    total = 0
    while bits:
        total += first_bit(bits)
        bits = without_first_bit(bits)
    return total


@pytest.mark.parametrize(("bits", "total"), [(0b10110, 7), (-(2**63), 63), (1 - 2**63, 63), (-1, 63 * 32)])
def test_every_bit_is_visited_once_the_sign_bit_too(bits, total):
    assert sum_of_places(bits) == total
