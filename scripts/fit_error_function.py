"""Prints the polynomials of src/numeric/math_constants.h, which interpolate at Chebyshev points. Needs mpmath."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 60
PIVOT = 3
ERFC_LIMIT = 28


def show(name: str, function: Callable[[mp.mpf], mp.mpf], low: mp.mpf, high: mp.mpf, terms: int) -> None:
    coefficients, error = mp.chebyfit(function, [low, high], terms, error=True)
    print(f"// Off by at most {float(error):.1e} before its coefficients are rounded.")
    print(f"inline constexpr std::array {name} = {{{', '.join(repr(float(c)) for c in coefficients)}}};")


def near_zero(square: mp.mpf) -> mp.mpf:
    """erf(x) / x - 1, in terms of x squared."""
    x = mp.sqrt(square)
    return (mp.erf(x) / x if x else 2 / mp.sqrt(mp.pi)) - 1


def tail(t: mp.mpf) -> mp.mpf:
    """erfc(x) exp(x^2) (x + PIVOT), in terms of t = (x - PIVOT) / (x + PIVOT)."""
    x = PIVOT * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + PIVOT)


if __name__ == "__main__":
    show("kErfNearZero", near_zero, mp.mpf(0), mp.mpf(1), 12)
    show("kErfcTail", tail, mp.mpf(1 - PIVOT) / (1 + PIVOT), mp.mpf(ERFC_LIMIT - PIVOT) / (ERFC_LIMIT + PIVOT), 20)
