"""`check_kernel`, which chooses its own inputs. PyTorch is imported when it is called."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from .. import _core
from .._report import Report
from .._sources import Path, options_of

# The name, the number of cases and the typical bound of the latest passes, for the summary that pytest prints.
recent_passes: deque[tuple[str, int, float]] = deque(maxlen=64)


class KernelOptions(TypedDict, total=False):
    supports: Callable[..., object]
    keep: str | Sequence[str]
    overwrites: bool
    non_finite: bool
    budget: int
    seed: int
    case: Mapping[str, Any]
    shrink: bool
    no_causes: bool
    threads: int
    html: Path
    junit: Path


def check_kernel(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Any,
    *,
    precision: object = None,
    backward: bool = False,
    **options: Unpack[KernelOptions],
) -> Report:
    """Tries a kernel on sizes, values and layouts of its own choosing, and shrinks the first failure.

    Args:
        kernel: Any function or module on PyTorch's tensors. An exception means that it refuses those inputs.
        reference: The same computation in PyTorch's operators.
        inputs: A function whose keyword arguments are sizes with defaults, and which returns the arguments, as in
            `lambda rows=32, columns=1024: (torch.randn(rows, columns).half(),)`. Or those arguments themselves.
        precision: By default that of the inputs. "f32" with 16-bit tensors says that only the results are rounded.
        backward: Whether to check gradients too: those of the inputs that require one, or else of all.
        supports: Takes the kernel's arguments, and says whether it is meant to handle them.
        keep: The names of arguments or parameters ("self.scale") whose values must stay as they are given.
        overwrites: Whether the kernel may change its arguments.
        non_finite: Whether to try NaNs and infinities too.
        budget: How many cases to judge. By default 64.
        seed: Seeds the choice of cases.
        case: The one case to try, as a failure's report prints it.
        shrink: Whether to reduce the first failure to the smallest case that still fails.

    `no_causes`, `threads`, `html` and `junit` are those of `check`.

    Raises:
        Error: If the reference cannot be traced. What the kernel raises on the default inputs is passed on.
    """
    if unknown := options.keys() - KernelOptions.__optional_keys__:
        raise TypeError(f"check_kernel has no option {min(unknown)}.")
    from .command import run

    files = options_of({"junit": options.get("junit"), "html": options.get("html")})
    return _core.as_command(files, lambda: run(kernel, reference, inputs, precision, backward, options, files))


def assert_kernel(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Any,
    *,
    precision: object = None,
    backward: bool = False,
    **options: Unpack[KernelOptions],
) -> None:
    """Asserts that `check_kernel` passes. This is a complete test of a kernel.

    Raises:
        AssertionError: With the report, if the verdict is "differs" or "undecided".
    """
    __tracebackhide__ = True
    report = check_kernel(kernel, reference, inputs, precision=precision, backward=backward, **options)
    if not report.passed:
        verb = "differs from" if report.verdict == "differs" else "cannot be shown to match"
        raise AssertionError(f"The kernel {verb} the reference.\n\n{report}")
