"""Lists the cases to try, with the most revealing first."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence

from . import layouts, values
from .case import GIVEN, Case

_TILES = [2**power for power in range(2, 17)]
_PRIMES = [3, 7, 13, 37, 101, 211, 401, 769, 1543, 3079, 6151]
# A size may grow to this many times its default, and always to just past the largest usual tile.
_MOST_GROWTH = 8
_LARGEST_TILE = 256
# A case may compute twice as many elements as the example, with that limit clamped to this range.
_ELEMENTS = (2**16, 2**22)
# A narrow accumulator shows only in a sum of hundreds of tiles. So each size also takes the longest of these lengths
# that is at most _MOST_LENGTHENING times its default, and needs at most twice the upper limit on elements.
_LENGTHS = [509, 2039, 8191, 32749]
_MOST_LENGTHENING = 256

Elements = Callable[[Mapping[str, int]], float]


def largest_size(default: int) -> int:
    return max(_MOST_GROWTH * default, _LARGEST_TILE) + 1


def _sizes(default: int, draw: random.Random) -> Iterator[int]:
    first = [default + 1, 1, default - 1, 2 * default + 1, largest_size(default), 2, 2 * default, default // 2]
    rest = [*_PRIMES, *(tile + step for tile in _TILES for step in (-1, 0, 1)), *(3 * tile for tile in _TILES)]
    rest = [size for size in rest if size <= max(2 * default, _LARGEST_TILE) + 1 and size not in first]
    draw.shuffle(rest)
    # A size of 1 leaves little for the other sizes to test, so each size takes its first values in a random order.
    first[1:] = draw.sample(first[1:], len(first) - 1)
    while True:
        yield from (size for size in dict.fromkeys(first + rest) if size > 0)
        draw.shuffle(first)


def _roomy_size(default: int, draw: random.Random) -> int:
    """Returns a size that is large enough for an unusual value or stride to matter."""
    return draw.choice([default, default + 1, default // 2 + 3, default + default // 2 + 1])


def _halved(size: int) -> int:
    """Halves a size, and keeps an odd size odd."""
    return size // 2 | size % 2


def _cut_to_fit(sizes: dict[str, int], name: str, elements: Elements) -> dict[str, int]:
    while elements(sizes) > 2 * _ELEMENTS[1] and sizes[name] > 3:
        sizes[name] = _halved(sizes[name])
    return sizes


def _within_work(sizes: dict[str, int], defaults: Mapping[str, int], leader: str, elements: Elements) -> dict[str, int]:
    """Halves sizes until the case fits the limit on work. `leader` is halved only if it is too large by itself."""
    limit = min(max(2 * elements(defaults), _ELEMENTS[0]), _ELEMENTS[1])
    while elements(sizes) > limit and (others := [name for name in sizes if name != leader and sizes[name] > 3]):
        name = max(others, key=lambda other: sizes[other] / defaults[other])
        sizes[name] = _halved(sizes[name])
    return _cut_to_fit(sizes, leader, elements) if leader else sizes


def _long_sizes(defaults: Mapping[str, int], name: str, elements: Elements) -> dict[str, int]:
    sizes = {other: min(default, 5) for other, default in defaults.items()} | {name: largest_size(defaults[name])}
    for length in _LENGTHS:
        fits = elements(sizes | {name: length}) <= 2 * _ELEMENTS[1]
        if fits and sizes[name] < length <= _MOST_LENGTHENING * defaults[name]:
            sizes[name] = length
    return _cut_to_fit(sizes, name, elements)


def schedule(
    example: Case,
    free: Sequence[str],
    ranks: Mapping[str, int],
    non_finite: bool,
    elements: Elements,
) -> Iterator[Case]:
    """Yields cases without end. Cases of unusual sizes, of unusual values and of other layouts take turns.

    Args:
        free: The tensors that may take other values.
        ranks: The rank of each tensor that may take other layouts.
        elements: Estimates how many elements the reference computes at given sizes.
    """
    draw, defaults = random.Random(example.seed), example.sizes
    streams = {name: _sizes(default, draw) for name, default in defaults.items()}
    leaders = itertools.cycle(defaults or [""])
    plain = itertools.cycle([name for name, kind in values.FINITE.items() if kind.is_plain][::-1])
    unusual = [*(values.NON_FINITE if non_finite else ()), *(n for n, k in values.FINITE.items() if not k.is_plain)]
    views = [
        name for name, kind in layouts.KINDS.items() if name != GIVEN and kind.least_rank <= max(ranks.values() or [0])
    ]

    def seed() -> int:
        return draw.randrange(10**6)

    def roomy() -> dict[str, int]:
        return _within_work(
            {name: _roomy_size(default, draw) for name, default in defaults.items()}, defaults, "", elements
        )

    def size_cases() -> Iterator[Case]:
        for kind in plain:
            sizes = {name: next(stream) for name, stream in streams.items()}
            yield Case(_within_work(sizes, defaults, next(leaders), elements), kind, seed=seed())

    def length_cases() -> Iterator[Case]:
        for kind, name in itertools.product(["positive", "signed"], defaults):
            yield Case(_long_sizes(defaults, name, elements), kind, seed=seed())

    def value_cases() -> Iterator[Case]:
        while free:
            for only, kind in itertools.product(["", *free[: len(free) * (len(free) > 1)]], unusual):
                yield Case(roomy(), kind, only=only and draw.choice(free), seed=seed())

    def layout_cases() -> Iterator[Case]:
        while views:
            for is_single, kind in itertools.product((False, True), views):
                names = [name for name, rank in ranks.items() if rank >= layouts.KINDS[kind].least_rank]
                only = draw.choice(names) if is_single and len(ranks) > 1 else ""
                yield Case(roomy(), layout=kind, only=only, seed=seed())

    yield example
    yield Case(defaults, after="another", seed=seed())
    yield Case(_within_work(dict(defaults), defaults, "", elements), "signed", after="itself", seed=seed())
    sized, valued, viewed, long = size_cases(), value_cases(), layout_cases(), length_cases()
    for source in itertools.cycle([sized, valued, viewed, sized, valued, long, sized, valued]):
        yield from itertools.islice(source, 1)
