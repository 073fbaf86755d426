"""Shrinks a failing case to the smallest that still fails, and finds the conditions for the failure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from . import layouts, values
from .case import GIVEN, Case
from .judge import CaseOutcome

_POWERS = [2**power for power in range(1, 17)]
_DRAWS = 4


def _probes(default: int, failing: int) -> list[int]:
    """Returns the sizes to try in search of a rule.

    A power of two p tests for a tile, p + 1 tests for an upper limit, and 3p tells a multiple of a tile from a power of
    two.
    """
    sizes = {1, default, failing, *(size for power in _POWERS for size in (power, power + 1, 3 * power))}
    return sorted(size for size in sizes if size <= max(default, failing))


def _rules(passing: Sequence[int]) -> Iterator[tuple[str, Callable[[int], bool]]]:
    """Yields the candidate rules for which sizes fail, with the simplest first."""
    yield "is odd", lambda size: size % 2 == 1
    if len(passing) == 1:
        yield f"is not {passing[0]}", lambda size: size != passing[0]
    for tile in _POWERS[1:]:
        yield f"is no multiple of {tile}", lambda size, tile=tile: size % tile != 0  # type: ignore[misc]
        yield f"is a multiple of {tile}", lambda size, tile=tile: size % tile == 0  # type: ignore[misc]
    yield "is no power of two", lambda size: size & (size - 1) != 0
    yield "is even", lambda size: size % 2 == 0


def condition_on(fails: Mapping[int, bool]) -> str:
    """Describes which sizes fail, as in "is odd". Returns "" if all of them fail, or if they follow no rule."""
    failing, passing = (sorted(size for size in fails if fails[size] == side) for side in (True, False))
    if not passing:
        return ""
    below = [size for size in passing if size < failing[0]]
    floor = f"is above {below[-1]}" if below and below[-1] + 1 == failing[0] else f"is {failing[0]} or more"
    if passing == below:
        return floor
    if len(failing) == 1:
        return f"is {failing[0]}"
    if failing[-1] < passing[0]:
        return f"is below {passing[0]}"
    for sizes, start in ((list(fails), ""), ([size for size in fails if size >= failing[0]], f"{floor} and ")):
        for text, rule in _rules([size for size in passing if size in sizes]):
            if all(rule(size) == fails[size] for size in sizes):
                return start + text
    return ""


def traits(case: Case) -> list[str]:
    """Describes how a case differs from the example, apart from its sizes."""
    texts = []
    if case.values != GIVEN:
        texts.append(f"the values{case.only and f' of `{case.only}`'} are {values.KINDS[case.values].text}")
    if case.layout != GIVEN:
        texts.append(f"{f'`{case.only}` is' if case.only else 'the tensors are'} {layouts.KINDS[case.layout].text}")
    if case.after:
        texts.append("it was called with the same tensors before")
    return texts


def _kind(outcome: CaseOutcome) -> str:
    return outcome.fault.kind if outcome.fault else ""


def shrunk(
    first: CaseOutcome, judge: Callable[[Case], CaseOutcome], defaults: Mapping[str, int], tensors: Sequence[str]
) -> tuple[CaseOutcome, list[str]]:
    """Returns the smallest failure that was found, and the conditions under which the kernel fails."""
    best = first

    def attempt(case: Case) -> CaseOutcome:
        outcome = best if case == best.case else judge(case)
        # A fault of another kind may be a different bug, so it must not guide the shrinking.
        is_other = outcome.state == "fails" and _kind(outcome) != _kind(first)
        return replace(outcome, state="undecided") if is_other else outcome

    def take(case: Case) -> None:
        nonlocal best
        if (outcome := attempt(case)).state == "fails":
            best = outcome

    take(replace(best.case, after=""))
    take(replace(best.case, layout=GIVEN))
    take(replace(best.case, values=GIVEN))
    if best.case.values == best.case.layout == GIVEN:
        best.case = replace(best.case, only="")
    else:
        if best.case.values != GIVEN:
            take(replace(best.case, values="signed"))
        for name in tensors if len(tensors) > 1 else ():
            if not best.case.only:
                take(replace(best.case, only=name))

    def probe(case: Case) -> CaseOutcome:
        # A small case may miss a fault by chance, so several seeds are tried.
        for step in range(_DRAWS):
            if (outcome := attempt(replace(case, seed=case.seed + step))).state != "passes":
                break
        return outcome

    conditions = []
    for name, default in defaults.items():
        outcomes = {size: probe(best.case.with_size(name, size)) for size in _probes(default, best.case.sizes[name])}
        fails = {size: each.state == "fails" for size, each in outcomes.items() if each.state in ("fails", "passes")}
        best = outcomes[min(size for size in fails if fails[size])]
        # No rule is given for unusual values, since whether one turns up at all depends on the number of elements.
        if (text := condition_on(fails)) and values.KINDS[best.case.values].is_plain:
            conditions.append(f"`{name}` {text}")
    return best, conditions + traits(best.case)
