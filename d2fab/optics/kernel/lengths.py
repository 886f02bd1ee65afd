"""The lengths of Fourier transforms, and the stages that they are taken in.

An FFT of length N = r₁ r₂ ... runs in stages. Each stage is made of small transforms, whose size r is its *radix*.
"""

from functools import cache
from itertools import count

_LARGEST_COMPOSITE = 10  # the values of a larger radix would not fit in the registers


@cache
def radices(length: int) -> tuple[int, ...]:
    """Return the fewest factors whose product is `length`, smallest first. Any that is large is a prime.

    Each stage is a pass over the values, and so costs time whatever its radix.
    """
    if length == 1:
        return ()
    small = [radix for radix in range(2, _LARGEST_COMPOSITE + 1) if length % radix == 0]
    firsts = small or [next(prime for prime in count(2) if length % prime == 0)]
    choices = (sorted([first, *radices(length // first)]) for first in firsts)
    return tuple(min(choices, key=lambda factors: (len(factors), sum(factors))))


def fft_length(size: int) -> int:
    """Return the first length from `size` up that is quick to transform: a product of 2, 3 and 5."""
    # Such a length divides a high enough power of 2 × 3 × 5, and no other does.
    return next(length for length in count(max(size, 2)) if pow(30, length.bit_length(), length) == 0)
